//! Connections between shards, as two queues of bytes.

use super::{Event, Network, News, Process, Site};
use crate::protocol::{Core, Port, Time};
use smallvec::SmallVec;
use std::collections::VecDeque;
use std::ops::Range;

/// One end of a connection.
#[derive(Clone, Copy)]
pub(super) struct Socket {
    pub wire: usize,
    pub side: usize,
}

impl Socket {
    pub fn opposite(self) -> Self {
        Self { side: 1 - self.side, ..self }
    }
}

/// The offset that stands for the end of the stream.
const HANG_UP: usize = usize::MAX;
/// A slow link carries bytes in pieces of this size.
const SEGMENT_BYTES: usize = 8192;

pub(super) struct Wire {
    pub ends: [End; 2],
    /// Nothing more that is written will arrive.
    pub severed: bool,
    /// Nothing arrives before this.
    pub stalled_until: Time,
}

pub(super) struct End {
    pub process: Process,
    shard: usize,
    site: Site,
    /// Written by the other end and not yet read here, from the offset `read`.
    inbound: VecDeque<u8>,
    read: usize,
    arrived: usize,
    pub closed: bool,
    /// Its last write found no room.
    blocked: bool,
    /// When all that it has written has gone down a slow link.
    busy_until: Time,
}

impl Network {
    /// Returns the first shard's end.
    pub(super) fn lay_wire(&mut self, shards: [(Process, usize); 2]) -> Socket {
        let ends = shards.map(|(process, shard)| End {
            process,
            shard,
            site: self.node(process).site,
            inbound: VecDeque::new(),
            read: 0,
            arrived: 0,
            closed: false,
            blocked: false,
            busy_until: 0,
        });
        self.wires.push(Wire { ends, severed: false, stalled_until: 0 });
        Socket { wire: self.wires.len() - 1, side: 0 }
    }

    fn end(&mut self, socket: Socket) -> &mut End {
        &mut self.wires[socket.wire].ends[socket.side]
    }

    pub(super) fn is_readable(&self, socket: Socket) -> bool {
        let end = &self.wires[socket.wire].ends[socket.side];
        end.arrived == HANG_UP || (end.arrived > end.read && !end.inbound.is_empty())
    }

    pub(super) fn arrive(&mut self, socket: Socket, offset: usize) {
        let (from, to) = (self.end(socket.opposite()).site, self.end(socket).site);
        let stall = Some(self.wires[socket.wire].stalled_until).filter(|&until| until > self.now);
        if let Some(healed) = self.partitioned_until(from, to).max(stall) {
            self.schedule(healed, Event::Bytes(socket, offset));
        } else if let end @ End { closed: false, .. } = self.end(socket) {
            end.arrived = end.arrived.max(offset);
            let (process, shard) = (end.process, end.shard);
            let workers = self.nodes[process.0].iter_mut().flat_map(|n| n.workers.get_mut(shard));
            workers.for_each(|worker| worker.may_read = true);
            self.wake(process, shard);
        }
    }

    /// Loses what is on its way to `socket`, from any byte on.
    fn lose_tail(&mut self, socket: Socket) {
        let len = self.end(socket).inbound.len();
        let kept = self.chance.up_to(len);
        self.end(socket).inbound.truncate(kept);
    }

    /// Breaks a connection. Unless it is `silent`, each end finds out in its own time.
    pub(super) fn sever(&mut self, wire: usize, silent: bool) {
        let [a, b] = self.wires[wire].ends.each_ref().map(|end| (end.process, end.shard));
        self.trace(format_args!("the connection of {a:?} and {b:?} is cut; silently: {silent}"));
        self.wires[wire].severed = true;
        for socket in [0, 1].map(|side| Socket { wire, side }) {
            self.lose_tail(socket);
            if !silent {
                self.send(Event::Bytes(socket, HANG_UP));
            }
        }
    }

    pub(super) fn close(&mut self, socket: Socket) {
        self.end(socket).closed = true;
        // A close with input unread is a reset, which may overtake what was written.
        if !std::mem::take(&mut self.end(socket).inbound).is_empty() {
            self.lose_tail(socket.opposite());
        }
        if !std::mem::replace(&mut self.wires[socket.wire].severed, true) {
            self.send(Event::Bytes(socket.opposite(), HANG_UP));
        }
    }

    pub(super) fn hang_up(&mut self, process: Process, shard: usize, port: Port) {
        if let Some(socket) = self.node_mut(process).workers[shard].sockets.remove(&port) {
            self.close(socket);
        }
    }

    pub(super) fn check_life(&mut self, process: Process, shard: usize) {
        let node = self.node_mut(process);
        let life = node.sim.shards[shard].core.borrow().env.life();
        let worker = &mut node.workers[shard];
        if std::mem::replace(&mut worker.life, life) != life {
            std::mem::take(&mut worker.sockets).into_values().for_each(|socket| self.close(socket));
        }
    }

    fn sockets_where(
        &self,
        process: Process,
        shard: usize,
        wanted: impl Fn(Socket) -> bool,
    ) -> SmallVec<[(Port, Socket); 4]> {
        let sockets = self.node(process).workers[shard].sockets.iter();
        sockets.map(|(&port, &socket)| (port, socket)).filter(|&(_, s)| wanted(s)).collect()
    }

