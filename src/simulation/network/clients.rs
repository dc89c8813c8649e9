//! The clients of the nodes' gates.

use super::{Network, Process};
use crate::driver::DriverCommand;
use crate::simulation::VirtualGate;
use crate::simulation::stream::Remote;

/// A client's socket. They count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Client(pub usize);

pub(super) struct ClientEnd {
    process: Process,
    socket: Remote,
    received: Vec<u8>,
}

impl Network {
    /// Connects to a gate on one shard of a running process.
    pub fn connect(&mut self, process: Process, shard: usize, gate: VirtualGate) -> Client {
        self.node(process).set_clock(self.now);
        let node = self.node_mut(process);
        let (stream, new) = node.sim.accept(&gate);
        let socket = stream.0.clone();
        // A node that is shutting down has closed its listeners.
        if node.exit.is_none() {
            node.sim.commands.send(shard, DriverCommand::Adopt(stream, new));
        }
        self.clients.push(ClientEnd { process, socket, received: Vec::new() });
        self.wake(process, shard);
        Client(self.clients.len() - 1)
    }

    /// Sends bytes to the gate.
    pub fn client_write(&mut self, client: Client, bytes: &[u8]) {
        let ClientEnd { process, ref socket, .. } = self.clients[client.0];
        socket.borrow_mut().deliver(bytes);
        // A socket that is on its way to a shard is looked at when it gets there.
        let watcher = socket.borrow().watcher;
        watcher.into_iter().for_each(|(shard, _)| self.wake(process, shard));
    }

    /// Appends what the gate has written. Returns false if nothing will follow.
    pub fn client_read(&mut self, client: Client, into: &mut Vec<u8>) -> bool {
        into.append(&mut self.clients[client.0].received);
        let socket = self.clients[client.0].socket.borrow();
        !socket.closed && !socket.output_ended
    }

    /// Has the socket take only so many more bytes from the gate, or with `None` any number.
    pub fn set_client_room(&mut self, client: Client, room: Option<usize>) {
        if self.clients[client.0].socket.borrow_mut().set_room(room) {
            self.client_write(client, &[]);
        }
    }

    /// Ends the client's output, after what it has written.
    pub fn hang_up(&mut self, client: Client) {
        self.clients[client.0].socket.borrow_mut().hung_up = true;
        self.client_write(client, &[]);
    }

    /// Closes the client's socket.
    pub fn disconnect(&mut self, client: Client) {
        self.clients[client.0].socket.borrow_mut().reset();
        self.client_write(client, &[]);
    }

    /// Returns all that the process has written to its clients since the last call.
    pub(super) fn serve_clients(&mut self, process: Process) -> Vec<u8> {
        let mut written = Vec::new();
        for client in self.clients.iter_mut().filter(|client| client.process == process) {
            let socket = &mut *client.socket.borrow_mut();
            written.extend(&socket.outbound);
            client.received.append(&mut socket.outbound);
            if socket.output_ended && !socket.failed {
                socket.reset();
            }
        }
        written
    }
}
