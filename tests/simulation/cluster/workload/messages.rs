//! What the users send each other.

use crate::cluster::model::{LifeId, Stamp};
use serde::{Deserialize, Serialize};
use waypost::Message;
use waypost::cluster::Portable;
use waypost::gate::{Bytes, Decode, Encode, Refusal};

macro_rules! portable {
    ($($(#[$doc:meta])* $name:ident -> $reply:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Serialize, Deserialize)]
        pub struct $name(pub Stamp);

        impl Message for $name {
            type Reply = $reply;
        }

        impl Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

portable! {
    /// For a plain handler.
    Plain -> Echo;
    /// For an async handler, which sleeps or calls another actor.
    Slow -> Echo;
    /// For a deferred handler, which keeps its responder until a `Pay`.
    Later -> Echo;
    Pay -> ();
    Tick -> ();
    /// A repeating timer's, for a plain handler and for an async one.
    Beat -> ();
    SlowBeat -> ();
    Shout -> ();
}

/// The schema lacks it.
pub struct Unportable(pub Stamp);

impl Message for Unportable {
    type Reply = Echo;
}

/// A client's request.
pub struct Asked(pub Stamp);

impl Message for Asked {
    type Reply = Echo;
}

impl Decode for Asked {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(number(&payload, 0)))
    }
}

/// A reply, or with no request a push.
#[derive(Serialize, Deserialize)]
pub struct Echo {
    pub request: Stamp,
    pub life: LifeId,
    pub stamp: Stamp,
}

impl Encode for Echo {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend([self.request, self.life, self.stamp].map(u32::to_le_bytes).as_flattened());
    }
}

pub fn number(payload: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(payload.as_chunks().0[index])
}
