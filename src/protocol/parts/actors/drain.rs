//! An actor's part in the drain of its node, and its wait for the replies that it owes through a
//! `Responder`. A drain, a shutdown and an idle stop wait for those, since its end would drop them.

use super::Actors;
use super::orders::Step;
use super::slot::{ActorStatus, Attention};
use crate::protocol::data::{
    Caller, Evacuation, Order, OwedReplies, OwedReply, Postponed, Ready, Stay, Time, after,
};
use crate::protocol::env::{Alarm, Env, Incident, Phase};
use crate::protocol::store::Key;
use crate::{ActorId, Error, UndoneKind};
use std::sync::atomic::Ordering::Relaxed;

/// A reply may be given on any thread, so the waiting actors are polled.
const POLL_NS: Time = 5_000_000;

const POLL_NS_PER_ACTOR: Time = 2_000;

impl Actors {
    /// The order goes behind the mailbox, so that no earlier request has to follow the actor.
    pub fn on_evacuate(&mut self, env: &mut Env, id: ActorId, key: Key, to: Evacuation) {
        if self.slots.get(key).is_none() {
            env.report_stay(id, Stay::Missed);
        } else if !self.is_portable(key.index) && !self.owes_reply(env, key.index) {
            env.report_stay(id, Stay::NotPortable);
        } else {
            self.slots[key.index].extras().awaits_evacuation = to.shows_progress();
            self.enqueue(env, key.index, Order::Evacuate(to).envelope(None));
            self.skip_backoff(env, key.index);
        }
    }

    pub(super) fn evacuate(&mut self, env: &mut Env, slot: u32, to: Evacuation) -> Step {
        let id = self.slots[slot].id;
        self.slots[slot].extras().awaits_evacuation = false;
        if env.phase() >= Phase::Settle {
            // A stop that waits for replies keeps its place.
            let postponed = &mut self.slots[slot].extras().postponed;
            postponed.take_if(|postponed| postponed.order.is_none());
        } else if self.postpone(env, slot, Order::Evacuate(to)) {
        } else if self.is_portable(slot) {
            self.freeze(env, slot, (to.member, None), None, Some(to));
        } else {
            env.report_stay(id, Stay::NotPortable);
        }
        Step::Done
    }

    pub(super) fn fail_evacuation(&mut self, env: &mut Env, slot: u32, error: &Error) {
        // The end of the drain says nothing of why the actor could not leave.
        if env.phase() < Phase::Settle {
            self.slots[slot].extras().drain_error = Some(Box::new(error.clone()));
            env.report_stay(self.slots[slot].id, Stay::Failed(error.clone()));
        }
    }

    /// The shutdown stops the actor here. Reports that, if it should have left.
    pub(super) fn note_stop_at_shutdown(&mut self, env: &Env, slot: u32) {
        if env.shutdown.had_targets && self.is_portable(slot) {
            let actor = &mut self.slots[slot];
            let cause = actor.extras().drain_error.as_ref().map(ToString::to_string);
            let cut = env.shutdown.stage.drain_cut.unwrap_or("they came after the drain");
            let cause = cause.as_deref().unwrap_or(cut);
            env.setup.report.add(UndoneKind::NotMoved, cause, &[actor.id]);
        }
    }

    #[cold]
    pub(super) fn review_departure(&mut self, env: &mut Env, slot: u32) -> bool {
        if self.slots[slot].extras.as_ref().is_some_and(|extras| extras.awaits_evacuation) {
            env.count_step(Phase::Drain..=Phase::DrainRest);
        }
        self.review_owed(env, slot)
    }

    /// Notes that the running actor owes `caller` a reply.
    pub fn owe_reply(&mut self, env: &Env, caller: Caller) -> Option<OwedReply> {
        let slot = self.current_key(env)?.index;
        // Nothing is known here of a deadline that a program has set on another node.
        let known = caller.port.member() == env.port.member() || caller.client.into();
        let due = if known { after(env.now, env.config().call_timeout) } else { Time::MAX };
        // Not through `extras()`, which would end the actor's batch.
        let owed = self.slots[slot].extras.get_or_insert_default().owed.get_or_insert_default();
        owed.due = if owed.is_open() { owed.due.max(due) } else { due };
        Some(OwedReply(owed.open.clone()))
    }

    /// Whether a caller may still be waiting for one of the actor's responders.
    pub(super) fn owes_reply(&self, env: &Env, slot: u32) -> bool {
        let due = |owed: &OwedReplies| owed.due.max(env.setup.latest_deadline.load(Relaxed));
        self.owed(slot).is_some_and(|owed| owed.is_open() && due(owed) > env.now)
    }

