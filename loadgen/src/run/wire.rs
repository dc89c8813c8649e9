//! The client's side of the native wire.
//!
//! It shares no code with the server, so a mistake in one cannot hide the same one in the other.

use anyhow::ensure;
use bytes::Buf;

pub const MAX_PAYLOAD_BYTES: usize = 1 << 20;
const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = 8;

/// The rpc id of a message that gets no answer.
pub const ONE_WAY: u32 = 0;
/// The opcode of the frame with which the gate says why it closes a session.
pub const CLOSE_NOTICE: u16 = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opcode {
    Ping = 1,
    Login = 2,
    Echo = 3,
    Step = 4,
    Stats = 5,
    Move = 6,
    Quit = 10,
    Resumable = 15,
    Resume = 16,
    Timer = 17,
    Whoami = 18,
}

pub mod status {
    pub const OK: u16 = 0;
    pub const NOT_FOUND: u16 = 4;
    pub const OVERLOADED: u16 = 6;
    pub const TIMEOUT: u16 = 7;
    pub const OUTCOME_UNKNOWN: u16 = 9;
    pub const MOVE_FAILED: u16 = 11;
}

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub opcode: u16,
    pub status: u16,
    pub rpc_id: u32,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Takes one frame off the front of `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> anyhow::Result<Option<Self>> {
        let Some((length, rest)) = bytes.split_first_chunk::<LENGTH_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        ensure!(
            (HEADER_BYTES..=HEADER_BYTES + MAX_PAYLOAD_BYTES).contains(&length),
            "the server sent a frame of impossible length {length}"
        );
        let Some((mut body, rest)) = rest.split_at_checked(length) else {
            return Ok(None);
        };
        *bytes = rest;
        let (opcode, status, rpc_id) = (body.get_u16_le(), body.get_u16_le(), body.get_u32_le());
        Ok(Some(Self { opcode, status, rpc_id, payload: body }))
    }

    /// The status and reason of an error reply, fit for one line of a terminal.
    pub fn error(&self) -> String {
        let reason = String::from_utf8_lossy(&self.payload[..self.payload.len().min(120)]);
        format!("status {} {reason:?}", self.status)
    }
}

pub fn put_request(output: &mut Vec<u8>, opcode: Opcode, rpc_id: u32, payload: &[u8]) {
    output.extend_from_slice(&((HEADER_BYTES + payload.len()) as u32).to_le_bytes());
    output.extend_from_slice(&(opcode as u16).to_le_bytes());
    output.extend_from_slice(&status::OK.to_le_bytes());
    output.extend_from_slice(&rpc_id.to_le_bytes());
    output.extend_from_slice(payload);
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub digest: u64,
}

impl Tally {
    pub fn fold(&mut self, value: u64) {
        self.count = self.count.wrapping_add(1);
        self.digest = self.digest.wrapping_mul(0x100_0000_01b3).wrapping_add(value);
    }

    pub fn decode(mut payload: &[u8]) -> Option<Self> {
        (payload.len() == 16)
            .then(|| Self { count: payload.get_u64_le(), digest: payload.get_u64_le() })
    }
}

/// Where a player is, and how often it has moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Whereabouts {
    pub node: u32,
    pub shard: u32,
    pub moves: u64,
}

pub fn decode_stats(payload: &[u8]) -> Option<(Tally, Whereabouts)> {
    let (tally, mut rest) = payload.split_at_checked(16)?;
    let whereabouts = (rest.len() == 16).then(|| Whereabouts {
        node: rest.get_u32_le(),
        shard: rest.get_u32_le(),
        moves: rest.get_u64_le(),
    })?;
    Some((Tally::decode(tally)?, whereabouts))
}

pub fn move_payload(node: u32, shard: u32) -> [u8; 8] {
    (u64::from(shard) << 32 | u64::from(node)).to_le_bytes()
}
