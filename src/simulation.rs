//! An engine that runs on one thread, one chosen step at a time, under a virtual clock.
//!
//! It drives the same code as [`Engine`](crate::Engine), through the same handles. Nothing happens
//! between steps, so the order of the steps decides everything. This module is for Waypost's own
//! tests, and is not covered by the promise of a stable API. Users have `testkit`, which is built on it.

use crate::api::enter_phase;
use crate::driver::{DriverCommands, Worker};
use crate::hub::{Clock, Hub, Job, Parker, Shard, current, find};
use crate::protocol::{Core, Phase, PhaseOrder, after, run};
use crate::{Builder, Counters, Handle, Pending, ShutdownError, StartError, Stats, Tables};
use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

mod actors;
mod io;
mod network;
mod sockets;
mod store;
mod stream;
mod wiretap;

pub use io::Dice;
use io::{VirtualIo, VirtualLinks};
pub use network::{Client, Conditions, Network, Observation, Process, Site};
pub use sockets::{Connection, VirtualGate};
pub use wiretap::Wiretap;

/// Makes a shard of a running [`Engine`](crate::Engine) panic in its own code, as a fault in it would.
pub fn kill_shard(engine: Handle, shard: usize) {
    if let Ok(hub) = find(engine.engine) {
        hub.run_on(shard, |_| panic!("killed by a test"));
    }
}

/// Lets a test await, poll or hand on the result of what an actor has asked of itself.
pub fn pending(scheduled: crate::Scheduled) -> crate::Pending<()> {
    scheduled.0
}

/// The shards of one engine, and the links between them.
pub struct Simulation {
    hub: Arc<Hub>,
    commands: DriverCommands<VirtualIo>,
    workers: Vec<Worker<VirtualIo>>,
    links: Rc<RefCell<VirtualLinks>>,
    jobs: crossbeam::channel::Receiver<Job>,
    store: Option<store::VirtualStoreThread>,
    /// Those of all clients so far.
    sockets: Vec<stream::Remote>,
}

impl Simulation {
    /// The number of phases in a shutdown.
    pub const SHUTDOWN_PHASES: usize = Phase::SHUTDOWN.len();

    /// How long an actor waits in those phases for a reply that it owes.
    pub const REPLY_WAIT: Duration = Duration::from_millis(50);

    /// `seed` stands in for the randomness of the hash tables. With most seeds above 1, a session
    /// also follows its actor sooner, so that a short run gets there.
    pub fn new(builder: Builder, seed: u64) -> Result<Self, StartError> {
        Self::born_at(builder, seed, 0)
    }

    /// `born` is the wall clock's reading at its time 0.
    fn born_at(builder: Builder, seed: u64, born: u64) -> Result<Self, StartError> {
        let store = builder.store.clone();
        let mut setup = builder.into_setup(seed)?;
        if seed > 1 && !seed.is_multiple_of(4) {
            setup.follow_after = (seed % 4) as u32;
        }

        let parkers = (0..setup.config.shards).map(|_| Parker::new(|| ())).collect();
        let (submit, jobs) = crossbeam::channel::unbounded();
        let hub = Hub::new(setup, Clock::Virtual { now: 0.into(), born }, parkers, submit);
        let (links, commands) = (Rc::<RefCell<_>>::default(), DriverCommands::new(hub.clone()));
        let worker = |shard| {
            let (events, requests, dice) = Default::default();
            let io =
                VirtualIo { hub: hub.clone(), shard, links: links.clone(), events, requests, dice };
            Worker::new(Shard::new(hub.clone(), shard), io, commands.clone())
        };
        let workers = (0..hub.shards.len()).map(worker).collect();
        let store = store.map(|store| store::VirtualStoreThread::new(&hub, store));
        let mut simulation =
            Self { hub, commands, workers, links, jobs, store, sockets: Vec::new() };
        simulation.set_counting(true);
        Ok(simulation)
    }

    /// Whether rare paths are counted, which a real engine spends no time on.
    pub fn set_counting(&mut self, is_counting: bool) {
        for worker in &self.workers {
            worker.shard.core.borrow_mut().env.coverage.is_counting = is_counting;
        }
    }

