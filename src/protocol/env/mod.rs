//! What every part may use: the time, the settings, the members, alarms, outboxes and counters.
//!
//! A part never calls another. It returns a value, or leaves an [`Event`] here for the shard.

mod activation;
mod dead_letters;
mod events;
mod heartbeat;
pub mod incidents;
mod members;
mod outboxes;
mod phase;
mod placement;
mod queries;
mod report;
mod setup;

pub use activation::*;
pub use dead_letters::*;
pub use events::*;
pub use heartbeat::*;
pub use incidents::{Incident, Incidents};
pub use members::*;
pub use outboxes::*;
pub use phase::*;
pub use placement::KnownLoads;
pub use queries::*;
pub use report::*;
pub use setup::*;

use crate::protocol::data::{
    Identity, Job, NOBODY, Port, Ready, ReadyQueue, SessionRef, Time, Token, WallTime,
};
use crate::protocol::store::{Alarms, Key};
use crate::stats::Latency;
use crate::{ActorId, Config, Counters, Error, UndoneKind};
use std::collections::VecDeque;
use std::sync::Arc;

/// Users' code that the protocol wants run, once it has let go of its own state.
pub(super) type Effect = Box<dyn FnOnce()>;

/// No slot, and not `NOBODY` either.
pub const NOT_HOLDING: u32 = NOBODY - 1;

pub struct Env {
    pub setup: Setup,
    pub port: Port,
    pub now: Time,
    serial: u64,
    /// Only the membership part changes it.
    pub members: MemberView,
    pub loads: KnownLoads,
    pub shutdown: ShutdownState,
    /// The shard is ending, or its node has long been without a lease.
    pub refuses_calls: bool,

    /// The actor whose code is running, and the links that this run has written.
    pub current: u32,
    pub written: u64,
    /// The last durable actor to run with output to hold. Whether it still has is for `is_holding` to find.
    pub holder: u32,
    /// The wall clock's reading at time 0, as of the store's last answer.
    pub wall_base: WallTime,
    pub ready: ReadyQueue,
    /// What was ready while the node had no valid lease.
    pub parked: Vec<Ready>,
    pub alarms: Alarms<Alarm>,
    outboxes: Outboxes,
    queries: Queries,
    pub events: Vec<Event>,
    pub effects: VecDeque<Effect>,
    pub jobs: Vec<Job>,
    /// Those, and the ones that other threads have.
    pub open_jobs: usize,
    pub dead_letters: Vec<DeadLetter>,
    /// A dead letter, an effect or a packet to this shard may be waiting.
    pub has_deferred: bool,

    pub heartbeat: Arc<Heartbeat>,
    pub counters: Counters,
    pub latencies: Latencies,
    #[cfg(feature = "simulation")]
    pub coverage: Coverage,
}

#[derive(Default)]
pub struct Latencies {
    pub forward: Latency,
    pub retry: Latency,
    pub missing: Latency,
    pub migration: Latency,
    pub commit: Latency,
    pub turns: Latency,
}

/// What the simulator sees of a shard's inside.
#[cfg(feature = "simulation")]
#[derive(Default)]
pub struct Coverage {
    pub is_counting: bool,
    pub rare_events: std::collections::BTreeMap<&'static str, u64>,
    /// The packets that have arrived, while it is tracing.
    pub arrivals: Option<Vec<String>>,
    pub lost_actors: Vec<ActorId>,
}

