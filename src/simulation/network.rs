//! A whole cluster on one thread: the shipped shards, agents and directory, with all else simulated.
//!
//! Everything that takes time is an event in one queue. The seed decides how long each takes, and
//! so their order. Faults come from the [`Conditions`] and from the methods in `faults`.

mod chance;
mod clients;
mod dials;
mod directory;
mod exit;
mod faults;
mod key_exchange;
mod process;
mod store;
mod turn;
mod wires;

pub use chance::Conditions;
pub use clients::Client;
pub use faults::Site;
pub use process::Process;

use crate::protocol::{AlarmKey, Alarms, Dial, DirectoryState, Time, after};
use crate::{ActorId, ShutdownError};
use chance::Chance;
use process::SimNode;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Arguments;
use std::time::Duration;

/// Users' code that a real node runs on a thread that may block.
type Chore = Box<dyn FnOnce() + Send>;

type Observer = fn(Duration, Observation);

/// What a [`Network`] tells its observer, as it happens.
#[derive(Clone, Copy, Debug)]
pub enum Observation<'a> {
    /// A line for the trace.
    Step(Arguments<'a>),
    /// A shard is about to take part of a turn.
    Turn,
    /// A shard wrote to a peer or the directory after its lease had ended.
    OutputWithoutLease(Process),
    /// Then, it wrote these frames to a client.
    FramesWithoutLease(Process, &'a [u8]),
    /// The directory or the node itself has given up the lease of a running process.
    LeaseLost(Process),
    /// The directory has let a node replace the vacant entry of another.
    IdTaken(ActorId),
    /// The process has counted the actor as lost, or as possibly lost.
    ActorLost(Process, ActorId),
    /// It has waited so long for its lease that it refuses requests.
    CutOff(Process),
    /// A shard could not read what a peer wrote.
    BadInput(Process, &'static str),
    /// A phase of a shutdown reached its deadline.
    ShutdownOverdue(Process),
    /// A shutdown has ended, with this result.
    Exited(Process, &'a Result<(), ShutdownError>),
}

enum SimEvent {
    Turn(Process, usize),
    MembershipThread(Process),
    Directory(Box<directory::Message>),
    /// With its deadline.
    Dial(Process, Box<Dial>, Time),
    /// The bytes up to this offset reach one end of a connection.
    Bytes(wires::EndId, usize),
    /// With whether its time is up.
    Handshake(wires::EndId, bool),
    PollShutdown(Process),
    /// It runs and ends on another thread of that shard's node.
    Job(Process, usize, crate::protocol::Job),
    /// The same for the oldest job in its node's own queue, such as a step of a TLS handshake.
    QueuedJob(Process),
    Store(Process),
}

/// Nodes, their connections and their directory.
pub struct Network {
    now: Time,
    events: Alarms<SimEvent>,
    chance: Chance,
    /// By process. `None` once it has ended.
    nodes: Vec<Option<Box<SimNode>>>,
    wires: Vec<wires::Wire>,
    clients: Vec<clients::ClientEnd>,
    directory_state: DirectoryState,
    /// The directory's next expiry, as of its last change.
    expiry: Time,
    registry: directory::Registry,
    /// Until when nothing gets from one site to another.
    partitions: BTreeMap<(Site, Site), Time>,
    observer: Observer,
    tracing: bool,
    /// The nodes that start from now on take every state for a large one.
    pub offloads_all: bool,
    /// How much longer than usual it takes to encode, decode or drop a large state.
    pub job_time: Duration,
    /// Blocking jobs become [chores](Self::take_chore), and rare paths are not counted.
    pub is_for_users: bool,
    chores: VecDeque<Chore>,
    /// Of the processes that have ended.
    rare_events: BTreeMap<&'static str, u64>,
    exits: BTreeMap<Process, Result<(), ShutdownError>>,
}

impl Network {
    /// The observer hears [`Observation::Step`] only if `tracing` is set.
    pub fn new(seed: u64, conditions: Conditions, observer: Observer, tracing: bool) -> Self {
        Self {
            now: 0,
            events: Alarms::default(),
            chance: Chance::new(seed, conditions),
            nodes: Vec::new(),
            wires: Vec::new(),
            clients: Vec::new(),
            directory_state: DirectoryState::new(0, Duration::ZERO, 1, seed),
            expiry: Time::MAX,
            registry: directory::Registry::default(),
            partitions: BTreeMap::new(),
            observer,
            tracing,
            offloads_all: false,
            job_time: Duration::ZERO,
            is_for_users: false,
            chores: VecDeque::new(),
            rare_events: BTreeMap::new(),
            exits: BTreeMap::new(),
        }
    }

    /// The true time, which is also the directory's.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.now)
    }

    /// Applies to all that is sent from now on.
    pub fn set_conditions(&mut self, conditions: Conditions) {
        self.chance.conditions = conditions;
    }

    /// Lets the next thing happen. If nothing does by `limit`, moves the clock there and returns false.
    pub fn step(&mut self, limit: Duration) -> bool {
        let limit = after(0, limit);
        let (next, expiry) = (self.events.first().unwrap_or(Time::MAX), self.expiry);
        self.now = self.now.max(next.min(expiry).min(limit));
        if expiry <= self.now {
            self.directory_state.expire(self.now);
            self.publish_view();
        } else if let Some(event) = self.events.pop_due(self.now) {
            match event {
                SimEvent::Turn(process, shard) => self.turn(process, shard),
                SimEvent::MembershipThread(process) => self.wake_membership_thread(process),
                SimEvent::Directory(message) => self.carry(message),
                SimEvent::Dial(dialler, dial, deadline) => {
                    self.advance_dial(dialler, dial, deadline)
                }
                SimEvent::Handshake(end, is_overdue) => self.advance_handshake(end, is_overdue),
                SimEvent::Bytes(socket, offset) => self.arrive(socket, offset),
                SimEvent::PollShutdown(process) => self.poll_shutdown(process),
                SimEvent::QueuedJob(process) => self.run_queued_job(process),
                SimEvent::Store(process) => self.step_store(process),
                SimEvent::Job(process, shard, job) => self.run_job(process, shard, job),
            }
        } else {
            return false;
        }
        true
    }

    /// A call of an `on_member` hook, or a lent job. Run it between steps, where it may wait for more.
    pub fn take_chore(&mut self) -> Option<Chore> {
        self.chores.pop_front()
    }

    /// Adds to `counts` how often the protocol has taken each of its rare paths.
    pub fn count_rare_events(&self, counts: &mut BTreeMap<&'static str, u64>) {
        self.nodes.iter().flatten().for_each(|node| node.sim.count_rare_events(counts));
        for (event, count) in &self.rare_events {
            *counts.entry(event).or_default() += count;
        }
    }

    fn schedule(&mut self, due: Time, event: SimEvent) -> AlarmKey {
        self.events.set(due.max(self.now), event)
    }

    /// Schedules what has to cross the network.
    fn send(&mut self, event: SimEvent) {
        let due = self.now + self.chance.latency();
        self.schedule(due, event);
    }

    fn tell(&self, news: Observation) {
        (self.observer)(self.now(), news);
    }

    fn trace(&self, line: Arguments) {
        if self.tracing {
            self.tell(Observation::Step(line));
        }
    }
}
