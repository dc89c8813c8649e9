//! Carries bytes between this shard's links to other nodes and their connections.

use super::node::{Asker, Outpost};
use super::platform::SHORT_READ_EMPTIES;
use crate::protocol::{Core, Port};
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};

/// Tokens from here up are ports. Sessions have those below.
pub const FIRST_TOKEN: usize = 1 << (usize::BITS - 2);
const READ_BYTES: usize = 256 << 10;

struct Connection {
    stream: TcpStream,
    writable: bool,
    hung_up: bool,
}

pub struct Peers {
    outpost: Outpost,
    connections: BTreeMap<Port, Connection>,
    readable: Vec<Port>,
    /// Have output that a full socket left behind, and room again.
    unblocked: Vec<Port>,
    served: Vec<Port>,
    buffer: Vec<u8>,
    /// The connections belong to this life of the node.
    life: u64,
}

impl Peers {
    pub fn new(outpost: Outpost) -> Self {
        let (connections, readable, unblocked, served) = Default::default();
        Self {
            outpost,
            connections,
            readable,
            unblocked,
            served,
            buffer: vec![0; READ_BYTES],
            life: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.readable.is_empty() || !self.unblocked.is_empty()
    }

    fn check_life(&mut self, core: &Core) {
        if std::mem::replace(&mut self.life, core.env.life()) != core.env.life() {
            self.connections.clear();
        }
    }

    /// Takes a connection that has passed its handshake, or the news that a dial failed.
    pub fn adopt(
        &mut self,
        peer: Port,
        own: Port,
        stream: Option<std::net::TcpStream>,
        core: &mut Core,
        registry: &Registry,
    ) {
        self.check_life(core);
        let register = |stream: std::net::TcpStream| {
            stream.set_nonblocking(true).ok()?;
            let (mut stream, token) =
                (TcpStream::from_std(stream), Token(FIRST_TOKEN + peer.to_bits() as usize));
            registry
                .register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)
                .ok()
                .map(|()| stream)
        };
        match stream.and_then(register) {
            Some(stream) if core.peers.on_link_connected(&mut core.env, peer, own) => {
                self.connections
                    .insert(peer, Connection { stream, writable: true, hung_up: false });
            }
            _ if own == core.env.port => core.peers.on_dial_failed(&mut core.env, peer),
            _ => {}
        }
    }

    pub fn on_event(&mut self, event: &Event) {
        let port = Port::from_bits((event.token().0 - FIRST_TOKEN) as u32);
        let Some(connection) = self.connections.get_mut(&port) else { return };
        connection.hung_up |= event.is_read_closed() || event.is_error();
        if (event.is_readable() || connection.hung_up) && !self.readable.contains(&port) {
            self.readable.push(port);
        }
        if event.is_writable() && !std::mem::replace(&mut connection.writable, true) {
            self.unblocked.push(port);
        }
    }

    /// Reads each ready connection once.
    pub fn read(&mut self, core: &mut Core) {
        self.check_life(core);
        let Self { connections, buffer, .. } = self;
        self.readable.retain(|&port| {
            let Some(connection) = connections.get_mut(&port) else { return false };
            match connection.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
                Err(error) if error.kind() == ErrorKind::Interrupted => return true,
                Ok(0) | Err(_) => {}
                Ok(len) => match core.on_link_input(port, &buffer[..len]) {
                    Ok(()) => {
                        return len == buffer.len() || connection.hung_up || !SHORT_READ_EMPTIES;
                    }
                    Err(cause) => tracing::warn!(?port, "closed a link's connection: {cause}"),
                },
            }
            connections.remove(&port);
            core.peers.on_link_broken(&mut core.env, port);
            false
        });
    }

    /// Passes on all that the shard has for other nodes and for the directory.
    pub fn write(&mut self, core: &mut Core) {
        self.check_life(core);
        if core.has_cluster_output() {
            core.serve_links(&mut self.served);
            for (to, address) in core.peers.take_dials() {
                self.outpost.dial(core.env.port, to, address);
            }
            for (query, request) in core.home.take_queries() {
                self.outpost
                    .directory
                    .ask(Asker::Shard { shard: core.env.port.shard(), query }, request);
            }
        }
        for port in self.served.drain(..).chain(self.unblocked.drain(..)) {
            let Some(connection) = self.connections.get_mut(&port) else { continue };
            if !core.peers.link_is_up(port) {
                self.connections.remove(&port);
            } else if connection.flush(port, core).is_err() {
                self.connections.remove(&port);
                core.peers.on_link_broken(&mut core.env, port);
            }
        }
    }
}

impl Connection {
    fn flush(&mut self, port: Port, core: &mut Core) -> std::io::Result<()> {
        while self.writable
            && let output @ [_, ..] = core.peers.link_output(port)
        {
            match self.stream.write(output) {
                Ok(len) => core.peers.on_link_output(port, len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
