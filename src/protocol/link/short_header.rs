//! The two frames that make up nearly all traffic between nodes: a message, and a reply. Their
//! heads have a fixed layout, since postcard's varints cost more than the rest of the hop.
//!
//! The first byte is past the tags of the other frames. Integers are little-endian.

use super::WireType;
use crate::ActorId;
use crate::protocol::data::{Caller, Port};
use crate::protocol::store::Key;
use bytes::{Buf, BufMut, Bytes};

const MESSAGE: u8 = 0x80;
const MESSAGE_BYTES: usize = 44;
const REPLY: u8 = 0x81;
const REPLY_BYTES: usize = 10;

const RETRIED: u8 = 1;
const CLIENT: u8 = 2;

pub enum ShortHeader {
    /// With no caller, it is one-way.
    Message { id: ActorId, key: Key, source: u32, wire: WireType, caller: Option<Caller> },
    /// The payload of a reply to a `client` is as that client will get it.
    Reply { call: Key, retried: bool, client: bool },
}

#[inline(always)]
fn flags(retried: bool, client: bool) -> u8 {
    (u8::from(retried) * RETRIED) | (u8::from(client) * CLIENT)
}

impl ShortHeader {
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        let mut buffer = [0; MESSAGE_BYTES];
        let mut head = &mut buffer[..];
        match self {
            Self::Message { id, key, source, wire, caller } => {
                head.put_u8(MESSAGE);
                head.put_u64_le(id.get());
                head.put_u64_le(key.to_bits());
                head.put_u32_le(source);
                head.put_u64_le(wire);
                if let Some(Caller { port, call, retried, client, hops }) = caller {
                    head.put_u64_le(call.to_bits());
                    head.put_u32_le(port.to_bits());
                    head.put_u16_le(hops);
                    head.put_u8(flags(retried.into(), client.into()));
                }
                out.extend_from_slice(&buffer);
            }
            Self::Reply { call, retried, client } => {
                head.put_u8(REPLY);
                head.put_u64_le(call.to_bits());
                head.put_u8(flags(retried, client));
                out.extend_from_slice(&buffer[..REPLY_BYTES]);
            }
        }
    }

    /// Takes the head off `frame`. Any other frame, and a malformed one, is left as it is.
    #[inline(always)]
    pub fn read(frame: &mut Bytes) -> Option<Self> {
        let (header, len) = match *frame.first()? {
            MESSAGE => {
                let mut head = &frame.first_chunk::<MESSAGE_BYTES>()?[1..];
                let (id, key) = (head.get_u64_le().into(), Key::from_bits(head.get_u64_le())?);
                let (source, wire) = (head.get_u32_le(), head.get_u64_le());
                let caller = Key::from_bits(head.get_u64_le()).map(|call| {
                    let (port, hops, flags) = (head.get_u32_le(), head.get_u16_le(), head.get_u8());
                    let [retried, client] = [RETRIED, CLIENT].map(|bit| (flags & bit != 0).into());
                    Caller { port: Port::from_bits(port), call, retried, client, hops }
                });
                (Self::Message { id, key, source, wire, caller }, MESSAGE_BYTES)
            }
            REPLY => {
                let mut head = &frame.first_chunk::<REPLY_BYTES>()?[1..];
                let (call, flags) = (Key::from_bits(head.get_u64_le())?, head.get_u8());
                let (retried, client) = (flags & RETRIED != 0, flags & CLIENT != 0);
                (Self::Reply { call, retried, client }, REPLY_BYTES)
            }
            _ => return None,
        };
        frame.advance(len);
        Some(header)
    }
}
