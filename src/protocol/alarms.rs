//! Everything that happens at a time rather than on a packet.

use super::{Core, Key, Port, Time, Token};
use crate::ActorId;
use std::collections::BTreeMap;

/// So that a burst of deadlines starves no socket.
pub const ALARMS_PER_TURN: usize = 1024;

pub enum Alarm {
    Call(Key),
    RetryLookup(ActorId),
    SweepSenders {
        segment: usize,
    },
    ForgetFailure(ActorId),
    MoveDeadline(u32),
    Restart(u32),
    Idle(u32),
    Timer {
        slot: u32,
        token: Token,
    },
    LoginOverdue(Key),
    Session(Key),
    Link(Port),
    Query(u64),
    Transfer(ActorId),
    Postponed,
    /// Only has the phase of a shutdown looked at.
    Phase,
}

/// Orders by time, then by creation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AlarmKey(Time, u64);

/// A B-tree never stalls to grow, and a cancelled alarm leaves nothing behind.
#[derive(Default)]
pub struct Alarms {
    pending: BTreeMap<AlarmKey, Alarm>,
    serial: u64,
    /// No later than the first alarm, so that most turns do not touch the tree.
    earliest: Time,
}

impl Alarms {
    pub fn set(&mut self, at: Time, alarm: Alarm) -> AlarmKey {
        self.serial += 1;
        self.earliest = self.earliest.min(at);
        let key = AlarmKey(at, self.serial);
        self.pending.insert(key, alarm);
        key
    }

    #[inline]
    pub fn cancel(&mut self, key: Option<AlarmKey>) {
        if let Some(key) = key {
            self.pending.remove(&key);
        }
    }

    fn first(&self) -> Option<Time> {
        self.pending.first_key_value().map(|(key, _)| key.0)
    }

    #[inline]
    fn pop_due(&mut self, now: Time) -> Option<Alarm> {
        if self.earliest > now {
            return None;
        }
        self.earliest = self.first().unwrap_or(Time::MAX);
        self.pending.first_entry().filter(|first| first.key().0 <= now).map(|due| due.remove())
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }
}

impl Core {
    /// When [`Core::fire_alarms`] next has something to do.
    pub fn next_alarm(&self) -> Option<Time> {
        [self.alarms.first(), self.next_call_review()].into_iter().flatten().min()
    }

    /// Acts on the deadlines that have passed.
    pub fn fire_alarms(&mut self) {
        self.review_young_calls();
        for _ in 0..ALARMS_PER_TURN {
            match self.alarms.pop_due(self.now) {
                None => break,
                Some(Alarm::Call(key)) => self.review_call(key),
                Some(Alarm::RetryLookup(id)) => self.retry_lookup(id),
                Some(Alarm::SweepSenders { segment }) => self.sweep_senders(segment),
                Some(Alarm::ForgetFailure(id)) => self.directory.forget_failure(id),
                Some(Alarm::MoveDeadline(slot)) => self.give_up_move(slot),
                Some(Alarm::Restart(slot)) => self.skip_backoff(slot),
                Some(Alarm::Idle(slot)) => _ = self.check_idle(slot),
                Some(Alarm::Timer { slot, token }) => self.queue_tick(slot, token),
                Some(Alarm::LoginOverdue(key)) => self.finish_login(key),
                Some(Alarm::Session(key)) => self.on_session_alarm(key),
                Some(Alarm::Link(port)) => self.on_link_tick(port),
                Some(Alarm::Query(number)) => self.repeat_query(number),
                Some(Alarm::Transfer(id)) => self.review_transfer(id),
                Some(Alarm::Postponed) => self.review_postponed(),
                Some(Alarm::Phase) => {}
            }
        }
        self.check_phase();
    }
}
