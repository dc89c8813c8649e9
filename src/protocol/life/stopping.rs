//! A stop is a move to nowhere: hook, freeze, flush, retire the address, fail the mailbox, release.

use super::resident::Extras;
use super::{Status, Step};
use crate::protocol::incidents::Incident;
use crate::protocol::{Caller, Core, Envelope, Fresh, Make, Order, Packet, Phase, Token};
use crate::{ActorId, Error, UndoneKind};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Why an actor stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum StopReason {
    /// It was told to, by itself or by another.
    Requested,
    /// It had been idle for its [`idle_timeout`](crate::Actor::idle_timeout).
    Idle,
    /// It panicked, and its policy was to stop or its restarts had run out.
    Panicked,
    /// The engine is shutting down.
    Shutdown,
    /// Its factory or `started` hook failed. Only watchers see this.
    StartFailed,
    /// No actor had the id when the watch began, or the actor died with its node. Only watchers see this.
    NotFound,
}

pub(super) struct Stopping {
    reason: StopReason,
    callers: Vec<Caller>,
    pub failed_start: Option<(Option<Caller>, Error)>,
    /// How the `stopped` hook ended, once it has or was skipped.
    pub result: Option<Result<(), Error>>,
}

/// The news of a stop, and all who wait for it.
pub struct Release {
    pub id: ActorId,
    pub start_error: Option<Error>,
    spawner: Option<Caller>,
    reason: StopReason,
    callers: Vec<Caller>,
    result: Result<(), Error>,
    watchers: BTreeMap<Token, ActorId>,
}

impl Core {
    pub(super) fn obey_stop(
        &mut self,
        slot: u32,
        reason: StopReason,
        caller: Option<Caller>,
    ) -> Step {
        match reason {
            StopReason::Idle if !self.is_idle(slot) => {
                self.arm_idle(slot);
                return Step::Done;
            }
            StopReason::Idle if self.defer_idle_stop(slot) => return Step::Done,
            StopReason::Idle => self.note("an idle stop"),
            StopReason::Shutdown if self.postpone(slot, Order::Stop(reason)) => return Step::Done,
            StopReason::Shutdown => self.note_stop_at_shutdown(slot),
            _ => {}
        }
        self.begin_stop(slot, reason, caller);
        if self.actors[slot].is_restarting() {
            // Its hook would save a state that has not been loaded over the real one.
            self.note("a stop of a state that never started");
            self.end_stop(slot, Ok(()));
            return Step::Done;
        }
        self.shutdown.running_hooks += 1;
        self.count_step(Phase::StopActors..);
        Step::Stop(reason)
    }

    pub(super) fn begin_stop(&mut self, slot: u32, reason: StopReason, caller: Option<Caller>) {
        let callers = caller.into_iter().collect();
        let stopping = Stopping { reason, callers, failed_start: None, result: None };
        self.actors[slot].extras().stopping = Some(Box::new(stopping));
    }

    /// Whether the running code is a `stopped` hook.
    pub fn is_in_stop_hook(&self) -> bool {
        self.current_key().is_some_and(|key| self.actors[key.index].is_stopping())
    }

    /// The callers that the actor's `stopped` hook holds up.
    pub(in crate::protocol) fn waiting_for_stop(&self, slot: u32) -> impl Iterator<Item = Caller> {
        let stopping = self.actors[slot].extras.iter().flat_map(|extras| &extras.stopping);
        stopping.flat_map(|stopping| stopping.callers.iter().copied())
    }

    pub(in crate::protocol) fn on_stop_hook_ended(&mut self, slot: u32, failure: Option<Arc<str>>) {
        self.shutdown.running_hooks -= 1;
        self.resume_idle_stops();
        let Some(cause) = failure else { return self.end_stop(slot, Ok(())) };
        let (id, of) = (self.actors[slot].id, self.actors[slot].type_name());
        self.log_actor(Incident::FailedStop(of), id, &cause);
        let stopping = &mut self.actors[slot].extras().stopping;
        // Nobody needs an idle actor gone, and its state may be unsaved.
        if stopping.take_if(|stopping| stopping.reason == StopReason::Idle).is_some() {
            return self.arm_idle(slot);
        }
        self.setup.report.add(UndoneKind::HookFailed, &cause, &[id]);
        let error = Error::HandlerFailed(format!("its `stopped` hook failed: {cause}").into());
        self.end_stop(slot, Err(error));
    }

