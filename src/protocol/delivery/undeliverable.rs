//! The end of a message that no handler will see.

use crate::protocol::{Core, Envelope, Order, Parcel, StopReason};
use crate::{ActorId, Error};

/// A one-way message that could not be delivered.
pub struct DeadLetter {
    target: ActorId,
    cause: Error,
    parcel: Parcel,
}

impl DeadLetter {
    pub(crate) fn new(target: ActorId, cause: Error, parcel: Parcel) -> Self {
        Self { target, cause, parcel }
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

impl std::fmt::Debug for DeadLetter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} for actor {}: {}", self.type_name(), self.target, self.cause)
    }
}

impl Core {
    /// Ends a call with `error`, or hands a one-way message to the dead-letter hook.
    #[cold]
    pub(in crate::protocol) fn fail(&mut self, id: ActorId, envelope: Envelope, error: Error) {
        match envelope.parcel.take::<Order>() {
            Ok(Order::Marker { origin, total }) => {
                self.note("a marker discarded");
                self.answer_marker(id, origin, total);
            }
            Ok(Order::Watch { watcher, token } | Order::ConfirmWatch { watcher, token }) => {
                self.send_order(
                    watcher,
                    Order::Notice { target: id, token, reason: StopReason::NotFound },
                );
            }
            Ok(order) => self.defer(|| drop(order)),
            Err(parcel) if envelope.caller.is_some() => self.defer(|| drop(parcel)),
            Err(parcel) => return self.dead_letter(DeadLetter::new(id, error, parcel)),
        }
        self.acknowledge(envelope.caller, Err(error));
    }

    pub(in crate::protocol) fn dead_letter(&mut self, letter: DeadLetter) {
        self.counters.dead_letters += 1;
        let hook = self.setup.on_dead_letter.clone();
        self.defer(move || hook.map_or((), |hook| hook(letter)));
    }
}
