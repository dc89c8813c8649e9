//! The only code that joins the parts. Each file follows one thing through them.

mod abandon;
mod batch;
mod calls;
mod cluster;
mod cycles;
mod delivery;
mod dispatch;
mod migrate;
mod polling;
mod request;
mod run;
mod schedule;
mod shutdown;

pub use batch::serve;
pub use polling::run_callee;
pub use run::{run, run_without_actors};
pub use schedule::{Progress, Schedule};

use crate::protocol::data::{DeclareShard, Runner, ShardTypes};
use crate::protocol::env::{Env, Event, Heartbeat, Latencies, Setup};
use crate::protocol::parts::actors::Actors;
use crate::protocol::parts::calls::Calls;
use crate::protocol::parts::groups::Groups;
use crate::protocol::parts::home::Home;
use crate::protocol::parts::locks::Locks;
use crate::protocol::parts::membership::Membership;
use crate::protocol::parts::peers::Peers;
use crate::protocol::parts::router::Router;
use crate::protocol::parts::sessions::Sessions;
use crate::protocol::parts::tasks::Tasks;
use crate::{Queues, Stats, Tables};
use shutdown::Shutdown;
use std::sync::Arc;
use std::task::Waker;

/// One shard. Code outside may call a single part directly, and must then call [`Core::settle`] if
/// that part may have left events.
pub struct Core {
    pub env: Env,
    pub actors: Actors,
    pub tasks: Tasks,
    pub calls: Calls,
    pub sessions: Sessions,
    membership: Membership,
    router: Router,
    pub home: Home,
    locks: Locks,
    groups: Groups,
    pub peers: Peers,
    shutdown: Shutdown,
    /// Events that wait for the consequences of an earlier one, last first.
    later: Vec<Event>,
}

impl DeclareShard for ShardTypes {
    type Core = Core;
    const RUN_ACTOR: Runner = run::run_actor;
    const POLL_TASK: Runner = polling::poll_task;
}

impl Core {
    /// `make_waker` gives the waker that leads to [`Tasks::wake`] with that index.
    pub fn new(
        setup: Setup,
        shard: usize,
        make_waker: Box<dyn Fn(u32) -> Waker>,
        heartbeat: Arc<Heartbeat>,
    ) -> Self {
        let (router, home, locks, groups, peers) = leased_tables(&setup);
        let tasks = Tasks::new(make_waker, setup.hash_seed);
        let (membership, env) =
            (Membership::new(setup.config.shards), Env::new(setup, shard, heartbeat));
        let (actors, calls, sessions, shutdown, later) = Default::default();
        Self {
            env,
            actors,
            tasks,
            calls,
            sessions,
            membership,
            router,
            home,
            locks,
            groups,
            peers,
            shutdown,
            later,
        }
    }

    /// Whether [`run`] has anything to do.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.env.has_deferred || !self.env.ready.is_empty()
    }

    /// The driver knows the inbox, which is left at 0.
    pub fn stats(&self) -> Stats {
        let (Latencies { forward, retry, migration, turns }, (links, node_links)) =
            (&self.env.latencies, self.env.backlog());
        let [links, node_links, node_link_bytes] =
            [links, node_links, self.peers.unacknowledged()].map(|count| count as u64);
        Stats {
            forward: forward.snapshot(),
            retry: retry.snapshot(),
            migration: migration.snapshot(),
            turn: turns.snapshot(),
            counters: self.env.counters.clone(),
            tables: self.tables(),
            queues: Queues { inbox: 0, links, node_links, node_link_bytes },
        }
    }

    pub fn tables(&self) -> Tables {
        let Self { env, tasks, calls, membership, router, home, locks, groups, .. } = self;
        let mut tables = Tables {
            directory: home.len() as u64,
            senders: router.len() as u64,
            waits: (router.waits() + router.open_barriers() + home.waits() + membership.waits())
                as u64,
            calls: calls.len() as u64,
            tasks: tasks.len() as u64,
            timers: env.alarms.len() as u64,
            members: groups.len() as u64,
            locks: locks.len() as u64,
            bindings: home.bindings() as u64,
            ..Tables::default()
        };
        self.actors.count(&mut tables);
        self.sessions.count(&mut tables);
        tables
    }
}

/// The parts that a node makes anew when it joins or loses its lease. The others are emptied and
/// kept, so that no key that someone holds comes to name something else.
fn leased_tables(setup: &Setup) -> (Router, Home, Locks, Groups, Peers) {
    let seed = setup.hash_seed;
    (Router::new(setup), Home::new(seed), Locks::new(seed), Groups::default(), Peers::default())
}
