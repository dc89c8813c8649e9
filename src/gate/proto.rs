//! Payloads in Protocol Buffers.

use super::{Bytes, Decode, Encode, Refusal};
use crate::protocol::incidents::shorten;

/// Any prost message as a payload. For a type of your own, the [derive](macro@super::Proto) of the same
/// name spares the wrapper.
///
/// A payload that is no `T`, or nests more than 100 messages, is refused with `BadPayload` and the cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Deref)]
pub struct Proto<T>(pub T);

impl<T: prost::Message> Proto<T> {
    /// For the derive, which has only a reference.
    #[doc(hidden)]
    #[inline]
    pub fn write(message: &T, out: &mut Vec<u8>) {
        message.encode(out).expect("a Vec grows");
    }
}

impl<T: prost::Message + Default> Decode for Proto<T> {
    #[inline]
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        // From a slice, so that no `Bytes` field keeps the whole read buffer alive.
        let message = T::decode(&payload[..]);
        message.map(Self).map_err(|error| Refusal::bad_payload(shorten(&error.to_string())))
    }
}

impl<T: prost::Message> Encode for Proto<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        Self::write(&self.0, out);
    }
}
