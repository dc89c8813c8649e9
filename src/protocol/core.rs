//! A shard's whole state, and the door through which packets come and go.

use super::alarms::Alarms;
use super::calls::Calls;
use super::cluster::{Cluster, NodeSetup};
use super::delivery::{Barrier, DeadLetter, Directory, Senders};
use super::groups::Groups;
use super::life::{Resident, State};
use super::locks::Locks;
use super::packet::FenceFor;
use super::ready::ReadyQueue;
use super::session::Sessions;
use super::shutdown::Shutdown;
use super::store::{QueuePool, Slots};
use super::tasks::Tasks;
use super::{Envelope, Key, Packet, Port, Pulse, Time, Token};
use crate::id::{EngineId, home_shard};
use crate::stats::Latency;
use crate::{ActorId, Config, Counters};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::Waker;

/// Stands for "no actor" where a slot's index is expected.
pub const NOBODY: u32 = u32::MAX;

/// Starts the actors with these ids when a message comes for them.
#[derive(Clone)]
pub struct Activation {
    pub ids: RangeInclusive<u64>,
    pub make: Arc<dyn Fn(ActorId) -> Box<dyn State> + Send + Sync>,
}

pub type DeadLetterHook = Arc<dyn Fn(DeadLetter) + Send + Sync>;

/// What all shards of an engine are built from.
#[derive(Clone)]
pub struct Setup {
    pub engine: EngineId,
    pub config: Config,
    pub activations: Arc<[Activation]>,
    pub on_dead_letter: Option<DeadLetterHook>,
    pub hash_seed: u64,
    pub node: Option<NodeSetup>,
}

/// Users' code that the protocol wants run, once it has let go of its own state.
pub(super) type Effect = Box<dyn FnOnce()>;

/// Packets for each shard, this one included. They stay here while a link is full.
pub(super) struct Outboxes(Vec<VecDeque<Packet>>);

impl Outboxes {
    pub fn len(&self) -> usize {
        self.0.iter().map(VecDeque::len).sum()
    }

    /// The outbox for `to`, if that is on this node and a push need not grow it. Knowing so, the
    /// compiler builds the packet in place.
    #[inline(always)]
    pub fn with_room(&mut self, here: Port, to: Port) -> Option<&mut VecDeque<Packet>> {
        let shard = to.to_bits() ^ Port::of(here.member(), 0).to_bits();
        self.0.get_mut(shard as usize).filter(|outbox| outbox.len() != outbox.capacity())
    }
}

pub struct Core {
    pub(super) setup: Setup,
    pub(super) port: Port,
    pub(super) now: Time,
    next_serial: u64,

    pub(super) outboxes: Outboxes,
    /// Links whose outbox is past its limit, and the actors that wait for them.
    pub(super) congested: u64,
    pub(super) throttled: Vec<(u32, u64)>,

    pub(super) ready: ReadyQueue,
    pub(super) effects: VecDeque<Effect>,
    /// An effect or a packet to this shard may be waiting.
    pub(super) chores: bool,
    /// The actor whose code is running, and the links that this run has written.
    pub(super) current: u32,
    pub(super) written: u64,
    /// By slot, the upper half of each actor's written links.
    pub(super) written_far: Vec<u32>,
    pub(super) pulse: Arc<Pulse>,

    pub(super) actors: Slots<Resident>,
    /// The watches that they hold, at either end.
    pub(super) watches: usize,
    pub(super) mail: QueuePool<Envelope>,
    pub(super) senders: Senders,
    pub(super) directory: Directory,
    pub(super) barriers: Slots<Barrier>,
    pub(super) calls: Calls,
    pub(super) tasks: Tasks,
    pub(super) alarms: Alarms,
    pub(super) groups: Groups,
    pub(super) locks: Locks,
    pub(super) sessions: Sessions,
    pub(super) shutdown: Shutdown,

    pub(super) cluster: Option<Box<Cluster>>,
    /// The end of the node's lease.
    pub(super) valid_until: Time,
    /// Some shard of this node is, or was, in another life than this one.
    pub(super) stale_links: bool,

    pub counters: Counters,
    pub(super) forward: Latency,
    pub(super) retry: Latency,
    pub(super) migration: Latency,
    pub(super) turns: Latency,
    #[cfg(feature = "simulation")]
    pub rare_events: std::collections::BTreeMap<&'static str, u64>,
}

