//! One player's life: log in, play, prove its tally and quit; then come back, or hang up.

use std::fmt::Display;
use std::io;

use mio::event::Event;
use mio::net::TcpStream;
use mio::{Registry, Token};

use super::findings::{Fault, Findings};
use super::ledger::Request;
use super::plan::Plan;
use super::script::{Absence, Script};
use super::session::{Session, Workspace};
use super::socket::Socket;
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
    retiring: bool,
}

impl Player {
    pub fn join(
        index: usize,
        stream: TcpStream,
        plan: &Plan,
        registry: &Registry,
    ) -> io::Result<Self> {
        Ok(Self {
            index,
            phase: Phase::Joining,
            script: Script::new(plan, index),
            session: log_in(index, stream, plan, registry)?,
            earlier: None,
            absence: None,
            retiring: false,
        })
    }

    pub fn is_joining(&self) -> bool {
        self.phase == Phase::Joining
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn is_away(&self) -> bool {
        self.phase != Phase::Playing || self.must_quit()
    }

    /// Whether it can take one more request of the load.
    pub fn has_room(&self, plan: &Plan) -> bool {
        !self.is_away()
            && self.session.ledger.len() < plan.depth
            && !self.session.socket.is_backed_up()
    }

    /// Whether it has more to read or write without waiting for an event.
    pub fn is_ready(&self) -> bool {
        self.session.socket.is_ready()
            || self.earlier.as_ref().is_some_and(|earlier| earlier.socket.is_ready())
    }

    pub fn note(&mut self, event: &Event) {
        self.session.socket.note(event);
        if let Some(earlier) = &mut self.earlier {
            earlier.socket.note(event);
        }
    }

    /// Starts an absence, unless the player is away already or has yet to send anything.
    pub fn go_missing(&mut self, absence: Absence) -> bool {
        let can_go = !self.is_away() && self.script.has_begun();
        if can_go {
            self.absence = Some(absence);
        }
        can_go
    }

    /// Ends the player for good, after any absence that has begun.
    pub fn retire(&mut self) {
        self.retiring = true;
    }

    pub fn send_next(&mut self, plan: &Plan, due_ns: u64, found: &mut Findings) {
        self.script.send_next(&mut self.session, plan, due_ns, found);
    }

    /// Reads once, checks the replies, and goes on to the next phase if this one is over.
    pub fn receive(&mut self, plan: &Plan, registry: &Registry, workspace: &mut Workspace) {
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

    pub fn flush(&mut self, found: &mut Findings) {
        if let Err(cause) = self.session.socket.flush() {
            self.end(cause, found);
        }
    }

    /// Closes the books. Before the player has hung up, that is a fault in itself.
    pub fn end(&mut self, cause: impl Display, found: &mut Findings) {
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
        match self.phase {
            // Neither call waits for room: a lost reply may be holding the last of it.
            Phase::Playing if self.must_quit() && !self.script.is_moving() => {
                self.session.call(Request::Stats { steps: self.script.steps.sent() }, &[]);
                self.session.call(Request::Quit, &[]);
                self.phase = Phase::Quitting;
            }
            Phase::Quitting if !ledger.awaits(|request| request == Request::Quit) => {
                self.after_quit(plan, workspace);
            }
            Phase::Missing
                if !ledger
                    .awaits(|request| matches!(request, Request::DoomedStep | Request::Ping)) =>
            {
                let stream = TcpStream::connect(plan.gate(self.index))?;
                let session = log_in(self.index, stream, plan, registry)?;
                self.earlier = Some(std::mem::replace(&mut self.session, session));
                self.script.steps.conclude(&mut workspace.found.faults);
                self.script = Script::new(plan, self.index);
                self.phase = Phase::Joining;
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

fn log_in(
    index: usize,
    stream: TcpStream,
    plan: &Plan,
    registry: &Registry,
) -> io::Result<Session> {
    let mut session = Session::new(Socket::new(stream, registry, Token(index))?);
    session.call(Request::Login, &plan.player_id(index).to_le_bytes());
    session.call(Request::Stats { steps: 0 }, &[]);
    Ok(session)
}
