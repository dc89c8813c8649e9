//! Frames as WebSocket messages.
//!
//! The reader leaves each message where it was, unmasked, and turns its header into a **prefix**: the
//! message's type, the prefix's own size, and the message's size. So a session finds frames with no state.

use crate::wire::{Codec, Decoded, MessageType, Outgoing, Refusal, Status};
use std::sync::Arc;

/// The sizes of the shortest and the longest header that a client sends.
pub const MIN_PREFIX: usize = 6;
pub const MAX_PREFIX: usize = 14;

const FINAL: u8 = 0x80;
const TEXT: u8 = 1;
const BINARY: u8 = 2;

/// The start of a prefix that takes `size` bytes in all.
#[inline(always)]
pub fn prefix(is_text: bool, size: usize, message_len: u32) -> [u8; MIN_PREFIX] {
    let [a, b, c, d] = message_len.to_le_bytes();
    [is_text.into(), size as u8, a, b, c, d]
}

/// A codec whose input has prefixes, and whose output gets each message's header. So no frame of a plain
/// stream has to ask which it is.
pub struct MessageCodec<C>(pub Arc<C>);

impl<C: Codec> Codec for MessageCodec<C> {
    fn decode(&self, input: &[u8], _: usize) -> Result<Decoded, Refusal> {
        let Some(&[is_text, start, ref size @ ..]) = input.first_chunk::<MIN_PREFIX>() else {
            return Ok(Decoded::Incomplete { need: MIN_PREFIX });
        };
        let (start, size) = (usize::from(start), u32::from_le_bytes(*size) as usize);
        let len = start.saturating_add(size);
        let Some(message) = input.get(start..len) else {
            return Ok(Decoded::Incomplete { need: len });
        };
        let kind = if is_text == 1 { MessageType::Text } else { MessageType::Binary };
        match self.0.decode_message(message, kind)? {
            Decoded::Frame { header, payload, len: taken } if taken == size => {
                let payload =
                    payload.start.saturating_add(start)..payload.end.saturating_add(start);
                Ok(Decoded::Frame { header, payload, len })
            }
            _ => Err(Refusal::new(Status::BadFrame, "a message must hold one whole frame")),
        }
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let start = out.len();
        out.extend_from_slice(&[0; 2]);
        let kind = self.0.encode_message(frame, out)?;
        let opcode = match (kind, out.get(start + 2..)) {
            (Some(MessageType::Binary), Some(_)) => BINARY,
            (Some(MessageType::Text), Some(text)) if str::from_utf8(text).is_ok() => TEXT,
            // A browser would drop the connection.
            (Some(MessageType::Text), Some(_)) => {
                return Err(Refusal::new(Status::HandlerFailed, "the answer is not UTF-8"));
            }
            _ => {
                out.truncate(start);
                return Ok(());
            }
        };
        let len = out.len() - start - 2;
        out[start] = FINAL | opcode;
        if len < 126 {
            out[start + 1] = len as u8
        } else {
            insert_length(out, start, len)
        }
        Ok(())
    }

    /// The payload has at least 126 bytes.
    fn encode_head(&self, frame: Outgoing<'_>, payload_len: usize, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        out.extend_from_slice(&[FINAL | BINARY, 0]);
        let has_head =
            self.0.encode_message_head(frame, payload_len, out) && out.len() >= start + 2;
        if has_head {
            insert_length(out, start, out.len() - start - 2 + payload_len)
        } else {
            out.truncate(start)
        }
        has_head
    }
}

#[inline(never)]
fn insert_length(out: &mut Vec<u8>, start: usize, len: usize) {
    let (marker, width) = if len <= u16::MAX.into() { (126, 2) } else { (127, 8) };
    let (body, end) = (start + 2, out.len());
    out[start + 1] = marker;
    out.resize(end + width, 0);
    out.copy_within(body..end, body + width);
    out[body..body + width].copy_from_slice(&(len as u64).to_be_bytes()[8 - width..]);
}

/// A ping, a pong or a close. Its payload has at most 125 bytes.
pub fn put_control(opcode: u8, payload: &[&[u8]], out: &mut Vec<u8>) {
    out.extend([FINAL | opcode, payload.iter().map(|part| part.len() as u8).sum()]);
    payload.iter().for_each(|part| out.extend_from_slice(part));
}
