//! What a client keeps so that its session can go on over a new connection.

use std::collections::VecDeque;

use anyhow::{Context, ensure};

use super::findings::Counts;
use super::socket::Socket;
use super::wire::{Frame, ONE_WAY, Opcode, status};

#[derive(Default)]
pub struct Resumption {
    token: Option<[u8; 16]>,
    /// The gate's frames since the token.
    received: u64,
    /// The frames that the gate may not have, with their rpc ids, and how many came before them.
    unconfirmed: VecDeque<(u32, Vec<u8>)>,
    confirmed: u64,
    /// From the new connection until the gate has said how much it has. No frame may be sent.
    waiting: Option<Waiting>,
}

struct Waiting {
    /// The frames that were made before the connection was lost.
    made: u64,
    /// An old connection that is still open, as a phone's is after it has changed networks.
    _abandoned: Option<Socket>,
}

impl Resumption {
    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn keep(&mut self, rpc_id: u32, frame: Vec<u8>) {
        self.unconfirmed.push_back((rpc_id, frame));
    }

    /// Returns the payload of the Resume request.
    pub fn begin(&mut self, abandoned: Option<Socket>) -> anyhow::Result<Vec<u8>> {
        let made = self.confirmed + self.unconfirmed.len() as u64;
        self.waiting = Some(Waiting { made, _abandoned: abandoned });
        let token = self.token.context("the gate gave no token to resume with")?;
        Ok([&token[..], &self.received.to_le_bytes()].concat())
    }

    /// Takes note of a frame from the gate. Resume's reply adds what the gate missed to `resend`.
    pub fn hear(
        &mut self,
        frame: Frame,
        resend: &mut Vec<u8>,
        counts: &mut Counts,
    ) -> anyhow::Result<()> {
        if let Some(Waiting { made, .. }) = self.waiting.take() {
            let is_reply = frame.opcode == Opcode::Resume as u16;
            ensure!(is_reply, "opcode {} came ahead of Resume's reply", frame.opcode);
            ensure!(frame.status == status::OK, "Resume failed with {}", frame.error());
            let has = frame.payload.try_into().ok().context("Resume got a wrong answer")?;
            let has = u64::from_le_bytes(has);
            ensure!(
                (self.confirmed..=made).contains(&has),
                "the gate resumed after {has} frames, but has answered {} of {made}",
                self.confirmed
            );
            self.confirm((has - self.confirmed) as usize);
            self.unconfirmed.iter().for_each(|(_, frame)| resend.extend_from_slice(frame));
            counts.resumes += 1;
            counts.resent += made - has;
        } else if self.token.is_some() {
            self.received += 1;
            // A reply shows that the gate has its request, and so all before it.
            let answered = |&(rpc_id, _): &(u32, _)| rpc_id == frame.rpc_id && rpc_id != ONE_WAY;
            self.confirm(self.unconfirmed.iter().position(answered).map_or(0, |at| at + 1));
        } else if (frame.opcode, frame.status) == (Opcode::Resumable as u16, status::OK) {
            self.token = frame.payload.try_into().ok();
        }
        Ok(())
    }

    fn confirm(&mut self, frames: usize) {
        self.unconfirmed.drain(..frames);
        self.confirmed += frames as u64;
    }
}
