//! An engine that runs on one thread, one chosen step at a time, under a virtual clock.
//!
//! It drives the same code as [`Engine`](crate::Engine), through the same handles. Nothing happens
//! between steps, so the order of the steps decides everything. This module is for tests, and is
//! not covered by the promise of a stable API.

use crate::api::control;
use crate::hub::{Clock, Command, Hub, Job, Parker, Shard, current, find};
use crate::protocol::{Awaits, Core, Packet, Phase, PhaseOrder, after, run};
use crate::{Builder, Counters, Handle, Pending, ShutdownError, StartError, Stats, Tables};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

mod network;
mod sockets;
mod wiretap;

pub use network::{Client, Network, News, Process, Site, Weather};
use sockets::Sockets;
pub use sockets::{Connection, Entrance};
pub use wiretap::Wiretap;

/// Makes a shard of a running [`Engine`](crate::Engine) panic in its own code, as a fault in it would.
pub fn kill_shard(engine: Handle, shard: usize) {
    if let Ok(hub) = find(engine.engine) {
        hub.submit(shard, Command::Run(Box::new(|_| panic!("killed by a test"))));
    }
}

/// Lets a test await, poll or hand on the result of what an actor has asked of itself.
pub fn pending(scheduled: crate::Scheduled) -> crate::Pending<()> {
    scheduled.0
}

/// The shards of one engine, and the links between them.
pub struct Simulation {
    hub: Arc<Hub>,
    shards: Vec<Rc<Shard>>,
    /// Only links with packets on them, by `(from, to)`.
    links: BTreeMap<(usize, usize), VecDeque<Packet>>,
    /// Their keys in order, so that a scheduler can pick the nth of thousands at no cost.
    busy: Vec<(usize, usize)>,
    jobs: crossbeam::channel::Receiver<Job>,
    packets: u64,
    sockets: Sockets,
}

impl Simulation {
    /// The number of phases in a shutdown.
    pub const SHUTDOWN_PHASES: usize = Phase::SHUTDOWN.len();

    /// How long an actor waits in those phases for a reply that it owes.
    pub const REPLY_WAIT: Duration = Duration::from_millis(50);

    /// `seed` stands in for the randomness of the hash tables.
    pub fn new(builder: Builder, seed: u64) -> Result<Self, StartError> {
        let setup = builder.into_setup(seed)?;
        let parkers = (0..setup.config.shards).map(|_| Parker::new(|| ())).collect();
        let (submit, jobs) = crossbeam::channel::unbounded();
        let hub = Hub::new(setup, Clock::Virtual(0.into()), parkers, submit);
        let shards =
            (0..hub.shard_handles.len()).map(|index| Shard::new(hub.clone(), index)).collect();
        let (links, busy, sockets) = Default::default();
        Ok(Self { hub, shards, links, busy, jobs, packets: 0, sockets })
    }

    /// The handle of an outside thread. Poll its results; `wait` would block for ever.
    pub fn handle(&self) -> Handle {
        Handle::new(self.hub.setup.engine)
    }

