//! Carries bytes between clients' sockets and their sessions.

use super::socket::Socket;
use super::{DriverCommand, DriverCommands, Io, Readiness, SocketOwner};
use crate::protocol::sessions::{GateTable, Handover, Peer, SessionStage, Unsent};
use crate::protocol::{Core, Key};
use std::collections::VecDeque;
use std::io::Write;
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
    OtherShard(Handover),
}

struct ClientSocket<I: Io> {
    socket: Socket<I>,
    session: Key,
    /// Its last write has been tried, or its writing side has been shut.
    is_finished: bool,
    /// It has written its share, and goes on in the next turn.
    is_cut: bool,
}

/// Indexed like the sessions.
#[derive_where(Default)]
pub struct ClientSockets<I: Io> {
    clients: Vec<Option<ClientSocket<I>>>,
    open: usize,
    /// No session can have a backlog until one has come with layers.
    has_had_layers: bool,
    to_read: VecDeque<usize>,
    /// Those that a read has not emptied. They go behind the next turn's newly ready ones.
    to_read_again: VecDeque<usize>,
    to_write: Vec<Key>,
    cut: Vec<Key>,
    /// Kept for its capacity.
    dirty: Vec<Key>,

    /// This shard's copy of each gate, so that a session counts no shared reference.
    gates: Vec<(Arc<GateTable>, Rc<GateTable>)>,
}

