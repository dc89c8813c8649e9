//! The right to answer one call.

use super::request::here_or;
use crate::Error;
use crate::id::EngineId;
use crate::protocol::{Answer, Caller, Value};
use std::marker::PhantomData;

/// Answers one call, from any actor or thread. Dropping it fails the call with `HandlerFailed`.
pub struct Responder<R> {
    engine: EngineId,
    /// `None` for a one-way message, and once the answer is sent.
    caller: Option<Caller>,
    reply: PhantomData<fn(R)>,
}

impl<R> Responder<R> {
    pub(super) fn new(engine: EngineId, caller: Option<Caller>) -> Self {
        Self { engine, caller, reply: PhantomData }
    }

    /// Ends the call with an error.
    pub fn fail(mut self, error: Error) {
        self.answer(Err(error));
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(caller) = self.caller.take() {
            here_or(
                self.engine,
                |hub| hub.entry(caller.port),
                move |core| core.reply(caller, answer),
            );
        }
    }
}

impl<R: Send + 'static> Responder<R> {
    /// Ends the call with `reply`, which is dropped if nobody waits for it.
    pub fn send(mut self, reply: R) {
        self.answer(Ok(Value::new(reply)));
    }

    /// Ends the call with a reply or an error, such as the result of another call.
    pub fn forward(mut self, result: Result<R, Error>) {
        self.answer(result.map(Value::new));
    }
}

impl<R> Drop for Responder<R> {
    fn drop(&mut self) {
        if self.caller.is_some() {
            let cause =
                if std::thread::panicking() { "it panicked" } else { "it dropped its Responder" };
            self.answer(Err(Error::HandlerFailed(cause.into())));
        }
    }
}

impl<R> std::fmt::Debug for Responder<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Responder").finish_non_exhaustive()
    }
}
