//! An actor's run: what it does next, and what becomes of it afterwards.

use super::Actors;
use super::orders::Step;
use super::slot::{ActorStatus, Attention, run_next};
use crate::Error;
use crate::protocol::data::{
    Caller, Envelope, Label, Labelled, NOBODY, Order, Run, State, TaskKind,
};
use crate::protocol::env::{Env, Phase};
use crate::protocol::store::{Key, by_slot, prefetch};

/// This many runs take about as long as a fetch from memory.
const LOOKAHEAD: usize = 2;

impl Actors {
    /// Fetches the slot of an actor that will soon run, and what an earlier such slot points to.
    #[inline(always)]
    pub fn prefetch_ready(&self, env: &Env) {
        if env.ready.len() > 2 * LOOKAHEAD
            && let (Some(near), Some(far)) =
                (env.ready.ahead(LOOKAHEAD), env.ready.ahead(2 * LOOKAHEAD))
        {
            self.prefetch_run(near.index, far.index);
            self.slots.peek(near.index).inspect(|actor| self.mail.prefetch(&actor.mailbox));
        }
    }

    #[inline(always)]
    pub fn prefetch_run(&self, near: u32, far: u32) {
        self.slots.prefetch(far);
        self.slots.peek(near).and_then(|actor| actor.state.as_deref()).map(prefetch);
    }

    /// Begins a run for a message that bypasses the mailbox, if the actor is idle and not special.
    #[inline(always)]
    pub fn take_idle(&mut self, env: &Env, slot: u32) -> Option<Box<dyn State>> {
        let actor = &mut self.slots[slot];
        if actor.status != ActorStatus::Idle || actor.attention == Attention::Full {
            return None;
        }
        let state = actor.state.take()?;
        (actor.status, actor.uncounted) = (ActorStatus::Running, 1);
        if actor.attention == Attention::Stamp {
            self.stamps[slot as usize] = env.now;
        }
        Some(state)
    }

    /// For an actor whose next message is a user's. Says whether that may be handled.
    #[inline(always)]
    pub fn attend(&mut self, env: &mut Env, slot: u32) -> bool {
        if self.slots[slot].attention == Attention::Stamp {
            self.stamps[slot as usize] = env.now;
            return true;
        }
        self.prepare_special(env, slot)
    }

    /// Whether the actor is here, and would handle a message at once.
    #[inline]
    pub fn is_available(&mut self, env: &mut Env, key: Key) -> bool {
        match self.slots.get(key).filter(|actor| actor.status == ActorStatus::Idle) {
            Some(actor) => {
                actor.attention != Attention::Full || self.prepare_special(env, key.index)
            }
            None => false,
        }
    }

    /// For an available actor and messages that bypass its mailbox. The run ends like any other.
    #[inline]
    pub fn begin_run(&mut self, env: &mut Env, slot: u32) -> Box<dyn State> {
        match self.slots[slot].attention {
            Attention::None => {}
            Attention::Stamp => self.stamps[slot as usize] = env.now,
            Attention::Full => self.touch(env, slot),
        }
        env.attribute_to(slot, self.id(slot));
        self.open(slot).take_state()
    }

    /// Looks at what makes an actor special, and says whether its next message may be handled.
    #[inline(never)]
    fn prepare_special(&mut self, env: &mut Env, slot: u32) -> bool {
        let leaving = env.phase() >= Phase::Drain;
        let owes = leaving && self.review_departure(env, slot);
        let actor = &mut self.slots[slot];
        actor.extras.iter_mut().for_each(|extras| extras.client = None);
        let (has_orders, next) = (actor.has_orders(), self.mail.front(&actor.mailbox));
        let watched = leaving
            && actor.extras.as_ref().is_some_and(|x| x.postponed.is_some() || x.awaits_evacuation);
        // Each message of a durable actor is a step of its own, so no fast path need know of them.
        let held_up = has_orders || actor.mailbox_closed || owes || actor.record().is_some();
        let idle = actor.extras.as_mut().and_then(|extras| extras.idle.as_mut());
        actor.attention = match idle {
            _ if held_up || watched => Attention::Full,
            Some(_) => {
                by_slot(&mut self.stamps, slot);
                Attention::Stamp
            }
            None => Attention::None,
        };
        if let Some(idle) = idle {
            if next.is_some_and(|next| !matches!(next.parcel.meta().run, Run::Order)) {
                idle.since = env.now;
            }
            if std::mem::take(&mut idle.awaits_run) {
                self.arm_idle(env, slot);
            }
        }
        !held_up
    }