    /// The handle of an outside thread. Poll its results; `wait` would block for ever.
    pub fn handle(&self) -> Handle {
        Handle::new(self.hub.setup.engine)
    }

    /// The number of its shards.
    pub fn shards(&self) -> usize {
        self.workers.len()
    }

    /// The virtual time.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.hub.clock.now())
    }

    /// Moves the clock on. Deadlines pass only in [`fire_alarms`](Self::fire_alarms).
    pub fn advance(&mut self, by: Duration) {
        if let Clock::Virtual { now, .. } = &self.hub.clock {
            now.store(after(now.load(Relaxed), by), Relaxed);
        }
    }

    fn core(&self, shard: usize) -> Ref<'_, Core> {
        self.workers[shard].shard.core.borrow()
    }

    /// Takes a step on that shard's thread.
    fn on<T>(&mut self, shard: usize, step: impl FnOnce(&mut Worker<VirtualIo>) -> T) -> T {
        let worker = &mut self.workers[shard];
        let _entered = current::enter(&worker.shard);
        worker.shard.core.borrow_mut().env.set_time(self.hub.clock.now());
        step(worker)
    }

    fn on_core(&mut self, shard: usize, step: impl FnOnce(&mut Core)) {
        self.on(shard, |worker| {
            let core = &mut *worker.shard.core.borrow_mut();
            step(core);
            if core.has_store_work() {
                worker.shard.serve_store(core);
            }
            core.check_phase();
            worker.clients.hand_over(&mut worker.io, core, &worker.commands);
        });
    }

    /// Takes at most `budget` requests from outside threads, and the resuming sockets, and
    /// returns how many.
    pub fn take_commands(&mut self, shard: usize, budget: usize) -> usize {
        let taken = self.adopt_sockets(shard) + self.on(shard, |w| w.shard.take_commands(budget));
        self.on_core(shard, |_| ());
        taken
    }

    /// Takes the frames that waited for the next turn, runs about `budget` handlers, and returns
    /// how many.
    pub fn run(&mut self, shard: usize, budget: usize) -> usize {
        if self.workers[shard].clients.have_backlog(&self.core(shard)) {
            self.read_sockets(shard);
        }
        self.on_core(shard, Core::continue_sessions);
        let ran = self.on(shard, |worker| run(&worker.shard.core, budget));
        self.on_core(shard, |_| ());
        ran
    }

    /// Whether `take_commands` or `run` has anything to do.
    pub fn has_work(&self, shard: usize) -> bool {
        let (core, worker) = (self.core(shard), &self.workers[shard]);
        let has_commands = worker.shard.has_commands() || worker.commands.wait_for(shard);
        let has_frames = core.sessions.yielded() > 0 || worker.clients.have_backlog(&core);
        core.has_work() || core.has_store_work() || has_frames || has_commands
    }

    /// Acts on the shard's deadlines that have passed.
    pub fn fire_alarms(&mut self, shard: usize) {
        self.on_core(shard, Core::fire_alarms);
    }

    /// The time of the shard's next deadline.
    pub fn next_alarm(&self, shard: usize) -> Option<Duration> {
        self.core(shard).next_alarm().map(Duration::from_nanos)
    }

    /// Puts the shard's packets on its links, until each holds `capacity`. Returns how many are left.
    pub fn flush(&mut self, shard: usize, capacity: usize) -> usize {
        self.links.borrow_mut().fill(&mut self.workers[shard].shard.core.borrow_mut(), capacity)
    }

    /// The links that have packets on them, as `(from, to)`.
    pub fn busy_links(&self) -> Ref<'_, [(usize, usize)]> {
        Ref::map(self.links.borrow(), |links| &links.busy[..])
    }

    /// The first packet on a link, for a trace.
    pub fn peek(&self, from: usize, to: usize) -> Option<impl std::fmt::Debug> {
        Ref::filter_map(self.links.borrow(), |links| links.queues.get(&(from, to))?.front()).ok()
    }

    /// Has the first packet on a link arrive. Returns false if there is none.
    pub fn deliver(&mut self, from: usize, to: usize) -> bool {
        let packet = self.links.borrow_mut().pop((from, to));
        packet.map(|packet| self.on_core(to, |core| core.receive_from(from, packet))).is_some()
    }

    /// Packets that have been put on links between different shards.
    pub fn packets(&self) -> u64 {
        self.links.borrow().carried
    }

    /// Runs the oldest blocking job. Returns false if there is none.
    pub fn run_blocking_job(&mut self) -> bool {
        self.jobs.try_recv().ok().flatten().map(|job| job()).is_some()
    }

    /// Makes the store's next transactions, or delivers their answers. Returns false if neither is due.
    #[inline]
    pub fn run_store(&mut self) -> bool {
        self.store.as_mut().is_some_and(store::VirtualStoreThread::step)
    }

    /// Runs everything until nothing can happen without a client or the clock.
    pub fn settle(&mut self) {
        let mut progress = true;
        while std::mem::take(&mut progress) {
            for shard in 0..self.workers.len() {
                self.fire_alarms(shard);
                if self.has_work(shard) || self.workers[shard].has_input() {
                    self.adopt_sockets(shard);
                    self.on(shard, |worker| worker.read_and_run(worker.shard.hub.clock.now()));
                    progress = true;
                }
                self.flush(shard, usize::MAX);
                progress |= self.next_alarm(shard).is_some_and(|due| due <= self.now());
            }
            progress |=
                self.run_blocking_job() || self.run_store() || !self.busy_links().is_empty();
        }
    }

    /// Lets `duration` pass, and settles at every deadline on the way.
    pub fn pass(&mut self, duration: Duration) {
        let end = self.now() + duration;
        self.settle();
        while self.now() < end {
            let alarms = (0..self.workers.len()).filter_map(|shard| self.next_alarm(shard));
            let store = self.store.as_ref().and_then(|store| store.due()).map(Duration::from_nanos);
            let alarms = alarms.chain(store);
            self.advance(alarms.fold(end, Duration::min) - self.now());
            self.settle();
        }
    }

    /// Starts one phase of a shutdown on every shard. Start the next when all results are ready.
    pub fn begin_shutdown_phase(&mut self, phase: usize) -> Vec<Pending<()>> {
        let reply_wait = (Self::REPLY_WAIT, u64::MAX);
        let phase = Phase::SHUTDOWN[phase];
        enter_phase(&self.hub, PhaseOrder { phase, reply_wait, drain_cut: None })
    }

    /// Ends every shard as the last step of a shutdown does, and gives that shutdown's result. Only
    /// figures may be read afterwards.
    pub fn finish(&mut self) -> Result<(), ShutdownError> {
        self.hub.setup.report.begin();
        let shards = 0..self.workers.len();
        let stuck = shards.flat_map(|shard| self.on(shard, |w| w.shard.abandon())).collect();
        for packet in self.links.take().queues.into_values().flatten() {
            self.hub.fail_packet(packet);
        }
        self.hub.setup.report.conclude(stuck, self.hub.jobs.unfinished())
    }

    /// The sizes of one shard's tables.
    pub fn tables(&self, shard: usize) -> Tables {
        self.core(shard).tables()
    }

    /// The counters of all shards. Cheaper than [`stats`](Self::stats).
    pub fn counters(&self) -> Counters {
        let mut sum = self.hub.counters();
        (0..self.workers.len()).for_each(|shard| sum.add(&self.core(shard).env.counters));
        sum
    }

    /// The figures of all shards.
    pub fn stats(&self) -> Stats {
        let mut sum = self.core(0).stats();
        (1..self.workers.len()).for_each(|shard| sum.add(&self.core(shard).stats()));
        sum.counters.add(&self.hub.counters());
        sum
    }

    /// Adds to `counts` how often the protocol has taken each of its rare paths.
    pub fn count_rare_events(&self, counts: &mut BTreeMap<&'static str, u64>) {
        for shard in 0..self.workers.len() {
            for (event, count) in &self.core(shard).env.coverage.rare_events {
                *counts.entry(event).or_default() += count;
            }
        }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        (0..self.workers.len()).for_each(|shard| self.hub.close(shard));
    }
}
