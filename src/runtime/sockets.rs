//! Carries bytes between clients' sockets and their sessions.

use super::driver_commands::{DriverCommand, DriverCommands};
use super::platform::{SHORT_READ_EMPTIES, keep_alive};
use crate::hub::{Clock, Hub};
use crate::protocol::sessions::{GateTable, Handover, Peer, SessionStage};
use crate::protocol::{Core, Key};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::Arc;

/// The rest wait for the next turn, so that a crowd does not have all its requests open at once.
const READS_PER_TURN: usize = 128;

/// What a shard must know of a socket that it adopts.
pub struct Adoption {
    pub gate: Arc<GateTable>,
    pub origin: Origin,
}

pub enum Origin {
    Accepted(Peer),
    Resuming(Box<Handover>),
}

struct Socket {
    stream: TcpStream,
    session: Key,
    /// Events are edge-triggered, so these stay set until a read or write comes up short.
    readable: bool,
    writable: bool,
    /// The client has closed its side. No event will say so again, so read on to the end.
    hung_up: bool,
    queued: bool,
    shut: bool,
}

/// Indexed like the sessions, and that index is the socket's token.
#[derive(Default)]
pub struct Sockets {
    sockets: Vec<Option<Socket>>,
    open: usize,
    to_read: VecDeque<usize>,
    to_write: Vec<Key>,
    /// Kept for its capacity.
    dirty: Vec<Key>,
    leaving: Vec<(TcpStream, Rc<GateTable>, Handover)>,
    /// This shard's copy of each gate, so that a session counts no shared reference.
    gates: Vec<(Arc<GateTable>, Rc<GateTable>)>,
}

impl Sockets {
    pub fn adopt(
        &mut self,
        mut stream: TcpStream,
        Adoption { gate, origin }: Adoption,
        core: &mut Core,
        registry: &Registry,
    ) {
        let known = self.gates.iter().position(|(shared, _)| Arc::ptr_eq(shared, &gate));
        let known = known.unwrap_or_else(|| {
            self.gates.push((gate.clone(), Rc::new(GateTable::clone(&gate))));
            self.gates.len() - 1
        });
        let gate = self.gates[known].1.clone();
        let (session, farewell) = match origin {
            Origin::Accepted(peer) => {
                (core.sessions.open_session(&mut core.env, gate, peer), Vec::new())
            }
            Origin::Resuming(handover) => {
                core.sessions.resume_session(&mut core.env, gate, *handover)
            }
        };
        let index = session.index as usize;
        if let Some(mut replaced) = self.sockets.get_mut(index).and_then(Option::take) {
            self.open -= 1;
            replaced.stream.write_all(&farewell).ok();
        }
        let interest = Interest::READABLE | Interest::WRITABLE;
        if stream
            .set_nodelay(true)
            .and_then(|()| keep_alive(&stream, core.env.config().output_timeout))
            .and_then(|()| registry.register(&mut stream, Token(index), interest))
            .is_err()
        {
            return core.sessions.drop_session(&mut core.env, session);
        }
        self.sockets.resize_with(self.sockets.len().max(index + 1), || None);
        let (readable, writable) = (false, true);
        self.sockets[index] = Some(Socket {
            stream,
            session,
            readable,
            writable,
            hung_up: false,
            queued: false,
            shut: false,
        });
        self.open += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.open == 0
    }

    pub fn has_input(&self) -> bool {
        !self.to_read.is_empty()
    }

    #[inline]
    pub fn on_event(&mut self, event: &Event, core: &mut Core) {
        let index = event.token().0;
        let Some(Some(socket)) = self.sockets.get_mut(index) else { return };
        // A session that is not being read would otherwise never learn of a reset.
        if event.is_error() && !core.sessions.wants_input(&core.env, socket.session) {
            return self.close(index, core);
        }
        socket.hung_up |= event.is_read_closed() || event.is_error();
        socket.readable |= event.is_readable() || socket.hung_up;
        if (event.is_writable() || event.is_error())
            && !std::mem::replace(&mut socket.writable, true)
        {
            self.to_write.push(socket.session);
        }
        self.queue_read(index, core);
    }

