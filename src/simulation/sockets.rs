//! The clients' ends of a simulation's sessions.

use super::Simulation;
use crate::StartError;
use crate::gate::Gate;
use crate::protocol::session::{self, Handover, Peer, Stage};
use crate::protocol::{Core, Key};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

/// A gate that clients can connect to.
#[derive(Clone)]
pub struct Entrance(pub(super) Rc<session::Gate>);

/// The client's end of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Connection(u64);

#[derive(Default)]
pub(super) struct Sockets {
    accepted: u64,
    /// The shard and session of each socket that the engine has, except those on their way.
    served: BTreeMap<Connection, (usize, Key)>,
    resuming: Vec<Resuming>,
    /// The last bytes for sockets that a resume has replaced, or that found no room.
    farewells: BTreeMap<Connection, Vec<u8>>,
}

/// A socket on its way to the shard of the session that it claims.
struct Resuming {
    connection: Connection,
    gate: Rc<session::Gate>,
    handover: Handover,
    client_left: bool,
}

impl Sockets {
    pub fn has_arrivals(&self, shard: usize) -> bool {
        self.resuming.iter().any(|socket| socket.handover.shard() == shard)
    }
}

impl Simulation {
    /// Prepares a gate.
    pub fn listen(&self, gate: Gate) -> Result<Entrance, StartError> {
        Ok(Entrance(Rc::new(gate.into_table()?)))
    }

    /// Opens a session on `shard`.
    pub fn connect(&mut self, entrance: &Entrance, shard: usize) -> Connection {
        self.sockets.accepted += 1;
        let order = self.sockets.accepted;
        let peer = Peer { address: SocketAddr::from((Ipv4Addr::LOCALHOST, order as u16)), order };
        let key = self.on_core(shard, |core| core.open_session(entrance.0.clone(), peer));
        self.sockets.served.insert(Connection(order), (shard, key));
        Connection(order)
    }

    /// The shard that serves the socket, if any does.
    pub fn shard_of(&self, connection: Connection) -> Option<usize> {
        self.sockets.served.get(&connection).map(|&(shard, _)| shard)
    }

    /// Offers the gate one read of `bytes`, and returns how many it took: none while it is not
    /// reading this session. An empty slice closes the client's writing side.
    ///
    /// Frames of an earlier read that wait only for their turn are taken first.
    pub fn write(&mut self, to: Connection, bytes: &[u8]) -> usize {
        let Some(&(shard, key)) = self.sockets.served.get(&to) else { return 0 };
        let (len, leaving) = self.on_core(shard, |core| {
            while !core.wants_input(key) {
                if !core.has_yielded_sessions() {
                    return (0, None);
                }
                core.continue_sessions();
            }
            let buffer = core.input_buffer(key);
            let len = bytes.len().min(buffer.len());
            buffer[..len].copy_from_slice(&bytes[..len]);
            core.on_input(key, len);
            (len, (core.session_stage(key) == Stage::Leaving).then(|| core.take_handover(key)))
        });
        if let Some((gate, handover)) = leaving {
            self.sockets.served.remove(&to);
            self.sockets.resuming.push(Resuming {
                connection: to,
                gate,
                handover,
                client_left: false,
            });
        }
        len
    }

    pub(super) fn continue_sessions(&mut self, shard: usize) {
        self.on_core(shard, Core::continue_sessions);
    }

    pub(super) fn adopt_sockets(&mut self, shard: usize, budget: usize) -> usize {
        let arriving = self.sockets.resuming.extract_if(.., |s| s.handover.shard() == shard);
        let arrived: Vec<_> = arriving.take(budget).collect();
        let count = arrived.len();
        for Resuming { connection, gate, handover, client_left } in arrived {
            let (key, farewell) = self.on_core(shard, |core| core.resume_session(gate, handover));
            let sockets = &mut self.sockets;
            if let Some((&replaced, _)) = sockets.served.iter().find(|(_, at)| **at == (shard, key))
            {
                sockets.served.remove(&replaced);
                sockets.farewells.insert(replaced, farewell);
            }
            sockets.served.insert(connection, (shard, key));
            if client_left {
                self.disconnect(connection);
            } else if self.shards[shard].core.borrow().session_stage(key) == Stage::Closed {
                // The runtime drops a refused session in the same turn.
                let mut refusal = Vec::new();
                self.read(connection, usize::MAX, &mut refusal);
                self.disconnect(connection);
                self.sockets.farewells.insert(connection, refusal);
            }
        }
        count
    }

    /// Whether the gate is reading this session.
    pub fn is_reading(&self, to: Connection) -> bool {
        let served = self.sockets.served.get(&to);
        served.is_some_and(|&(shard, key)| self.shards[shard].core.borrow().wants_input(key))
    }

    /// Appends at most `limit` bytes of the session's output to `into`. Returns false once the gate
    /// has ended the stream; call [`disconnect`](Self::disconnect) then.
    pub fn read(&mut self, from: Connection, limit: usize, into: &mut Vec<u8>) -> bool {
        let Some(&(shard, key)) = self.sockets.served.get(&from) else {
            into.extend(self.sockets.farewells.remove(&from).into_iter().flatten().take(limit));
            return self.sockets.resuming.iter().any(|socket| socket.connection == from);
        };
        self.on_core(shard, |core| {
            core.take_dirty_sessions(&mut Vec::new());
            let output = core.output(key);
            let len = output.len().min(limit);
            into.extend_from_slice(&output[..len]);
            core.on_output(key, len);
            match core.session_stage(key) {
                Stage::Open | Stage::Leaving => true,
                Stage::Closing => !core.output(key).is_empty(),
                Stage::Closed => false,
            }
        })
    }

    /// The bytes that wait for the client.
    pub fn unsent(&self, from: Connection) -> usize {
        let served = self.sockets.served.get(&from);
        served.map_or(0, |&(shard, key)| self.shards[shard].core.borrow().output(key).len())
    }

    /// The client's socket is gone.
    pub fn disconnect(&mut self, connection: Connection) {
        self.sockets.farewells.remove(&connection);
        for socket in &mut self.sockets.resuming {
            socket.client_left |= socket.connection == connection;
        }
        if let Some((shard, key)) = self.sockets.served.remove(&connection) {
            self.on_core(shard, |core| core.drop_session(key));
        }
    }
}
