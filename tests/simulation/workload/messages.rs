//! What the users send each other, and how it looks on the wire.

use crate::checks::{self, Note, Source, Stamp};
use waypost::Message;
use waypost::gate::{Bytes, Decode, Encode, Refusal};

macro_rules! notes {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        pub struct $name(pub Note);

        impl Message for $name {
            type Reply = Echo;

            fn weight(&self) -> usize {
                self.0.bytes
            }
        }

        impl Decode for $name {
            fn decode(payload: Bytes) -> Result<Self, Refusal> {
                let note = Note { stamp: numbers(&payload)[0], bytes: payload.len() };
                checks::with(|ledger| ledger.read_by_gate(note));
                Ok(Self(note))
            }
        }
    )*};
}

notes! {
    /// For a plain handler.
    Plain;
    /// For an async handler.
    Slow;
    /// For a handler that defers its reply.
    Later;
}

/// A reply, which repeats the stamp of its request.
pub struct Echo {
    pub request: Stamp,
    stamp: Stamp,
}

impl Echo {
    pub fn of(request: Stamp, source: Source) -> Self {
        Self { request, stamp: checks::with(|ledger| ledger.replying(request, source)) }
    }
}

impl Encode for Echo {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.request, self.stamp].map(u32::to_le_bytes).as_flattened());
    }
}

/// A broadcast or a push.
pub struct Shout(pub Stamp);

impl Encode for Shout {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.0.to_le_bytes());
    }
}

#[derive(Clone)]
pub struct Tick(pub Stamp);

impl Message for Tick {
    type Reply = ();
}

pub fn numbers(payload: &[u8]) -> Vec<u32> {
    payload.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)).collect()
}
