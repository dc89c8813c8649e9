//! The threads that do an engine's work: how they start.

use super::blocking::Pool;
use super::links::Links;
use super::node::Node;
use super::panics;
use super::spin::Spin;
use super::store_thread::StoreThread;
use super::system::{DriverCommands, System, WAKER};
use crate::driver::Worker;
use crate::hub::{Clock, End, Hub, Parker, Shard};
use crate::protocol::Setup;
use crate::{ActorId, Config};
use crossbeam::channel::{Receiver, bounded};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;

/// Hears of a shard's death, on that shard's thread, with the cause.
pub type DeathHook = Arc<dyn Fn(usize, &str) + Send + Sync>;

pub struct Threads {
    pub hub: Arc<Hub>,
    pub commands: DriverCommands,
    pub node: Option<Node>,
    pub shards: Vec<ShardThread>,
    pub pool: Pool,
    /// It ends when this is dropped, after the shards.
    pub store: Option<StoreThread>,
}

pub struct ShardThread {
    pub thread: JoinHandle<(Vec<ActorId>, Links)>,
    /// Disconnects when the thread ends.
    pub alive: Receiver<()>,
}

impl Threads {
    pub fn prepare(setup: Setup) -> io::Result<(Self, Vec<mio::Poll>)> {
        panics::install_hook();
        let config = setup.config.clone();
        let polls = (0..config.shards).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
        let parkers = polls.iter().map(|poll| {
            let waker = mio::Waker::new(poll.registry(), WAKER)?;
            Ok(Parker::new(move || drop(waker.wake())))
        });
        let parkers = parkers.collect::<io::Result<_>>()?;
        let pool = Pool::start("blocking", config.blocking_threads, || ())?;
        let hub = Hub::new(setup, Clock::start(), parkers, pool.jobs.clone());
        let commands = DriverCommands::new(hub.clone());
        Ok((Self { hub, commands, shards: Vec::new(), pool, node: None, store: None }, polls))
    }

    pub fn start_shards(&mut self, polls: Vec<mio::Poll>, on_death: &DeathHook) -> io::Result<()> {
        let config = &self.hub.setup.config;
        let allowed = Config::default().shards;
        let mask = core_affinity::get_core_ids().unwrap_or_default();
        let spin = Spin::new(config.spin, mask.iter().map(|core| core.id).collect(), allowed);
        let cores = cores_to_pin(config, mask, allowed);
        // Engines in one process start at different cores.
        static NEXT_CORE: AtomicUsize = AtomicUsize::new(0);
        let first_core = NEXT_CORE.fetch_add(config.shards, Relaxed);

        for (shard, (poll, links)) in polls.into_iter().zip(Links::mesh(config.shards)).enumerate()
        {
            let (hub, commands, on_death, spin) =
                (self.hub.clone(), self.commands.clone(), on_death.clone(), spin.clone());
            let node = self.node.as_ref().map(|node| node.node.clone());
            let core = (first_core + shard).checked_rem(cores.len()).map(|at| cores[at]);
            let (running, alive) = bounded::<()>(0);
            let thread =
                std::thread::Builder::new().name(format!("waypost-{shard}")).spawn(move || {
                    let _guards = (CloseOnExit(hub.clone(), shard), running);
                    panics::limit_on_this_thread();
                    if core.is_some_and(|core| !core_affinity::set_for_current(core)) {
                        tracing::warn!(shard, "cannot pin the shard; it runs unpinned");
                    }
                    let (events, listeners, awaiting_since) =
                        (mio::Events::with_capacity(1024), Vec::new(), None);
                    let io = System {
                        shard,
                        commands,
                        poll,
                        events,
                        links,
                        listeners,
                        node,
                        awaiting_since,
                        steps: Default::default(),
                    };
                    let commands = io.commands.clone();
                    let runtime = hub.foreign_runtime();
                    let worker = Worker::new(Shard::new(hub, shard), io, commands);
                    runtime.enter(|| worker.run(&spin, &on_death))
                })?;
            self.shards.push(ShardThread { thread, alive });
        }
        Ok(())
    }
}

/// The cores to pin the shards to, or none. A shard that shares its core must be free to find another.
///
/// Engines that take only some cores of a shared mask, as containers with a CPU quota do, would all
/// take the same ones.
fn cores_to_pin<T>(config: &Config, mask: Vec<T>, allowed: usize) -> Vec<T> {
    let fits = config.shards <= allowed && (config.shards == mask.len() || config.force_pin);
    if config.pin && fits { mask } else { Vec::new() }
}

/// However a shard's thread ends, those who write to it get an error and do not wait.
struct CloseOnExit(Arc<Hub>, usize);

impl Drop for CloseOnExit {
    fn drop(&mut self) {
        let end = if std::thread::panicking() { End::Died } else { End::Stopped };
        self.0.shards[self.1].end.get_or_init(|| end);
        self.0.close(self.1);
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_an_engine_with_every_core_of_its_mask_pins_by_default() {
        let pins = |shards, mask: usize, quota, force_pin| {
            let config = Config { shards, force_pin, ..Config::default() };
            !cores_to_pin(&config, (0..mask).collect(), quota).is_empty()
        };
        assert!(pins(8, 8, 8, false));
        assert!(!pins(2, 64, 2, false), "a container with a quota of two cores");
        assert!(!pins(2, 8, 8, false), "fewer shards than cores");
        assert!(!pins(64, 64, 2, false), "more shards than the quota");
        assert!(pins(2, 8, 8, true));
        assert!(!pins(9, 8, 8, true), "more shards than cores");
    }
}