    #[inline]
    fn queue_read(&mut self, index: usize, core: &Core) {
        if let Some(socket) = &mut self.sockets[index]
            && socket.readable
            && !socket.queued
            && core.sessions.wants_input(&core.env, socket.session)
        {
            socket.queued = true;
            self.to_read.push_back(index);
        }
    }

    /// How often this turn should call `read_next`.
    pub fn reads_due(&self) -> usize {
        self.to_read.len().min(READS_PER_TURN)
    }

    pub fn read_next(&mut self, core: &mut Core, clock: &Clock) {
        let Some(index) = self.to_read.pop_front() else { return };
        let Some(socket) = &mut self.sockets[index] else { return };
        if !std::mem::take(&mut socket.queued)
            || !core.sessions.wants_input(&core.env, socket.session)
        {
            return;
        }
        let buffer = core.sessions.input_buffer(&core.env, socket.session);
        let room = buffer.len();
        match socket.stream.read(buffer) {
            Ok(len) => {
                socket.readable = len == room || socket.hung_up || !SHORT_READ_EMPTIES;
                core.env.set_time(clock.now());
                core.on_input(socket.session, len);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => socket.readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => self.close(index, core),
        }
        self.queue_read(index, core);
    }

    /// Writes to the clients that have had all their answers, ahead of the turn's end.
    pub fn write_answered(&mut self, core: &mut Core, clock: &Clock) {
        while let Some(key) = core.sessions.take_answered_session() {
            self.write_one(key, core, clock);
        }
    }

    /// Writes each session's output once.
    pub fn write(&mut self, core: &mut Core, clock: &Clock) {
        let mut keys = std::mem::take(&mut self.dirty);
        core.sessions.take_dirty_sessions(&mut keys);
        keys.append(&mut self.to_write);
        for key in keys.drain(..) {
            self.write_one(key, core, clock);
        }
        self.dirty = keys;
    }

    fn write_one(&mut self, key: Key, core: &mut Core, clock: &Clock) {
        let index = key.index as usize;
        let Some(socket) = self.sockets[index].as_mut().filter(|socket| socket.session == key)
        else {
            return;
        };
        let output = core.sessions.output(&core.env, key);
        let mut sent = 0;
        while socket.writable && sent < output.len() {
            match socket.stream.write(&output[sent..]) {
                Ok(len) if len > 0 => sent += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => socket.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return self.close(index, core),
            }
        }
        core.env.set_time(clock.now());
        core.on_output(key, sent);
        match core.sessions.session_stage(key) {
            SessionStage::Closed => return self.close(index, core),
            SessionStage::Leaving => {
                let (gate, handover) = core.sessions.take_handover(&mut core.env, key);
                self.leaving.extend(self.sockets[index].take().map(|s| (s.stream, gate, handover)));
                self.open -= 1;
                return;
            }
            SessionStage::Closing
                if core.sessions.output(&core.env, key).is_empty()
                    && !std::mem::replace(&mut socket.shut, true) =>
            {
                socket.stream.shutdown(Shutdown::Write).ok();
            }
            _ => {}
        }
        self.queue_read(index, core);
    }

    /// Sends the sockets that claim a session to that session's shard, which may be this one.
    #[inline]
    pub fn hand_over(&mut self, registry: &Registry, hub: &Hub, driver_commands: &DriverCommands) {
        while let Some((mut stream, gate, handover)) = self.leaving.pop() {
            let known = self.gates.iter().find(|(_, own)| Rc::ptr_eq(own, &gate));
            let (gate, shard) = (known.expect("it was adopted here").0.clone(), handover.shard());
            if registry.deregister(&mut stream).is_ok() {
                // mio ties a stream to its first poll, so it is wrapped anew.
                let stream = TcpStream::from_std(stream.into());
                let arrival = Adoption { gate, origin: Origin::Resuming(handover.into()) };
                driver_commands.send(hub, shard, DriverCommand::Adopt(stream, arrival));
            }
        }
    }

    /// Closing the descriptor also takes it out of the poll.
    fn close(&mut self, index: usize, core: &mut Core) {
        if let Some(socket) = self.sockets[index].take() {
            self.open -= 1;
            core.sessions.drop_session(&mut core.env, socket.session);
            core.settle();
            core.check_phase();
        }
    }
}
