//! A client's side of a resume: what it counts, and what it sends again.

use super::gate::{RESUMABLE, RESUME, write_frame};
use crate::checks::Frame;
use waypost::gate::Status;

#[derive(Default)]
pub struct Resuming {
    token: Option<Vec<u32>>,
    /// Every frame since the request for a token.
    sent: Vec<Vec<u8>>,
    received: u32,
    /// A claim is unanswered, so the client does not know what to send.
    claiming: bool,
}

/// What a frame from the gate means to a resumable client.
pub enum Heard {
    /// A part of the exchange, with the bytes to send now.
    Exchange(Vec<u8>),
    Refused(String),
    Other(Frame),
}

impl Resuming {
    pub fn ask_for_token(out: &mut Vec<u8>) -> Self {
        write_frame(out, RESUMABLE, 1, &[]);
        Self::default()
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn is_claiming(&self) -> bool {
        self.claiming
    }

    pub fn note_sent(&mut self, frame: &[u8]) {
        self.sent.push(frame.to_vec());
    }

    /// The first bytes of a new connection.
    pub fn claim(&mut self) -> Vec<u8> {
        self.claiming = true;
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
                ensure!(self.claiming && missed.is_some(), "a count of {count:?} cannot be");
                self.claiming = false;
                Heard::Exchange(missed.unwrap_or_default().concat())
            }
            (RESUME, Err(reason)) if frame.status == Status::ResumeFailed as u16 => {
                Heard::Refused(reason.clone())
            }
            (opcode, _) => {
                ensure!(opcode == 0 || !self.claiming, "{frame:?} came before the count");
                self.received += u32::from(opcode != 0);
                Heard::Other(frame)
            }
        }
    }
}
