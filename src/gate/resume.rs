//! The messages by which a client takes its session to a new connection.

use super::{Bytes, Decode, Encode, Refusal};
use crate::protocol::Port;

/// Lets whoever has it take over a session. On the native wire it is its 16 bytes.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("ResumeToken(..)")]
pub struct ResumeToken(pub [u8; 16]);

/// A client's request to go on with its session. On the native wire it is the token, then the count
/// as a little-endian `u64`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Resume {
    /// What [`Gate::resumable`](super::Gate::resumable) gave the client.
    pub token: ResumeToken,
    /// The frames that the client has received since then.
    pub received: u64,
}

impl Resume {
    /// For a client, or for a wire with a resume message of its own.
    pub fn new(token: ResumeToken, received: u64) -> Self {
        Self { token, received }
    }
}

impl ResumeToken {
    /// Four bytes lead to the node and its shard. The other 96 bits come from the system's random source.
    pub(super) fn random(issuer: Port) -> Result<Self, Refusal> {
        let mut token = [0; 16];
        token[..4].copy_from_slice(&issuer.to_bits().to_le_bytes());
        getrandom::fill(&mut token[4..])
            .map_err(|_| crate::Error::Unavailable("the system's random source has failed"))?;
        Ok(Self(token))
    }
}

impl Encode for ResumeToken {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0);
    }
}

impl Decode for ResumeToken {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Decode::decode(payload).map(Self)
    }
}

impl Encode for Resume {
    fn encode(&self, out: &mut Vec<u8>) {
        self.token.encode(out);
        self.received.encode(out);
    }
}

impl Decode for Resume {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let malformed = || Refusal::bad_payload("a resume is a 16-byte token and a u64");
        let (&token, count) = payload.split_first_chunk().ok_or_else(malformed)?;
        let received = u64::from_le_bytes(count.try_into().map_err(|_| malformed())?);
        Ok(Self { token: ResumeToken(token), received })
    }
}
