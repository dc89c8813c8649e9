//! How far a shutdown has come.

use super::Env;
use crate::protocol::data::Time;
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Running,
    /// Reads no more from clients. Ends when what was read is answered and the sessions are gone.
    CloseSessions,
    /// In a cluster: moves the actors that it has now to other nodes.
    Drain,
    /// Refuses spawns, and moves the actors that have come meanwhile.
    DrainRest,
    /// Starts and moves no more actors. Ends when those in flight from here have arrived.
    Settle,
    /// Each actor handles what it has accepted, and stops. Ends when none is left.
    StopActors,
    /// After a stall or a hurry: ends what handlers wait for, so that their actors can still stop.
    StopRest,
    /// Takes no more blocking jobs. Ends when the last replies from other shards have arrived.
    Finish,
    /// In a cluster: ends when other nodes have answered this one's calls.
    AwaitReplies,
    /// In a cluster: ends when no peer will write here again, and each has all that was sent.
    Part,
}

impl Phase {
    pub const LEAVE_CLUSTER: [Self; 9] = [
        Self::CloseSessions,
        Self::Drain,
        Self::DrainRest,
        Self::Settle,
        Self::StopActors,
        Self::StopRest,
        Self::Finish,
        Self::AwaitReplies,
        Self::Part,
    ];
    pub const SHUTDOWN: [Self; 5] =
        [Self::CloseSessions, Self::Settle, Self::StopActors, Self::StopRest, Self::Finish];
}

/// A phase, as the shards are told of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct PhaseOrder {
    pub phase: Phase,
    /// How long an actor may wait for the replies that it owes, and until when at the latest.
    pub reply_wait: (Duration, Time),
    /// Why the drain was given up, if it was.
    pub drain_cut: Option<&'static str>,
}

pub const STALL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ShutdownState {
    pub stage: PhaseOrder,
    /// The shard has ended, and makes no more senders or calls.
    pub abandoned: bool,
    /// Counts only work of which each phase has a finite amount, so that every shutdown ends.
    pub steps: u64,
    /// Another node took actors until the drain ended, so one that is still here could have gone.
    pub had_targets: bool,
}

impl Env {
    #[inline]
    pub fn phase(&self) -> Phase {
        self.shutdown.stage.phase
    }

    /// Notes a step of work, which is progress if the phase is one of these.
    pub fn count_step(&mut self, phases: impl std::ops::RangeBounds<Phase>) {
        self.shutdown.steps += u64::from(phases.contains(&self.phase()));
    }
}
