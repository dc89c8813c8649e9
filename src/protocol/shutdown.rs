//! A shard's part in a shutdown. The owner takes all shards through each phase in turn.

mod abandon;
mod handlers;
mod report;
mod schedule;

pub use report::Report;
pub use schedule::{Progress, STALL, Schedule, Stage};

use super::alarms::Alarm;
use super::delivery::Then;
use super::{Caller, Core, Order, StopReason, Time};

/// How often a phase looks through a whole table.
const MEASURE_NS: Time = 100_000_000;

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

#[derive(Default)]
pub struct Shutdown {
    pub stage: Stage,
    /// Who waits for a table to empty.
    owner: Option<Caller>,
    /// The shard has ended, and makes no more senders or calls.
    pub abandoned: bool,
    /// Another shard has died, so some actors will never leave the directory.
    pub shard_died: bool,
    /// Counts only work of which each phase has a finite amount, so that every shutdown ends.
    steps: u64,
    pub running_hooks: u64,
    /// When an actor that waits for the replies it owes last gave one.
    pub last_reply: Time,
    /// The suspended handlers that may yet go on, and when to count them again.
    handlers: (u64, Time),
    /// The least that the sessions have had left to do, and when to measure it again.
    sessions: (usize, Time),
}

impl Core {
    #[inline]
    pub fn phase(&self) -> Phase {
        self.shutdown.stage.phase
    }

    /// Answers `owner` when this shard has finished the phase.
    pub fn enter_phase(&mut self, stage: Stage, owner: Caller) {
        (self.shutdown.stage, self.shutdown.owner) = (stage, None);
        self.set_call_deadline(owner.call, Time::MAX);
        match stage.phase {
            Phase::Running | Phase::Part => {}
            Phase::StopRest => self.shutdown.handlers.1 = self.now,
            // Or a chain of callbacks could keep it waiting for ever.
            Phase::AwaitReplies => self.refuses_calls = true,
            Phase::CloseSessions => {
                self.shutdown.sessions = (usize::MAX, self.now);
                self.drain_sessions();
            }
            Phase::Drain | Phase::DrainRest => self.begin_drain(),
            Phase::Settle | Phase::Finish => {
                if stage.phase == Phase::Settle {
                    self.end_drain();
                }
                self.close_all_sessions(crate::Error::ShuttingDown);
                return self.fence_links(u64::MAX, Vec::new(), Then::Acknowledge(owner));
            }
            Phase::StopActors => {
                for key in self.actors.keys() {
                    self.stop_if_shutting_down(key.index);
                }
            }
        }
        self.shutdown.owner = Some(owner);
    }

    pub(super) fn stop_if_shutting_down(&mut self, slot: u32) {
        if self.phase() >= Phase::StopActors {
            self.enqueue(slot, Order::Stop(StopReason::Shutdown).envelope(None));
            self.skip_backoff(slot);
        }
    }

    /// Notes a step of work, which is progress if the phase is one of these.
    pub(super) fn count_step(&mut self, phases: impl std::ops::RangeBounds<Phase>) {
        self.shutdown.steps += u64::from(phases.contains(&self.phase()));
    }

    /// Call it after any step that may have removed the last session or actor.
    #[inline]
    pub fn check_phase(&mut self) {
        self.pulse.show_actors(self.actors.len());
        if self.phase() != Phase::Running {
            self.review_phase();
        }
    }

    #[cold]
    fn review_phase(&mut self) {
        let stopping = matches!(self.phase(), Phase::StopActors | Phase::StopRest);
        if stopping {
            self.review_handlers();
        }
        let remote_calls = (self.phase() == Phase::AwaitReplies).then(|| self.remote_calls());
        // Its actors may still make progress for another shard that has yet to finish.
        let finished = match self.phase() {
            _ if self.shutdown.owner.is_none() => false,
            Phase::CloseSessions => self.sessions_have_closed(),
            Phase::Drain | Phase::DrainRest | Phase::Part if self.shutdown.shard_died => true,
            _ if stopping && self.shutdown.shard_died => self.actors.len() == 0,
            Phase::Drain | Phase::DrainRest => self.advance_drain(),
            _ if stopping => self.actors.len() == 0 && !self.may_receive_actors(),
            Phase::AwaitReplies => remote_calls == Some(0),
            Phase::Part => self.advance_parting(),
            _ => false,
        };
        let running_total = match self.phase() {
            // Each mailbox has its stop behind it.
            _ if stopping => self.counters.handled,
            Phase::AwaitReplies => remote_calls.unwrap_or(0) as u64,
            Phase::Part => self.acknowledged_bytes(),
            _ => 0,
        };
        let running = self.shutdown.running_hooks + self.shutdown.handlers.0;
        self.pulse.show_shutdown(self.shutdown.steps + running_total, running);
        let owner = self.shutdown.owner.take_if(|_| finished);
        self.acknowledge(owner, Ok(()));
    }

    fn sessions_have_closed(&mut self) -> bool {
        let (least, due) = self.shutdown.sessions;
        if self.sessions.len() > 0 && due <= self.now {
            let (left, due) = (self.sessions.work_left(), self.now + MEASURE_NS);
            self.shutdown.steps += u64::from(left < least);
            self.shutdown.sessions = (left.min(least), due);
            self.alarms.set(due, Alarm::Phase);
        }
        self.sessions.len() == 0
    }
}