    pub(super) fn read_from_peers(&mut self, process: Process, shard: usize) {
        self.check_life(process, shard);
        if !self.node(process).workers[shard].may_read {
            return;
        }
        for (port, socket) in self.sockets_where(process, shard, |s| self.is_readable(s)) {
            let bytes = self.read(socket);
            let tracing = self.tracing;
            let (result, arrivals) = self.node(process).core(shard, |core| {
                core.env.coverage.arrivals = tracing.then(Vec::new);
                (
                    core.on_link_input(port, &bytes),
                    core.env.coverage.arrivals.take().unwrap_or_default(),
                )
            });
            for packet in arrivals {
                self.trace(format_args!("{process:?}.{shard} from {port:?}: {packet}"));
            }
            if let Err(cause) = result {
                self.tell(News::BadInput(process, cause));
            }
            if bytes.is_empty() || result.is_err() {
                self.trace(format_args!("{process:?}.{shard} loses its connection to {port:?}"));
                self.hang_up(process, shard, port);
                self.node(process)
                    .core(shard, |core| core.peers.on_link_broken(&mut core.env, port));
            }
        }
        let mut sockets = self.node(process).workers[shard].sockets.values();
        self.node_mut(process).workers[shard].may_read = sockets.any(|&s| self.is_readable(s));
    }

    /// Gives nothing only at the end of the stream.
    fn read(&mut self, socket: Socket) -> Vec<u8> {
        let end = self.end(socket);
        let mut len = end.inbound.len().min(end.arrived - end.read);
        if len > 0 && self.chance.one_in(8) {
            len = 1 + self.chance.up_to(len - 1);
        }
        if let End { blocked: true, process, shard, .. } = *self.end(socket.opposite()) {
            self.wake(process, shard);
        }
        let end = self.end(socket);
        let bytes = end.inbound.make_contiguous()[..len].to_vec();
        end.inbound.drain(..len);
        end.read += len;
        bytes
    }

    pub(super) fn write_to_peers(&mut self, process: Process, shard: usize) {
        self.check_life(process, shard);
        let mut served = std::mem::take(&mut self.served);
        let (dials, queries) = self.node(process).core(shard, |core| {
            if !core.has_cluster_output() {
                return Default::default();
            }
            core.serve_links(&mut served);
            (core.peers.take_dials(), core.home.take_queries())
        });
        for (to, address) in dials {
            let from = self.node(process).core(shard, |core| core.env.port);
            self.dial(process, from, to, address);
        }
        for (query, request) in queries {
            self.check_lease(process, shard);
            self.ask_for_shard(process, shard, query, request);
        }
        if std::mem::take(&mut self.node_mut(process).workers[shard].may_be_blocked) {
            let blocked =
                self.sockets_where(process, shard, |s| self.wires[s.wire].ends[s.side].blocked);
            served.extend(blocked.iter().map(|(port, _)| port));
        }
        for port in served.drain(..) {
            let node = self.node(process);
            match node.workers[shard].sockets.get(&port) {
                Some(&socket) if node.core(shard, |core| core.peers.link_is_up(port)) => {
                    self.write(process, port, socket)
                }
                _ => self.hang_up(process, shard, port),
            }
        }
        self.served = served;
    }

    fn carry_bytes(&mut self, from: Socket, bytes: Range<usize>) {
        let rate = self.chance.weather.link_rate;
        if rate == 0 {
            return self.send(Event::Bytes(from.opposite(), bytes.end));
        }
        for start in bytes.clone().step_by(SEGMENT_BYTES) {
            let (end, now) = ((start + SEGMENT_BYTES).min(bytes.end), self.now);
            let busy_until = &mut self.end(from).busy_until;
            *busy_until = now.max(*busy_until) + ((end - start) * 1_000_000 / rate) as Time;
            let due = *busy_until + self.chance.latency();
            self.schedule(due, Event::Bytes(from.opposite(), end));
        }
    }

    fn write(&mut self, process: Process, port: Port, socket: Socket) {
        let (shard, capacity) = (self.end(socket).shard, self.chance.weather.socket_bytes);
        let node = self.nodes[process.0].as_ref().expect("the process is running");
        let Wire { ends, severed, .. } = &mut self.wires[socket.wire];
        let far = &mut ends[socket.opposite().side];
        let mut written = 0;
        let blocked = node.core(shard, |core: &mut Core| {
            while let output @ [_, ..] = core.peers.link_output(port) {
                let len = output.len().min(capacity.saturating_sub(far.inbound.len()));
                if len == 0 {
                    return true;
                } else if !*severed {
                    far.inbound.extend(&output[..len]);
                }
                core.peers.on_link_output(port, len);
                written += len;
            }
            false
        });
        let (offset, severed) = (far.read + far.inbound.len(), *severed);
        self.end(socket).blocked = blocked;
        self.node_mut(process).workers[shard].may_be_blocked |= blocked;
        if written > 0 {
            self.check_lease(process, shard);
        }
        if written > 0 && !severed {
            self.carry_bytes(socket, offset - written..offset);
            if self.chance.one_in(self.chance.weather.cut_odds) {
                self.sever(socket.wire, false);
            }
        }
    }
}
