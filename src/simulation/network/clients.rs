//! The sockets of the gates' clients, which are read and written only in their shards' turns.

use super::{Network, News, Process};
use crate::simulation::{Connection, Entrance};

/// A client's socket. They count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Client(pub usize);

pub(super) struct ClientSocket {
    process: Process,
    shard: usize,
    entrance: Entrance,
    /// From when the shard accepts it.
    session: Option<Connection>,
    to_gate: Vec<u8>,
    from_gate: Vec<u8>,
    leaving: bool,
    closed: bool,
}

impl ClientSocket {
    fn is_at(&self, process: Process, shard: usize) -> bool {
        !self.closed && (self.process, self.shard) == (process, shard)
    }
}

impl Network {
    /// Connects to a gate on one shard of a running process.
    pub fn connect(&mut self, process: Process, shard: usize, entrance: Entrance) -> Client {
        self.clients.push(ClientSocket {
            process,
            shard,
            entrance,
            session: None,
            to_gate: Vec::new(),
            from_gate: Vec::new(),
            leaving: false,
            closed: false,
        });
        self.wake(process, shard);
        Client(self.clients.len() - 1)
    }

    /// Prepares a gate.
    pub fn listen(gate: crate::gate::Gate) -> Result<Entrance, crate::StartError> {
        Ok(Entrance(gate.into_table()?.into()))
    }

    /// Sends bytes to the gate.
    pub fn client_write(&mut self, client: Client, bytes: &[u8]) {
        let socket = &mut self.clients[client.0];
        socket.to_gate.extend(bytes);
        let ClientSocket { process, shard, .. } = *socket;
        self.wake(process, shard);
    }

    /// Appends what the gate has written. Returns false if nothing will follow.
    pub fn client_read(&mut self, client: Client, into: &mut Vec<u8>) -> bool {
        let socket = &mut self.clients[client.0];
        into.append(&mut socket.from_gate);
        !socket.closed
    }

    /// Closes the client's socket.
    pub fn disconnect(&mut self, client: Client) {
        self.clients[client.0].leaving = true;
        self.client_write(client, &[]);
    }

    pub(super) fn has_client_input(&self, process: Process, shard: usize) -> bool {
        let sim = &self.node(process).sim;
        self.clients.iter().filter(|socket| socket.is_at(process, shard)).any(|socket| {
            let has_input = |session| !socket.to_gate.is_empty() && sim.is_reading(session);
            socket.leaving || socket.session.is_none_or(has_input)
        })
    }

    pub(super) fn read_from_clients(&mut self, process: Process, shard: usize) {
        let node = self.nodes[process.0].as_mut().expect("the process is running");
        let sim = &mut node.sim;
        sim.continue_sessions(shard);
        for socket in self.clients.iter_mut().filter(|socket| socket.is_at(process, shard)) {
            // A node that is shutting down has closed its listeners.
            if socket.session.is_none() && node.exit.is_some() {
                socket.closed = true;
                continue;
            }
            let session =
                *socket.session.get_or_insert_with(|| sim.connect(&socket.entrance, shard));
            if socket.leaving {
                sim.disconnect(session);
                socket.closed = true;
            } else if !socket.to_gate.is_empty() {
                let taken = sim.write(session, &socket.to_gate);
                socket.to_gate.drain(..taken);
            }
        }
    }

    pub(super) fn write_to_clients(&mut self, process: Process, shard: usize) {
        let node = self.nodes[process.0].as_mut().expect("the process is running");
        let mut dirty = Vec::new();
        node.core(shard, |core| core.sessions.take_dirty_sessions(&mut dirty));
        let mut wrote = Vec::new();
        for socket in self.clients.iter_mut().filter(|socket| socket.is_at(process, shard)) {
            let Some(session) = socket.session.filter(|_| !dirty.is_empty()) else { continue };
            let before = socket.from_gate.len();
            let open = node.sim.read(session, usize::MAX, &mut socket.from_gate);
            wrote.extend(&socket.from_gate[before..]);
            if !open {
                node.sim.disconnect(session);
                socket.closed = true;
            }
        }
        if !wrote.is_empty() && self.has_lost_lease(process, shard) {
            self.tell(News::FramesWithoutLease(process, &wrote));
        }
    }

    pub(super) fn hang_up_on_clients(&mut self, process: Process) {
        self.clients.iter_mut().for_each(|socket| socket.closed |= socket.process == process);
    }
}
