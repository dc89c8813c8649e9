//! The right to answer one call.

use super::request::here_or;
use crate::Error;
use crate::hub::current;
use crate::id::EngineId;
use crate::protocol::{Answer, Caller, Core, OwedReply, RunInfo, Value};
use std::marker::PhantomData;

/// Answers one call, from any actor or thread. Dropping it fails the call with `HandlerFailed`.
///
/// While its caller may still wait, the actor that was called is not idle, and a drain or a shutdown
/// gives that actor time to answer.
#[derive(derive_more::Debug)]
#[debug("Responder {{ .. }}")]
pub struct Responder<R> {
    engine: EngineId,
    /// `None` for a one-way message, and once the answer is sent.
    caller: Option<Caller>,
    /// Of the node. In a later one, the caller's port may be a stranger's.
    generation: u64,
    /// Dropped after the answer has been sent.
    _owed: Option<OwedReply>,
    reply: PhantomData<fn(R)>,
}

impl<R> Responder<R> {
    pub(super) fn new(engine: EngineId, caller: Caller, generation: u64) -> Self {
        Self { engine, caller: Some(caller), generation, _owed: None, reply: PhantomData }
    }

    /// For the message that the running actor is handling.
    pub(super) fn owed(&RunInfo { engine, caller, .. }: &RunInfo) -> Self {
        let owe =
            |core: &mut Core, to| (core.env.generation(), core.actors.owe_reply(&core.env, to));
        let (generation, _owed) =
            caller.and_then(|to| current::with(engine, to, owe).ok()).unwrap_or_default();
        Self { engine, caller, generation, _owed, reply: PhantomData }
    }

    /// Ends the call with an error.
    ///
    /// The handler has run, so an error whose [`outcome`](Error::outcome) is `NotRun` reaches the
    /// caller as the text of a `HandlerFailed`. To keep its type, make it part of the reply.
    pub fn fail(mut self, error: Error) {
        self.answer(Err(error));
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(caller) = self.caller.take() {
            let answer = answer.map_err(|error| match error {
                // No client takes this for a failure to deliver its request.
                Error::MoveFailed(_) if caller.client.into() => error,
                error => error.passed_on(),
            });
            let generation = self.generation;
            let reply = move |core: &mut Core| match core.env.generation() == generation {
                true => core.reply(caller, answer),
                false => core.env.defer(|| drop(answer)),
            };
            here_or(self.engine, |hub| hub.entry(caller.port), reply);
        }
    }
}

impl<R: Send + 'static> Responder<R> {
    /// Ends the call with `reply`, which is dropped if nobody waits for it.
    pub fn send(mut self, reply: R) {
        self.answer(Ok(Value::new(reply)));
    }

    /// Ends the call with a reply or an error, such as the result of another call. See
    /// [`fail`](Self::fail).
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
