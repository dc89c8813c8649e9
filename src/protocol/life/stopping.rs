//! A stop is a move to nowhere: hook, freeze, flush, retire the address, fail the mailbox, release.

use super::resident::Extras;
use super::{Status, Step};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::{Caller, Core, Envelope, Fresh, Make, Order, Packet, Time, Token, after};
use crate::{ActorId, Error};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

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
}

pub(super) struct Idle {
    pub timeout: Duration,
    pub since: Time,
    pub alarm: Option<AlarmKey>,
}

/// The news of a stop, and all who wait for it.
pub struct Release {
    pub id: ActorId,
    pub start_error: Option<Error>,
    spawner: Option<Caller>,
    reason: StopReason,
    callers: Vec<Caller>,
    watchers: BTreeMap<Token, ActorId>,
}

impl Core {
    pub(super) fn begin_stop(
        &mut self,
        slot: u32,
        reason: StopReason,
        caller: Option<Caller>,
    ) -> Step {
        let stopping =
            Stopping { reason, callers: caller.into_iter().collect(), failed_start: None };
        self.actors[slot].extras().stopping = Some(Box::new(stopping));
        Step::Stop(reason)
    }

    /// The callers that the actor's `stopped` hook holds up.
    pub(in crate::protocol) fn waiting_for_stop(&self, slot: u32) -> impl Iterator<Item = Caller> {
        let stopping = self.actors[slot].extras.iter().flat_map(|extras| &extras.stopping);
        stopping.flat_map(|stopping| stopping.callers.iter().copied())
    }

    pub(in crate::protocol) fn on_stop_hook_ended(&mut self, slot: u32, failure: Option<Arc<str>>) {
        let id = self.actors[slot].id;
        if let Some(cause) = failure {
            tracing::warn!(actor = id.get(), ?cause, "the `stopped` hook failed");
            let stopping = &mut self.actors[slot].extras().stopping;
            // Nobody needs an idle actor gone, and its state may be unsaved.
            if stopping.take_if(|stopping| stopping.reason == StopReason::Idle).is_some() {
                return self.arm_idle(slot);
            }
        }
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
        let Stopping { reason, callers, failed_start } = *extras.stopping.take().expect("stopping");
        let (spawner, start_error) = failed_start.map_or((None, None), |(to, e)| (to, Some(e)));
        let watchers = std::mem::take(&mut extras.watchers);
        let mut release = Release { id, start_error, spawner, reason, callers, watchers };
        let mut unhandled = Vec::from(std::mem::take(&mut extras.orders));

        let wanted = self.waiting_for(slot).any(|envelope| !envelope.parcel.meta().quiet);
        match self.factory(id).filter(|_| wanted && release.start_error.is_none()) {
            Some(make) => {
                // The id stays claimed, so its home will not tell the successor of a new session.
                let is_login = |order: &mut Envelope| {
                    matches!(order.parcel.get(), Some(Order::SessionOpened { .. }))
                };
                self.actors[slot].extras().orders.extend(unhandled.extract_if(.., is_login));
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
        let Release { id, start_error, spawner, reason, callers, watchers } = release;
        for (token, watcher) in watchers {
            self.send_order(watcher, Order::Notice { target: id, token, reason });
        }
        self.acknowledge(spawner, start_error.map_or(Ok(()), Err));
        for caller in callers {
            self.acknowledge(Some(caller), Ok(()));
        }
    }

    pub(super) fn stop_when_idle(&mut self, slot: u32, timeout: Duration) {
        // A shorter one could pass before the message that activated the actor arrives.
        let timeout = timeout.max(Duration::from_millis(1));
        let idle = Idle { timeout, since: self.now, alarm: None };
        let earlier = self.actors[slot].extras().idle.replace(idle);
        self.alarms.cancel(earlier.and_then(|idle| idle.alarm));
        self.arm_idle(slot);
    }

    /// Starts the idle period again.
    pub(in crate::protocol) fn touch(&mut self, slot: u32) {
        if let Some(idle) = self.actors[slot].extras.as_mut().and_then(|x| x.idle.as_mut()) {
            idle.since = self.now;
        }
    }

    pub(super) fn arm_idle(&mut self, slot: u32) {
        if let Some(idle) = &mut self.actors[slot].extras().idle {
            let due = Some(after(idle.since, idle.timeout)).filter(|&due| due > self.now);
            let due = due.unwrap_or(after(self.now, idle.timeout));
            let earlier = idle.alarm.replace(self.alarms.set(due, Alarm::Idle(slot)));
            self.alarms.cancel(earlier);
        }
    }

    pub(in crate::protocol) fn check_idle(&mut self, slot: u32) {
        let actor = &mut self.actors[slot];
        let resting = actor.status == Status::Idle;
        let extras = actor.extras();
        let expired = extras.idle.as_ref().is_some_and(|i| after(i.since, i.timeout) <= self.now);
        let needed = extras.session.is_some() || extras.timers.values().any(|t| t.repeat.is_none());
        if resting && expired && !needed {
            self.note("an idle stop");
            self.order_first(slot, Order::Stop(StopReason::Idle));
            self.resume(slot);
        } else {
            self.arm_idle(slot);
        }
    }
}
