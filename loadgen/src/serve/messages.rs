//! The world's messages, and their payloads on the wire.

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use waypost::Message;
use waypost::cluster::Portable;
use waypost::gate::{Decode, Encode, Refusal};

/// The opcode of [`Push`], and of the frames that it pushes.
pub const PUSH: u16 = 7;

const MAX_PUSHES: u32 = 256;
const MAX_PUSHED_BYTES: u64 = 1 << 20;

/// Declares a request whose payload is exactly its fields, little-endian.
macro_rules! request {
    ($name:ident { $($field:ident: $type:ty),* } -> $reply:ty $(, checked by $check:ident)?) => {
        #[derive(Serialize, Deserialize)]
        pub struct $name { $(pub $field: $type),* }

        impl Message for $name {
            type Reply = $reply;
        }

        impl Decode for $name {
            #[allow(unused_mut)]
            fn decode(mut payload: Bytes) -> Result<Self, Refusal> {
                const SIZE: usize = 0 $(+ size_of::<$type>())*;
                if payload.len() != SIZE {
                    let name = stringify!($name);
                    return Err(Refusal::bad_payload(format!("{name} takes {SIZE} bytes")));
                }
                let request = Self { $($field: payload.get_uint_le(size_of::<$type>()) as $type),* };
                $($check(&request)?;)?
                Ok(request)
            }
        }
    };
}

request!(Login { id: u64 } -> ());
request!(Step { value: u64 } -> Tally);
request!(Stats {} -> Report);
request!(Move { node: u32, shard: u32 } -> Result<(), Refusal>);
request!(Push { count: u32, size: u32 } -> (), checked by check_push);
request!(Relay { target: u64, value: u64 } -> Result<(), Refusal>);
request!(Heard { source: u64 } -> Result<Tally, Refusal>);
request!(Quit {} -> Result<(), Refusal>);
request!(Mute {} -> ());
request!(Panic {} -> ());
request!(Stall { millis: u32 } -> ());
request!(Timer { millis: u32, value: u64 } -> Result<(), Refusal>);
request!(Whoami {} -> Result<String, Refusal>);

fn check_push(&Push { count, size }: &Push) -> Result<(), Refusal> {
    if count > MAX_PUSHES || size < 8 || u64::from(count) * u64::from(size) > MAX_PUSHED_BYTES {
        return Err(Refusal::bad_payload("Push takes n <= 256, size >= 8 and n * size <= 1 MiB"));
    }
    Ok(())
}

pub struct Echo(pub Bytes);

impl Message for Echo {
    type Reply = Bytes;
}

impl Decode for Echo {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

/// The ids still to be asked, eight bytes each.
#[derive(Serialize, Deserialize)]
pub struct Ask(pub Bytes);

impl Message for Ask {
    type Reply = Result<Hops, Refusal>;

    fn weight(&self) -> usize {
        self.0.len()
    }
}

impl Decode for Ask {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        if !payload.len().is_multiple_of(8) {
            return Err(Refusal::bad_payload("Ask takes ids of 8 bytes each"));
        }
        Ok(Self(payload))
    }
}

/// What one player relays to another.
#[derive(Serialize, Deserialize)]
pub struct Rumour {
    pub source: u64,
    pub value: u64,
}

impl Message for Rumour {
    type Reply = ();
}

impl Portable for Rumour {
    const NAME: &'static str = "rumour";
}

impl Portable for Ask {
    const NAME: &'static str = "ask";
}

impl Portable for Step {
    const NAME: &'static str = "step";
}

/// A fingerprint of a sequence: a loss, a repeat or a swap changes it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    count: u64,
    digest: u64,
}

impl Tally {
    pub fn fold(&mut self, value: u64) {
        self.count += 1;
        self.digest = self.digest.wrapping_mul(0x100_0000_01b3).wrapping_add(value);
    }
}

impl Encode for Tally {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64_le(self.count);
        out.put_u64_le(self.digest);
    }
}

pub struct Report {
    pub tally: Tally,
    pub node: u32,
    pub shard: u32,
    pub moves: u64,
}

impl Encode for Report {
    fn encode(&self, out: &mut Vec<u8>) {
        self.tally.encode(out);
        out.put_u32_le(self.node);
        out.put_u32_le(self.shard);
        out.put_u64_le(self.moves);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Hops(pub u32);

impl Encode for Hops {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32_le(self.0);
    }
}

/// A pushed frame. Its padding exists only in the session's output.
pub struct Padded {
    pub index: u64,
    pub size: usize,
}

impl Encode for Padded {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64_le(self.index);
        out.put_bytes(0, self.size - 8);
    }
}
