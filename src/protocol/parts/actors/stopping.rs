//! A stop is a move to nowhere: hook, freeze, flush, retire the address, fail the mailbox, release.

use super::dormant::TAKEN;
use super::orders::Step;
use super::slot::ActorStatus;
use super::{Actors, background, following};
use crate::protocol::data::{
    Envelope, Extras, Factory, Make, Order, Packet, Release, ReplyTo, StopReason, Stopping,
};
use crate::protocol::env::{Env, Incident, NO_LEASE, Phase};
use crate::{ActorId, Error, UndoneKind};
use std::sync::Arc;

impl Actors {
    pub fn stop_if_shutting_down(&mut self, env: &mut Env, slot: u32) {
        if env.phase() >= Phase::StopActors {
            self.enqueue(env, slot, Order::Stop(StopReason::Shutdown).envelope(None));
            self.skip_backoff(env, slot);
        }
    }

    pub fn running_hooks(&self) -> u64 {
        self.running_hooks
    }

    pub(super) fn obey_stop(
        &mut self,
        env: &mut Env,
        slot: u32,
        reason: StopReason,
        caller: ReplyTo,
    ) -> Step {
        match reason {
            StopReason::Idle if !self.is_idle(env, slot) => {
                self.arm_idle(env, slot);
                return Step::Done;
            }
            StopReason::Idle if self.defer_idle_stop(env, slot) => return Step::Done,
            StopReason::Idle => env.note("an idle stop"),
            StopReason::Shutdown if self.postpone(env, slot, Order::Stop(reason)) => {
                return Step::Done;
            }
            StopReason::Shutdown => self.note_stop_at_shutdown(env, slot),
            _ => {}
        }
        self.begin_stop(slot, reason, caller);
        let has_ended = self.slots[slot].record().is_some_and(|record| record.ended.is_some());
        if self.slots[slot].is_restarting() || has_ended {
            // Its hook would save a state that has not been loaded over the real one.
            env.note("a stop of a state that never started");
            self.end_stop(env, slot, Ok(()));
            return Step::Done;
        }
        self.running_hooks += 1;
        env.count_step(Phase::StopActors..);
        Step::Stop(reason)
    }

    /// For a durable actor that can commit nothing more. Its mailbox goes to a new copy.
    pub fn stop_without_hook(&mut self, env: &mut Env, slot: u32) {
        if self.slots[slot].is_stopping() {
            return;
        } else if self.slots[slot].extras().open_move.is_some() {
            self.cancel_move(env, slot, Error::MoveFailed("the store refused its change"));
        }
        self.order_first(slot, Order::Stop(StopReason::NotFound));
        self.skip_backoff(env, slot);
        if self.slots[slot].status == ActorStatus::Idle {
            self.resume(env, slot);
        }
    }

    pub(super) fn begin_stop(&mut self, slot: u32, reason: StopReason, caller: ReplyTo) {
        let callers = caller.into_iter().collect();
        let stopping = Stopping { reason, callers, failed_start: None, result: None };
        self.slots[slot].extras().stopping = Some(Box::new(stopping));
    }

    /// Whether the running code is a `stopped` hook.
    pub fn is_in_stop_hook(&self, env: &Env) -> bool {
        self.current_key(env).is_some_and(|key| self.slots[key.index].is_stopping())
    }

    pub fn on_stop_hook_ended(&mut self, env: &mut Env, slot: u32, failure: Option<Arc<str>>) {
        self.running_hooks -= 1;
        self.resume_idle_stops(env);
        let Some(cause) = failure else { return self.end_stop(env, slot, Ok(())) };
        let (id, of) = (self.slots[slot].id, self.slots[slot].type_name());
        env.log_actor(Incident::FailedStop(of), id, &cause);
        let stopping = &mut self.slots[slot].extras().stopping;
        // Nobody needs an idle actor gone, and its state may be unsaved.
        if stopping.take_if(|stopping| stopping.reason == StopReason::Idle).is_some() {
            return self.arm_idle(env, slot);
        }
        env.setup.report.add(UndoneKind::HookFailed, &cause, &[id]);
        let error = Error::HandlerFailed(format!("its `stopped` hook failed: {cause}").into());
        self.end_stop(env, slot, Err(error));
    }

    pub(super) fn end_stop(&mut self, env: &mut Env, slot: u32, result: Result<(), Error>) {
        let id = self.slots[slot].id;
        env.count_step(Phase::StopActors..);
        let extras = self.slots[slot].extras();
        extras.stopping.as_mut().expect("the stop has begun").result = Some(result);
        // Back among the orders, where it ends like any that the stop has overtaken.
        let postponed = extras.postponed.take().and_then(|postponed| postponed.order);
        extras.orders.extend(postponed.map(|order| order.envelope(None)));
        self.disarm(env, slot);
        self.drop_timers(env, slot);
        self.unwatch_all(env, slot);
        if self.slots[slot]
            .extras
            .as_ref()
            .is_some_and(|it| it.ties.is_some() || !it.tasks.is_empty())
        {
            background::end_all(self, env, slot);
            following::on_stop(self, env, slot);
        }
        while let Some((group, _)) = self.slots[slot].extras().groups.pop_first() {
            env.announce_leave(group, id);
        }
        let state = self.slots[slot].state.take();
        env.defer(|| drop(state));
        self.slots[slot].status = ActorStatus::Frozen;
    }

