//! How a request reaches a shard from any thread, and how its answer comes back.

#[cfg(all(test, waypost_loom))]
mod loom;

use super::Pending;
use crate::Error;
use crate::hub::{Hub, Reply, current, find};
use crate::id::EngineId;
use crate::protocol::link::{Encoded, TypeTable};
use crate::protocol::{
    Answer, Awaits, Caller, Core, Durability, Incident, Key, Output, PhaseOrder, is_holding,
};
use crate::sync::{AtomicBool, AtomicWaker};
use parking_lot::Mutex;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

/// Opens a call and runs `step` with it: on this thread's shard, or else on the home shard of `key`.
#[inline(always)]
pub fn request<T>(
    engine: EngineId,
    key: u64,
    awaits: Awaits,
    step: impl FnOnce(&mut Core, Caller) + Send + 'static,
) -> Pending<T> {
    request_at(engine, move |hub| hub.home(key), awaits, step)
}

/// The same, with another shard for outside threads.
#[inline(always)]
pub fn request_at<T, F: FnOnce(&mut Core, Caller) + Send + 'static>(
    engine: EngineId,
    shard: impl FnOnce(&Hub) -> usize,
    awaits: Awaits,
    step: F,
) -> Pending<T> {
    // A refused step is handed out, so that what it owns is not dropped inside the protocol.
    let opened = current::with(
        engine,
        step,
        #[inline(always)]
        |core, step| match core.open_call(awaits) {
            Ok(caller)
                if matches!(awaits, Awaits::Actor(_) | Awaits::Other) && is_holding(core) =>
            {
                hold(core, caller, step);
                Ok(caller)
            }
            Ok(caller) => {
                step(core, caller);
                Ok(caller)
            }
            Err(error) => Err((error, step)),
        },
    );
    match opened {
        Ok(Ok(caller)) => Pending::on_call(engine, caller),
        Ok(Err((error, _))) => Pending::ready(engine, Err(error)),
        Err(step) => from_outside(engine, shard, awaits, step).unpacked(),
    }
}

#[inline(never)]
fn hold(core: &mut Core, caller: Caller, step: impl FnOnce(&mut Core, Caller) + Send + 'static) {
    Durability(core).hold_own(Output::Request(caller, Box::new(move |core| step(core, caller))));
}

/// For what an actor asks of its own shard. No commit holds it up, since it is no output.
pub fn request_at_once<T>(
    engine: EngineId,
    awaits: Awaits,
    step: impl FnOnce(&mut Core, Caller),
) -> Pending<T> {
    let open = |core: &mut Core, ()| core.open_call(awaits).inspect(|&caller| step(core, caller));
    match current::with(engine, (), open).unwrap_or(Err(Error::ShuttingDown)) {
        Ok(caller) => Pending::on_call(engine, caller),
        Err(error) => Pending::ready(engine, Err(error)),
    }
}

#[inline(never)]
fn from_outside<T>(
    engine: EngineId,
    shard: impl FnOnce(&Hub) -> usize,
    awaits: Awaits,
    step: impl FnOnce(&mut Core, Caller) + Send + 'static,
) -> Pending<T> {
    let admitted = find(engine).and_then(|hub| {
        let shard = shard(&hub);
        hub.admit(shard, hub.setup.config.inbox).map(|()| (hub, shard))
    });
    match admitted {
        Ok((hub, shard)) => control(&hub, shard, awaits, step),
        Err(error) => Pending::ready(engine, Err(error)),
    }
}

/// A request through the inbox of one shard, past its limit and during a shutdown.
pub fn control<T>(
    hub: &Hub,
    shard: usize,
    awaits: Awaits,
    step: impl FnOnce(&mut Core, Caller) + Send + 'static,
) -> Pending<T> {
    let (slot, sender) = AnswerSlot::new((awaits != Awaits::Control).then_some(hub.setup.engine));
    let run = move |core: &mut Core| match core.open_call(awaits) {
        Ok(caller) => {
            sender.follow(core, caller.call);
            step(core, caller);
        }
        Err(error) => core.env.defer(|| {
            sender.fill(Err(error));
            drop(step);
        }),
    };
    hub.run_on(shard, run);
    Pending::on_slot(hub.setup.engine, shard, slot)
}

/// Each result is ready when that shard has finished the phase of the shutdown.
pub fn enter_phase(hub: &Hub, order: PhaseOrder) -> Vec<Pending<()>> {
    hub.begin_phase(order.phase);
    let enter = move |core: &mut Core, owner| core.enter_phase(order, owner);
    (0..hub.shards.len()).map(|shard| control(hub, shard, Awaits::Control, enter)).collect()
}