    pub(super) fn end_stop(&mut self, slot: u32, result: Result<(), Error>) {
        let id = self.actors[slot].id;
        self.count_step(Phase::StopActors..);
        let extras = self.actors[slot].extras();
        extras.stopping.as_mut().expect("the stop has begun").result = Some(result);
        // Back among the orders, where it ends like any that the stop has overtaken.
        let postponed = extras.postponed.take().and_then(|postponed| postponed.order);
        extras.orders.extend(postponed.map(|order| order.envelope(None)));
        self.disarm(slot);
        self.drop_timers(slot);
        self.unwatch_all(slot);
        for group in std::mem::take(&mut self.actors[slot].extras().groups).into_keys() {
            self.announce_leave(group, id);
        }
        let state = self.actors[slot].state.take();
        self.defer(|| drop(state));
        self.actors[slot].status = Status::Frozen;
    }

    /// All that the stopped actor sent has arrived.
    pub(super) fn retire(&mut self, slot: u32) {
        let id = self.actors[slot].id;
        self.watches -= self.actors[slot].watches();
        let mut extras = self.actors[slot].extras.take().expect("they hold the stop");
        let Stopping { reason, callers, failed_start, result } =
            *extras.stopping.take().expect("stopping");
        let result = result.expect("the hook has ended");
        let (spawner, start_error) = failed_start.map_or((None, None), |(to, e)| (to, Some(e)));
        let watchers = std::mem::take(&mut extras.watchers);
        let mut release = Release { id, start_error, spawner, reason, callers, result, watchers };
        let mut unhandled = Vec::from(std::mem::take(&mut extras.orders));

        let wanted = self.waiting_for(slot).any(|envelope| !envelope.parcel.meta().quiet);
        match self.factory(id).filter(|_| wanted && release.start_error.is_none()) {
            Some(make) => {
                // The id stays claimed, so its home will not tell the successor of a new session.
                let is_login = |order: &mut Envelope| {
                    matches!(order.parcel.get(), Some(Order::SessionOpened { .. }))
                };
                self.actors[slot].extras().orders.extend(unhandled.extract_if(.., is_login));
                // These would have the successor start only to stop it.
                let is_stop = |next: &Envelope| matches!(next.parcel.get(), Some(Order::Stop(_)));
                while self.mail.front(&self.actors[slot].mailbox).is_some_and(is_stop) {
                    unhandled.extend(self.mail.pop(&mut self.actors[slot].mailbox));
                }
                self.succeed(slot, make, &extras);
                self.discard(unhandled, &mut release);
                self.announce_stop(release);
            }
            None => {
                let key = self.actors.key_at(slot).expect("the actor is here");
                let mut actor = self.actors.remove(key).expect("the actor is here");
                unhandled.append(&mut self.mail.drain(&mut actor.mailbox));
                self.discard(unhandled, &mut release);
                self.post(self.home(id.get()), Packet::Release(Box::new(release)));
            }
        }
    }

    /// Starts the id's next actor under the same address, so that the messages which raced the
    /// stop keep their order.
    fn succeed(&mut self, slot: u32, make: Make, old: &Extras) {
        self.note("a message that raced a stop");
        if let (Some(session), Some(&(_, serial))) = (old.session, old.logins.first()) {
            self.order_first(slot, Order::SessionOpened { session, serial });
        }
        self.order_first(slot, Order::Start(Fresh(Some(make))));
        self.actors[slot].mailbox_closed = false;
        self.resume(slot);
    }

    fn discard(&mut self, unhandled: Vec<Envelope>, release: &mut Release) {
        let error = release.start_error.clone().unwrap_or_else(|| self.absence(release.id));
        for envelope in unhandled {
            match envelope.parcel.get() {
                Some(Order::Stop(_)) => release.callers.extend(envelope.caller),
                Some(
                    &(Order::Watch { watcher, token } | Order::ConfirmWatch { watcher, token }),
                ) => {
                    release.watchers.insert(token, watcher);
                }
                _ => self.fail(release.id, envelope, error.clone()),
            }
        }
    }

    pub(in crate::protocol) fn announce_stop(&mut self, release: Release) {
        let Release { id, start_error, spawner, reason, callers, result, watchers } = release;
        for (token, watcher) in watchers {
            self.send_order(watcher, Order::Notice { target: id, token, reason });
        }
        self.acknowledge(spawner, start_error.map_or(Ok(()), Err));
        for caller in callers {
            self.acknowledge(Some(caller), result.clone());
        }
    }
}