    fn waits_for_replies(&self, env: &Env, slot: u32, since: Time) -> bool {
        let (longest, until) = env.shutdown.stage.reply_wait;
        env.now < after(since.max(self.last_reply), longest).min(until)
            && self.owes_reply(env, slot)
    }

    /// Returns true if `order` must wait. The actor goes on meanwhile, and is given it again.
    pub(super) fn postpone(&mut self, env: &mut Env, slot: u32, order: Order) -> bool {
        let earlier = self.slots[slot].extras.as_mut().and_then(|extras| extras.postponed.take());
        let since = earlier.map_or(env.now, |earlier| earlier.since);
        if !self.waits_for_replies(env, slot, since) {
            if self.owes_reply(env, slot) {
                let actor = &self.slots[slot];
                env.log_actor(Incident::OwedReply(actor.type_name()), actor.id, "the wait ended");
            }
            return false;
        }
        env.note("an order that waited for a reply");
        let (order, least) = (Some(order), self.count_owed(slot));
        let postponed = Postponed { order, since, least, holds_mailbox: false, paused: false };
        self.slots[slot].extras().postponed = Some(Box::new(postponed));
        self.poll_postponed(env, slot);
        true
    }

    pub(super) fn poll_postponed(&mut self, env: &mut Env, slot: u32) {
        if self.postponed.is_empty() {
            env.alarms.set(env.now + POLL_NS, Alarm::Postponed);
        }
        self.postponed.extend(self.slots.key_at(slot));
    }

    /// Between two messages. Returns whether the mailbox must wait.
    fn review_owed(&mut self, env: &mut Env, slot: u32) -> bool {
        let Some(postponed) = self.slots[slot].postponed() else { return false };
        let (since, holds_mailbox) = (postponed.since, postponed.holds_mailbox);
        self.note_replies(env, slot);
        if self.waits_for_replies(env, slot, since) {
            return holds_mailbox;
        }
        let order = self.slots[slot].postponed().and_then(|postponed| postponed.order.take());
        self.slots[slot].extras().orders.extend(order.map(|order| order.envelope(None)));
        true
    }

    fn owed(&self, slot: u32) -> Option<&OwedReplies> {
        self.slots[slot].extras.as_ref()?.owed.as_ref()
    }

    fn count_owed(&self, slot: u32) -> usize {
        self.owed(slot).map_or(0, OwedReplies::count)
    }

    /// While replies are still being given, the shard's other actors that owe some wait on too. Only a new low
    /// counts, so that steady requests cannot keep that up for ever.
    fn note_replies(&mut self, env: &mut Env, slot: u32) {
        let open = self.count_owed(slot);
        let Some(postponed) = self.slots[slot].postponed() else { return };
        let counts = !matches!(postponed.order, Some(Order::Evacuate(to)) if !to.shows_progress());
        if counts && open < postponed.least {
            postponed.least = open;
            self.last_reply = env.now;
            env.count_step(Phase::Drain..);
        }
    }

    /// Pauses the actor and returns true, if it has nothing to do but take messages, and may not.
    pub(super) fn hold_mailbox(&mut self, slot: u32) -> bool {
        let actor = &mut self.slots[slot];
        let has_orders = actor.has_orders();
        let Some(postponed) = actor.postponed().filter(|p| p.holds_mailbox && !has_orders) else {
            return false;
        };
        (postponed.paused, actor.status) = (true, ActorStatus::Paused);
        true
    }

    pub fn review_postponed(&mut self, env: &mut Env) {
        let (now, period) = (env.now, after(0, env.config().move_timeout));
        let mut keys = std::mem::take(&mut self.postponed);
        keys.sort_unstable();
        keys.dedup();
        keys.retain(|&key| {
            let Some(postponed) = self.slots.get_mut(key).and_then(|actor| actor.postponed())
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
                self.resume(env, key.index);
            }
            self.note_replies(env, key.index);
            if !self.waits_for_replies(env, key.index, since) {
                let actor = &mut self.slots[key.index];
                actor.attention = Attention::Full;
                actor.wake(Ready::actor(key.index), &mut env.ready);
            }
            true
        });
        if !keys.is_empty() {
            let pause = POLL_NS + POLL_NS_PER_ACTOR * keys.len() as Time;
            env.alarms.set(now + pause, Alarm::Postponed);
        }
        self.postponed = keys;
    }
}
