//! The replies that an actor owes through a `Responder`. A drain, a shutdown and an idle stop wait
//! for them, since the actor's end would drop those that it holds.

use super::Status;
use crate::protocol::alarms::Alarm;
use crate::protocol::incidents::Incident;
use crate::protocol::ready::Ready;
use crate::protocol::{Caller, Core, Order, Phase, Time, after};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A reply may be given on any thread, so the waiting actors are polled.
const POLL_NS: Time = 5_000_000;
const POLL_NS_PER_ACTOR: Time = 2_000;

/// One unanswered call. Dropping it settles that.
pub struct Debt(#[allow(dead_code, reason = "only counted")] Arc<()>);

#[derive(Default)]
pub(super) struct Debts {
    open: Arc<()>,
    /// By then every caller with the default deadline has given up.
    due: Time,
}

/// An order that waits for the debts.
pub(super) struct Postponed {
    /// Taken when it is due again.
    pub order: Option<Order>,
    since: Time,
    /// The fewest replies that it has owed since then.
    least: usize,
    /// The actor takes no messages, so that no new debts follow the old.
    holds_mailbox: bool,
    /// It has been paused for that.
    paused: bool,
}

impl Core {
    /// Notes that the running actor owes `caller` a reply.
    pub fn owe_reply(&mut self, caller: Caller) -> Option<Debt> {
        let slot = self.current_key()?.index;
        // Nothing is known here of a deadline that a program has set on another node.
        let known = caller.port.member() == self.port.member() || caller.client.into();
        let due = if known { after(self.now, self.config().call_timeout) } else { Time::MAX };
        // Not through `extras()`, which would end the actor's batch.
        let debts = self.actors[slot].extras.get_or_insert_default().debts.get_or_insert_default();
        debts.due = if debts.is_open() { debts.due.max(due) } else { due };
        Some(Debt(debts.open.clone()))
    }

    /// Whether a caller may still be waiting for one of the actor's responders.
    pub(super) fn owes_reply(&self, slot: u32) -> bool {
        let due = |debts: &Debts| debts.due.max(self.setup.latest_deadline.load(Relaxed));
        self.debts(slot).is_some_and(|debts| debts.is_open() && due(debts) > self.now)
    }

    fn waits_for_replies(&self, slot: u32, since: Time) -> bool {
        let (longest, until) = self.shutdown.stage.reply_wait;
        self.now < after(since.max(self.shutdown.last_reply), longest).min(until)
            && self.owes_reply(slot)
    }

    /// Returns true if `order` must wait. The actor goes on meanwhile, and is given it again.
    pub(super) fn postpone(&mut self, slot: u32, order: Order) -> bool {
        let earlier = self.actors[slot].extras.as_mut().and_then(|extras| extras.postponed.take());
        let since = earlier.map_or(self.now, |earlier| earlier.since);
        if !self.waits_for_replies(slot, since) {
            if self.owes_reply(slot) {
                let actor = &self.actors[slot];
                self.log_actor(Incident::OwedReply(actor.type_name()), actor.id, "the wait ended");
            }
            return false;
        }
        self.note("an order that waited for a reply");
        let postponed = Postponed {
            order: Some(order),
            since,
            least: self.open_debts(slot),
            holds_mailbox: false,
            paused: false,
        };
        self.actors[slot].extras().postponed = Some(Box::new(postponed));
        self.poll_postponed(slot);
        true
    }

    pub(super) fn poll_postponed(&mut self, slot: u32) {
        if self.postponed.is_empty() {
            self.alarms.set(self.now + POLL_NS, Alarm::Postponed);
        }
        self.postponed.extend(self.actors.key_at(slot));
    }

    /// Between two messages. Returns whether the mailbox must wait.
    pub(super) fn review_debts(&mut self, slot: u32) -> bool {
        let Some(postponed) = self.actors[slot].postponed() else { return false };
        let (since, holds_mailbox) = (postponed.since, postponed.holds_mailbox);
        self.note_replies(slot);
        if self.waits_for_replies(slot, since) {
            return holds_mailbox;
        }
        let order = self.actors[slot].postponed().and_then(|postponed| postponed.order.take());
        self.actors[slot].extras().orders.extend(order.map(|order| order.envelope(None)));
        true
    }

    fn debts(&self, slot: u32) -> Option<&Debts> {
        self.actors[slot].extras.as_ref()?.debts.as_ref()
    }

    fn open_debts(&self, slot: u32) -> usize {
        self.debts(slot).map_or(0, Debts::count)
    }

    /// While replies are still being given, the shard's other debtors wait on too. Only a new low
    /// counts, so that steady requests cannot keep that up for ever.
    fn note_replies(&mut self, slot: u32) {
        let open = self.open_debts(slot);
        let Some(postponed) = self.actors[slot].postponed() else { return };
        let counts = !matches!(postponed.order, Some(Order::Evacuate(to)) if !to.shows_progress());
        if counts && open < postponed.least {
            postponed.least = open;
            self.shutdown.last_reply = self.now;
            self.count_step(Phase::Drain..);
        }
    }

    /// Pauses the actor and returns true, if it has nothing to do but take messages, and may not.
    pub(in crate::protocol) fn hold_mailbox(&mut self, slot: u32) -> bool {
        let actor = &mut self.actors[slot];
        let has_orders = actor.has_orders();
        let Some(postponed) = actor.postponed().filter(|p| p.holds_mailbox && !has_orders) else {
            return false;
        };
        (postponed.paused, actor.status) = (true, Status::Paused);
        true
    }

    pub(in crate::protocol) fn review_postponed(&mut self) {
        let (now, period) = (self.now, after(0, self.config().move_timeout));
        let mut keys = std::mem::take(&mut self.postponed);
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|&key| {
            let Some(postponed) = self.actors.get_mut(key).and_then(|actor| actor.postponed())
            else {
                return false;
            };
            // A reply may need a later message, or steady requests may always leave one owed. So the
            // mailbox runs and waits by turns, each twice as long as the last.
            let turn = ((now - postponed.since) / period).checked_ilog2();
            postponed.holds_mailbox = matches!(postponed.order, Some(Order::Evacuate(_)))
                && turn.is_some_and(|turn| turn % 2 == 0);
            let (since, paused) = (postponed.since, std::mem::take(&mut postponed.paused));
            if paused {
                self.resume(key.index);
            }
            self.note_replies(key.index);
            if !self.waits_for_replies(key.index, since) {
                let actor = &mut self.actors[key.index];
                actor.special = true;
                actor.wake(Ready::actor(key.index), &mut self.ready);
            }
            true
        });
        if !keys.is_empty() {
            let pause = POLL_NS + POLL_NS_PER_ACTOR * keys.len() as Time;
            self.alarms.set(now + pause, Alarm::Postponed);
        }
        self.postponed = keys;
    }
}

impl Debts {
    fn count(&self) -> usize {
        Arc::strong_count(&self.open) - 1
    }

    pub fn is_open(&self) -> bool {
        self.count() > 0
    }
}
