//! The result of a request that is already under way.

#[cfg(feature = "testkit")]
use super::driving;
use super::request::{AnswerSlot, log_unheard, on_shard, schema_of, submit};
use crate::Error;
use crate::hub::{current, find};
use crate::id::EngineId;
use crate::protocol::link::Encoded;
use crate::protocol::{Answer, Caller, Core, Key, Port, Value, after, run_callee};
use std::any::TypeId;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// The result of a request. Await it on any executor, [`wait`](Self::wait) for it on a plain
/// thread, or have [`then`](Self::then) take it.
///
/// The request was made when the method that returned this was called, so requests keep their
/// order however their results are awaited. Dropping this does not take the request back. If the
/// request then fails, that is logged.
#[derive(derive_more::Debug)]
#[debug("Pending {{ .. }}")]
pub struct Pending<T> {
    engine: EngineId,
    /// Dropped by `give_up`, so that what is left to drop is small enough to be inlined.
    wait: ManuallyDrop<Source>,
    /// The result of a success that carries no value back.
    preset: Option<T>,
}

enum Source {
    /// The result is the preset, unless that has been taken.
    Done,
    /// In the table of the shard that made the request.
    Call(Port, Key),
    /// Boxed, so that the usual cases fit in registers.
    Failed(Box<Failed>),
    /// On its way to another thread from the table of this shard.
    AnswerSlot(u32, Arc<AnswerSlot>),
}

struct Failed {
    error: Error,
    /// Somebody has been told.
    heard: bool,
}

impl<T> Pending<T> {
    #[inline(always)]
    fn new(engine: EngineId, wait: Source, preset: Option<T>) -> Self {
        Self { engine, wait: ManuallyDrop::new(wait), preset }
    }

    #[inline(always)]
    pub(crate) fn ready(engine: EngineId, result: Result<T, Error>) -> Self {
        match result {
            Ok(value) => Self::new(engine, Source::Done, Some(value)),
            Err(error) => Self::failed(engine, Failed { error, heard: false }),
        }
    }

    /// For a send, whose failure has been reported as a dead letter.
    pub(super) fn of_dead_letter(engine: EngineId, result: Result<T, Error>) -> Self {
        match result {
            Err(error) => Self::failed(engine, Failed { error, heard: true }),
            sent => Self::ready(engine, sent),
        }
    }

    #[inline(always)]
    fn failed(engine: EngineId, failed: Failed) -> Self {
        Self::new(engine, Source::Failed(Box::new(failed)), None)
    }

    #[inline(never)]
    fn give_up(&mut self) {
        match &*self.wait {
            Source::Failed(failed) if !failed.heard => log_unheard(self.engine, &failed.error),
            _ => self.with_call(|core, call| core.calls.cancel_call(&mut core.env, call)),
        }
        *self.wait = Source::Done;
    }

    #[inline(always)]
    pub(super) fn on_call(engine: EngineId, caller: Caller) -> Self {
        Self::new(engine, Source::Call(caller.port, caller.call), None)
    }

    pub(super) fn on_slot(engine: EngineId, shard: usize, slot: Arc<AnswerSlot>) -> Self {
        Self::new(engine, Source::AnswerSlot(shard as u32, slot), None)
    }

    /// The same, for the result of a slow path. It arrives in memory, and would otherwise force the
    /// fast path's result there too.
    #[inline(always)]
    pub(super) fn unpacked(mut self) -> Self {
        let wait = std::mem::replace(&mut *self.wait, Source::Done);
        Self::new(self.engine, wait, self.preset.take())
    }

    pub(super) fn giving(mut self, value: T) -> Self {
        self.preset = Some(value);
        self
    }

    /// Runs `step` on the shard that holds the call.
    #[inline(never)]
    fn with_call(&self, step: impl FnOnce(&mut Core, Key) + Send + 'static) {
        match &*self.wait {
            &Source::Call(port, call) => {
                on_shard(self.engine, port.shard(), move |core| step(core, call));
            }
            Source::AnswerSlot(shard, slot) if !slot.is_filled() => {
                let slot = slot.clone();
                // Through the inbox even on that shard, to stay behind the request itself.
                submit(self.engine, *shard as usize, move |core| {
                    slot.call().map_or((), |call| step(core, call))
                });
            }
            _ => {}
        }
    }
}

