//! What an actor has beside its state and its mailbox.

use super::{
    ActorName, Binding, Caller, DurableRecord, Envelope, GroupKey, MemberId, OpenMove, Order,
    Parcel, Principal, StopReason, Stopped, Time, Token, Wrap, after,
};
use crate::protocol::store::{AlarmKey, Key};
use crate::{ActorId, Error};
use smallvec::SmallVec;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What only some actors need. It moves with the actor.
#[derive(Default)]
pub struct Extras {
    /// The actor's orders to itself, which go before its mailbox.
    pub orders: VecDeque<Envelope>,
    pub open_move: Option<OpenMove>,
    /// Its flush waits for fences, or for the thread that encodes its state.
    pub fencing: bool,
    /// What that thread has made.
    pub encoded: Option<Box<Result<bytes::Bytes, Error>>>,
    pub stopping: Option<Box<Stopping>>,
    /// Another node may have its id, so none of its code runs again.
    pub lost: bool,
    pub restarts: Option<Restarts>,
    pub restarting: Option<Restarting>,
    pub idle: Option<Idle>,
    pub owed: Option<OwedReplies>,
    pub postponed: Option<Box<Postponed>>,
    /// A drain waits for the mailbox, so each message that is handled is progress.
    pub awaits_evacuation: bool,
    /// Why the drain's last try failed.
    pub drain_error: Option<Box<Error>>,
    pub timers: BTreeMap<Token, TimerState>,
    pub watchers: BTreeMap<Token, ActorId>,
    pub watching: BTreeMap<ActorId, Watch>,
    pub session: Option<Box<Binding>>,
    /// The serial of the last login through each of the nodes that were used last.
    pub logins: SmallVec<[(MemberId, u64); 1]>,
    pub groups: BTreeMap<GroupKey, Wrap>,
    pub durable: Option<Box<DurableRecord>>,
    pub name: Option<ActorName>,
    /// Whose request it is handling, if a route has chosen this actor for that.
    pub client: Option<Principal>,
    pub ties: Option<Box<Ties>>,
    /// Its background tasks, on this shard.
    pub tasks: BTreeMap<Token, Key>,
}

impl Extras {
    /// Whether a drain is moving the actor.
    pub fn is_evacuating(&self) -> bool {
        self.open_move.as_ref().is_some_and(|open| open.evacuation.is_some())
    }

    pub fn is_empty(&self) -> bool {
        let Self {
            orders, open_move, stopping, restarts, idle, timers, watchers, watching, ..
        } = self;
        (orders.is_empty() && timers.is_empty() && watchers.is_empty() && watching.is_empty())
            && (open_move.is_none() && stopping.is_none() && restarts.is_none() && idle.is_none())
            && (self.logins.is_empty()
                && self.groups.is_empty()
                && !self.fencing
                && self.durable.is_none())
            && (self.postponed.is_none() && self.drain_error.is_none() && !self.awaits_evacuation)
            && (self.name.is_none() && self.ties.is_none() && self.tasks.is_empty())
            && !self.owed.as_ref().is_some_and(OwedReplies::is_open)
    }
}

/// An actor follows or is followed, and never both. So no ring of them can chase itself.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ties {
    Follows {
        leader: ActorId,
        is_beside: bool,
        /// Moves on end that have failed.
        failures: u8,
    },
    Leads(BTreeSet<ActorId>),
}

pub struct Idle {
    pub timeout: Duration,
    pub since: Time,
    /// While `since` is 0: how much longer it has rested, on a node that is older than this one.
    pub before_start: Time,
    pub alarm: Option<AlarmKey>,
    /// It has no alarm until its next run, which a message is waiting for.
    pub awaits_run: bool,
}

impl Idle {
    pub fn rested(&self, now: Time) -> Duration {
        let earlier = if self.since == 0 { self.before_start } else { 0 };
        Duration::from_nanos(now.saturating_sub(self.since).saturating_add(earlier))
    }

    /// When it will have rested for its timeout. `stamp` may be the time of a later message.
    pub fn due(&self, stamp: Time) -> Time {
        match self.since.max(stamp) {
            0 => after(0, self.timeout).saturating_sub(self.before_start),
            since => after(since, self.timeout),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Repeat {
    pub period: u64,
    /// Absent after a move to another node, where the message is copied by encoding it.
    pub clone: Option<fn(&Parcel) -> Parcel>,
}

pub struct TimerState {
    pub due: Time,
    pub repeat: Option<Repeat>,
    pub message: Parcel,
    /// Its tick is in the mailbox. There is never a second one, so missed ticks merge.
    pub queued: bool,
    pub alarm: Option<AlarmKey>,
}

pub struct Watch {
    /// Tells this watch from an earlier one of the same id, whose notice may be in flight.
    pub token: Token,
    pub wrap: fn(Stopped) -> Parcel,
}

/// The restarts of the present period.
pub struct Restarts {
    pub period_ends: Time,
    pub count: u32,
    pub backoff: Duration,
}

/// From when the state is rebuilt until its `started` hook has succeeded.
pub struct Restarting {
    pub backoff: Option<AlarmKey>,
}

pub struct Stopping {
    pub reason: StopReason,
    pub callers: Vec<Caller>,
    pub failed_start: Option<(Option<Caller>, Error)>,
    /// How the `stopped` hook ended, once it has or was skipped.
    pub result: Option<Result<(), Error>>,
}

/// One unanswered call. Dropping it settles that.
pub struct OwedReply(#[allow(dead_code, reason = "only counted")] pub Arc<()>);

#[derive(Default)]
pub struct OwedReplies {
    pub open: Arc<()>,
    /// By then every caller with the default deadline has given up.
    pub due: Time,
}

impl OwedReplies {
    pub fn count(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    pub fn is_open(&self) -> bool {
        self.count() > 0
    }
}

/// An order that waits for the owed replies.
pub struct Postponed {
    /// Taken when it is due again.
    pub order: Option<Order>,
    pub since: Time,
    /// The fewest replies that it has owed since then.
    pub least: usize,
    /// The actor takes no messages, so that it comes to owe no more.
    pub holds_mailbox: bool,
    /// It has been paused for that.
    pub paused: bool,
}
