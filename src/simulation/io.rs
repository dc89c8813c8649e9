//! A turn's I/O in a simulation: sockets and links in memory, a virtual clock, and dice.

use super::stream::{EventQueue, VirtualStream};
use crate::driver::{Io, Readiness, SocketOwner};
use crate::hub::Hub;
use crate::id::mix;
use crate::protocol::transport::HandshakeStep;
use crate::protocol::{Core, Dial, Job, Key, Packet, Port, Request, Time};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;

use std::rc::Rc;
use std::sync::Arc;

/// Seeded choices.
pub struct Dice(pub u64);

impl Dice {
    /// Any number.
    pub fn any(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    /// From 0 to `most`, inclusive.
    pub fn up_to(&mut self, most: usize) -> usize {
        (self.any() % (most as u64 + 1)) as usize
    }

    /// Never, with odds of 0.
    pub fn one_in(&mut self, odds: u64) -> bool {
        odds > 0 && self.any().is_multiple_of(odds)
    }
}

/// The links between the shards of one engine.
#[derive(Default)]
pub struct VirtualLinks {
    /// Only those with packets on them, by `(from, to)`.
    pub queues: BTreeMap<(usize, usize), VecDeque<Packet>>,
    /// Their keys in order, so that a scheduler can pick the nth of thousands at no cost.
    pub busy: Vec<(usize, usize)>,
    pub carried: u64,
}

impl VirtualLinks {
    /// Fills each of the shard's links up to `capacity`. Returns how many packets are left.
    pub fn fill(&mut self, core: &mut Core, capacity: usize) -> usize {
        let (from, mut left) = (core.env.port.shard(), 0);
        for to in (0..core.env.config().shards).filter(|&to| to != from) {
            let outbox = core.env.outbox(to);
            if !outbox.is_empty() && capacity > 0 {
                let link = self.queues.entry((from, to)).or_default();
                if let Err(at) = self.busy.binary_search(&(from, to)) {
                    self.busy.insert(at, (from, to));
                }
                let count = outbox.len().min(capacity.saturating_sub(link.len()));
                link.extend(outbox.drain().take(count));
                self.carried += count as u64;
            }
            left += outbox.len();
        }
        core.review_links();
        left
    }

    pub fn pop(&mut self, ends: (usize, usize)) -> Option<Packet> {
        let link = self.queues.get_mut(&ends)?;
        let packet = link.pop_front();
        if link.is_empty() {
            self.queues.remove(&ends);
            self.busy.remove(self.busy.partition_point(|&link| link < ends));
        }
        packet
    }
}

/// What a shard has asked of its node, or told it.
pub enum NodeRequest {
    Dial(Dial),
    Ask(u64, Request),
    BadInput(&'static str),
    Job(Job),
}

pub struct VirtualIo {
    pub hub: Arc<Hub>,
    pub shard: usize,
    pub links: Rc<RefCell<VirtualLinks>>,
    pub events: EventQueue,
    pub requests: Vec<NodeRequest>,
    /// Without them, a turn runs one large slice and answers no client early.
    pub dice: Option<Dice>,
}

impl Io for VirtualIo {
    type Stream = VirtualStream;
    const SHORT_READ_EMPTIES: bool = true;

    fn now(&self) -> Time {
        self.hub.clock.now()
    }

    fn has_time(&mut self, _: Time, _: Time) -> bool {
        self.dice.as_mut().is_some_and(|dice| dice.one_in(2))
    }

    /// Often small, so that other things come between any two steps.
    fn budget(&mut self, _: usize) -> usize {
        self.dice.as_mut().map_or(1024, |dice| if dice.one_in(4) { 1 + dice.up_to(2) } else { 64 })
    }

    fn poll(&mut self) {}

    fn take_events(&mut self, on_event: impl FnMut(Readiness)) {
        let sockets = self.events.take().into_iter().filter_map(|socket| socket.upgrade());
        sockets.filter_map(|socket| socket.borrow().readiness(self.shard)).for_each(on_event);
    }

    fn watch(&mut self, stream: &mut VirtualStream, owner: SocketOwner) -> io::Result<()> {
        let (socket, this) = (&mut *stream.0.borrow_mut(), Rc::downgrade(&stream.0));
        (socket.watcher, socket.events) =
            (Some((self.shard, owner)), Some((self.events.clone(), this)));
        socket.notify();
        Ok(())
    }

    fn release(&mut self, stream: VirtualStream) -> VirtualStream {
        stream.0.borrow_mut().watcher = None;
        stream
    }

    fn end_output(stream: &mut VirtualStream) {
        stream.0.borrow_mut().output_ended = true;
    }

    fn accept(&mut self, _: Time, _: bool) {}

    fn run_handshake(&self, session: Key, step: HandshakeStep) -> bool {
        let job = self.hub.handshake_job(self.shard, session, step);
        self.hub.jobs.submit(|| job, false);
        true
    }

    fn receive(&mut self, core: &mut Core) -> usize {
        let (links, to, mut received) = (self.links.clone(), self.shard, 0);
        for from in 0..core.env.config().shards {
            let packets = std::iter::from_fn(|| links.borrow_mut().pop((from, to)));
            let packets = packets.take(self.budget(0) - 1);
            received += packets.map(|packet| core.receive_from(from, packet)).count();
        }
        received
    }

    fn flush(&mut self, core: &mut Core) {
        self.links.borrow_mut().fill(core, usize::MAX);
    }

    fn has_packets(&self, _: &mut Core) -> bool {
        self.links.borrow().busy.iter().any(|&(_, to)| to == self.shard)
    }

    fn dial(&mut self, dial: Dial) {
        self.requests.push(NodeRequest::Dial(dial));
    }

    fn ask_directory(&mut self, query: u64, request: Request) {
        self.requests.push(NodeRequest::Ask(query, request));
    }

    fn yield_to_node(&mut self, _: &Core) {}

    fn offload(&mut self, job: Job) {
        self.requests.push(NodeRequest::Job(job));
    }

    fn on_bad_input(&mut self, _: Port, cause: &'static str) {
        self.requests.push(NodeRequest::BadInput(cause));
    }
}