    /// All that the stopped actor sent has arrived.
    pub(super) fn retire(&mut self, env: &mut Env, slot: u32) {
        let id = self.slots[slot].id;
        self.watches -= self.slots[slot].watches();
        let mut extras = self.slots[slot].extras.take().expect("they hold the stop");
        let Stopping { reason, callers, failed_start, result } =
            *extras.stopping.take().expect("stopping");
        let record = extras.durable.take();
        let refused = record.as_ref().and_then(|record| record.ended.clone());
        let result = result.expect("the hook has ended").and(refused.map_or(Ok(()), Err));
        record.into_iter().for_each(|record| env.defer(|| drop(record)));
        let (spawner, start_error) = failed_start.map_or((None, None), |(to, e)| (to, Some(e)));
        let watchers = std::mem::take(&mut extras.watchers);
        let mut release = Release { id, start_error, spawner, reason, callers, result, watchers };
        let mut unhandled = Vec::from(std::mem::take(&mut extras.orders));

        let wanted = self.waiting_for(slot).any(|envelope| !envelope.parcel.meta().quiet);
        let absence = match env.absence(id) {
            _ if extras.lost => TAKEN,
            // Another node may have an actor under the id by now.
            Error::NotFound(_) if !env.may_act() || self.is_dormant(env, slot) => NO_LEASE,
            absence => absence,
        };
        let asked_for = || self.waiting_for(slot).find_map(|next| next.parcel.target_name());
        let is_named = wanted && ActorId::NAMED.contains(&id.get());
        let name = is_named.then(|| extras.name.as_ref().or_else(asked_for).cloned()).flatten();
        let may_start =
            release.start_error.as_ref().is_none_or(|it| it.asks_for_name() && name.is_some());
        let kind =
            env.activation(id, name.as_ref()).filter(|_| wanted && may_start && !extras.lost);
        match kind.map(|kind| kind.factory(id, name.clone())) {
            Some(make) => {
                self.slots[slot].extras().name = name;
                // The id stays claimed, so its home will not tell the successor of a new session.
                let is_login = |order: &mut Envelope| {
                    matches!(order.parcel.get(), Some(Order::SessionOpened(..)))
                };
                self.slots[slot].extras().orders.extend(unhandled.extract_if(.., is_login));
                // These would have the successor start only to stop it.
                let is_stop = |next: &Envelope| matches!(next.parcel.get(), Some(Order::Stop(_)));
                while self.mail.front(&self.slots[slot].mailbox).is_some_and(is_stop) {
                    unhandled.extend(self.mail.pop(&mut self.slots[slot].mailbox));
                }
                self.succeed(env, slot, make, &extras);
                self.discard(env, unhandled, &mut release, absence);
                env.announce_stop(release);
            }
            None => {
                let mut actor = self.remove(slot);
                unhandled.append(&mut self.mail.drain(&mut actor.mailbox));
                self.discard(env, unhandled, &mut release, absence);
                env.post(env.home(id.get()), Packet::Release(Box::new(release)));
            }
        }
    }

    /// Starts the id's next actor under the same address, so that the messages which raced the
    /// stop keep their order.
    fn succeed(&mut self, env: &mut Env, slot: u32, make: Make, old: &Extras) {
        env.note("a message that raced a stop");
        if let Some(binding) = &old.session {
            self.order_first(slot, Order::SessionOpened(binding.clone()));
        }
        self.order_first(slot, Order::Start(Factory(Some(make))));
        self.slots[slot].mailbox_closed = false;
        self.resume(env, slot);
    }

    fn discard(
        &mut self,
        env: &mut Env,
        unhandled: Vec<Envelope>,
        release: &mut Release,
        absence: Error,
    ) {
        let error = release.start_error.clone().unwrap_or(absence);
        for envelope in unhandled {
            match envelope.parcel.get() {
                Some(Order::Stop(_)) => release.callers.extend(envelope.caller),
                Some(&(Order::Watch(watcher, token) | Order::ConfirmWatch(watcher, token))) => {
                    release.watchers.insert(token, watcher);
                }
                // The watch may be that of the actor which has taken the id.
                Some(notice @ Order::Notice(..)) if error == TAKEN => {
                    env.send_order(release.id, notice.clone())
                }
                _ => env.fail(release.id, envelope, error.clone()),
            }
        }
    }
}
