//! One connection to the gate, with the calls that it has in flight.

use std::time::Instant;

use anyhow::bail;

use super::findings::Findings;
use super::ledger::{Ledger, Request, Timing};
use super::socket::Socket;
use super::wire::{CLOSE_NOTICE, Frame, ONE_WAY, Opcode};

const READ_BYTES: usize = 256 << 10;

/// What all sessions share, since they run on one thread.
pub struct Workspace {
    pub found: Findings,
    epoch: Instant,
    scratch: Box<[u8]>,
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
}

impl Session {
    pub fn new(socket: Socket) -> Self {
        Self { socket, ledger: Ledger::default() }
    }

    /// Queues a call that frames the load: checked, but neither counted nor timed.
    pub fn call(&mut self, request: Request, payload: &[u8]) {
        let rpc_id = self.ledger.open(request, None);
        self.socket.queue(request.opcode(), rpc_id, payload);
    }

    pub fn request(
        &mut self,
        request: Request,
        payload: &[u8],
        timing: Timing,
        found: &mut Findings,
    ) {
        let rpc_id = self.ledger.open(request, Some(timing));
        self.socket.queue(request.opcode(), rpc_id, payload);
        found.counts.sent += 1;
    }

    pub fn step_one_way(&mut self, value: u64, found: &mut Findings) {
        self.socket.queue(Opcode::Step, ONE_WAY, &value.to_le_bytes());
        found.counts.one_way += 1;
    }

    /// Reads once, and passes each reply to `check` with its request. An error ends the session.
    pub fn receive(
        &mut self,
        workspace: &mut Workspace,
        mut check: impl FnMut(Request, Frame, &mut Findings),
    ) -> anyhow::Result<()> {
        let count = self.socket.read(&mut workspace.scratch)?;
        if count == 0 {
            return Ok(());
        }
        let now_ns = workspace.now_ns();
        let Workspace { found, scratch, .. } = workspace;
        let mut notice = None;
        self.socket.split(&scratch[..count], |frame| {
            if (frame.opcode, frame.rpc_id) == (CLOSE_NOTICE, ONE_WAY) {
                notice = Some(frame.error());
            } else if let Some(request) = self.ledger.answer(frame, now_ns, found) {
                check(request, frame, found);
            }
        })?;
        match notice {
            Some(cause) => bail!("the server closed the session with {cause}"),
            None => Ok(()),
        }
    }
}
