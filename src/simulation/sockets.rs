//! The clients' ends of a simulation's sockets. The gate reads or writes one only when its client
//! does, so a test decides the order of all traffic.

use super::Simulation;
use super::stream::{Remote, VirtualStream};
use crate::StartError;
use crate::driver::{Adoption, Origin, SocketOwner};
use crate::gate::Gate;
use crate::protocol::Key;
use crate::protocol::sessions::{GateTable, Peer, SessionStage};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

/// A gate that clients can connect to.
#[derive(Clone)]
pub struct VirtualGate(Arc<GateTable>);

impl VirtualGate {
    /// Checks its routes.
    pub fn new(gate: Gate) -> Result<Self, StartError> {
        Ok(Self(Arc::new(gate.into_table()?)))
    }

    /// Whether a client must speak PROXY, TLS or WebSocket.
    pub fn has_layers(&self) -> bool {
        let layers = &self.0.layers;
        layers.proxy_protocol || layers.tls.is_some() || layers.websocket
    }
}

/// The client's end of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Connection(usize);

impl Simulation {
    /// Makes the checks of [`Engine::listen`](crate::Engine::listen).
    pub fn listen(&self, gate: Gate) -> Result<VirtualGate, StartError> {
        self.hub.setup.node.iter().try_for_each(|node| gate.check_crossings(&node.schema))?;
        VirtualGate::new(gate)
    }

    pub(super) fn accept(&mut self, gate: &VirtualGate) -> (VirtualStream, Adoption) {
        self.sockets.push(Remote::default());
        let count = self.sockets.len();
        // The clock may stand still between two connections.
        let order = self.hub.clock.now() + count as u64;
        let peer = Peer { address: SocketAddr::from((Ipv4Addr::LOCALHOST, count as u16)), order };
        let new = Adoption { gate: gate.0.clone(), origin: Origin::Accepted(peer) };
        (VirtualStream(self.sockets[count - 1].clone()), new)
    }

    /// Opens a session on `shard`.
    pub fn connect(&mut self, gate: &VirtualGate, shard: usize) -> Connection {
        let (stream, new) = self.accept(gate);
        self.on(shard, |w| w.clients.adopt(&mut w.io, &mut w.shard.core.borrow_mut(), stream, new));
        Connection(self.sockets.len() - 1)
    }

    fn session_of(&self, connection: Connection) -> Option<(usize, Key)> {
        let Some((shard, SocketOwner::Client(index))) = self.sockets[connection.0].borrow().watcher
        else {
            return None;
        };
        Some((shard, self.workers[shard].clients.session_at(index)?))
    }

    /// The shard that serves the socket, if any does.
    pub fn shard_of(&self, connection: Connection) -> Option<usize> {
        Some(self.session_of(connection)?.0)
    }

    /// Offers the gate one read of `bytes`, and returns how many it took: none while it is not
    /// reading this session. An empty slice closes the client's writing side.
    ///
    /// Frames of an earlier read that wait only for their turn are taken first.
    pub fn write(&mut self, to: Connection, bytes: &[u8]) -> usize {
        let Some((shard, key)) = self.session_of(to) else { return 0 };
        while !self.is_reading(to) {
            self.on_core(shard, |core| core.unqueue_session(key));
            if self.is_reading(to) {
                break;
            } else if self.core(shard).sessions.yielded() == 0 {
                return 0;
            }
            self.on_core(shard, |core| core.continue_sessions());
        }
        self.sockets[to.0].borrow_mut().hung_up = bytes.is_empty();
        self.sockets[to.0].borrow_mut().deliver(bytes);
        self.read_sockets(shard);
        self.on_core(shard, |_| ());
        bytes.len() - std::mem::take(&mut self.sockets[to.0].borrow_mut().inbound).len()
    }

    pub(super) fn read_sockets(&mut self, shard: usize) {
        self.on(shard, |worker| {
            worker.take_events();
            for _ in 0..worker.clients.begin_reads() {
                worker.clients.read_next(&worker.io, &mut worker.shard.core.borrow_mut());
            }
        });
    }

    fn write_socket(&mut self, shard: usize, key: Key) {
        self.on(shard, |worker| {
            worker.take_events();
            let core = &mut *worker.shard.core.borrow_mut();
            worker.clients.renew_shares();
            worker.clients.take_unwritten(core);
            worker.clients.write_one(&worker.io, core, key);
            worker.clients.hand_over(&mut worker.io, core, &worker.commands);
        });
    }

    /// Takes the sockets that come from other shards, and returns how many.
    pub(super) fn adopt_sockets(&mut self, shard: usize) -> usize {
        if !self.workers[shard].commands.wait_for(shard) {
            return 0;
        }
        let all = (0..self.sockets.len()).map(Connection);
        let moving: Vec<_> = all.filter(|&socket| self.shard_of(socket).is_none()).collect();
        let count = self.on(shard, |worker| worker.take_commands());
        self.read_sockets(shard);
        self.on_core(shard, |_| ());
        for socket in moving {
            // A refused session ends in the turn of its arrival.
            if let Some((_, key)) = self.session_of(socket)
                && self.core(shard).sessions.session_stage(key) == SessionStage::Closed
            {
                self.write_socket(shard, key);
            }
        }
        count
    }

    /// Whether the gate is reading this session.
    pub fn is_reading(&self, to: Connection) -> bool {
        self.session_of(to)
            .is_some_and(|(at, key)| self.core(at).sessions.wants_input(&self.core(at).env, key))
    }

    /// Appends at most `limit` bytes of the session's output to `into`. Returns false once the gate
    /// has ended the stream; call [`disconnect`](Self::disconnect) then.
    pub fn read(&mut self, from: Connection, limit: usize, into: &mut Vec<u8>) -> bool {
        if let Some((shard, key)) = self.session_of(from) {
            self.sockets[from.0].borrow_mut().set_room(Some(limit));
            self.write_socket(shard, key);
        }
        let socket = &mut *self.sockets[from.0].borrow_mut();
        socket.set_room(None);
        into.extend_from_slice(&socket.outbound[..socket.outbound.len().min(limit)]);
        socket.outbound.clear();
        !socket.closed && !socket.output_ended
    }

    /// The bytes that wait for the client.
    pub fn unsent(&self, from: Connection) -> usize {
        self.session_of(from)
            .map_or(0, |(at, key)| self.core(at).sessions.output_len(&self.core(at).env, key))
    }

    /// The client's socket is gone.
    pub fn disconnect(&mut self, connection: Connection) {
        self.sockets[connection.0].borrow_mut().reset();
        self.shard_of(connection).into_iter().for_each(|shard| self.read_sockets(shard));
    }
}
