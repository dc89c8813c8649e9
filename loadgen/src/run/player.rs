//! One player's life: log in, play, prove its tally and quit; then come back, or hang up.

use std::fmt::Display;
use std::io;

use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;

use super::client::Client;
use super::findings::{Fault, Findings};
use super::ledger::Request;
use super::plan::Plan;
use super::scenario::{Absence, Mishap, OldSocket};
use super::script::Script;
use super::session::{Session, Workspace};
use super::wire::Frame;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Login and the first Stats are in flight.
    Joining,
    Playing,
    /// The last Stats and Quit are in flight.
    Quitting,
    Missing,
    /// Reading to the end of the stream, where a repeat of the last replies would show.
    HangingUp,
    Done,
}

pub struct Player {
    index: usize,
    phase: Phase,
    script: Script,
    session: Session,
    /// The session that a new login is replacing. It shares the new one's token.
    earlier: Option<Session>,
    absence: Option<Absence>,
    /// A disconnection that waits for output to cut short.
    disconnection: Option<OldSocket>,
    retiring: bool,
}

impl Client for Player {
    fn join(index: usize, stream: TcpStream, plan: &Plan, registry: &Registry) -> io::Result<Self> {
        Ok(Self {
            index,
            phase: Phase::Joining,
            script: Script::new(plan, index),
            session: log_in(index, 0, stream, plan, registry)?,
            earlier: None,
            absence: None,
            disconnection: None,
            retiring: false,
        })
    }

    fn is_joining(&self) -> bool {
        self.phase == Phase::Joining
    }

    fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    fn has_room(&self, plan: &Plan) -> bool {
        !self.is_away()
            && self.session.ledger.len() < plan.depth
            && !self.session.socket.is_backed_up()
    }

    fn is_ready(&self) -> bool {
        self.session.socket.is_ready()
            || self.earlier.as_ref().is_some_and(|earlier| earlier.socket.is_ready())
    }

    fn note(&mut self, event: &Event) {
        self.session.socket.note(event);
        if let Some(earlier) = &mut self.earlier {
            earlier.socket.note(event);
        }
    }

    fn is_troubled(&self) -> bool {
        self.is_away() || self.disconnection.is_some() || self.session.is_resuming()
    }

    fn suffer(&mut self, mishap: Mishap) -> bool {
        if self.is_troubled() || self.script.rhythm.beats == 0 {
            return false;
        }
        match mishap {
            Mishap::Missing(absence) => self.absence = Some(absence),
            Mishap::Disconnected(fate) => self.disconnection = Some(fate),
        }
        true
    }

    fn retire(&mut self) {
        self.retiring = true;
    }

    fn send_next(&mut self, plan: &Plan, due_ns: u64, found: &mut Findings) {
        self.script.send_next(&mut self.session, plan, due_ns, found);
    }

    fn receive(&mut self, plan: &Plan, registry: &Registry, workspace: &mut Workspace) {
        let mut check = |request, reply: Frame, found: &mut Findings| {
            self.script.check_reply(request, reply, plan, found);
        };
        if let Some(earlier) = &mut self.earlier
            && earlier.receive(workspace, &mut check).is_err()
        {
            earlier.ledger.cut_off_racing(&mut workspace.found);
            earlier.ledger.write_off(&mut workspace.found.faults);
            self.earlier = None;
        }
        let received = self.session.receive(workspace, check);
        if let Err(cause) = received.and_then(|()| self.advance(plan, registry, workspace)) {
            self.end(cause, &mut workspace.found);
        }
    }

    fn flush(&mut self, plan: &Plan, registry: &Registry, found: &mut Findings) {
        if let Err(cause) = self.write(plan, registry) {
            self.end(cause, found);
        }
    }