    /// The virtual time.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.hub.clock.now())
    }

    /// Moves the clock on. Deadlines pass only in [`fire_alarms`](Self::fire_alarms).
    pub fn advance(&mut self, by: Duration) {
        if let Clock::Virtual(now) = &self.hub.clock {
            now.store(after(now.load(Relaxed), by), Relaxed);
        }
    }

    fn on<T>(&self, shard: usize, step: impl FnOnce(&Shard) -> T) -> T {
        let shard = &self.shards[shard];
        let _entered = current::enter(shard);
        shard.core.borrow_mut().env.set_time(self.hub.clock.now());
        let result = step(shard);
        shard.core.borrow_mut().settle();
        shard.core.borrow_mut().check_phase();
        result
    }

    fn on_core<T>(&self, shard: usize, step: impl FnOnce(&mut Core) -> T) -> T {
        self.on(shard, |shard| step(&mut shard.core.borrow_mut()))
    }

    /// Takes at most `budget` requests from outside threads and as many resuming sockets, and
    /// returns how many.
    pub fn take_commands(&mut self, shard: usize, budget: usize) -> usize {
        self.adopt_sockets(shard, budget) + self.on(shard, |shard| shard.take_commands(budget))
    }

    /// Takes the frames that waited for the next turn, runs about `budget` handlers, and returns
    /// how many.
    pub fn run(&mut self, shard: usize, budget: usize) -> usize {
        self.continue_sessions(shard);
        self.on(shard, |shard| run(&shard.core, budget))
    }

    /// Whether `take_commands` or `run` has anything to do.
    pub fn has_work(&self, shard: usize) -> bool {
        let core = self.shards[shard].core.borrow();
        core.has_work()
            || (core.sessions.yielded() > 0)
            || self.shards[shard].has_commands()
            || self.sockets.has_arrivals(shard)
    }

    /// Acts on the shard's deadlines that have passed.
    pub fn fire_alarms(&mut self, shard: usize) {
        self.on_core(shard, Core::fire_alarms);
    }

    /// The time of the shard's next deadline.
    pub fn next_alarm(&self, shard: usize) -> Option<Duration> {
        self.shards[shard].core.borrow().next_alarm().map(Duration::from_nanos)
    }

    /// Puts the shard's packets on its links, until each holds `capacity`. Returns how many are left.
    pub fn flush(&mut self, shard: usize, capacity: usize) -> usize {
        let mut core = self.shards[shard].core.borrow_mut();
        let mut left = 0;
        for to in (0..self.shards.len()).filter(|&to| to != shard) {
            let outbox = core.env.outbox(to);
            if !outbox.is_empty() && capacity > 0 {
                let link = self.links.entry((shard, to)).or_default();
                if let Err(at) = self.busy.binary_search(&(shard, to)) {
                    self.busy.insert(at, (shard, to));
                }
                let count = outbox.len().min(capacity.saturating_sub(link.len()));
                link.extend(outbox.drain().take(count));
                self.packets += count as u64;
            }
            left += outbox.len();
        }
        core.review_links();
        left
    }

    /// The links that have packets on them, as `(from, to)`.
    pub fn busy_links(&self) -> impl ExactSizeIterator<Item = (usize, usize)> {
        self.busy.iter().copied()
    }

    /// The first packet on a link, for a trace.
    pub fn peek(&self, from: usize, to: usize) -> Option<impl std::fmt::Debug> {
        self.links.get(&(from, to))?.front()
    }

    /// Has the first packet on a link arrive. Returns false if there is none.
    pub fn deliver(&mut self, from: usize, to: usize) -> bool {
        let Some(link) = self.links.get_mut(&(from, to)) else { return false };
        let packet = link.pop_front().expect("an empty link is removed");
        if link.is_empty() {
            self.links.remove(&(from, to));
            self.busy.remove(self.busy.partition_point(|&link| link < (from, to)));
        }
        self.on_core(to, |core| core.receive_from(from, packet));
        true
    }

    /// Packets that have been put on links between different shards.
    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// Runs the oldest blocking job. Returns false if there is none.
    pub fn run_blocking_job(&mut self) -> bool {
        self.jobs.try_recv().ok().flatten().map(|job| job()).is_some()
    }

    /// Runs everything until nothing can happen without a client or the clock.
    pub fn settle(&mut self) {
        let mut progress = true;
        while std::mem::take(&mut progress) {
            for shard in 0..self.shards.len() {
                self.fire_alarms(shard);
                progress |= self.take_commands(shard, 64) + self.run(shard, 1024) > 0;
                self.flush(shard, usize::MAX);
                progress |= self.shards[shard].core.borrow().sessions.yielded() > 0;
                progress |= self.next_alarm(shard).is_some_and(|due| due <= self.now());
            }
            while let Some(&(from, to)) = self.links.keys().next() {
                progress |= self.deliver(from, to);
            }
            progress |= self.run_blocking_job();
        }
    }

    /// Lets `duration` pass, and settles at every deadline on the way.
    pub fn pass(&mut self, duration: Duration) {
        let end = self.now() + duration;
        self.settle();
        while self.now() < end {
            let alarms = (0..self.shards.len()).filter_map(|shard| self.next_alarm(shard));
            self.advance(alarms.fold(end, Duration::min) - self.now());
            self.settle();
        }
    }

    /// Starts one phase of a shutdown on every shard. Start the next when all results are ready.
    pub fn begin_shutdown_phase(&mut self, phase: usize) -> Vec<Pending<()>> {
        let reply_wait = (Self::REPLY_WAIT, u64::MAX);
        self.enter(PhaseOrder { phase: Phase::SHUTDOWN[phase], reply_wait, drain_cut: None })
    }

    fn enter(&self, stage: PhaseOrder) -> Vec<Pending<()>> {
        self.hub.begin_phase(stage.phase);
        let enter = |shard| {
            control(&self.hub, shard, Awaits::Control, move |core, to| core.enter_phase(stage, to))
        };
        (0..self.shards.len()).map(enter).collect()
    }

    /// Ends every shard as the last step of a shutdown does, and gives that shutdown's result. Only
    /// figures may be read afterwards.
    pub fn finish(&mut self) -> Result<(), ShutdownError> {
        self.hub.setup.report.begin();
        let stuck =
            (0..self.shards.len()).flat_map(|shard| self.on(shard, Shard::abandon)).collect();
        self.busy.clear();
        for packet in std::mem::take(&mut self.links).into_values().flatten() {
            self.hub.fail_packet(packet);
        }
        self.hub.setup.report.conclude(stuck, self.hub.jobs.unfinished())
    }

    /// The sizes of one shard's tables.
    pub fn tables(&self, shard: usize) -> Tables {
        self.shards[shard].core.borrow().tables()
    }

    /// The counters of all shards. Cheaper than [`stats`](Self::stats).
    pub fn counters(&self) -> Counters {
        let mut sum = self.hub.counters();
        self.shards.iter().for_each(|shard| sum.add(&shard.core.borrow().env.counters));
        sum
    }

    /// The figures of all shards.
    pub fn stats(&self) -> Stats {
        let mut sum = self.shards[0].core.borrow().stats();
        self.shards[1..].iter().for_each(|shard| sum.add(&shard.core.borrow().stats()));
        sum.counters.add(&self.hub.counters());
        sum
    }

    /// Adds to `counts` how often the protocol has taken each of its rare paths.
    pub fn count_rare_events(&self, counts: &mut BTreeMap<&'static str, u64>) {
        for shard in &self.shards {
            for (event, count) in &shard.core.borrow().env.coverage.rare_events {
                *counts.entry(event).or_default() += count;
            }
        }
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        (0..self.shards.len()).for_each(|shard| self.hub.close(shard));
    }
}
