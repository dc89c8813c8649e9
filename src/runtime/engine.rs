//! The owner of the threads: it starts them, opens gates, and shuts down.

use super::Builder;
use super::blocking::Pool;
use super::links::Links;
use super::listener::Listener;
use super::node::Node;
use super::peers::Peers;
use super::worker::{self, Errand, Errands, Worker};
use crate::api::control;
use crate::cluster::{Cluster, Member};
use crate::gate::Gate;
use crate::hub::{Bell, Clock, Hub, Shard, current};
use crate::protocol::{Awaits, Phase, Setup, Value};
use crate::{ActorId, Error, Handle, Pending, ShutdownError, StartError, Stats};
use crossbeam::channel::{Receiver, bounded, unbounded};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a shard has to end once told to, before it is taken to be stuck in a handler.
const EXIT_GRACE: Duration = Duration::from_secs(1);
const STUCK_NAMED_PER_SHARD: usize = 100;

/// A running set of shards. It dereferences to its [`Handle`]. Dropping it shuts it down.
///
/// It needs no async runtime, and runs beside any.
pub struct Engine {
    handle: Handle,
    threads: Option<Threads>,
}

struct Threads {
    hub: Arc<Hub>,
    errands: Errands,
    /// The first shard accepts for all.
    acceptor: mio::Registry,
    shards: Vec<ShardThread>,
    pool: Pool,
    node: Option<Node>,
}

struct ShardThread {
    thread: JoinHandle<(Vec<ActorId>, Links)>,
    /// Disconnects when the thread ends.
    alive: Receiver<()>,
}

impl Engine {
    /// Starts describing an engine, from the default [`Config`](crate::Config).
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn start(setup: Setup, cluster: Option<Cluster>) -> Result<Self, StartError> {
        let handle = Handle::new(setup.engine);
        let (mut threads, polls) =
            Threads::prepare(setup).map_err(StartError::system("start the engine"))?;
        threads.node = cluster
            .map(|cluster| Node::start(cluster, &threads.hub, &threads.errands))
            .transpose()?;
        let started = threads.start_shards(polls).map_err(StartError::system("start the engine"));
        // From here on, an error drops the engine, which stops whatever has started.
        let engine = Self { handle, threads: Some(threads) };
        started?;
        if let Some(node) = &engine.threads().node {
            node.wait_until_joined()?;
            // The shards answer behind that news. Hearing it any later would cut a first session.
            engine.stats().ok();
        }
        Ok(engine)
    }

    fn threads(&self) -> &Threads {
        self.threads.as_ref().expect("only a shutdown takes them, and it consumes the engine")
    }

    /// A copy of the engine's handle, to keep or to pass on.
    pub fn handle(&self) -> Handle {
        self.handle
    }

    /// Accepts clients at `address`, and returns the address that was bound. Port 0 picks a free one.
    /// An engine may have several gates.
    pub fn listen(
        &self,
        address: impl ToSocketAddrs,
        gate: Gate,
    ) -> Result<SocketAddr, StartError> {
        let (threads, table) = (self.threads(), gate.into_table()?);
        let resolved = address
            .to_socket_addrs()
            .and_then(|mut all| all.next().ok_or(io::ErrorKind::NotFound.into()));
        let address = resolved.map_err(StartError::system("resolve the gate's address"))?;
        let open = || {
            let mut listener = Listener::bind(address, table)?;
            worker::register(&threads.acceptor, &mut listener)?;
            let bound = listener.socket.local_addr()?;
            threads.errands.send(&threads.hub, 0, Errand::Listen(listener));
            Ok(bound)
        };
        open().map_err(StartError::system(format!("listen on {address}")))
    }

    /// The address at which other nodes reach this one, if it is part of a cluster.
    pub fn link(&self) -> Option<SocketAddr> {
        self.threads().node.as_ref().map(|node| node.link)
    }

    /// The address that the link port is bound to. It differs from [`link`](Self::link) only under
    /// [`advertise`](Cluster::advertise).
    pub fn bound_link(&self) -> Option<SocketAddr> {
        self.threads().node.as_ref().map(|node| node.bound)
    }

    /// Blocks until `node` is among the [`members`](Self::members). From then on, an actor of this
    /// node can be moved there.
    ///
    /// Fails with [`Error::Timeout`], or outside a cluster with [`Error::Unavailable`].
    pub fn wait_for_member(&self, node: u32, timeout: Duration) -> Result<Member, Error> {
        match &self.threads().node {
            _ if current::any().is_some() => Err(Error::BlockingOnShard),
            Some(own) => own.wait_for_member(node, timeout).ok_or(Error::Timeout),
            None => Err(Error::Unavailable("this engine is not part of a cluster")),
        }
    }

    /// The members of the cluster, this node included, as it last heard. Empty outside a cluster,
    /// and while this node has no lease.
    pub fn members(&self) -> Vec<Member> {
        self.threads().node.as_ref().map_or_else(Vec::new, Node::members)
    }