impl<I: Io> ClientSockets<I> {
    pub fn adopt(&mut self, io: &mut I, core: &mut Core, mut stream: I::Stream, new: Adoption) {
        let known = self.gates.iter().position(|(shared, _)| Arc::ptr_eq(shared, &new.gate));
        let known = known.unwrap_or_else(|| {
            self.gates.push((new.gate.clone(), Rc::new(GateTable::clone(&new.gate))));
            self.gates.len() - 1
        });
        let (gate, Core { env, sessions, .. }) = (self.gates[known].1.clone(), &mut *core);
        let (session, farewell) = match new.origin {
            Origin::Accepted(peer) => (sessions.open_session(env, gate, peer), Vec::new()),
            Origin::OtherShard(handover) => sessions.take_over(env, gate, handover),
        };
        self.has_had_layers |= sessions.layered(session).is_some();
        core.settle();
        let index = session.index as usize;
        self.clients.resize_with(self.clients.len().max(index + 1), || None);
        let watched = io.watch(&mut stream, SocketOwner::Client(index));
        let client = ClientSocket {
            socket: Socket::new(stream),
            session,
            is_finished: false,
            is_cut: false,
        };
        match self.clients[index].replace(client) {
            Some(mut replaced) => _ = replaced.socket.stream.write_all(&farewell),
            None => self.open += 1,
        }
        if watched.is_err() {
            self.close(core, index);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open == 0
    }

    pub fn session_at(&self, index: usize) -> Option<Key> {
        Some(self.clients.get(index)?.as_ref()?.session)
    }

    #[inline]
    pub fn on_event(&mut self, core: &mut Core, index: usize, event: Readiness) {
        let Some(Some(client)) = self.clients.get_mut(index) else { return };
        // A session that is not being read would otherwise never learn of a reset.
        if event.failed && !core.sessions.wants_input(&core.env, client.session) {
            return self.close(core, index);
        } else if client.socket.on_event(event) {
            self.to_write.push(client.session);
        }
        if self.joins_queue(core, index) {
            self.to_read.push_back(index);
        }
    }

    #[inline(always)]
    fn joins_queue(&mut self, core: &Core, index: usize) -> bool {
        self.clients[index].as_mut().is_some_and(|ClientSocket { socket, session, .. }| {
            if self.has_had_layers && apart(|| core.sessions.has_backlog(*session)) {
                socket.assume_readable();
            }
            socket.queue(|| core.sessions.wants_input(&core.env, *session))
        })
    }

    #[inline]
    fn queue_read(&mut self, core: &Core, index: usize) {
        if self.joins_queue(core, index) {
            self.to_read_again.push_back(index);
        }
    }

    pub fn has_work(&self) -> bool {
        !self.to_read.is_empty() || !self.to_read_again.is_empty() || !self.cut.is_empty()
    }

    /// Whether a read would find something, even if no socket has anything.
    #[cfg(feature = "simulation")]
    #[inline(always)]
    pub fn have_backlog(&self, core: &Core) -> bool {
        let has = |&at| self.session_at(at).is_some_and(|key| core.sessions.has_backlog(key));
        self.has_had_layers && apart(|| self.to_read.iter().chain(&self.to_read_again).any(has))
    }

    /// Those that wrote their share in the last turn may go on.
    #[inline]
    pub fn renew_shares(&mut self) {
        for key in self.cut.drain(..) {
            self.clients[key.index as usize].iter_mut().for_each(|client| client.is_cut = false);
            self.to_write.push(key);
        }
    }

    /// How often this turn should call `read_next`.
    #[inline]
    pub fn begin_reads(&mut self) -> usize {
        if !self.to_read_again.is_empty() {
            self.to_read.append(&mut self.to_read_again);
        }
        self.to_read.len().min(READS_PER_TURN)
    }

    pub fn read_next(&mut self, io: &I, core: &mut Core) {
        let Some(index) = self.to_read.pop_front() else { return };
        let Some(ClientSocket { socket, session, .. }) = &mut self.clients[index] else { return };
        if !socket.dequeue() || !core.sessions.wants_input(&core.env, *session) {
            return;
        }
        if core.sessions.reads_through_layers(*session) {
            return self.read_layered(io, core, index);
        }
        match socket.read(core.sessions.input_buffers(&core.env, *session)) {
            Ok(Some(len)) => {
                core.env.set_time(io.now());
                core.on_input(*session, len);
            }
            Ok(None) => {}
            Err(_) => self.close(core, index),
        }
        self.queue_read(core, index);
    }

    #[inline(never)]
    fn read_layered(&mut self, io: &I, core: &mut Core, index: usize) {
        let Some(ClientSocket { socket, session, .. }) = &mut self.clients[index] else { return };
        let (key, mut source) = (*session, |into: &mut [u8]| socket.read([&mut [], into]));
        core.env.set_time(io.now());
        let read = core.sessions.layered(key).map(|mut it| it.read(&mut core.env, &mut source));
        let Some(Ok(step)) = read else {
            return self.close(core, index);
        };
        if step.is_some_and(|step| !io.run_handshake(key, step)) {
            core.on_handshake_step(key, false);
        }
        core.take_frames(key);
        self.queue_read(core, index);
    }

    /// Writes to the clients that have had all their answers, ahead of the turn's end.
    pub fn write_answered(&mut self, io: &I, core: &mut Core) {
        while let Some(key) = core.sessions.take_answered_session() {
            self.write_one(io, core, key);
        }
    }

    /// Writes each session's output once.
    pub fn write(&mut self, io: &I, core: &mut Core) {
        let mut keys = self.take_unwritten(core);
        keys.drain(..).for_each(|key| self.write_one(io, core, key));
        self.dirty = keys;
    }

    pub fn take_unwritten(&mut self, core: &mut Core) -> Vec<Key> {
        let mut keys = std::mem::take(&mut self.dirty);
        core.sessions.take_dirty_sessions(&mut keys);
        keys.append(&mut self.to_write);
        keys
    }

    pub fn write_one(&mut self, io: &I, core: &mut Core, key: Key) {
        let index = key.index as usize;
        let client = self.clients.get_mut(index).and_then(Option::as_mut);
        let Some(client) = client.filter(|client| client.session == key && !client.is_cut) else {
            return core.serve_relayed(key);
        };
        let share = core.sessions.write_share(&core.env, key);
        let written = if self.has_had_layers
            && let Some(mut layered) = core.sessions.layered(key)
            && layered.is_encrypted()
        {
            apart(|| layered.write_encrypted(&core.env, share, &mut client.socket.sink()))
        } else {
            match core.sessions.output(&core.env, key) {
                Unsent::Whole(bytes) => client.socket.write(&bytes[..bytes.len().min(share)]),
                pieces => client.socket.write_pieces(&mut pieces.slices(share)),
            }
        };
        let Ok(sent) = written else {
            return self.close(core, index);
        };
        if sent == share {
            client.is_cut = true;
            self.cut.push(key);
        }
        core.env.set_time(io.now());
        core.on_output(key, sent);
        match core.sessions.session_stage(key) {
            // A resumable session's connection has no linger, and its close may only now be made.
            SessionStage::Closed
                if core.sessions.output_len(&core.env, key) > 0
                    && !std::mem::replace(&mut client.is_finished, true) =>
            {
                return self.write_one(io, core, key);
            }
            SessionStage::Closed => self.close(core, index),
            SessionStage::Closing
                if core.sessions.output_len(&core.env, key) == 0
                    && !std::mem::replace(&mut client.is_finished, true) =>
            {
                I::end_output(&mut client.socket.stream)
            }
            _ => {}
        }
        self.queue_read(core, index);
    }

    /// Sends on the sockets that claim a session, or whose sessions follow their actors.
    #[inline(always)]
    pub fn hand_over(&mut self, io: &mut I, core: &mut Core, commands: &DriverCommands<I>) {
        if core.sessions.has_handovers() {
            self.hand_all_over(io, core, commands);
        }
    }

    #[inline(never)]
    fn hand_all_over(&mut self, io: &mut I, core: &mut Core, commands: &DriverCommands<I>) {
        while let Some((key, gate, handover)) = core.sessions.next_handover(&mut core.env) {
            let stream = self.remove(core, key.index as usize).expect("it has a socket");
            let known = self.gates.iter().find(|(_, own)| Rc::ptr_eq(own, &gate));
            let (gate, shard) = (known.expect("it was adopted here").0.clone(), handover.shard);
            let new = Adoption { gate, origin: Origin::OtherShard(handover) };
            commands.send(shard, DriverCommand::Adopt(io.release(stream), new));
        }
    }

    fn close(&mut self, core: &mut Core, index: usize) {
        if let Some(session) = self.session_at(index) {
            core.drop_session(session);
            self.remove(core, index);
        }
    }

    /// A shutdown may be waiting for the session's end.
    fn remove(&mut self, core: &mut Core, index: usize) -> Option<I::Stream> {
        self.open -= 1;
        core.settle();
        core.check_phase();
        Some(self.clients[index].take()?.socket.stream)
    }
}

/// Keeps what only layers need out of the code that plain TCP runs.
#[inline(never)]
fn apart<T>(step: impl FnOnce() -> T) -> T {
    step()
}
