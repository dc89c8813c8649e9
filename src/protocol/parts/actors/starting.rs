//! From a claimed id to an actor that handles messages, and the restart that follows a panic.

use super::slot::ActorStatus;
use super::{Actors, background};
use crate::protocol::data::{
    DurableRecord, Factory, Order, Policy, ReplyTo, Restarting, Restarts, Spawn, State, StopReason,
    after, guarded,
};
use crate::protocol::env::{Alarm, Env, Incident, Phase};
use crate::{Error, Place};
use std::sync::Arc;
use std::time::Duration;

impl Actors {
    /// Where the actor must move once it has started, since its factory cannot cross nodes.
    fn onward(&self, env: &Env, spawn: &Spawn) -> Option<Place> {
        let other_node =
            spawn.place.filter(|place| place.node.is_some_and(|node| node != env.node()));
        other_node.or((!env.hosts_actors()).then_some(Place::ELSEWHERE))
    }

    pub fn install(&mut self, env: &mut Env, spawn: Spawn) {
        let (onward, mut caller) = (self.onward(env, &spawn), spawn.caller);
        let slot = self.settle_in(env, spawn.id, spawn.epoch);
        if spawn.name.is_some() {
            self.slots[slot].extras().name = spawn.name;
        }
        if spawn.is_movable {
            self.rests.free(slot);
        }
        let starter = caller.take_if(|_| onward.is_none());
        self.enqueue(env, slot, Order::Start(Factory(Some(spawn.make))).envelope(starter));
        if let Some(place) = onward {
            self.enqueue(env, slot, Order::Move(place).envelope(caller));
        }
        if let Some(binding) = spawn.session {
            self.enqueue(env, slot, Order::SessionOpened(binding.into()).envelope(None));
        }
        self.stop_if_shutting_down(env, slot);
    }

    /// Remembers whether the type is portable, for when a handler has the state.
    pub fn note_type(&mut self, env: &Env, slot: u32, state: &dyn State) {
        if env.in_cluster() {
            self.not_portable[slot as usize] = !env.schema().is_portable(state);
        }
    }

    pub fn make_durable(&mut self, env: &mut Env, slot: u32, record: DurableRecord) {
        let extras = self.slots[slot].extras();
        (extras.name, extras.durable) = (record.name.clone(), Some(Box::new(record)));
        self.arm_durable_timer(env, slot);
    }

    /// Has a durable actor made anew before it does anything else, unless it is stopping without that.
    pub fn rebuild_first(&mut self, env: &mut Env, slot: u32) {
        if !self.slots[slot].is_restarting() {
            self.drop_timers(env, slot);
            background::end_all(self, env, slot);
            self.start_again(slot);
        }
    }

    /// Until that has succeeded, no `stopped` hook runs.
    pub(super) fn start_again(&mut self, slot: u32) {
        self.slots[slot].extras().restarting = Some(Restarting { backoff: None });
        self.order_first(slot, Order::Start(Factory(None)));
    }

    pub fn on_started(&mut self, env: &mut Env, slot: u32, caller: ReplyTo) {
        // That stop may be the order of the handler whose panic caused this start.
        let is_rebuilt = self.slots[slot].is_restarting() && self.record(slot).is_some();
        self.slots[slot].extras.iter_mut().for_each(|extras| extras.restarting = None);
        let actor = &self.slots[slot];
        // Otherwise its mailbox would activate it again and again.
        if actor.is_stopping_itself() && !is_rebuilt {
            return self.fail_start(env, slot, caller, "it stopped itself while starting".into());
        }
        if let Ok(Some(timeout)) = guarded(|| actor.state.as_ref()?.idle_timeout()) {
            self.stop_when_idle(env, slot, timeout);
        }
        env.acknowledge(caller, Ok(()));
    }

