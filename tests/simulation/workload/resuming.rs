//! A client's side of a resume: what it counts, and what it sends again.

use super::gate::{RESUMABLE, RESUME, write_frame};
use crate::checks::Frame;
use crate::journal::now;
use std::time::Duration;
use waypost::gate::Status;

#[derive(Default)]
pub struct Resuming {
    token: Option<Vec<u32>>,
    /// Every frame since the request for a token.
    sent: Vec<Vec<u8>>,
    received: u32,
    /// The time of a claim that is unanswered, so that the client does not know what to send.
    claimed_at: Option<Duration>,
    /// When the last connection that is known to have had the session began.
    connected_at: Duration,
}

/// What a frame from the gate means to a resumable client.
pub enum Heard {
    /// A part of the exchange, with the bytes to send now.
    Exchange(Vec<u8>),
    /// With the reason, and the longest that the session can have been without a connection.
    Refused(String, Duration),
    Other(Frame),
}

impl Resuming {
    pub fn ask_for_token(out: &mut Vec<u8>) -> Self {
        write_frame(out, RESUMABLE, 1, &[]);
        Self { connected_at: now(), ..Self::default() }
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn is_claiming(&self) -> bool {
        self.claimed_at.is_some()
    }

    pub fn note_sent(&mut self, frame: &[u8]) {
        self.sent.push(frame.to_vec());
    }

    /// The first bytes of a new connection.
    pub fn claim(&mut self) -> Vec<u8> {
        self.claimed_at = Some(now());
        let (mut out, token) = (Vec::new(), self.token.as_deref().expect("it has a token"));
        write_frame(&mut out, RESUME, 1, &[token, &[self.received, 0]].concat());
        out
    }

    pub fn hear(&mut self, frame: Frame) -> Heard {
        match (frame.opcode, &frame.body) {
            (RESUMABLE, token) => {
                (self.token, self.received) = (token.clone().ok(), 0);
                Heard::Exchange(Vec::new())
            }
            (RESUME, Ok(count)) => {
                let missed = self.sent.get(count[0] as usize..);
                ensure!(self.is_claiming() && missed.is_some(), "a count of {count:?} cannot be");
                self.connected_at = self.claimed_at.take().unwrap_or_default();
                Heard::Exchange(missed.unwrap_or_default().concat())
            }
            (RESUME, Err(reason)) if frame.status == Status::ResumeFailed as u16 => {
                Heard::Refused(reason.clone(), now() - self.connected_at)
            }
            (opcode, _) => {
                ensure!(opcode == 0 || !self.is_claiming(), "{frame:?} came before the count");
                self.received += u32::from(opcode != 0);
                Heard::Other(frame)
            }
        }
    }
}
