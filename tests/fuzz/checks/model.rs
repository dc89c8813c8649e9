//! The answers that the server owes for a list of requests: exactly one for each rpc id.

use super::frame::Frame;
use super::server::{ASK, LOGIN, PANIC, PING, TELL, receipt};
use waypost::gate::Status;

/// Each list keeps its order, but the gate's answers may overtake the actor's. Errors have no text.
#[derive(Default)]
pub struct Answers {
    pub from_gate: Vec<Frame>,
    pub from_actor: Vec<Frame>,
}

impl Answers {
    pub fn add(&mut self, mut frame: Frame) {
        if frame.status != 0 {
            frame.payload.clear();
        }
        let handled = frame.status == 0 || frame.status == Status::HandlerFailed as u16;
        if handled && (frame.opcode == ASK || frame.rpc == 0) {
            self.from_actor.push(frame);
        } else {
            self.from_gate.push(frame);
        }
    }
}

#[derive(Default)]
pub struct Model {
    pub answers: Answers,
    pub handled: u32,
    logged_in: bool,
}

impl Model {
    pub fn request(&mut self, &Frame { opcode, rpc, ref payload, .. }: &Frame) {
        let (status, payload) = match self.answer(opcode, payload) {
            Ok(payload) => (0, payload),
            Err(status) => (status as u16, Vec::new()),
        };
        if rpc != 0 {
            self.answers.add(Frame { opcode, status, rpc, payload });
        }
    }

    fn answer(&mut self, opcode: u16, payload: &[u8]) -> Result<Vec<u8>, Status> {
        match (opcode, payload.first()) {
            (PING, _) if str::from_utf8(payload).is_ok() => Ok(payload.to_vec()),
            (ASK | TELL, _) if !self.logged_in => Err(Status::NotLoggedIn),
            (PING, _) | (LOGIN | ASK | TELL, None) => Err(Status::BadPayload),
            (LOGIN, Some(&id)) if id == 0 || self.logged_in => Err(Status::Denied),
            (LOGIN, _) => {
                self.logged_in = true;
                Ok(Vec::new())
            }
            (ASK, Some(&first)) => {
                self.handled += 1;
                (first != PANIC)
                    .then(|| receipt(self.handled, payload))
                    .ok_or(Status::HandlerFailed)
            }
            (TELL, _) => {
                self.handled += 1;
                let payload = receipt(self.handled, payload);
                self.answers.add(Frame { opcode, status: 0, rpc: 0, payload });
                Ok(Vec::new())
            }
            _ => Err(Status::UnknownOpcode),
        }
    }
}
