//! Carries bytes between this shard's links to other nodes and their connections.

use super::socket::Socket;
use super::{Io, Readiness, SocketOwner};
use crate::protocol::{Core, Port};
use std::collections::{BTreeMap, VecDeque};

const READ_BYTES: usize = 256 << 10;

#[derive_where(Default)]
pub struct PeerSockets<I: Io> {
    sockets: BTreeMap<Port, Socket<I>>,
    to_read: VecDeque<Port>,
    /// Have output that a full socket left behind, and room again.
    to_write: Vec<Port>,
    served: Vec<Port>,
    /// Grows while reads fill it.
    buffer: Vec<u8>,
    /// The connections belong to this generation of the node.
    generation: u64,
}

impl<I: Io> PeerSockets<I> {
    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.to_read.is_empty() || !self.to_write.is_empty()
    }

    fn check_generation(&mut self, core: &Core) {
        if std::mem::replace(&mut self.generation, core.env.generation()) != core.env.generation() {
            self.sockets.clear();
        }
    }

    /// Takes a connection that has passed its handshake, or the news that a dial failed.
    pub fn adopt(
        &mut self,
        io: &mut I,
        core: &mut Core,
        (peer, own): (Port, Port),
        stream: Option<I::Stream>,
    ) {
        self.check_generation(core);
        self.buffer.resize(self.buffer.len().max(4096), 0);
        let watch =
            |mut stream| io.watch(&mut stream, SocketOwner::Peer(peer)).ok().map(|()| stream);
        match stream.and_then(watch) {
            Some(stream) if core.peers.on_link_connected(&mut core.env, peer, own) => {
                self.sockets.insert(peer, Socket::new(stream));
            }
            _ if own == core.env.port => core.peers.on_dial_failed(&mut core.env, peer),
            _ => {}
        }
    }

    pub fn on_event(&mut self, port: Port, event: Readiness) {
        let Some(socket) = self.sockets.get_mut(&port) else { return };
        if socket.on_event(event) {
            self.to_write.push(port);
        }
        if socket.queue(|| true) {
            self.to_read.push_back(port);
        }
    }

    /// Reads each ready connection once.
    pub fn read(&mut self, io: &mut I, core: &mut Core) {
        self.check_generation(core);
        for _ in 0..self.to_read.len() {
            let port = self.to_read.pop_front().expect("counted above");
            let Some(socket) = self.sockets.get_mut(&port) else { continue };
            let read = if socket.dequeue() { socket.read(&mut self.buffer) } else { Ok(None) };
            if socket.queue(|| true) {
                self.to_read.push_back(port);
            }
            match read {
                Ok(None) => {}
                Ok(Some(0)) | Err(_) => self.close(core, port),
                Ok(Some(len)) => {
                    if let Err(cause) = core.on_link_input(port, &self.buffer[..len]) {
                        io.on_bad_input(port, cause);
                        self.close(core, port);
                    }
                    self.buffer.resize((2 * len).clamp(self.buffer.len(), READ_BYTES), 0);
                }
            }
        }
    }

    /// Passes on all that the shard has for other nodes and for the directory.
    pub fn write(&mut self, io: &mut I, core: &mut Core) {
        self.check_generation(core);
        if core.has_cluster_output() {
            core.serve_links(&mut self.served);
            core.peers.take_dials().into_iter().for_each(|(to, at)| io.dial(core.env.port, to, at));
            let queries = core.home.take_queries();
            queries.into_iter().for_each(|(query, request)| io.ask_directory(query, request));
        }
        while let Some(port) = self.served.pop().or_else(|| self.to_write.pop()) {
            let Some(socket) = self.sockets.get_mut(&port) else { continue };
            if !core.peers.link_is_up(port) {
                self.sockets.remove(&port);
                continue;
            }
            loop {
                match socket.write(core.peers.link_output(port)) {
                    Ok(0) => break,
                    Ok(len) => core.peers.on_link_output(port, len),
                    Err(_) => break self.close(core, port),
                }
            }
        }
    }

    fn close(&mut self, core: &mut Core, port: Port) {
        self.sockets.remove(&port);
        core.peers.on_link_broken(&mut core.env, port);
    }
}
