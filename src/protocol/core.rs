//! A shard's whole state, and where packets come and go.

use super::alarms::Alarms;
use super::calls::Calls;
use super::cluster::{Cluster, NodeSetup};
use super::delivery::{Barrier, DeadLetter, HomeTable, Senders};
use super::groups::Groups;
use super::incidents::{Incident, Incidents};
use super::life::{Resident, State};
use super::locks::Locks;
use super::outboxes::Outboxes;
use super::packet::FenceFor;
use super::ready::{Ready, ReadyQueue};
use super::session::Sessions;
use super::shutdown::{Report, Shutdown};
use super::store::{QueuePool, Slots};
use super::tasks::Tasks;
use super::{Envelope, Key, Packet, Port, Pulse, Time, Token};
use crate::id::{EngineId, home_shard};
use crate::stats::Latency;
use crate::{ActorId, Config, Counters, Error};
use std::collections::{BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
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
    pub incidents: Arc<Incidents>,
    pub report: Arc<Report>,
    /// The latest deadline of any call that was given more than `call_timeout`.
    pub latest_deadline: Arc<AtomicU64>,
}

/// Users' code that the protocol wants run, once it has let go of its own state.
pub(super) type Effect = Box<dyn FnOnce()>;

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
    /// What was ready while the node had no valid lease.
    pub(super) parked: Vec<Ready>,
    pub(super) effects: VecDeque<Effect>,
    pub(super) dead_letters: Vec<DeadLetter>,
    /// A dead letter, an effect or a packet to this shard may be waiting.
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
    /// Those whose move or stop waits for the replies that they owe.
    pub(super) postponed: Vec<Key>,
    /// Idle actors that wait for other `stopped` hooks to end.
    pub(super) deferred_idle_stops: BTreeSet<Key>,
    pub(super) mail: QueuePool<Envelope>,
    pub(super) senders: Senders,
    pub(super) directory: HomeTable,
    pub(super) barriers: Slots<Barrier>,
    pub(super) calls: Calls,
    /// The shard is ending, or its node has long been without a lease.
    pub(super) refuses_calls: bool,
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
            outboxes: Outboxes::new(setup.config.shards),
            congested: 0,
            throttled: Vec::new(),
            ready: ReadyQueue::default(),
            parked: Vec::new(),
            effects: VecDeque::new(),
            dead_letters: Vec::new(),
            chores: false,
            current: NOBODY,
            written: 0,
            written_far: Vec::new(),
            pulse,
            actors: Slots::default(),
            watches: 0,
            postponed: Vec::new(),
            deferred_idle_stops: BTreeSet::new(),
            mail: QueuePool::default(),
            senders: Senders::new(&setup),
            directory: HomeTable::new(setup.hash_seed),
            barriers: Slots::default(),
            calls: Calls::default(),
            refuses_calls: false,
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
    pub fn prefetch_targets(&self, packets: &[Packet]) {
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
        } else if let Packet::Data { key, letter, .. } = &packet
            && let Some(actor) = self.actors.get_mut(*key)
        {
            // The usual case of `on_data`, with one copy of the message where that makes three.
            actor.wake(letter.envelope.parcel.meta().ready(key.index), &mut self.ready);
            self.mail.push(&mut actor.mailbox, || match packet {
                Packet::Data { letter, .. } => letter.envelope,
                other => {
                    std::mem::forget(other);
                    unreachable!("matched above")
                }
            });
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
            Packet::Fenced(asker) if asker == FenceFor::link() => self.on_link_fenced(from),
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
            Packet::Withdraw { id, attempt } => self.on_withdraw(from, id, attempt),
            Packet::Evacuate { id, key, evacuation } => self.on_evacuate(id, key, evacuation),
            Packet::Stayed { id, why } => self.on_stayed(id, why),
            Packet::Relocated { call, hops, member } => self.on_relocated(call, hops, member),
            Packet::Rehosted { group, id, member } => self.on_rehosted(from, group, id, member),
            Packet::Piece { .. } => {}
            Packet::Draining => self.on_draining(from),
            Packet::Goodbye => self.post(from, Packet::Farewell),
            Packet::Farewell => self.on_farewell(from),
            Packet::Gone => self.on_gone(from),
        }
    }

    pub fn defer(&mut self, effect: impl FnOnce() + 'static) {
        self.chores = true;
        self.effects.push_back(Box::new(effect));
    }

    pub(super) fn home(&self, key: u64) -> Port {
        self.local(home_shard(key, self.config().shards))
    }

    #[inline]
    pub(super) fn local(&self, shard: usize) -> Port {
        Port::of(self.port.member(), shard)
    }

    pub(super) fn ports(&self) -> impl Iterator<Item = Port> + use<> {
        let member = self.port.member();
        (0..self.config().shards).map(move |shard| Port::of(member, shard))
    }

    pub(super) fn serial(&mut self) -> u64 {
        self.next_serial += 1;
        self.next_serial
    }

    pub(super) fn token(&mut self) -> Token {
        Token { serial: self.serial(), port: self.port }
    }

    /// Logs a failure that nobody else hears of.
    #[cold]
    pub(super) fn log(&self, incident: Incident, error: &Error) {
        self.setup.incidents.record_error(self.now, incident, error);
    }

    #[cold]
    pub(super) fn log_actor(&self, incident: Incident, id: ActorId, cause: &str) {
        self.setup.incidents.record(self.now, incident, None, format_args!("actor {id}: {cause}"));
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
