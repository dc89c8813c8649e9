//! The clients' ends of a simulation's sessions.

use super::Simulation;
use crate::StartError;
use crate::gate::Gate;
use crate::protocol::sessions::{self, Handover, Peer, SessionStage};
use crate::protocol::{Core, Key};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;

/// A gate that clients can connect to.
#[derive(Clone)]
pub struct Entrance(pub(super) Rc<sessions::GateTable>);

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
    gate: Rc<sessions::GateTable>,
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
        let key = self.on_core(shard, |core| {
            core.sessions.open_session(&mut core.env, entrance.0.clone(), peer)
        });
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
            while !core.sessions.wants_input(&core.env, key) {
                if !(core.sessions.yielded() > 0) {
                    return (0, None);
                }
                core.continue_sessions();
            }
            let buffer = core.sessions.input_buffer(&core.env, key);
            let len = bytes.len().min(buffer.len());
            buffer[..len].copy_from_slice(&bytes[..len]);
            core.on_input(key, len);
            (
                len,
                (core.sessions.session_stage(key) == SessionStage::Leaving)
                    .then(|| core.sessions.take_handover(&mut core.env, key)),
            )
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
            let (key, farewell) = self
                .on_core(shard, |core| core.sessions.resume_session(&mut core.env, gate, handover));
            let sockets = &mut self.sockets;
            if let Some((&replaced, _)) = sockets.served.iter().find(|(_, at)| **at == (shard, key))
            {
                sockets.served.remove(&replaced);
                sockets.farewells.insert(replaced, farewell);
            }
            sockets.served.insert(connection, (shard, key));
            if client_left {
                self.disconnect(connection);
            } else if self.shards[shard].core.borrow().sessions.session_stage(key)
                == SessionStage::Closed
            {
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
        served.is_some_and(|&(shard, key)| {
            let core = self.shards[shard].core.borrow();
            core.sessions.wants_input(&core.env, key)
        })
    }

    /// Appends at most `limit` bytes of the session's output to `into`. Returns false once the gate
    /// has ended the stream; call [`disconnect`](Self::disconnect) then.
    pub fn read(&mut self, from: Connection, limit: usize, into: &mut Vec<u8>) -> bool {
        let Some(&(shard, key)) = self.sockets.served.get(&from) else {
            into.extend(self.sockets.farewells.remove(&from).into_iter().flatten().take(limit));
            return self.sockets.resuming.iter().any(|socket| socket.connection == from);
        };
        self.on_core(shard, |core| {
            core.sessions.take_dirty_sessions(&mut Vec::new());
            let output = core.sessions.output(&core.env, key);
            let len = output.len().min(limit);
            into.extend_from_slice(&output[..len]);
            core.on_output(key, len);
            match core.sessions.session_stage(key) {
                SessionStage::Open | SessionStage::Leaving => true,
                SessionStage::Closing => !core.sessions.output(&core.env, key).is_empty(),
                SessionStage::Closed => false,
            }
        })
    }

    /// The bytes that wait for the client.
    pub fn unsent(&self, from: Connection) -> usize {
        let served = self.sockets.served.get(&from);
        served.map_or(0, |&(shard, key)| {
            let core = self.shards[shard].core.borrow();
            core.sessions.output(&core.env, key).len()
        })
    }

    /// The client's socket is gone.
    pub fn disconnect(&mut self, connection: Connection) {
        self.sockets.farewells.remove(&connection);
        for socket in &mut self.sockets.resuming {
            socket.client_left |= socket.connection == connection;
        }
        if let Some((shard, key)) = self.sockets.served.remove(&connection) {
            self.on_core(shard, |core| core.sessions.drop_session(&mut core.env, key));
        }
    }
}
