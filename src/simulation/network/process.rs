//! One run of a node's program, with its own clock.

use super::exit::Exit;
use super::wires::EndId;
use super::{Network, SimEvent, Site, key_exchange};
use crate::cluster::{Cluster, MemberHook};
use crate::hub::Clock;
use crate::protocol::link::handshake::Credentials;
use crate::protocol::{Agent, AlarmKey, DirectoryStatus, Time, after};
use crate::runtime::MemberList;
use crate::simulation::Simulation;
use crate::simulation::io::Dice;
use crate::{Builder, Handle, StartError, Tables};

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// One run of a node's program. They count up from 0, and a restart is a new one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, derive_more::Debug)]
#[debug("p{_0}")]
pub struct Process(pub usize);

pub(super) struct SimNode {
    pub sim: Simulation,
    pub site: Site,
    pub address: String,
    pub own: Credentials,
    /// Its open connections to other nodes.
    pub ends: Vec<EndId>,
    born: Time,
    /// The clock's nanoseconds in a true microsecond.
    rate: u64,
    /// It is never run for an engine outside any cluster.
    pub agent: Agent,
    pub member_list: MemberList,
    pub on_member: Option<MemberHook>,
    pub membership_thread: Thread,
    /// The store's thread has this event in the queue.
    pub store_step: Option<AlarmKey>,
    /// Of the last run of the directory that it has heard from, and the last view that it was given.
    pub heard_base: u64,
    pub heard_revision: u64,
    /// It is given no view before this.
    pub views_from: Time,
    /// Those of the shards.
    pub threads: Vec<Thread>,
    /// A pause of this length begins when a shard has next run a handler.
    pub pause_after_handler: Option<Duration>,
    pub exit: Option<Exit>,
}

#[derive(Default)]
pub(super) struct Thread {
    /// Its one event in the queue.
    pub next: Option<AlarmKey>,
    pub paused_until: Time,
    /// It has run its handlers, and has yet to write.
    pub mid_turn: bool,
}

impl SimNode {
    pub fn local_time(&self, now: Time) -> Time {
        (now - self.born) * self.rate / 1000
    }

    pub fn true_time(&self, local: Time) -> Time {
        self.born.saturating_add(local.saturating_mul(1000).div_ceil(self.rate))
    }

    pub fn set_clock(&self, now: Time) {
        if let Clock::Virtual { now: clock, .. } = &self.sim.hub.clock {
            clock.store(self.local_time(now), Relaxed);
        }
    }
}

impl Network {
    /// Starts a node, which reaches the one directory whatever its settings say. Its
    /// clock counts `rate` ms in a true second. It joins in its own time.
    pub fn start(
        &mut self,
        builder: Builder,
        cluster: Cluster,
        rate: u64,
    ) -> Result<Process, StartError> {
        let process = self.launch(builder.cluster(cluster.clone()), &cluster, rate)?;
        self.run_membership_thread(process);
        Ok(process)
    }

    /// Starts an engine outside any cluster.
    pub fn start_alone(&mut self, builder: Builder) -> Result<Process, StartError> {
        self.launch(builder, &Cluster::new(1, ([0; 4], 0).into(), []), 1000)
    }

    fn launch(
        &mut self,
        builder: Builder,
        cluster: &Cluster,
        rate: u64,
    ) -> Result<Process, StartError> {
        let on_member = builder.on_member.clone();
        let mut sim = Simulation::born_at(builder, self.chance.dice.any(), self.now)?;
        let member_list = MemberList::new(cluster.link, cluster.link);
        sim.hub.member_list.get_or_init(|| Box::new(member_list.clone()));
        for worker in sim.workers.iter().filter(|_| self.offloads_all) {
            worker.shard.core.borrow_mut().env.setup.large_state = 0;
        }
        sim.set_counting(!self.is_for_users);
        sim.workers.iter_mut().for_each(|w| w.io.dice = Some(Dice(self.chance.dice.any())));
        let crate::Config { shards, lease, .. } = sim.hub.setup.config;
        let (node, info) = (cluster.node, cluster.node_info(&sim.hub.setup, cluster.link));
        let (process, mut own) = (Process(self.nodes.len()), cluster.credentials(0));
        own.builder = key_exchange::builder;
        self.trace(format_args!(
            "{process:?} starts as node {node} with {shards} shards, clock rate {rate}"
        ));
        self.nodes.push(Some(Box::new(SimNode {
            sim,
            site: Site::Node(node),
            address: info.address(),
            own,
            ends: Vec::new(),
            born: self.now,
            rate,
            agent: Agent::new(info, lease, false, self.chance.dice.any()),
            member_list,
            on_member,
            membership_thread: Thread::default(),
            store_step: None,
            heard_base: 0,
            heard_revision: 0,
            views_from: 0,
            threads: (0..shards).map(|_| Thread::default()).collect(),
            pause_after_handler: None,
            exit: None,
        })));
        Ok(process)
    }

    /// The engine of a process that runs.
    pub fn engine(&self, process: Process) -> Option<&Simulation> {
        self.running(process).map(|node| &node.sim)
    }

    /// Whether it runs, is not paused, and is not shutting down.
    pub fn is_at_work(&self, process: Process) -> bool {
        let is_awake = |node: &SimNode| node.membership_thread.paused_until <= self.now;
        self.running(process).is_some_and(|node| is_awake(node) && node.exit.is_none())
    }

