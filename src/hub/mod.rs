//! What the threads of one engine share, and how any thread finds it.

mod clock;
mod closing;
mod credits;
pub mod current;
mod foreign_runtime;
mod fresh_ids;
mod handshake_queue;
mod inbox;
mod jobs;
#[cfg(all(test, waypost_loom))]
pub mod loom;
mod parker;
mod registry;
mod shard;
mod store_link;

pub use clock::Clock;
use closing::Closing;
pub use credits::Credit;
pub use foreign_runtime::ForeignRuntime;
pub use handshake_queue::HandshakeQueue;
pub use inbox::{Admitted, Command};
pub use jobs::Job;
pub use parker::Parker;
pub use registry::{find, next_engine_id};
pub use shard::Shard;
pub use store_link::{StoreLink, StoreMessage};

use crate::protocol::transport::HandshakeStep;
use crate::protocol::{
    Answer, Core, DeadLetter, Heartbeat, Incident, Key, LeaseState, Packet, Phase, Progress,
    Response, Setup, Time, WallTime, guarded,
};
use crate::{ActorId, Counters, Error, Stats, UndoneKind};
use credits::Credits;
use crossbeam::channel::Sender;
use crossbeam::utils::CachePadded;
use fresh_ids::FreshIds;
use inbox::Inbox;
use jobs::Jobs;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub type Reply = Box<dyn FnOnce(Answer) + Send>;

/// For the thread that watches the shards.
pub enum Inquiry {
    Snapshot(Reply),
    Mailboxes(Reply),
    End,
}

#[derive(PartialEq)]
pub enum End {
    Stopped,
    Died,
}

#[derive(Clone)]
pub struct Figures {
    pub taken: Time,
    pub stats: Box<Stats>,
    pub is_reclaiming: bool,
}

/// The way to one shard from any thread.
pub struct ShardHandle {
    pub inbox: Inbox,
    pub parker: Parker,
    pub heartbeat: Arc<Heartbeat>,
    /// The last that the shard gave. They outlast it.
    pub figures: Mutex<Option<Figures>>,
    pub end: OnceLock<End>,
}

impl ShardHandle {
    fn new(parker: Parker) -> Self {
        let (inbox, heartbeat, figures, end) = Default::default();
        Self { inbox, parker, heartbeat, figures, end }
    }

    pub fn has_died(&self) -> bool {
        self.end.get() == Some(&End::Died)
    }
}

pub struct Hub {
    pub setup: Setup,
    pub clock: Clock,
    pub shards: Box<[CachePadded<ShardHandle>]>,
    pub credits: Credits,
    pub fresh_ids: FreshIds,
    pub runtime: OnceLock<ForeignRuntime>,
    pub jobs: Jobs,
    /// The queue of the threads for TLS handshakes, once a gate needs them.
    pub handshakes: OnceLock<HandshakeQueue>,
    pub store: OnceLock<StoreLink>,
    /// A simulation has none.
    pub monitor: OnceLock<Sender<Inquiry>>,
    /// What a node has heard of its cluster. Its type is the runtime's.
    pub member_list: OnceLock<Box<dyn std::any::Any + Send + Sync>>,
    /// Set when a shutdown stops the actors. Answers and wakes still get in after it.
    refusing: AtomicBool,
    hurried: AtomicBool,
    cluster: AtomicU64,
    /// Losses that no shard has counted.
    pub dead_letters: AtomicU64,
    pub dropped_pushes: AtomicU64,
    pub store_errors: AtomicU64,
    pub closing: Closing,
}

impl Hub {
    /// Registers the engine, so that its handles work until the hub is dropped.
    pub fn new(setup: Setup, clock: Clock, parkers: Vec<Parker>, jobs: Sender<Job>) -> Arc<Self> {
        let shards = parkers.into_iter().map(ShardHandle::new).map(CachePadded::new).collect();
        let hub = Arc::new(Self {
            fresh_ids: FreshIds::new(&clock, setup.hash_seed),
            runtime: OnceLock::new(),
            setup,
            clock,
            shards,
            jobs: Jobs::new(jobs),
            handshakes: OnceLock::new(),
            credits: Credits::default(),
            store: OnceLock::new(),
            monitor: OnceLock::new(),
            member_list: OnceLock::new(),
            refusing: false.into(),
            hurried: false.into(),
            cluster: 0.into(),
            dead_letters: 0.into(),
            dropped_pushes: 0.into(),
            store_errors: 0.into(),
            closing: Closing::default(),
        });
        registry::register(&hub);
        hub
    }

    /// What the wall clock read at time 0 if it has never been set, and what it reads now.
    pub fn read_clocks(&self) -> (WallTime, WallTime) {
        let (now, wall) = (self.clock.now(), self.clock.wall_time());
        (wall - (now / 1000) as WallTime, wall)
    }

    /// Empty in a simulation.
    pub fn foreign_runtime(&self) -> ForeignRuntime {
        self.runtime.get().cloned().unwrap_or_default()
    }

    pub fn home(&self, key: u64) -> usize {
        crate::id::home_shard(key, self.shards.len())
    }

