//! Carries bytes between this shard's links to other nodes and their connections.

use super::socket::Socket;
use super::{Io, Readiness, SocketOwner};
use crate::protocol::link::{Cipher, Fault};
use crate::protocol::{Core, LinkEnd, Port};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;

const READ_BYTES: usize = 256 << 10;

struct PeerSocket<I: Io> {
    socket: Socket<I>,
    cipher: Option<Cipher>,
    /// Records, and those of their bytes that the socket has yet to take.
    sealed: Vec<u8>,
    unsent: Range<usize>,
}

impl<I: Io> PeerSocket<I> {
    /// `opened` is scratch space.
    fn on_input(
        &mut self,
        core: &mut Core,
        port: Port,
        input: &[u8],
        opened: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let Some(cipher) = &mut self.cipher else { return core.on_link_input(port, input) };
        let len = cipher.opener.open(input, opened)?;
        core.on_link_input(port, &opened[..len])
    }

    /// Until the link or the socket has no more.
    fn write(&mut self, core: &mut Core, port: Port) -> io::Result<()> {
        loop {
            self.unsent.start += self.socket.write(&self.sealed[self.unsent.clone()])?;
            let output = if self.unsent.is_empty() { core.peers.link_output(port) } else { &[] };
            let taken = match &mut self.cipher {
                _ if output.is_empty() => 0,
                Some(cipher) => {
                    self.unsent = 0..cipher.sealer.seal(output, &mut self.sealed);
                    output.len()
                }
                None => self.socket.write(output)?,
            };
            if taken == 0 {
                return Ok(());
            }
            core.peers.on_link_output(port, taken);
        }
    }
}

#[derive_where(Default)]
pub struct PeerSockets<I: Io> {
    sockets: BTreeMap<Port, PeerSocket<I>>,
    to_read: VecDeque<Port>,
    /// Have output that a full socket left behind, and room again.
    to_write: Vec<Port>,
    served: Vec<Port>,
    /// Grows while reads fill it.
    buffer: Vec<u8>,
    opened: Vec<u8>,
    /// The connections belong to this generation of the node.
    generation: u64,
}

impl<I: Io> PeerSockets<I> {
    pub fn is_empty(&self) -> bool {
        self.sockets.is_empty()
    }

    pub fn has_work(&self, core: &Core) -> bool {
        let has_bytes =
            !self.to_read.is_empty() || !self.to_write.is_empty() || core.env.has_dirty_links();
        (has_bytes && core.env.may_act()) || core.env.has_queries() || !core.env.jobs.is_empty()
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
        (peer, own): (LinkEnd, LinkEnd),
        connection: Option<(I::Stream, Option<Cipher>)>,
    ) {
        self.check_generation(core);
        self.buffer.resize(self.buffer.len().max(4096), 0);
        let watch = |(stream, _): &mut (I::Stream, _)| {
            io.watch(stream, SocketOwner::Peer(peer.port)).is_ok()
        };
        match { connection }.take_if(watch) {
            Some((stream, cipher)) if core.peers.on_link_connected(&mut core.env, peer, own) => {
                let socket = Socket::new(stream);
                self.sockets.insert(
                    peer.port,
                    PeerSocket { socket, cipher, sealed: Vec::new(), unsent: 0..0 },
                );
            }
            _ if own == core.env.link_end() => core.peers.on_dial_failed(&mut core.env, peer.port),
            _ => {}
        }
    }

    pub fn on_event(&mut self, port: Port, event: Readiness) {
        let Some(PeerSocket { socket, .. }) = self.sockets.get_mut(&port) else { return };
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
            let Some(peer) = self.sockets.get_mut(&port) else { continue };
            let socket = &mut peer.socket;
            let read =
                if socket.dequeue() { socket.read([&mut [], &mut self.buffer]) } else { Ok(None) };
            if socket.queue(|| true) {
                self.to_read.push_back(port);
            }
            match read {
                Ok(None) => {}
                Ok(Some(0)) | Err(_) => self.close(core, port),
                Ok(Some(len)) => {
                    if let Err(cause) =
                        peer.on_input(core, port, &self.buffer[..len], &mut self.opened)
                    {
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
        if core.env.has_dirty_links() && core.env.may_act() {
            core.serve_links(&mut self.served);
            core.peers.take_dials().into_iter().for_each(|dial| io.dial(dial));
        }
        core.env.jobs.drain(..).for_each(|job| io.offload(job));
        while core.env.has_queries()
            && let Some((query, request)) = core.env.next_query()
        {
            io.ask_directory(query, request);
        }
        while core.env.may_act()
            && let Some(port) = self.served.pop().or_else(|| self.to_write.pop())
        {
            let Some(socket) = self.sockets.get_mut(&port) else { continue };
            if !core.peers.link_is_up(port) {
                self.sockets.remove(&port);
            } else if socket.write(core, port).is_err() {
                self.close(core, port);
            }
        }
    }

    fn close(&mut self, core: &mut Core, port: Port) {
        self.sockets.remove(&port);
        core.peers.on_link_broken(&mut core.env, port);
    }
}
