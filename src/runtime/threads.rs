//! The threads that do an engine's work: how they start, and how a shutdown ends them.

use super::blocking::Pool;
use super::errands::{Errand, Errands};
use super::links::Links;
use super::node::Node;
use super::peers::Peers;
use super::worker::{self, Worker};
use crate::api::control;
use crate::hub::{Bell, Clock, End, Hub, Shard};
use crate::protocol::{Awaits, Phase, Setup};
use crate::{ActorId, Pending, ShutdownError};
use crossbeam::channel::{Receiver, bounded, unbounded};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a shard has to end once told to, before it is taken to be stuck in a handler.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const STUCK_NAMED_PER_SHARD: usize = 100;

/// Hears of a shard's death, on that shard's thread, with the cause.
pub type DeathHook = Arc<dyn Fn(usize, &str) + Send + Sync>;

pub struct Threads {
    pub hub: Arc<Hub>,
    pub errands: Errands,
    pub node: Option<Node>,
    shards: Vec<ShardThread>,
    pool: Pool,
}

struct ShardThread {
    thread: JoinHandle<(Vec<ActorId>, Links)>,
    /// Disconnects when the thread ends.
    alive: Receiver<()>,
}

impl Threads {
    pub fn prepare(setup: Setup) -> io::Result<(Self, Vec<mio::Poll>)> {
        let config = setup.config.clone();
        let polls = (0..config.shards).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
        let bells = polls.iter().map(|poll| {
            let waker = mio::Waker::new(poll.registry(), worker::WAKER)?;
            Ok(Bell::new(move || drop(waker.wake())))
        });
        let bells = bells.collect::<io::Result<_>>()?;
        let pool = Pool::start(config.blocking_threads)?;
        let hub = Hub::new(setup, Clock::Real(Instant::now()), bells, pool.jobs.clone());
        let errands = Errands::new(config.shards);
        Ok((Self { hub, errands, shards: Vec::new(), pool, node: None }, polls))
    }

    pub fn start_shards(&mut self, polls: Vec<mio::Poll>, on_death: &DeathHook) -> io::Result<()> {
        let config = &self.hub.setup.config;
        // A shard that shares its core must leave it to the others, and be free to find another.
        let shared = config.shards > crate::Config::default().shards;
        let spin = if shared { Duration::ZERO } else { config.spin };
        let cores =
            core_affinity::get_core_ids().filter(|_| config.pin && !shared).unwrap_or_default();
        // Engines in one process start at different cores.
        static NEXT_CORE: AtomicUsize = AtomicUsize::new(0);
        let first_core = NEXT_CORE.fetch_add(config.shards, Relaxed);

        for (index, (poll, links)) in polls.into_iter().zip(Links::mesh(config.shards)).enumerate()
        {
            let (hub, errands, on_death) =
                (self.hub.clone(), self.errands.clone(), on_death.clone());
            let peers = self.node.as_ref().map(|node| Peers::new(node.outpost.clone()));
            let core = (first_core + index).checked_rem(cores.len()).map(|at| cores[at]);
            let (running, alive) = bounded::<()>(0);
            let thread =
                std::thread::Builder::new().name(format!("waypost-{index}")).spawn(move || {
                    let _guards = (CloseOnExit(hub.clone(), index), running);
                    if core.is_some_and(|core| !core_affinity::set_for_current(core)) {
                        tracing::warn!(shard = index, "cannot pin the shard; it runs unpinned");
                    }
                    Worker::new(Shard::new(hub, index), poll, links, errands, peers, spin)
                        .run(&on_death)
                })?;
            self.shards.push(ShardThread { thread, alive });
        }
        Ok(())
    }

    pub fn stop(self) -> Result<(), ShutdownError> {
        let (mut started, timeout) = (Instant::now(), self.hub.setup.config.shutdown_timeout);
        // Actors cannot leave without the shard that has their directory entries.
        let whole = self.hub.dead_shard().is_none();
        let drains = whole && self.node.as_ref().is_some_and(|node| node.drains);
        let phases: &[Phase] = if drains { &Phase::LEAVE_CLUSTER } else { &Phase::SHUTDOWN };
        let mut drain_left = self.hub.setup.config.drain_timeout;
        for &phase in phases {
            let began = Instant::now();
            // A slow client or a stuck shard must leave the other actors time to save their state.
            let deadline = match phase {
                Phase::CloseSessions => started + timeout / 2,
                Phase::Drain => began + drain_left,
                Phase::Settle => started + timeout * 3 / 4,
                _ => started + timeout,
            };
            self.run_phase(phase, deadline);
            if phase == Phase::Drain {
                drain_left = drain_left.saturating_sub(began.elapsed());
                started += began.elapsed();
            }
        }
        self.pool.stop(started + timeout);
        (0..self.shards.len()).for_each(|shard| self.errands.send(&self.hub, shard, Errand::Exit));

        let deadline = Instant::now() + EXIT_GRACE;
        let (mut stuck, mut links, mut blocked) = (Vec::new(), Vec::new(), false);
        for (index, shard) in self.shards.into_iter().enumerate() {
            if shard.alive.recv_deadline(deadline).is_err_and(|error| error.is_timeout()) {
                blocked = true;
                stuck.extend(self.hub.doors[index].pulse.running());
                self.hub.close(index);
            } else if let Ok((actors, ends)) = shard.thread.join() {
                stuck.extend(actors.into_iter().take(STUCK_NAMED_PER_SHARD));
                links.push(ends);
                // Sockets that came too late would stay open for as long as the `Engine` is kept.
                self.errands.take(index).for_each(drop);
            }
        }
        links
            .into_iter()
            .flat_map(Links::into_leftovers)
            .for_each(|packet| self.hub.fail_packet(packet));
        match self.hub.dead_shard() {
            Some(shard) => Err(ShutdownError::ShardDied(shard)),
            None if stuck.is_empty() && !blocked => Ok(()),
            None => Err(ShutdownError::Deadline(stuck)),
        }
    }

    fn run_phase(&self, phase: Phase, deadline: Instant) {
        self.hub.begin_phase(phase);
        let (finished, all) = unbounded::<()>();
        for shard in 0..self.shards.len() {
            let finished = finished.clone();
            let entered: Pending<()> =
                control(&self.hub, shard, Awaits::Control, move |core, caller| {
                    core.enter_phase(phase, caller);
                });
            entered.then(|_| drop(finished));
        }
        drop(finished);
        all.recv_deadline(deadline).ok();
    }
}

/// However a shard's thread ends, those who write to it get an error and do not wait.
struct CloseOnExit(Arc<Hub>, usize);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        let end = if std::thread::panicking() { End::Died } else { End::Stopped };
        self.0.doors[self.1].end.get_or_init(|| end);
        self.0.close(self.1);
    }
}
