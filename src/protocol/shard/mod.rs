//! The only code that joins the parts. Each file follows one thing through them.

mod abandon;
mod balance;
mod batch;
mod cluster;
mod cycles;
mod delivery;
mod direct;
mod dispatch;

mod durable;
mod lease;
mod migrate;
mod polling;
mod request;
mod run;
mod schedule;
mod shutdown;
mod staging;
mod targets;

pub use batch::{run, serve};
pub use delivery::Sent;
pub use direct::serve_frames;
pub use durable::{Durability, LoadResult, is_holding};
pub use polling::{run_callee, serve_async};
pub use run::run_without_actors;
pub use schedule::{Progress, Schedule};
pub use staging::{serve_staged, serve_staged_async};

use crate::protocol::data::{DeclareShard, Runner, ShardTypes};
use crate::protocol::env::{Env, Event, Latencies, Setup};
use crate::protocol::parts::{
    Actors, Balance, Calls, Groups, Home, Journal, Locks, MakeWaker, Membership, Peers, Router,
    Sessions, Staged, Tasks,
};
use crate::{Queues, Stats, Tables};
use shutdown::Shutdown;

/// One shard. Code outside may call a single part directly, and must then call [`Core::settle`] if
/// that part may have left events.
pub struct Core {
    pub env: Env,
    pub actors: Actors,
    staged: Staged,
    pub tasks: Tasks,
    pub calls: Calls,
    pub sessions: Sessions,
    membership: Membership,
    pub router: Router,
    pub home: Home,
    locks: Locks,
    groups: Groups,
    pub peers: Peers,
    pub journal: Journal,
    pub balance: Balance,
    shutdown: Shutdown,
    /// Events that wait for the consequences of an earlier one, last first.
    later: Vec<Event>,
    /// The last turn left more work for its actors than the next can do. The driver sets it.
    pub is_behind: bool,
    /// The budget of the present [`run`], which is large while handlers are quick.
    slice: usize,
}

impl DeclareShard for ShardTypes {
    type Core = Core;
    const RUN_ACTOR: Runner = run::run_actor;
    const POLL_TASK: Runner = polling::poll_task;
    const RUN_SESSION: Runner = direct::run_session;
    const RUN_STAGED: Runner = staging::run_staged;
}

impl Core {
    /// `make_waker` gives the waker that leads to [`Tasks::wake`] with that index.
    pub fn new(env: Env, make_waker: MakeWaker) -> Self {
        let (router, home, locks, groups, peers) = leased_tables(&env.setup);
        let tasks = Tasks::new(make_waker, env.setup.hash_seed);
        let membership = Membership::new(env.config().shards);
        let (actors, balance) = (Actors::new(env.setup.hash_seed), Balance::new(&env.setup));
        let (staged, calls, sessions, journal, shutdown, later) = Default::default();
        Self {
            env,
            actors,
            staged,
            tasks,
            calls,
            sessions,
            membership,
            router,
            home,
            locks,
            groups,
            peers,
            journal,
            balance,
            shutdown,
            later,
            is_behind: false,
            slice: 0,
        }
    }

    /// Whether [`run`] has anything to do.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.env.has_deferred || !self.env.ready.is_empty()
    }

    /// Whether a turn's end has something to do for durable actors.
    #[inline(always)]
    pub fn has_store_work(&self) -> bool {
        self.journal.has_requests() || (self.journal.has_committed() && self.env.may_run())
    }

    /// About how many runs are waiting.
    pub fn backlog(&self) -> usize {
        self.env.ready.len() + self.staged.len()
    }

    /// The driver knows the inbox, which is left at 0.
    pub fn stats(&self) -> Stats {
        let (Latencies { forward, retry, missing, migration, commit, turns }, (links, node_links)) =
            (&self.env.latencies, self.env.backlog());
        let [links, node_links, node_link_bytes] =
            [links, node_links, self.peers.unacknowledged()].map(|count| count as u64);
        Stats {
            forward: forward.snapshot(),
            retry: retry.snapshot(),
            missing: missing.snapshot(),
            migration: migration.snapshot(),
            commit: commit.snapshot(),
            turn: turns.snapshot(),
            counters: self.env.counters.clone(),
            tables: self.tables(),
            queues: Queues { inbox: 0, links, node_links, node_link_bytes },
        }
    }

    pub fn tables(&self) -> Tables {
        let mut tables = Tables {
            waits: (self.membership.waits() + self.env.open_queries() + self.env.members.reclaims)
                as u64,
            calls: self.calls.len() as u64,
            tasks: self.tasks.len() as u64,
            timers: self.env.alarms.len() as u64,
            members: self.groups.len() as u64,
            locks: self.locks.len() as u64,
            ..Tables::default()
        };
        self.router.count(&mut tables);
        self.home.count(&self.env, &mut tables);
        self.actors.count(&mut tables);
        self.staged.count(&mut tables);
        self.journal.count(&mut tables);
        self.sessions.count(&mut tables);
        tables
    }
}

/// The parts that a node makes anew when it joins under a new number. The others are emptied and
/// kept, so that no key that someone holds comes to name something else.
fn leased_tables(setup: &Setup) -> (Router, Home, Locks, Groups, Peers) {
    let seed = setup.hash_seed;
    (Router::new(setup), Home::new(seed), Locks::default(), Groups::default(), Peers::default())
}
