//! A shard's part in a shutdown. The owner takes all shards through each phase in turn.

use super::Core;
use crate::Error;
use crate::protocol::data::{Caller, TaskKind, Time, after};
use crate::protocol::env::{Alarm, Phase, PhaseOrder};
use crate::protocol::parts::{Awaits, OpenCall};
use crate::protocol::store::Key;
use std::collections::BTreeSet;

/// How often a phase looks through a whole table.
const MEASURE_NS: Time = 100_000_000;

/// A hurry must not fail a call that is about to be answered.
const MIN_AGE_NS: Time = 500_000_000;

#[derive(Default)]
pub struct Shutdown {
    /// Who waits for the phase to end.
    pub owner: Option<Caller>,
    /// Another shard has died, so some actors will never leave the directory.
    pub shard_died: bool,
    /// The suspended handlers that may yet go on, and when to count them again.
    handlers: (u64, Time),
    /// The least that the sessions have had left to do, and when to measure it again.
    sessions: (usize, Time),
    /// What the sessions had written at that time, and until when more counts as progress.
    written: (u64, Time),
}

impl Core {
    /// Answers `owner` when this shard has finished the phase.
    pub fn enter_phase(&mut self, stage: PhaseOrder, owner: Caller) {
        self.unstage();
        (self.env.shutdown.stage, self.shutdown.owner) = (stage, Some(owner));
        self.calls.set_call_deadline(&mut self.env, owner.call, Time::MAX);
        match stage.phase {
            Phase::Running | Phase::Part => {}
            Phase::CloseSessions => {
                self.shutdown.sessions = (usize::MAX, self.env.now);
                // An actor that pushes to a slow client for ever must not hold up the saves.
                self.shutdown.written = (0, after(self.env.now, self.env.config().call_timeout));
                self.sessions.drain_sessions(&mut self.env);
            }
            Phase::Drain | Phase::DrainRest => self.home.begin_drain(&mut self.env),
            Phase::Settle | Phase::Finish => {
                if stage.phase == Phase::Settle {
                    self.home.end_drain(&mut self.env);
                }
                self.sessions.close_all_sessions(&mut self.env, Error::ShuttingDown);
                self.settle();
                self.shutdown.owner = None;
                self.router.fence_all(&mut self.env, Vec::new(), owner);
            }
            Phase::StopActors => {
                for key in self.actors.keys() {
                    self.actors.stop_if_shutting_down(&mut self.env, key.index);
                }
            }
            Phase::StopRest => self.shutdown.handlers.1 = self.env.now,
            // Or a chain of callbacks could keep it waiting for ever.
            Phase::AwaitReplies => self.env.refuses_calls = true,
        }
        self.settle();
    }

    /// Call it after any step that may have removed the last session or actor.
    #[inline]
    pub fn check_phase(&mut self) {
        self.env.heartbeat.show_actors(self.actors.len());
        if self.env.phase() != Phase::Running {
            self.review_phase();
        }
    }

    #[cold]
    fn review_phase(&mut self) {
        let (waits, died) = (self.shutdown.owner.is_some(), self.shutdown.shard_died);
        // The total changes with the phase's progress, which goes on also for other shards' sake.
        let (finished, total) = match self.env.phase() {
            Phase::Running | Phase::Settle | Phase::Finish => (false, 0),
            Phase::CloseSessions => (waits && self.sessions_have_closed(), 0),
            Phase::Drain | Phase::DrainRest => {
                (waits && (died || self.home.advance_drain(&mut self.env)), 0)
            }
            Phase::StopActors | Phase::StopRest => {
                self.review_handlers();
                // Another thread may be dropping a state that has left, and with it responders.
                let is_last =
                    died || !(self.home.may_receive_actors(&self.env) || self.env.open_jobs > 0);
                // Each mailbox has its stop behind it.
                (self.actors.len() == 0 && is_last, self.env.counters.handled)
            }
            Phase::AwaitReplies => {
                let remote = self.calls.all().filter(|call| {
                    !call.is_clients
                        && matches!(call.awaits, Awaits::Actor(_))
                        && self.is_remote(call)
                });
                let count = remote.count() as u64;
                (count == 0, count)
            }
            Phase::Part => {
                let (changes, paused) = (self.home.has_open_changes(), self.router.waits() > 0);
                let has_parted =
                    waits && (died || self.peers.advance_parting(&mut self.env, changes, paused));
                (has_parted, self.peers.acknowledged_bytes())
            }
        };
        let running =
            self.actors.running_hooks() + self.shutdown.handlers.0 + self.journal.waits() as u64;
        self.env.heartbeat.show_shutdown(self.env.shutdown.steps + total, running);
        self.env.acknowledge(self.shutdown.owner.take_if(|_| finished), Ok(()));
        self.settle();
    }

