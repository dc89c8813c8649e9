//! The faults that a test commands.

use super::{Network, Process};
use crate::driver::HANDSHAKE_TIMEOUT;
use crate::protocol::{Time, after};
use std::time::Duration;

/// A machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Site {
    /// That of every process with this node number.
    Node(u32),
    /// That of the directory.
    Directory,
}

impl Network {
    /// Ends a process with no warning.
    pub fn kill(&mut self, process: Process) {
        self.trace(format_args!("{process:?} is killed"));
        self.remove(process);
    }

    /// Stops one shard for a while, as a slow handler would, or with `None` the whole process.
    pub fn pause(&mut self, process: Process, shard: Option<usize>, length: Duration) {
        self.trace(format_args!("{process:?} pauses for {length:?}; only shard: {shard:?}"));
        let until = after(self.now, length);
        let node = self.node_mut(process);
        let shards = node.threads.iter_mut().enumerate();
        let shards = shards.filter(|(index, _)| shard.is_none_or(|shard| shard == *index));
        let membership_thread = shard.is_none().then_some(&mut node.membership_thread);
        for thread in shards.map(|(_, thread)| thread).chain(membership_thread) {
            thread.paused_until = thread.paused_until.max(until);
        }
    }

    /// Stops the process when it has next run a handler, before the output is written. `None` takes
    /// that back.
    pub fn pause_in_next_turn(&mut self, process: Process, length: Option<Duration>) {
        self.node_mut(process).pause_after_handler = length;
    }

    /// Whether some shard has yet to take in its node's view.
    pub fn has_shard_behind(&self) -> bool {
        self.nodes.iter().flatten().any(|node| {
            let revision = node.agent.lease_state().view.revision;
            (0..node.threads.len()).any(|shard| node.sim.core(shard).env.view().revision < revision)
        })
    }

    /// Whether some process has yet to take such a pause.
    pub fn has_pause_ahead(&self) -> bool {
        self.nodes.iter().flatten().any(|node| node.pause_after_handler.is_some())
    }

    /// Lets nothing through for a while, in this direction only.
    pub fn partition(&mut self, from: Site, to: Site, length: Duration) {
        self.trace(format_args!("nothing gets from {from:?} to {to:?} for {length:?}"));
        let until = self.partitions.entry((from, to)).or_default();
        *until = after(self.now, length).max(*until);
    }

    /// Cuts some connection between two nodes, at any byte. If `silent`, neither end is told.
    pub fn cut(&mut self, silent: bool) {
        let whole: Vec<_> = (0..self.wires.len()).filter(|&at| !self.wires[at].severed).collect();
        if let Some(last) = whole.len().checked_sub(1) {
            let wire = whole[self.chance.dice.up_to(last)];
            // Nothing but its deadline ends a handshake that gets no answer.
            if silent && self.wires[wire].ends.iter().any(|end| end.opening.is_some()) {
                self.wires[wire].stalled_until = after(self.now, HANDSHAKE_TIMEOUT);
            }
            self.sever(wire, silent);
        }
    }

    /// Holds up all that is on the process's present connections for a while. New ones are quick.
    pub fn stall_connections(&mut self, process: Process, length: Duration) {
        self.trace(format_args!("the connections of {process:?} stall for {length:?}"));
        for wire in &mut self.wires {
            if !wire.severed && wire.ends.iter().any(|end| end.process == process) {
                wire.stalled_until = after(self.now, length).max(wire.stalled_until);
            }
        }
    }

    /// Keeps news of the members from the process for a while, as a slow watch would.
    pub fn delay_views(&mut self, process: Process, length: Duration) {
        self.trace(format_args!("{process:?} hears of no member for {length:?}"));
        let until = after(self.now, length);
        let node = self.node_mut(process);
        node.views_from = node.views_from.max(until);
    }

    /// When the last of the faults so far ends.
    pub fn disturbed_until(&self) -> Duration {
        let threads = self.nodes.iter().flatten().flat_map(|node| &node.threads);
        let pauses = threads.map(|thread| thread.paused_until);
        let lags = self.nodes.iter().flatten().map(|node| node.views_from);
        let stalls = self.wires.iter().map(|wire| wire.stalled_until);
        let ends = pauses
            .chain(lags)
            .chain(stalls)
            .chain(self.partitions.values().copied())
            .chain([self.registry.away_until]);
        Duration::from_nanos(ends.max().unwrap_or(0))
    }

    pub(super) fn partitioned_until(&self, from: Site, to: Site) -> Option<Time> {
        self.partitions.get(&(from, to)).copied().filter(|&until| until > self.now)
    }
}
