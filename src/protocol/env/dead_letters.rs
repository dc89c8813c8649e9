//! The end of a message that no handler will see.

use super::{Env, Incident, Setup};
use crate::protocol::data::{
    Envelope, MovingActor, Order, Packet, Parcel, Stay, StopReason, Time, guarded,
};
use crate::{ActorId, Error};
use std::cell::Cell;
use std::sync::Arc;

thread_local! {
    static IN_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// A one-way message that could not be delivered.
#[derive(derive_more::Debug)]
#[debug("{} for actor {target}: {cause}", self.type_name())]
pub struct DeadLetter {
    target: ActorId,
    cause: Error,
    parcel: Parcel,
}

impl DeadLetter {
    /// The users' one-way messages in a packet that no shard will act on. Its calls end by other means.
    pub(crate) fn all_in(packet: Packet, cause: Error) -> impl Iterator<Item = Self> {
        let messages = packet.into_messages().into_iter();
        let one_way =
            messages.filter(|(_, envelope)| envelope.caller.is_none() && !envelope.is_order());
        one_way.map(move |(id, envelope)| Self::new(id, cause.clone(), envelope.parcel))
    }

    pub(crate) fn new(target: ActorId, cause: Error, parcel: Parcel) -> Self {
        Self { target, cause, parcel: parcel.into_contents() }
    }

    /// Whether this thread is running the dead-letter hook. What the hook sends never comes back to
    /// it, or one letter could keep it busy for ever.
    pub(crate) fn is_in_hook() -> bool {
        IN_HOOK.get()
    }

    /// Gives it to the hook, or else to the log. An error is the hook's panic.
    pub(crate) fn report(self, setup: &Setup, now: Time) -> Result<(), Arc<str>> {
        let Some(hook) = setup.on_dead_letter.as_ref().filter(|_| !IN_HOOK.get()) else {
            self.log(setup, now);
            return Ok(());
        };
        IN_HOOK.set(true);
        let result = guarded(|| hook(self));
        IN_HOOK.set(false);
        result
    }

    pub(crate) fn log(&self, setup: &Setup, now: Time) {
        setup.log_dead_letter(now, self.type_name(), self.target, &self.cause);
    }

    /// The id that it was sent to.
    pub fn target(&self) -> ActorId {
        self.target
    }

    /// Why it was not delivered.
    pub fn cause(&self) -> &Error {
        &self.cause
    }

    /// The name of its type, for a log.
    pub fn type_name(&self) -> &'static str {
        (self.parcel.meta().name)()
    }

    /// The message, if it is an `M`. In a cluster, what a gate has forwarded is still its payload, a
    /// [`Bytes`](crate::gate::Bytes).
    pub fn into_message<M: 'static>(self) -> Result<M, Self> {
        self.parcel.take().map_err(|parcel| Self { parcel, ..self })
    }
}

impl Setup {
    pub fn log_dead_letter(&self, now: Time, of: &'static str, target: ActorId, cause: &Error) {
        let example = format_args!("for actor {target}: {cause}");
        self.incidents.record(now, Incident::DeadLetter(of), Some(cause), example);
    }
}

impl Env {
    /// Ends a call with `error`, or hands a one-way message to the dead-letter hook.
    #[cold]
    pub fn fail(&mut self, id: ActorId, envelope: Envelope, error: Error) {
        match envelope.parcel.into_contents().take::<Order>() {
            Ok(Order::Marker(origin, total)) => {
                self.note("a marker discarded");
                self.answer_marker(id, origin, total);
            }
            Ok(Order::Watch(watcher, token) | Order::ConfirmWatch(watcher, token)) => {
                let reason = StopReason::NotFound;
                self.send_order(watcher, Order::Notice(id, token, reason));
            }
            // An id that starts on demand is always there to be stopped.
            Ok(Order::Stop(_))
                if error == Error::NotFound(id) && self.starts_on_demand(id, None) =>
            {
                return self.acknowledge(envelope.caller, Ok(()));
            }
            Ok(Order::Follow(follower)) => self.send_order(follower, Order::Lead(id, None)),
            Ok(Order::Lead(leader, Some(_))) if error == Error::NotFound(id) => {
                self.send_order(leader, Order::Unfollow(id))
            }
            Ok(Order::Evacuate(_)) => self.report_stay(id, Stay::Missed),
            Ok(order) => self.defer(|| drop(order)),
            Err(parcel) if envelope.caller.is_some() => self.defer(|| drop(parcel)),
            Err(parcel) => return self.dead_letter(DeadLetter::new(id, error, parcel)),
        }
        self.acknowledge(envelope.caller, Err(error));
    }

    /// Fails all the messages in it.
    pub fn fail_packet(&mut self, packet: Packet, error: &Error) {
        for (id, envelope) in packet.into_messages() {
            self.fail(id, envelope, error.clone());
        }
    }

    /// For a copy that is dropped. Another node may have had one too, and have handled its messages.
    pub fn give_up_mail(&mut self, copy: &mut MovingActor) {
        for caller in copy.callers() {
            self.reply(caller, Err(Error::OutcomeUnknown));
        }
        for Envelope { parcel, .. } in copy.mailbox.extract_if(.., |letter| letter.caller.is_none())
        {
            match parcel.into_contents().take::<Order>() {
                // Their senders wait for these. A second answer, from the other copy, does no harm.
                Ok(Order::Marker(origin, total)) => self.answer_marker(copy.id, origin, total),
                Ok(Order::Watch(watcher, token) | Order::ConfirmWatch(watcher, token)) => {
                    self.send_order(copy.id, Order::ConfirmWatch(watcher, token))
                }
                Ok(order) => self.defer(|| drop(order)),
                Err(parcel) => {
                    self.dead_letter(DeadLetter::new(copy.id, Error::OutcomeUnknown, parcel))
                }
            }
        }
    }

    pub fn dead_letter(&mut self, letter: DeadLetter) {
        self.counters.dead_letters += 1;
        self.has_deferred = true;
        self.dead_letters.push(letter);
    }

    /// For a letter that must not reach the hook.
    pub fn log_dead_letter(&mut self, letter: DeadLetter) {
        self.counters.dead_letters += 1;
        letter.log(&self.setup, self.now);
        self.defer(|| drop(letter));
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;
    use crate::protocol::data::{Port, Signal};
    use crate::protocol::env::Event;

    struct Blank;

    impl crate::Actor for Blank {}

    #[test]
    fn nobody_is_left_waiting_for_the_orders_of_a_dropped_copy() {
        let setup = crate::Engine::builder().shards(2).into_setup(0).unwrap();
        let mut env = Env::new(setup, 0, Arc::default());
        let (id, watcher, token) = (ActorId::new(1), ActorId::new(2), env.token());
        let orders = [Order::Marker(Port::of(0, 1), 7), Order::Watch(watcher, token)];
        env.give_up_mail(&mut MovingActor {
            id,
            state: Box::new(Blank),
            mailbox: orders.map(|order| order.envelope(None)).into(),
            mailbox_closed: false,
            extras: Box::default(),
            is_movable: false,
            epoch: 0,
            view_revision: 0,
            newest_incarnation: 0,
        });
        let answer = env.outbox(1).pop();
        assert!(matches!(answer, Some(Packet::Signal(Signal::Marked { total: 7, .. }))));
        let [Event::Order(target, Order::ConfirmWatch(by, named))] = env.events[..] else {
            panic!("the watch was not passed on")
        };
        assert_eq!((target, by, named), (id, watcher, token));
    }
}