    fn end(&mut self, cause: impl Display, found: &mut Findings) {
        if !matches!(self.phase, Phase::HangingUp | Phase::Done) {
            found.faults.add(Fault::Wrong, 1, format_args!("connection {}: {cause}", self.index));
        }
        self.script.steps.conclude(&mut found.faults);
        self.session.ledger.write_off(&mut found.faults);
        if let Some(mut earlier) = self.earlier.take() {
            earlier.ledger.write_off(&mut found.faults);
        }
        self.phase = Phase::Done;
    }
}

impl Player {
    fn is_away(&self) -> bool {
        self.phase != Phase::Playing || self.must_quit()
    }

    fn write(&mut self, plan: &Plan, registry: &Registry) -> anyhow::Result<()> {
        let in_mid_stream =
            self.phase == Phase::Playing && !self.session.socket.output().is_empty();
        if let Some(fate) = self.disconnection.take_if(|_| in_mid_stream) {
            let stream = TcpStream::connect(plan.gate(self.index))?;
            self.session.resume_on(plan.socket(self.index, stream, registry)?, fate)?;
        }
        self.session.socket.flush()
    }

    fn must_quit(&self) -> bool {
        self.retiring || self.absence.is_some()
    }

    fn advance(
        &mut self,
        plan: &Plan,
        registry: &Registry,
        workspace: &mut Workspace,
    ) -> anyhow::Result<()> {
        if self.is_joining()
            && self.session.ledger.is_empty()
            && self.earlier.as_ref().is_none_or(|earlier| earlier.ledger.is_empty())
        {
            anyhow::ensure!(self.script.knows_whereabouts(), "could not log in");
            self.earlier = None;
            self.phase = Phase::Playing;
        }
        let ledger = &self.session.ledger;
        let holds_up_login = |request| match request {
            Request::Step { .. } => plan.is_stored,
            Request::Echo { .. } => plan.is_spread,
            _ => matches!(request, Request::DoomedStep | Request::Ping),
        };
        match self.phase {
            // Neither call waits for room: a lost reply may be holding the last of it.
            Phase::Playing if self.must_quit() && !self.script.rhythm.moving => {
                self.session.call(Request::Stats { steps: self.script.steps.sent() }, &[]);
                self.session.call(Request::Quit, &[]);
                self.phase = Phase::Quitting;
            }
            Phase::Quitting if !ledger.awaits(|request| request == Request::Quit) => {
                self.after_quit(plan, workspace);
            }
            Phase::Missing if !ledger.awaits(holds_up_login) => {
                let stream = TcpStream::connect(plan.gate(self.index))?;
                self.script.steps.conclude(&mut workspace.found.faults);
                self.script.renew(plan, self.index);
                let session = log_in(self.index, self.script.steps.sent(), stream, plan, registry)?;
                self.earlier = Some(std::mem::replace(&mut self.session, session));
                self.phase = Phase::Joining;
                workspace.found.counts.logins += 1;
            }
            _ => {}
        }
        Ok(())
    }

    fn after_quit(&mut self, plan: &Plan, workspace: &mut Workspace) {
        if let Some(absence) = self.absence.take() {
            let (now_ns, found) = (workspace.now_ns(), &mut workspace.found);
            self.script.send_while_missing(absence, &mut self.session, plan, now_ns, found);
            self.phase = Phase::Missing;
        } else {
            self.session.socket.finish_writing();
            self.phase = Phase::HangingUp;
        }
    }
}

/// `steps` is how many the player's tally must hold.
fn log_in(
    index: usize,
    steps: u64,
    stream: TcpStream,
    plan: &Plan,
    registry: &Registry,
) -> io::Result<Session> {
    let mut session = Session::new(plan.socket(index, stream, registry)?);
    session.call(Request::Login, &plan.player_id(index).to_le_bytes());
    session.call(Request::Stats { steps }, &[]);
    if let Some(address) = plan.dialer.claimed_address(index) {
        session.call(Request::Whoami { address }, &[]);
    }
    if plan.resumable {
        session.make_resumable();
    }
    Ok(session)
}