    fn sessions_have_closed(&mut self) -> bool {
        let (least, due) = self.shutdown.sessions;
        if self.sessions.len() > 0 && due <= self.env.now {
            let (left, due) = (self.sessions.work_left(), self.env.now + MEASURE_NS);
            let (written, until) = &mut self.shutdown.written;
            let has_written =
                std::mem::replace(written, self.sessions.written()) < self.sessions.written();
            self.env.shutdown.steps += u64::from(left < least || (has_written && due < *until));
            self.shutdown.sessions = (left.min(least), due);
            self.env.alarms.set(due, Alarm::Phase);
        }
        self.sessions.len() == 0
    }

    /// Whether the call's request is on another node, or may go there.
    fn is_remote(&self, call: &OpenCall) -> bool {
        let (Awaits::Actor(id) | Awaits::Window(id)) = call.awaits else { return false };
        call.member != self.env.port.member() || self.router.may_be_remote(&self.env, id)
    }

    /// A handler that is suspended when its actor should stop holds the state, which is lost unless it ends.
    pub(super) fn review_handlers(&mut self) {
        if self.actors.len() == 0 {
            self.shutdown.handlers.0 = 0;
        } else if self.shutdown.handlers.1 <= self.env.now {
            // A large table is looked through less often.
            let due = self.env.now + MEASURE_NS + 1000 * self.calls.len() as Time;
            self.env.alarms.set(due, Alarm::Phase);
            self.shutdown.handlers = (self.handlers_that_may_go_on(), due);
            if self.env.phase() == Phase::StopRest {
                self.interrupt_handlers();
            }
        }
    }

    /// One that waits for an actor or a lock on this node goes on only if some other code does.
    fn handlers_that_may_go_on(&self) -> u64 {
        let is_alone = self.env.remote_ports().is_empty();
        let waits_here = |call: &OpenCall| match call.awaits {
            Awaits::Actor(_) | Awaits::Window(_) => is_alone || !self.is_remote(call),
            awaits => matches!(awaits, Awaits::Lock(_)),
        };
        let waiting: BTreeSet<Key> =
            self.calls.all().filter(waits_here).filter_map(|call| call.task).collect();
        let goes_on = |(task, job): &(Key, TaskKind)| {
            !matches!(job, TaskKind::Stop) && !waiting.contains(task)
        };
        let count = self.tasks.of_actors().into_iter().filter(goes_on).count();
        if self.env.may_run() { count as u64 } else { 0 }
    }

    /// Blocking jobs are left alone, since a hook's save must not overtake one. A `started` hook counts
    /// as a handler.
    fn interrupt_handlers(&mut self) {
        let is_due = |call: &OpenCall| {
            let owner = call.task.and_then(|task| self.tasks.owner(task));
            owner.is_some_and(|(_, job)| !matches!(job, TaskKind::Stop))
                && call.awaits != Awaits::Other
                && call.started + MIN_AGE_NS <= self.env.now
        };
        let due: Vec<OpenCall> = self.calls.all().filter(is_due).collect();
        if !due.is_empty() {
            // For one more turn, in which they go on.
            self.env.alarms.set(self.env.now, Alarm::Phase);
        }
        for OpenCall { key, .. } in due {
            self.calls.leave_lock_queue(&mut self.env, key);
            self.end_call(key, false, Err(Error::OutcomeUnknown));
        }
    }
}