impl Env {
    pub fn new(setup: Setup, shard: usize, heartbeat: Arc<Heartbeat>) -> Self {
        let identity = Identity::from_bits(setup.hash_seed);
        Self {
            port: Port::of(0, shard),
            now: 0,
            serial: 0,
            members: MemberView { valid_until: Time::MAX, identity, ..MemberView::default() },
            loads: KnownLoads::default(),
            shutdown: ShutdownState::default(),
            refuses_calls: false,
            current: NOBODY,
            written: 0,
            holder: NOT_HOLDING,
            wall_base: 0,
            ready: ReadyQueue::default(),
            parked: Vec::new(),
            alarms: Alarms::default(),
            outboxes: Outboxes::new(setup.config.shards),
            queries: Queries::default(),
            events: Vec::new(),
            effects: VecDeque::new(),
            jobs: Vec::new(),
            open_jobs: 0,
            dead_letters: Vec::new(),
            has_deferred: false,
            heartbeat,
            counters: Counters::default(),
            latencies: Latencies::default(),
            #[cfg(feature = "simulation")]
            coverage: Coverage::default(),
            setup,
        }
    }

    pub fn unpark_actors(&mut self) {
        std::mem::take(&mut self.parked).into_iter().for_each(|ready| self.ready.push(|| ready));
    }

    /// Drops the alarms and the packets, which name the entries of tables that are gone.
    pub fn start_over(&mut self) {
        (self.alarms, self.outboxes) = (Alarms::default(), Outboxes::new(self.config().shards));
        (self.queries, self.loads) = Default::default();
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.setup.config
    }

    /// Time never goes back. Deadlines pass only in `fire_alarms`. Call it between runs, as
    /// it also tells the watchdog that the shard is not stuck in one.
    #[inline]
    pub fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.heartbeat.beat(self.now);
    }

    pub fn wall_time(&self) -> WallTime {
        self.wall_base + (self.now / 1000) as WallTime
    }

    /// From here to `leave`, whatever is sent counts as this actor's.
    #[inline(always)]
    pub fn attribute_to(&mut self, slot: u32, id: ActorId) {
        self.current = slot;
        self.written = 0;
        self.heartbeat.name(id);
    }

    pub fn defer(&mut self, effect: impl FnOnce() + 'static) {
        self.has_deferred = true;
        self.effects.push_back(Box::new(effect));
    }

    pub fn offload(&mut self, job: Job) {
        self.open_jobs += 1;
        self.jobs.push(job);
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn token(&mut self) -> Token {
        Token { serial: self.serial(), port: self.port }
    }

    pub fn session_ref(&self, key: Key) -> SessionRef {
        SessionRef { port: self.port, key, identity: self.members.identity }
    }

    /// Logs a failure that nobody else hears of.
    #[cold]
    pub fn log(&self, incident: Incident, error: &Error) {
        self.setup.incidents.record_error(self.now, incident, error);
    }

    #[cold]
    pub fn log_actor(&self, incident: Incident, id: ActorId, cause: &str) {
        self.setup.incidents.record(self.now, incident, None, format_args!("actor {id}: {cause}"));
    }

    /// For an actor that is dropped without its `stopped` hook. A durable one's state is in the store.
    #[cold]
    pub fn lose_actor(&mut self, id: ActorId, cause: &'static str) {
        if !self.setup.is_durable(id) {
            self.lose_state(id, cause);
        }
    }

    #[cold]
    pub fn lose_state(&mut self, id: ActorId, cause: &'static str) {
        self.counters.lost_actors += 1;
        self.setup.report.add(UndoneKind::NotStopped, cause, &[id]);
        self.log_actor(Incident::LostActor, id, cause);
        #[cfg(feature = "simulation")]
        self.coverage.lost_actors.push(id);
    }

    /// Counts a path that the simulation must reach.
    #[inline]
    pub fn note(&mut self, _event: &'static str) {
        #[cfg(feature = "simulation")]
        if self.coverage.is_counting {
            *self.coverage.rare_events.entry(_event).or_default() += 1;
        }
    }

    #[inline(always)]
    pub fn trace_arrival(&mut self, _from: Port, _packet: impl FnOnce() -> String) {
        #[cfg(feature = "simulation")]
        if let Some(arrivals) = &mut self.coverage.arrivals {
            arrivals.push(format!("from {_from:?}: {}", _packet()));
        }
    }
}