    /// Removes an actor that never started. Its `stopped` hook does not run.
    pub fn fail_start(&mut self, env: &mut Env, slot: u32, caller: ReplyTo, cause: Arc<str>) {
        env.note("a failed start");
        let actor = &self.slots[slot];
        env.log_actor(Incident::FailedStart(actor.type_name()), actor.id, &cause);
        self.begin_stop(slot, StopReason::StartFailed, None);
        let stopping = self.slots[slot].extras().stopping.as_mut().expect("just set");
        stopping.failed_start = Some((caller, Error::StartFailed(cause)));
        self.end_stop(env, slot, Ok(()));
    }

    /// Fails the call, if any, and applies the actor's policy. If this returns true, rebuild the state
    /// and call `restart`.
    pub fn on_panic(&mut self, env: &mut Env, slot: u32, caller: ReplyTo, cause: Arc<str>) -> bool {
        env.counters.panics += 1;
        let actor = &self.slots[slot];
        let incident = if actor.is_restarting() { Incident::FailedStart } else { Incident::Panic };
        env.log_actor(incident(actor.type_name()), actor.id, &cause);
        env.acknowledge(caller, Err(Error::HandlerFailed(cause)));
        self.supervise(env, slot)
    }

    fn supervise(&mut self, env: &mut Env, slot: u32) -> bool {
        let state = self.slots[slot].state.as_ref().expect("the state survives a panic");
        let unstarted = self.slots[slot].is_restarting();
        match guarded(|| state.policy()).unwrap_or(Policy::Stop) {
            Policy::Resume if !unstarted => return false,
            // A shutdown does not wait for a state that it cannot load.
            Policy::Restart { .. } if unstarted && env.phase() >= Phase::StopActors => {}
            // Its last state goes to `stopped`, as it has asked.
            Policy::Restart { .. } if self.slots[slot].is_stopping_itself() => {}
            Policy::Restart { limit, within, backoff } => {
                let restarts = &mut self.slots[slot].extras().restarts;
                restarts.take_if(|restarts| restarts.period_ends <= env.now);
                let period_ends = after(env.now, within);
                let restarts = restarts.get_or_insert(Restarts { period_ends, count: 0, backoff });
                if restarts.count < limit {
                    restarts.backoff = backoff.saturating_mul(1 << restarts.count.min(30));
                    restarts.count += 1;
                    return true;
                }
                env.note("restarts that ran out");
            }
            Policy::Resume | Policy::Stop => {}
        }
        self.order_first(slot, Order::Stop(StopReason::Panicked));
        false
    }

    /// Keeps the mailbox, session, watches and groups. Timers go, since `started` sets them anew.
    pub fn restart(&mut self, env: &mut Env, slot: u32, rebuilt: bool) {
        if !rebuilt {
            return self.order_first(slot, Order::Stop(StopReason::Panicked));
        }
        env.counters.restarts += 1;
        env.note("a restart");
        self.drop_timers(env, slot);
        background::end_all(self, env, slot);
        self.order_first(slot, Order::Start(Factory(None)));
        let stops = env.phase() >= Phase::StopActors;
        let actor = &mut self.slots[slot];
        actor.status = ActorStatus::Paused;
        let extras = actor.extras();
        let hurried = stops || (extras.awaits_evacuation && extras.restarting.is_none());
        let restarts = extras.restarts.as_mut().expect("counted by `supervise`");
        let wait = if hurried { Duration::ZERO } else { restarts.backoff };
        // Time spent waiting is no sign of health, so it does not end the period.
        restarts.period_ends = after(restarts.period_ends, wait);
        let backoff = Some(env.alarms.set(after(env.now, wait), Alarm::Restart(slot)));
        extras.restarting = Some(Restarting { backoff });
    }

    /// Ends the wait before a restart, if the actor is in one.
    pub fn skip_backoff(&mut self, env: &mut Env, slot: u32) {
        let restarting = self.slots[slot].extras.as_mut().and_then(|x| x.restarting.as_mut());
        if let backoff @ Some(_) = restarting.and_then(|restarting| restarting.backoff.take()) {
            env.alarms.cancel(backoff);
            self.resume(env, slot);
        }
    }
}