    /// Asks each shard for its figures, waits for them, and adds them up.
    pub fn stats(&self) -> Result<Stats, Error> {
        let hub = &self.threads().hub;
        let ask = |shard| -> Pending<Stats> {
            control(hub, shard, Awaits::Control, |core, caller| {
                let mut stats = core.stats();
                // Not this call itself.
                stats.tables.calls -= 1;
                core.reply(caller, Ok(Value::new(stats)));
            })
        };
        let others: Vec<_> = (1..hub.doors.len()).map(ask).collect();
        let mut sum = ask(0).wait()?;
        for stats in others {
            sum.add(&stats.wait()?);
        }
        sum.counters.add(&hub.counters());
        Ok(sum)
    }

    /// Stops the engine within [`shutdown_timeout`](crate::Config::shutdown_timeout), or a second
    /// more if a handler blocks its thread.
    ///
    /// The gates answer what they have read and close their sessions. Then each actor handles what
    /// is in its mailbox and runs its `stopped` hook. They all stop at once, so a hook cannot count
    /// on another actor. Whatever is left fails with `ShuttingDown` or `OutcomeUnknown`.
    ///
    /// A node of a cluster first moves its actors to other nodes, for up to its
    /// [`drain_timeout`](Cluster::drain_timeout) more. The host of an embedded directory does not.
    pub fn shutdown(mut self) -> Result<(), ShutdownError> {
        self.stop()
    }

    fn stop(&mut self) -> Result<(), ShutdownError> {
        let Some(threads) = self.threads.take() else { return Ok(()) };
        if current::any().is_none() {
            return threads.stop();
        }
        std::thread::spawn(|| threads.stop());
        Err(ShutdownError::BlockingOnShard)
    }
}

impl Threads {
    fn prepare(setup: Setup) -> io::Result<(Self, Vec<mio::Poll>)> {
        let config = setup.config.clone();
        let polls = (0..config.shards).map(|_| mio::Poll::new()).collect::<io::Result<Vec<_>>>()?;
        let bells = polls.iter().map(|poll| {
            let waker = mio::Waker::new(poll.registry(), worker::WAKER)?;
            Ok(Bell::new(move || drop(waker.wake())))
        });
        let bells = bells.collect::<io::Result<_>>()?;
        let pool = Pool::start(config.blocking_threads)?;
        let hub = Hub::new(setup, Clock::Real(Instant::now()), bells, pool.jobs.clone());
        let (errands, acceptor) = (Errands::new(config.shards), polls[0].registry().try_clone()?);
        Ok((Self { hub, errands, acceptor, shards: Vec::new(), pool, node: None }, polls))
    }

    fn start_shards(&mut self, polls: Vec<mio::Poll>) -> io::Result<()> {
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
            let (hub, errands) = (self.hub.clone(), self.errands.clone());
            let peers = self.node.as_ref().map(|node| Peers::new(node.outpost.clone()));
            let core = (first_core + index).checked_rem(cores.len()).map(|at| cores[at]);
            let (running, alive) = bounded::<()>(0);
            let thread =
                std::thread::Builder::new().name(format!("waypost-{index}")).spawn(move || {
                    let _guards = (CloseOnExit(hub.clone(), index), running);
                    if core.is_some_and(|core| !core_affinity::set_for_current(core)) {
                        tracing::warn!(shard = index, "cannot pin the shard; it runs unpinned");
                    }
                    Worker::new(Shard::new(hub, index), poll, links, errands, peers, spin).run()
                })?;
            self.shards.push(ShardThread { thread, alive });
        }
        Ok(())
    }

    fn stop(self) -> Result<(), ShutdownError> {
        let (mut started, timeout) = (Instant::now(), self.hub.setup.config.shutdown_timeout);
        let drain_timeout = self.node.as_ref().and_then(|node| node.drain_timeout);
        let phases: &[Phase] =
            if drain_timeout.is_some() { &Phase::LEAVE_CLUSTER } else { &Phase::SHUTDOWN };
        let mut drain_left = drain_timeout.unwrap_or_default();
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
        let (mut stuck, mut links, mut died) = (Vec::new(), Vec::new(), None);
        for (index, shard) in self.shards.into_iter().enumerate() {
            if shard.alive.recv_deadline(deadline).is_err_and(|error| error.is_timeout()) {
                stuck.push(ActorId::new(self.hub.doors[index].last_run.load(Relaxed)));
                self.hub.close(index);
            } else if let Ok((actors, ends)) = shard.thread.join() {
                stuck.extend(actors.into_iter().take(STUCK_NAMED_PER_SHARD));
                links.push(ends);
            } else {
                died = Some(index);
            }
        }
        links
            .into_iter()
            .flat_map(Links::into_leftovers)
            .for_each(|packet| self.hub.fail_packet(packet));
        match died {
            Some(shard) => Err(ShutdownError::ShardDied(shard)),
            None if stuck.is_empty() => Ok(()),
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
        self.0.close(self.1);
    }
}

impl std::ops::Deref for Engine {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!(%error, "the engine did not stop cleanly");
        }
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("shards", &self.shards()).finish()
    }
}
