//! A labelled message between nodes. It crosses as a message of one fixed type, whose payload is the
//! label and then the real message.

use super::{TypeTable, WireType, encoding};
use crate::id::EngineId;
use crate::protocol::data::{Label, Labelled, Parcel};
use crate::{Error, Result};
use bytes::Bytes;

/// Every other wire type is a hash.
pub const LABELLED: WireType = 1;

impl TypeTable {
    #[inline(never)]
    pub fn write_labelled(&self, Labelled(label, parcel): &Labelled, out: &mut Vec<u8>) -> Result {
        postcard::to_io(label, &mut *out).map_err(encoding)?;
        self.write_envelope(parcel, None, out, |head, out| {
            postcard::to_io(&head, out).map(drop).map_err(encoding)
        })
    }

    #[inline(never)]
    pub fn read_labelled(&self, bytes: &Bytes, engine: EngineId) -> Result<Parcel> {
        let ((label, head), payload) =
            postcard::take_from_bytes::<(Label, super::Head)>(bytes).map_err(encoding)?;
        if head.is_labelled() {
            return Err(Error::Encoding("a message has two labels".into()));
        }
        Ok(label.on(self.read_envelope(head, bytes.slice_ref(payload), engine)?.parcel))
    }
}