impl<T: Send + 'static> Pending<T> {
    /// Replaces the default deadline, [`call_timeout`](crate::Config::call_timeout), with one that
    /// is `timeout` from now.
    pub fn timeout(self, timeout: Duration) -> Self {
        if let Ok(hub) = find(self.engine) {
            let deadline = after(hub.clock.now(), timeout);
            self.with_call(move |core, call| {
                core.calls.set_call_deadline(&mut core.env, call, deadline)
            });
        }
        self
    }

    /// Blocks this thread until the result is there.
    ///
    /// On a shard's thread it never blocks, and gives [`Error::BlockingOnShard`] instead. For a node
    /// of the test kit, it runs that node's world until the result is there.
    #[cfg_attr(feature = "testkit", track_caller)]
    pub fn wait(self) -> Result<T, Error> {
        if current::any().is_some() && !matches!(*self.wait, Source::Done | Source::Failed(_)) {
            return Err(Error::BlockingOnShard);
        }
        #[cfg(feature = "testkit")]
        if let Some(driver) = driving::driver_of(self.engine) {
            return driving::block_on(&*driver, self);
        } else if let Source::AnswerSlot(_, slot) = &*self.wait {
            assert!(
                slot.is_filled() || !driving::is_simulated(self.engine),
                "this answer can never come: a `World` runs only on the thread that made it"
            );
        }
        pollster::block_on(self)
    }

    /// Calls `callback` with the result, on a shard, so it must not block. A plain handler uses this
    /// to go on without waiting.
    ///
    /// The callback belongs to no actor: what it sends has no order with what the actor sends.
    pub fn then(self, callback: impl FnOnce(Result<T, Error>) + Send + 'static) {
        let engine = self.engine;
        let shard = match &*self.wait {
            Source::Call(port, _) => port.shard(),
            Source::AnswerSlot(shard, _) => *shard as usize,
            Source::Done | Source::Failed(_) => {
                current::with(engine, (), |core, ()| core.env.port.shard()).unwrap_or(0)
            }
        };
        let callback = Callback(Some(callback), self);
        on_shard(engine, shard, move |core| {
            core.tasks.spawn(&mut core.env, Box::pin(callback.run()));
        });
    }

    #[inline(never)]
    fn poll_slowly(&mut self, cx: &mut Context<'_>) -> Poll<Result<T, Error>> {
        if let Source::Call(port, call) = *self.wait {
            let here = |core: &mut Core, ()| {
                (core.env.port == port).then(|| core.poll_call(call, cx.waker()))
            };
            if let Ok(Some(poll)) = current::with(self.engine, (), here) {
                return poll.map(|answer| self.finish(answer));
            }
            // It has been carried off its shard, by its actor's move or to another executor.
            let (slot, sender) = AnswerSlot::of_call(self.engine, call);
            submit(self.engine, port.shard(), move |core| sender.follow(core, call));
            *self.wait = Source::AnswerSlot(port.shard() as u32, slot);
        }
        #[cfg(feature = "testkit")]
        if let Source::AnswerSlot(_, slot) = &*self.wait
            && let Some(driver) = driving::driver_of(self.engine)
        {
            driver.on_poll(slot.is_filled(), cx.waker());
        }
        match &mut *self.wait {
            Source::AnswerSlot(_, slot) => slot.poll(cx.waker()).map(|answer| self.finish(answer)),
            Source::Failed(failed) => {
                failed.heard = true;
                Poll::Ready(Err(failed.error.clone()))
            }
            _ => Poll::Ready(Err(Error::OutcomeUnknown)),
        }
    }

    fn finish(&mut self, answer: Answer) -> Result<T, Error> {
        let wait = std::mem::replace(&mut *self.wait, Source::Done);
        let preset = self.preset.take();
        let value = answer?;
        match preset {
            Some(preset) => Ok(preset),
            None => value.take().or_else(|foreign| self.decode(foreign, wait)),
        }
    }

    /// A reply from another node is decoded here, where its type is known.
    #[cold]
    fn decode(&self, value: Value, wait: Source) -> Result<T, Error> {
        let schema = match wait {
            Source::AnswerSlot(_, slot) => slot.schema.get().cloned(),
            _ => schema_of(self.engine),
        };
        let schema = schema.ok_or(Error::OutcomeUnknown)?;
        let codec = schema.replies.get(&TypeId::of::<T>());
        let decoded = match (codec, value.take()) {
            (Some(codec), Ok(Encoded(bytes))) => codec.read(bytes, self.engine),
            _ => Err(Error::unknown_type_named(std::any::type_name::<T>())),
        };
        let decoded = decoded.and_then(|value| {
            value.take().map_err(|_| Error::unknown_type_named(std::any::type_name::<T>()))
        });
        decoded.map_err(|error| {
            Error::HandlerFailed(format!("its reply cannot be read: {error}").into())
        })
    }
}

/// Is called exactly once, even if the engine ends first.
struct Callback<T: Send + 'static, F: FnOnce(Result<T, Error>)>(Option<F>, Pending<T>);

impl<T: Send + 'static, F: FnOnce(Result<T, Error>)> Callback<T, F> {
    async fn run(mut self) {
        let result = (&mut self.1).await;
        if let Some(callback) = self.0.take() {
            callback(result);
        }
    }
}

impl<T: Send + 'static, F: FnOnce(Result<T, Error>)> Drop for Callback<T, F> {
    fn drop(&mut self) {
        if let Some(callback) = self.0.take() {
            let known = futures_util::FutureExt::now_or_never(&mut self.1);
            crate::protocol::guarded(|| callback(known.unwrap_or(Err(Error::OutcomeUnknown)))).ok();
        }
    }
}

impl<T: Send + 'static> Future for Pending<T> {
    type Output = Result<T, Error>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = &mut *self;
        match *this.wait {
            Source::Done if let Some(preset) = this.preset.take() => {
                return Poll::Ready(Ok(preset));
            }
            Source::Call(port, call) => {
                let shard = current::any().filter(|shard| shard.engine == this.engine);
                if let Some(shard) = &shard {
                    run_callee(&shard.core, cx.waker());
                }
                if let Some(shard) = &shard
                    && let Ok(mut core) = shard.core.try_borrow_mut()
                    && core.env.port == port
                    && let Some(poll) = core.poll_reply(call, cx.waker())
                {
                    // What it replaces owns nothing.
                    poll.is_ready().then(|| self.wait = ManuallyDrop::new(Source::Done));
                    return poll.map(Ok);
                }
            }
            _ => {}
        }
        self.poll_slowly(cx)
    }
}

impl<T> Unpin for Pending<T> {}

impl<T> Drop for Pending<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if !matches!(*self.wait, Source::Done) {
            self.give_up();
        }
    }
}