impl Core {
    /// `make_waker` gives the waker that leads to [`Core::wake_task`] with that index.
    pub fn new(
        setup: Setup,
        shard: usize,
        make_waker: Box<dyn Fn(u32) -> Waker>,
        pulse: Arc<Pulse>,
    ) -> Self {
        Self {
            port: Port::of(0, shard),
            now: 0,
            next_serial: 0,
            outboxes: Outboxes((0..setup.config.shards).map(|_| VecDeque::new()).collect()),
            congested: 0,
            throttled: Vec::new(),
            ready: ReadyQueue::default(),
            effects: VecDeque::new(),
            chores: false,
            current: NOBODY,
            written: 0,
            written_far: Vec::new(),
            pulse,
            actors: Slots::default(),
            watches: 0,
            mail: QueuePool::default(),
            senders: Senders::new(&setup),
            directory: Directory::new(setup.hash_seed),
            barriers: Slots::default(),
            calls: Calls::default(),
            tasks: Tasks::new(make_waker, setup.hash_seed),
            alarms: Alarms::default(),
            groups: Groups::default(),
            locks: Locks::new(setup.hash_seed),
            sessions: Sessions::default(),
            shutdown: Shutdown::default(),
            cluster: setup
                .node
                .clone()
                .map(|node| Cluster::new(node, setup.config.shards, setup.hash_seed)),
            valid_until: Time::MAX,
            stale_links: false,
            counters: Counters::default(),
            forward: Latency::default(),
            retry: Latency::default(),
            migration: Latency::default(),
            turns: Latency::default(),
            #[cfg(feature = "simulation")]
            rare_events: Default::default(),
            setup,
        }
    }

    #[inline]
    pub fn port(&self) -> Port {
        self.port
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.setup.config
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// Time never goes back. Deadlines pass only in [`Core::fire_alarms`]. Call it between runs, as
    /// it also tells the watchdog that the shard is not stuck in one.
    #[inline]
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.pulse.beat(self.now);
    }

