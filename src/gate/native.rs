//! Waypost's own wire.

use crate::wire::{Codec, Decoded, Encode, Header, Outgoing, Refusal, Status};

const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = 12;
const FIRST_GAME_STATUS: u16 = 1024;

/// Length-prefixed frames, with little-endian integers:
///
/// ```text
/// u32 length | u16 opcode | u16 status | u32 rpc_id | payload
/// ```
///
/// `length` counts what follows it. An `rpc_id` of 0 marks a one-way message or a push. A nonzero
/// `status` is a [`Status`], or from 1024 up the game's own [code](Refusal::with_code), and its
/// payload is the reason in UTF-8. Opcode 0 says why the gate closes a session.
#[derive(Clone, Copy, Debug, Default)]
pub struct Native;

impl Codec for Native {
    #[inline]
    fn decode(&self, input: &[u8], _: usize) -> Result<Decoded, Refusal> {
        let Some(&length) = input.first_chunk() else {
            return Ok(Decoded::Incomplete { need: LENGTH_BYTES });
        };
        let len = (u32::from_le_bytes(length) as usize).saturating_add(LENGTH_BYTES);
        if len < HEADER_BYTES {
            return Err(Refusal::new(Status::BadFrame, "a frame's length must be at least 8"));
        }
        let Some(&[_, _, _, _, op0, op1, _, _, ref rpc @ ..]) =
            input.first_chunk::<HEADER_BYTES>().filter(|_| input.len() >= len)
        else {
            return Ok(Decoded::Incomplete { need: len });
        };
        let rpc = Some(u64::from(u32::from_le_bytes(*rpc))).filter(|&rpc| rpc != 0);
        let header = Header { opcode: u16::from_le_bytes([op0, op1]), rpc };
        Ok(Decoded::Frame { header, payload: HEADER_BYTES..len, len })
    }

    #[inline]
    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let start = out.len();
        let body = put_header(frame, 0, out);
        match body {
            Ok(body) => body.encode(out),
            Err(refusal) => out.extend_from_slice(refusal.reason().as_bytes()),
        }
        let length = u32::try_from(out.len() - start - LENGTH_BYTES)
            .map_err(|_| Refusal::new(Status::Overloaded, "the reply is too large for a frame"))?;
        out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    fn encode_head(&self, frame: Outgoing<'_>, payload_len: usize, out: &mut Vec<u8>) -> bool {
        let length = u32::try_from(HEADER_BYTES - LENGTH_BYTES + payload_len);
        length.map(|length| put_header(frame, length, out)).is_ok()
    }

    fn encode_message_head(
        &self,
        frame: Outgoing<'_>,
        payload_len: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        self.encode_head(frame, payload_len, out)
    }
}

/// Gives what follows the header.
#[inline(always)]
fn put_header<'a>(
    frame: Outgoing<'a>,
    length: u32,
    out: &mut Vec<u8>,
) -> Result<&'a dyn Encode, &'a Refusal> {
    let (Header { opcode, rpc }, body) = match frame {
        Outgoing::Reply(header, body) => (header, Ok(body)),
        Outgoing::Error(header, refusal) => (header, Err(refusal)),
        Outgoing::Push(opcode, body) => (Header { opcode, rpc: None }, Ok(body)),
        Outgoing::Close(cause) => (Header { opcode: 0, rpc: None }, Err(cause)),
    };
    let mut header = [0; HEADER_BYTES];
    header[..4].copy_from_slice(&length.to_le_bytes());
    header[4..6].copy_from_slice(&opcode.to_le_bytes());
    header[6..8].copy_from_slice(&body.err().map_or(0, status_of).to_le_bytes());
    header[8..].copy_from_slice(&(rpc.unwrap_or(0) as u32).to_le_bytes());
    out.extend_from_slice(&header);
    body
}

#[cold]
fn status_of(refusal: &Refusal) -> u16 {
    let code = refusal.code().and_then(|code| u16::try_from(code).ok());
    code.filter(|&code| code >= FIRST_GAME_STATUS).unwrap_or(refusal.status() as u16)
}