    /// Whether some shard of a running process has yet to take a command.
    pub fn has_commands(&self, process: Process) -> bool {
        self.node(process).sim.workers.iter().any(|worker| worker.shard.has_commands())
    }

    /// With [`wake_all`](Self::wake_all), lets handles be used between any two steps.
    pub fn set_clocks(&self) {
        self.nodes.iter().flatten().for_each(|node| node.set_clock(self.now));
    }

    /// Wakes each shard that has been given something, and is not about to wake anyway.
    pub fn wake_all(&mut self) {
        let soon = after(self.now, self.chance.conditions.wake);
        for process in (0..self.nodes.len()).map(Process) {
            for shard in 0..self.running(process).map_or(0, |node| node.threads.len()) {
                let node = self.node(process);
                let Thread { next, paused_until, .. } = node.threads[shard];
                if next.is_none_or(|planned| planned.0 > soon.max(paused_until))
                    && node.sim.workers[shard].has_input()
                {
                    self.wake(process, shard);
                }
            }
        }
    }

    /// Has each shard whose deadline has passed take its turn at once.
    pub fn hasten_alarms(&mut self) {
        for process in (0..self.nodes.len()).map(Process) {
            for shard in 0..self.running(process).map_or(0, |node| node.threads.len()) {
                let node = self.node(process);
                let alarm = node.sim.core(shard).next_alarm();
                if alarm.is_some_and(|due| due <= node.local_time(self.now)) {
                    self.wake_by(process, Some(shard), self.now);
                }
            }
        }
    }

    /// Lets `act` use a running process as one of its outside threads would.
    pub fn outside<T>(&mut self, process: Process, act: impl FnOnce(Handle) -> T) -> T {
        let node = self.node(process);
        node.set_clock(self.now);
        let result = act(node.sim.handle());
        self.wake_for_input(process);
        result
    }

    /// Whether a running process has ever been a member. A real start returns only then.
    pub fn has_joined(&self, process: Process) -> bool {
        self.node(process).agent.lease_state().generation > 0
    }

    /// Whether both run, and `process` may act and knows the present incarnation of `other` as a member.
    pub fn knows(&self, process: Process, other: Process) -> bool {
        let lease = |process| Some(self.running(process)?.agent.lease_state());
        let Some((own, other)) = lease(process).zip(lease(other).and_then(|other| other.ticket))
        else {
            return false;
        };
        let truth = self.directory_state.view();
        own.valid_until > self.node(process).local_time(self.now)
            && own.directory == DirectoryStatus::Present
            && (own.view.base, other.base) == (truth.base, truth.base)
            && own
                .view
                .incarnation(other.member)
                .is_some_and(|known| truth.incarnation(other.member) == Some(known))
    }

    /// The sizes of the tables of each shard of a running process.
    pub fn tables(&self, process: Process) -> impl Iterator<Item = Tables> {
        let sim = &self.node(process).sim;
        (0..sim.workers.len()).map(|shard| sim.tables(shard))
    }

    /// Whether all that any node has for another has been acknowledged.
    pub fn links_are_idle(&self) -> bool {
        let mut workers = self.nodes.iter().flatten().flat_map(|node| &node.sim.workers);
        let is_idle =
            |core: &crate::protocol::Core| core.peers.unacknowledged() + core.env.backlog().1 == 0;
        workers.all(|worker| is_idle(&worker.shard.core.borrow()))
    }

    pub(super) fn running(&self, process: Process) -> Option<&SimNode> {
        self.nodes[process.0].as_deref()
    }

    pub(super) fn node(&self, process: Process) -> &SimNode {
        self.running(process).expect("the process is running")
    }

    pub(super) fn node_mut(&mut self, process: Process) -> &mut SimNode {
        self.nodes[process.0].as_mut().expect("the process is running")
    }

    /// Has a shard, or with `None` the membership thread, run by `due` unless it is paused then.
    pub(super) fn wake_by(&mut self, process: Process, shard: Option<usize>, due: Time) {
        fn thread(node: &mut SimNode, shard: Option<usize>) -> &mut Thread {
            match shard {
                Some(shard) => &mut node.threads[shard],
                None => &mut node.membership_thread,
            }
        }
        // A peer may have dialled a shard that only an earlier process at this address had.
        let has_thread = |node: &&mut SimNode| shard < Some(node.threads.len());
        let Some(node) = self.nodes[process.0].as_deref_mut().filter(has_thread) else { return };
        let Thread { next, paused_until, .. } = *thread(node, shard);
        let due = due.max(paused_until);
        if next.is_none_or(|planned| due < planned.0) {
            self.events.cancel(next);
            let event = shard.map_or(SimEvent::MembershipThread(process), |shard| {
                SimEvent::Turn(process, shard)
            });
            thread(self.node_mut(process), shard).next = Some(self.schedule(due, event));
        }
    }

    pub(super) fn wake(&mut self, process: Process, shard: usize) {
        let due = self.now + self.chance.wake();
        self.wake_by(process, Some(shard), due);
    }

    /// Stands in for the parkers.
    pub(super) fn wake_for_input(&mut self, process: Process) {
        for shard in 0..self.node(process).threads.len() {
            if self.node(process).sim.workers[shard].has_input() {
                self.wake(process, shard);
            }
        }
    }

    /// The system closes what the process had open.
    pub(super) fn remove(&mut self, process: Process) {
        let node = self.nodes[process.0].take().expect("the process is running");
        node.sim.count_rare_events(&mut self.rare_events);
        node.ends.iter().for_each(|&end| self.close(end));
    }
}