/// A request that no shard holds, and the way for any thread to answer it.
pub fn off_the_shards<T>(engine: EngineId) -> (Pending<T>, Reply) {
    let (slot, sender) = AnswerSlot::new(None);
    (Pending::on_slot(engine, 0, slot), Box::new(|answer| sender.fill(answer)))
}

/// Runs `step` on one shard: at once if this thread is that shard.
#[inline]
pub fn on_shard<F: FnOnce(&mut Core) + Send + 'static>(engine: EngineId, shard: usize, step: F) {
    let here = |core: &mut Core, step: F| {
        if core.env.port.shard() != shard {
            return Err(step);
        }
        step(core);
        Ok(())
    };
    if let Err(step) = current::with(engine, step, here).flatten() {
        submit(engine, shard, step);
    }
}

/// Runs `step` on this thread's shard, or else on `shard`.
#[inline]
pub fn here_or<F: FnOnce(&mut Core) + Send + 'static>(
    engine: EngineId,
    shard: impl FnOnce(&Hub) -> usize,
    step: F,
) {
    if let Err(step) = current::with(engine, step, |core, step| step(core))
        && let Ok(hub) = find(engine)
    {
        hub.run_on(shard(&hub), step);
    }
}

pub fn submit(engine: EngineId, shard: usize, step: impl FnOnce(&mut Core) + Send + 'static) {
    if let Ok(hub) = find(engine) {
        hub.run_on(shard, step);
    }
}

/// Where an answer arrives for another thread.
pub struct AnswerSlot {
    /// Whose log hears of an error that nobody has taken.
    engine: Option<EngineId>,
    call: OnceLock<Key>,
    /// Never contended: the shard locks it only before `filled`, and the waiter only after.
    answer: Mutex<Option<Answer>>,
    /// Comes with a reply from another node, which may be read after the engine has ended.
    pub schema: OnceLock<Arc<TypeTable>>,
    filled: AtomicBool,
    waker: AtomicWaker,
}

/// Brings the answer. If it is dropped instead, the waiter hears that the shard has ended.
pub struct AnswerSender(Arc<AnswerSlot>);

impl AnswerSlot {
    pub fn new(engine: Option<EngineId>) -> (Arc<Self>, AnswerSender) {
        let (call, answer, schema, filled, waker) = Default::default();
        let slot = Arc::new(Self { engine, call, answer, schema, filled, waker });
        (slot.clone(), AnswerSender(slot))
    }

    /// For a request that has already been made, so that its loss is not taken for a refusal.
    pub fn of_call(engine: EngineId, call: Key) -> (Arc<Self>, AnswerSender) {
        let (slot, sender) = Self::new(Some(engine));
        slot.call.get_or_init(|| call);
        (slot, sender)
    }

    pub fn call(&self) -> Option<Key> {
        self.call.get().copied()
    }

    pub fn is_filled(&self) -> bool {
        self.filled.load(Ordering::Acquire)
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Answer> {
        self.waker.register(waker);
        if !self.is_filled() {
            return Poll::Pending;
        }
        let lost =
            || if self.call().is_some() { Error::OutcomeUnknown } else { Error::ShuttingDown };
        Poll::Ready(self.answer.lock().take().unwrap_or_else(|| Err(lost())))
    }
}

impl Drop for AnswerSlot {
    fn drop(&mut self) {
        if let (Some(engine), Some(Err(error))) = (self.engine, self.answer.get_mut()) {
            log_unheard(engine, error);
        }
    }
}

pub fn schema_of(engine: EngineId) -> Option<Arc<TypeTable>> {
    Some(find(engine).ok()?.setup.node.as_ref()?.schema.clone())
}

#[cold]
pub fn log_unheard(engine: EngineId, error: &Error) {
    find(engine).into_iter().for_each(|hub| hub.log(Incident::UnheardFailure, error));
}

impl AnswerSender {
    /// Takes over the answer of an open call.
    pub fn follow(self, core: &mut Core, call: Key) {
        self.0.call.get_or_init(|| call);
        core.calls.redirect_call(&mut core.env, call, Box::new(|answer| self.fill(answer)));
    }

    pub fn fill(self, answer: Answer) {
        if answer.as_ref().is_ok_and(|value| value.get::<Encoded>().is_some())
            && let Some(schema) = self.0.engine.and_then(schema_of)
        {
            self.0.schema.get_or_init(|| schema);
        }
        *self.0.answer.lock() = Some(answer);
    }
}

impl Drop for AnswerSender {
    fn drop(&mut self) {
        self.0.filled.store(true, Ordering::Release);
        self.0.waker.wake();
    }
}