    /// The shard through which an outside thread reaches `port`, which may be another node's.
    pub fn entry(&self, port: crate::protocol::Port) -> usize {
        port.shard() % self.shards.len()
    }

    /// Whether a new request for `shard` may join `limit` others at most.
    pub fn admit(&self, shard: usize, limit: usize) -> Result<(), Error> {
        if self.refusing.load(Ordering::Relaxed) {
            Err(Error::ShuttingDown)
        } else if self.shards[shard].inbox.len() >= limit {
            Err(Error::Overloaded("inbox"))
        } else {
            Ok(())
        }
    }

    pub fn begin_phase(&self, phase: Phase) {
        self.setup.report.begin();
        self.refusing.store(phase >= Phase::Settle, Ordering::Relaxed);
    }

    pub fn hurry(&self) {
        self.hurried.store(true, Ordering::Relaxed);
    }

    pub fn progress(&self) -> Progress {
        let shards = self.shards.iter().map(|handle| handle.heartbeat.shutdown());
        let (steps, running_hooks) = shards.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        let (awaited_jobs, unfinished_jobs) = (self.jobs.awaited(), self.jobs.unfinished());
        let hurried = self.hurried.load(Ordering::Relaxed);
        Progress { steps, running_hooks, awaited_jobs, unfinished_jobs, hurried }
    }

    pub fn dead_shard(&self) -> Option<usize> {
        self.shards.iter().position(|handle| handle.has_died())
    }

    pub fn counters(&self) -> Counters {
        let dead_letters = self.dead_letters.load(Ordering::Relaxed);
        let dropped_pushes = self.dropped_pushes.load(Ordering::Relaxed);
        let store_errors = self.store_errors.load(Ordering::Relaxed);
        Counters { dead_letters, dropped_pushes, store_errors, ..Counters::default() }
    }

    /// Hands `command` to a shard. If that shard has ended, the command fails here.
    pub fn submit(&self, shard: usize, command: Command) {
        let handle = &self.shards[shard];
        match handle.inbox.push(command) {
            Ok(()) => handle.parker.ring(),
            Err(command) => self.fail(command),
        }
    }

    pub fn run_on(&self, shard: usize, step: impl FnOnce(&mut Core) + Send + 'static) {
        self.submit(shard, Command::Run(Box::new(step)));
    }

    pub fn handshake_job(
        self: &Arc<Self>,
        shard: usize,
        session: Key,
        step: HandshakeStep,
    ) -> Box<dyn FnOnce() + Send> {
        let hub = self.clone();
        Box::new(move || {
            step.run();
            hub.run_on(shard, move |core| core.on_handshake_step(session, true));
        })
    }

    pub fn answer_query(&self, shard: usize, query: u64, answer: Response) {
        self.run_on(shard, move |core| core.on_directory_answer(query, answer));
    }

    /// The identity of its cluster, or 0.
    pub fn cluster(&self) -> u64 {
        self.cluster.load(Ordering::Relaxed)
    }

    pub fn publish_lease(&self, lease: &LeaseState) {
        self.cluster.store(lease.view.cluster, Ordering::Relaxed);
        self.fresh_ids.on_lease(&self.clock, lease);
        self.store.get().into_iter().for_each(|store| store.on_lease(self.clock.now(), lease));
        for (shard, lease) in std::iter::repeat_n(lease.clone(), self.shards.len()).enumerate() {
            self.run_on(shard, |core| core.on_lease_state(lease));
        }
    }

    /// Takes no more commands for `shard`, and fails those that it left.
    pub fn close(&self, shard: usize) {
        self.shards[shard].inbox.close().into_iter().for_each(|command| self.fail(command));
    }

    /// Dropping a command is enough to tell whoever waits for it.
    fn fail(&self, command: Command) {
        match command {
            Command::Send { id, parcel, from_hook: true, .. } => {
                self.log_dead_letter(id, (parcel.meta().name)(), &Error::ShuttingDown);
            }
            Command::Send { id, parcel, .. } => {
                self.dead_letter(DeadLetter::new(id, Error::ShuttingDown, parcel))
            }
            Command::Run(_) => {}
        }
    }

    /// Accounts for a packet that was still on a link when the shards ended.
    pub fn fail_packet(&self, packet: Packet) {
        let cause = "they were between two shards when the shutdown ended";
        self.setup.report.add(UndoneKind::NotStopped, cause, packet.moving_actor().as_slice());
        DeadLetter::all_in(packet, Error::ShuttingDown).for_each(|letter| self.dead_letter(letter));
    }

    pub fn dead_letter(&self, letter: DeadLetter) {
        self.dead_letters.fetch_add(1, Ordering::Relaxed);
        guarded(|| letter.report(&self.setup, self.clock.now())).ok();
    }

    pub fn log(&self, incident: Incident, error: &Error) {
        self.setup.incidents.record_error(self.clock.now(), incident, error);
    }

    /// For a message of the dead-letter hook's own.
    pub fn log_dead_letter(&self, id: ActorId, of: &'static str, cause: &Error) {
        self.dead_letters.fetch_add(1, Ordering::Relaxed);
        self.setup.log_dead_letter(self.clock.now(), of, id, cause);
    }
}
