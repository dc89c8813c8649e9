//! One session at the gate, with the calls that it has in flight.

use std::time::Instant;

use anyhow::bail;

use super::findings::Findings;
use super::ledger::{Ledger, Request, Timing};
use super::resumption::Resumption;
use super::scenario::OldSocket;
use super::socket::Socket;
use super::wire::{self, CLOSE_NOTICE, Frame, ONE_WAY, Opcode};

const READ_BYTES: usize = 256 << 10;

/// What all sessions share, since they run on one thread.
pub struct Workspace {
    pub found: Findings,
    epoch: Instant,
    pub scratch: Box<[u8]>,
}

impl Workspace {
    pub fn new() -> Self {
        Self { found: Findings::new(), epoch: Instant::now(), scratch: vec![0; READ_BYTES].into() }
    }

    pub fn now_ns(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

pub struct Session {
    pub socket: Socket,
    pub ledger: Ledger,
    resumption: Option<Resumption>,
}

impl Session {
    pub fn new(socket: Socket) -> Self {
        Self { socket, ledger: Ledger::default(), resumption: None }
    }

    pub fn make_resumable(&mut self) {
        self.call(Request::Resumable, &[]);
        self.resumption = Some(Resumption::default());
    }

    pub fn is_resuming(&self) -> bool {
        self.resumption.as_ref().is_some_and(Resumption::is_waiting)
    }

    /// Gives up the connection at a random byte of its output, with its replies unread, and asks
    /// to go on over `fresh`.
    pub fn resume_on(&mut self, fresh: Socket, fate: OldSocket) -> anyhow::Result<()> {
        let resumption = self.resumption.as_mut().expect("the scenario's sessions are resumable");
        let mut old = std::mem::replace(&mut self.socket, fresh);
        old.break_off()?;
        let payload = resumption.begin((fate == OldSocket::LeftOpen).then_some(old))?;
        let rpc_id = self.ledger.open(Request::Resume, None);
        wire::put_request(self.socket.output(), Opcode::Resume, rpc_id, &payload);
        Ok(())
    }

    fn queue(&mut self, opcode: Opcode, rpc_id: u32, payload: &[u8]) {
        let output = self.socket.output();
        let start = output.len();
        wire::put_request(output, opcode, rpc_id, payload);
        if let Some(resumption) = &mut self.resumption {
            resumption.keep(rpc_id, output[start..].to_vec());
            if resumption.is_waiting() {
                output.truncate(start);
            }
        }
    }

    /// Queues a call that frames the load: checked, but neither counted nor timed.
    pub fn call(&mut self, request: Request, payload: &[u8]) {
        let rpc_id = self.ledger.open(request, None);
        self.queue(request.opcode(), rpc_id, payload);
    }

    pub fn request(
        &mut self,
        request: Request,
        payload: &[u8],
        timing: Timing,
        found: &mut Findings,
    ) {
        let rpc_id = self.ledger.open(request, Some(timing));
        self.queue(request.opcode(), rpc_id, payload);
        found.counts.sent += 1;
    }

    pub fn step_one_way(&mut self, value: u64, found: &mut Findings) {
        self.queue(Opcode::Step, ONE_WAY, &value.to_le_bytes());
        found.counts.one_way += 1;
    }

    /// Reads once, and passes each reply to `check` with its request. An error ends the session.
    pub fn receive(
        &mut self,
        workspace: &mut Workspace,
        mut check: impl FnMut(Request, Frame, &mut Findings),
    ) -> anyhow::Result<()> {
        let Some(count) = self.socket.read(&mut workspace.scratch)? else { return Ok(()) };
        let now_ns = workspace.now_ns();
        let Workspace { found, scratch, .. } = workspace;
        let mut resend = Vec::new();
        self.socket.split(&scratch[..count], |bytes| {
            while let Some(frame) = Frame::take(bytes)? {
                if (frame.opcode, frame.rpc_id) == (CLOSE_NOTICE, ONE_WAY) {
                    bail!("the server closed the session with {}", frame.error());
                }
                if let Some(resumption) = &mut self.resumption {
                    resumption.hear(frame, &mut resend, &mut found.counts)?;
                }
                if let Some(request) = self.ledger.answer(frame, now_ns, found) {
                    check(request, frame, found);
                }
            }
            Ok(())
        })?;
        self.socket.output().append(&mut resend);
        Ok(())
    }
}