    /// Begins a run for an order, an async message or a refused one. Gives nothing if the actor must wait.
    pub fn next_step(&mut self, env: &mut Env, slot: u32) -> Option<(Step, Option<Caller>)> {
        if self.slots[slot].attention != Attention::None {
            self.prepare_special(env, slot);
            if self.hold_mailbox(slot) {
                return None;
            }
        }
        let actor = &mut self.slots[slot];
        actor.status = ActorStatus::Running;
        env.attribute_to(slot, actor.id);
        if actor.attention == Attention::Full
            && actor.extras.as_ref().is_some_and(|extras| extras.lost)
        {
            return Some((self.drop_lost(env, slot), None));
        }
        let order = actor.extras.as_mut().and_then(|extras| extras.orders.pop_front());
        let Some(Envelope { parcel, caller }) = order.or_else(|| self.mail.pop(&mut actor.mailbox))
        else {
            return Some((Step::Done, None));
        };
        let step = match parcel.take::<Order>() {
            Ok(order) => self.obey(env, slot, order, caller),
            Err(parcel) if actor.mailbox_closed => {
                env.fail(actor.id, Envelope { parcel, caller }, Error::NoMailbox(actor.id));
                Step::Done
            }
            Err(parcel) => match parcel.take() {
                Ok(labelled) => self.check_label(env, slot, labelled, caller),
                Err(parcel) => Step::Handle(parcel, TaskKind::Message),
            },
        };
        Some((step, caller))
    }

    #[inline(never)]
    fn check_label(
        &mut self,
        env: &mut Env,
        slot: u32,
        Labelled(Label { name, client }, parcel): Labelled,
        caller: Option<Caller>,
    ) -> Step {
        let id = self.id(slot);
        if name.is_some() && name.as_ref() != self.name(slot) {
            env.fail(id, Envelope { parcel, caller }, Error::NameClash(id));
            return Step::Done;
        }
        self.touch(env, slot);
        match parcel.take::<Order>() {
            Ok(order) => self.obey(env, slot, order, caller),
            Err(parcel) => {
                if client.is_some() {
                    self.slots[slot].extras().client = client;
                }
                Step::Handle(parcel, TaskKind::Message)
            }
        }
    }

    /// A task has its state until [`Actors::on_task_ended`].
    #[inline(always)]
    pub fn suspend(&mut self, slot: u32) {
        self.slots[slot].status = ActorStatus::Suspended;
    }

    #[inline(always)]
    pub fn on_task_ended(&mut self, env: &Env, slot: u32, state: Box<dyn State>, job: TaskKind) {
        let actor = &mut self.slots[slot];
        (actor.state, actor.status) = (Some(state), ActorStatus::Running);
        if !matches!(job, TaskKind::Tick) {
            self.touch(env, slot);
        }
    }

    /// Ends the run. Returns true if the actor is frozen, and so must flush.
    pub fn leave(&mut self, env: &mut Env, slot: u32) -> bool {
        env.current = NOBODY;
        self.note_links(slot, env.written);
        match self.slots[slot].status {
            ActorStatus::Running if env.written & env.congested() != 0 => self.throttle(env, slot),
            ActorStatus::Running => self.resume(env, slot),
            status => return status == ActorStatus::Frozen,
        }
        false
    }

    /// Its first message has waited for its turn already.
    pub fn go_on_after_start(&self, env: &mut Env, slot: u32) {
        run_next(slot, &mut env.ready);
    }

    #[cold]
    fn throttle(&mut self, env: &mut Env, slot: u32) {
        env.note("an actor paused for a full link");
        self.slots[slot].status = ActorStatus::Paused;
        self.throttled.push((slot, env.written));
    }

    /// Lets go those that no longer wait for a full link.
    pub fn release_throttled(&mut self, env: &mut Env) {
        for (slot, links) in std::mem::take(&mut self.throttled) {
            match links & env.congested() {
                0 => self.resume(env, slot),
                _ => self.throttled.push((slot, links)),
            }
        }
    }

    /// Adds to the links that the actor must fence before it leaves. Its slot has room for 32, so
    /// that an actor of a smaller engine pays for no more.
    #[inline]
    pub fn note_links(&mut self, slot: u32, links: u64) {
        self.slots[slot].written |= links as u32;
        if let far @ 1.. = (links >> 32) as u32 {
            *by_slot(&mut self.written_far, slot) |= far;
        }
    }
}