    /// Whether [`run`](super::run) has anything to do.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.chores || !self.ready.is_empty()
    }

    /// Starts fetching the actors that these packets are for, so that the waits for memory overlap.
    #[inline]
    pub fn expect(&self, packets: &[Packet]) {
        for packet in packets {
            if let Packet::Data { key, .. } = packet {
                self.actors.prefetch(key.index);
            }
        }
    }

    /// Takes one packet from another shard of this node.
    #[inline(always)]
    pub fn receive_from(&mut self, shard: usize, packet: Packet) {
        if self.stale_links {
            self.receive_across_lives(shard, packet);
        } else {
            self.receive_inline(self.local(shard), packet);
        }
    }

    #[inline(never)]
    pub(super) fn receive(&mut self, from: Port, packet: Packet) {
        self.receive_inline(from, packet);
    }

    #[inline(always)]
    fn receive_inline(&mut self, from: Port, packet: Packet) {
        match packet {
            Packet::Data { id, key, letter } => self.on_data(from, id, key, letter),
            Packet::Reply { call, retried, client: true, answer: Ok(value) } => {
                self.end_client_call(call, retried, value)
            }
            Packet::Reply { call, retried, answer, .. } => self.end_call(call, retried, answer),
            packet => self.receive_control(from, packet),
        }
    }

    #[inline(never)]
    fn receive_control(&mut self, from: Port, packet: Packet) {
        match packet {
            Packet::Data { .. } | Packet::Reply { .. } => self.receive(from, packet),
            Packet::Bounce { id, letter } => self.on_bounce(id, letter),
            Packet::Fence(asker) => self.post(from, Packet::Fenced(asker)),
            Packet::Fenced(FenceFor::Sender(id)) => self.on_sender_fenced(id),
            Packet::Fenced(FenceFor::Barrier(key)) => self.on_barrier_fenced(key),
            Packet::Marked { id, total } => self.on_marked(id, total),
            Packet::Lookup { id, refused, activate } => self.on_lookup(from, id, refused, activate),
            Packet::Located { id, result } => self.on_located(id, result),
            Packet::Publish { id, address } => self.on_publish(id, address),
            Packet::Claim(birth) => self.on_claim(birth),
            Packet::Install(birth) => self.install(*birth),
            Packet::Arrive(arriving) => self.on_arrive(arriving.0, arriving.1),
            Packet::Release(release) if self.cluster.is_some() => self.release_in_cluster(release),
            Packet::Release(release) => self.free_id(*release),
            Packet::Bind { id, session } => self.on_bind(id, session),
            Packet::Unbind { id, session } => self.on_unbind(id, session),
            Packet::Unbound { id, session } => self.on_unbound(id, session),
            Packet::Session { key, order } => self.on_session_order(key, order),
            Packet::Membership(change) => self.groups.apply(&change),
            Packet::Fanout(fanout) => self.on_fanout(from, *fanout),
            Packet::Probe(probe) => self.on_probe(probe),
            Packet::Lock { key, caller, guard } => self.on_lock(key, caller, guard),
            Packet::CancelLock { key, call } => self.on_cancel_lock(from, key, call),
            Packet::Unlock { key } => self.on_unlock(key),
            Packet::Reborn(_) => self.receive_across_lives(from.shard(), packet),
            Packet::Emigration(emigration) => self.on_emigration(*emigration),
            Packet::Shipment(shipment) => self.on_shipment(from, shipment),
            Packet::Verdict { id, attempt, result } => self.on_verdict(id, attempt, result),
            Packet::Relocated { call, hops, member } => self.on_relocated(call, hops, member),
            Packet::Rehosted { group, id, member } => self.on_rehosted(from, group, id, member),
            Packet::Piece { .. } => {}
            Packet::Draining => self.on_draining(from),
            Packet::Goodbye => self.post(from, Packet::Farewell),
            Packet::Farewell => self.on_farewell(from),
            Packet::Gone => self.on_gone(from),
        }
    }

    /// The packets that wait to go to another shard. Call [`Core::review_links`] after taking some.
    #[inline]
    pub fn outbox(&mut self, to: usize) -> &mut VecDeque<Packet> {
        &mut self.outboxes.0[to]
    }

    /// Notes which links are backed up, and lets go the actors that no longer wait for one.
    pub fn review_links(&mut self) {
        let limit = self.setup.config.link_backlog;
        // Not the shard's own outbox: it empties without a flush, so no review would follow.
        let links = self.outboxes.0.iter().enumerate().filter(|&(to, _)| to != self.port.shard());
        let backed_up = links.filter(|(_, outbox)| outbox.len() > limit);
        let abroad = if self.congested_abroad() { Port::ABROAD } else { 0 };
        let congested = backed_up.fold(abroad, |links, (shard, _)| links | self.local(shard).bit());
        if std::mem::replace(&mut self.congested, congested) != congested {
            for (slot, links) in std::mem::take(&mut self.throttled) {
                match links & congested {
                    0 => self.resume(slot),
                    _ => self.throttled.push((slot, links)),
                }
            }
        }
    }

    /// Queues a packet, also one for this shard, so that no step runs inside another.
    #[inline]
    pub(super) fn post(&mut self, to: Port, packet: Packet) {
        if to.member() != self.port.member() {
            return self.post_abroad(to, packet);
        }
        self.written |= to.bit();
        self.chores |= to == self.port;
        // Only a faulty peer could name a shard that this node does not have.
        if let Some(outbox) = self.outboxes.0.get_mut(to.shard()) {
            outbox.push_back(packet);
        }
    }

    /// [`Core::post`], for code that is compiled once for each type of message.
    #[inline(never)]
    pub(super) fn post_apart(&mut self, to: Port, packet: Packet) {
        self.post(to, packet);
    }

    pub fn defer(&mut self, effect: impl FnOnce() + 'static) {
        self.chores = true;
        self.effects.push_back(Box::new(effect));
    }

    pub(super) fn home(&self, key: u64) -> Port {
        self.local(home_shard(key, self.outboxes.0.len()))
    }

    #[inline]
    pub(super) fn local(&self, shard: usize) -> Port {
        Port::of(self.port.member(), shard)
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = Port> + use<> {
        let member = self.port.member();
        (0..self.outboxes.0.len()).map(move |shard| Port::of(member, shard))
    }

    pub(super) fn serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial
    }

    pub(super) fn token(&mut self) -> Token {
        Token { serial: self.serial(), port: self.port }
    }

    /// Counts a path that the simulation must reach.
    #[inline]
    pub(super) fn note(&mut self, _event: &'static str) {
        #[cfg(feature = "simulation")]
        {
            *self.rare_events.entry(_event).or_default() += 1;
        }
    }

    /// The key of the actor whose code is running.
    pub(super) fn current_key(&self) -> Option<Key> {
        self.actors.key_at(self.current)
    }
}
