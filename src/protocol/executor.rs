//! Runs users' code. The shard's state is never borrowed meanwhile, so that code can use it.

use super::core::{NOBODY, Ready};
use super::life::{Event, Failure, Status, Step};
use super::tasks::{Body, Job};
use super::{Caller, Core, Envelope, Handled, Key, Make, Order, Run, Turn, Work};
use crate::Error;
use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

/// Messages that one actor handles before the next has its turn.
const BATCH: usize = 32;

type Held<'a> = RefMut<'a, Core>;

/// Runs `code`, and turns a panic into its message.
#[inline(always)]
pub fn guarded<T>(code: impl FnOnce() -> T) -> Result<T, Arc<str>> {
    catch_unwind(AssertUnwindSafe(code)).map_err(describe_panic)
}

#[cold]
pub fn describe_panic(panic: Box<dyn Any + Send>) -> Arc<str> {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    let text = text.unwrap_or("it panicked").into();
    // The payload is the user's too. So is that of a second panic, which is why it is not dropped.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
    text
}

/// Does about `budget` units of work, fewer if it runs out, and returns how many.
pub fn run(cell: &RefCell<Core>, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    let mut done = 0;
    while done < budget {
        if core.chores {
            drop(core);
            done += do_chores(cell);
            core = cell.borrow_mut();
        }
        match core.ready.pop_front() {
            Some(Ready::Actor(slot)) => core = run_actor(cell, core, slot, budget, &mut done),
            Some(Ready::Task(index)) => {
                done += 1;
                if let Some(key) = core.tasks.table.key_at(index) {
                    core = poll_task(cell, core, key);
                }
            }
            None if core.chores => {}
            None => break,
        }
    }
    done
}

/// Takes only what is waiting now, so that chores which cause chores cannot hold the shard.
fn do_chores(cell: &RefCell<Core>) -> usize {
    let mut core = cell.borrow_mut();
    core.chores = false;
    let port = core.port;
    let packets = core.outbox(port.shard()).len();
    for _ in 0..packets {
        let packet = core.outbox(port.shard()).pop_front().expect("counted above");
        core.receive(port, packet);
    }
    let effects = core.effects.len();
    for _ in 0..effects {
        let effect = core.effects.pop_front().expect("counted above");
        drop(core);
        let panicked = guarded(effect).is_err();
        core = cell.borrow_mut();
        core.counters.panics += u64::from(panicked);
    }
    packets + effects
}

/// Runs a batch of plain handlers, which is the hot path. Anything else ends the batch.
#[inline(always)]
fn run_actor<'a>(
    cell: &'a RefCell<Core>,
    mut core: Held<'a>,
    slot: u32,
    budget: usize,
    done: &mut usize,
) -> Held<'a> {
    let mut turn = core.enter(slot);
    let mut state = core.actors[slot].state.take();
    let limit = budget.min(*done + BATCH);
    let mut other = None;
    let mut panic = None;
    while let Some((envelope, open)) = core.next_envelope(slot) {
        *done += 1;
        let (Run::Plain(handle), true, Some(actor)) =
            (envelope.parcel.meta().run, open, &mut state)
        else {
            other = Some(envelope);
            break;
        };
        turn.caller = envelope.caller;
        drop(core);
        let result = guarded(|| handle(&mut **actor, envelope.parcel, &turn));
        core = cell.borrow_mut();
        match result {
            Ok(Handled::Decoded(parcel)) => {
                other = Some(Envelope { parcel, caller: turn.caller });
                break;
            }
            Ok(handled) => core.on_handled(&turn, handled, &**actor),
            Err(message) => {
                panic = Some(message);
                break;
            }
        }
        if *done >= limit {
            break;
        }
    }
    core.actors[slot].state = state;
    if let Some(message) = panic {
        core.counters.handled += 1;
        core = recover(cell, core, slot, turn.caller, message);
    } else if let Some(envelope) = other {
        return run_other(cell, core, slot, envelope);
    }
    core.leave(slot);
    core
}

/// Handles one order, async message or refused message, and ends the actor's run.
#[inline(never)]
fn run_other<'a>(
    cell: &'a RefCell<Core>,
    mut core: Held<'a>,
    slot: u32,
    envelope: Envelope,
) -> Held<'a> {
    let caller = envelope.caller;
    let turn = Turn { caller, ..core.turn(slot) };
    let step = match envelope.parcel.take::<Order>() {
        Ok(order) => core.obey(slot, order, caller),
        Err(parcel) if core.actors[slot].mailbox_closed => {
            core.fail(turn.id, Envelope { parcel, caller }, Error::NoMailbox(turn.id));
            Step::Done
        }
        Err(parcel) => Step::Handle(parcel),
    };
    let mut core = match step {
        Step::Done => core,
        Step::Start(make) => return start(cell, core, slot, make, caller),
        Step::Stop(reason) => {
            let work = core.take_state(slot).stop(reason, &turn);
            return suspend(cell, core, slot, work, Job::Stop, None);
        }
        Step::Tell(event) => tell(cell, core, slot, event),
        Step::Handle(parcel) => {
            let mut state = core.take_state(slot);
            match parcel.meta().run {
                Run::Async(begin) => match begin(state, parcel, &turn) {
                    Ok(work) => {
                        core.counters.handled += 1;
                        return suspend(cell, core, slot, work, Job::Message, caller);
                    }
                    Err((state, parcel)) => {
                        core.on_handled(&turn, Handled::WrongType(parcel), &*state);
                        core.actors[slot].state = Some(state);
                        core
                    }
                },
                Run::Plain(handle) => {
                    drop(core);
                    let result = guarded(|| handle(&mut *state, parcel, &turn));
                    let mut core = cell.borrow_mut();
                    let result = result.map(|handled| core.on_handled(&turn, handled, &*state));
                    core.actors[slot].state = Some(state);
                    match result {
                        Ok(()) => core,
                        Err(message) => {
                            core.counters.handled += 1;
                            recover(cell, core, slot, caller, message)
                        }
                    }
                }
                Run::Order => unreachable!("an order is obeyed above"),
            }
        }
    };
    core.leave(slot);
    core
}

fn tell<'a>(cell: &'a RefCell<Core>, mut core: Held<'a>, slot: u32, event: Event) -> Held<'a> {
    let (mut state, turn) = (core.take_state(slot), core.turn(slot));
    drop(core);
    let result = guarded(|| state.tell(event, &turn));
    let mut core = cell.borrow_mut();
    core.actors[slot].state = Some(state);
    match result {
        Ok(()) => core,
        Err(message) => recover(cell, core, slot, None, message),
    }
}

fn start<'a>(
    cell: &'a RefCell<Core>,
    mut core: Held<'a>,
    slot: u32,
    make: Option<Make>,
    caller: Option<Caller>,
) -> Held<'a> {
    let turn = core.turn(slot);
    let Some(make) = make else {
        let work = core.take_state(slot).start(&turn);
        return suspend(cell, core, slot, work, Job::Restart, caller);
    };
    drop(core);
    let made = guarded(make);
    let mut core = cell.borrow_mut();
    match made {
        Ok(state) => suspend(cell, core, slot, state.start(&turn), Job::Start, caller),
        Err(message) => {
            core.counters.panics += 1;
            core.fail_start(slot, caller, message);
            core.leave(slot);
            core
        }
    }
}

/// Fails the call, if any, and applies the actor's policy for a panic.
#[cold]
fn recover<'a>(
    cell: &'a RefCell<Core>,
    mut core: Held<'a>,
    slot: u32,
    caller: Option<Caller>,
    message: Arc<str>,
) -> Held<'a> {
    core.counters.panics += 1;
    core.acknowledge(caller, Err(Error::HandlerFailed(message)));
    if core.supervise(slot) {
        let mut state = core.take_state(slot);
        drop(core);
        let rebuilt = guarded(|| state.rebuild()).is_ok();
        core = cell.borrow_mut();
        core.actors[slot].state = Some(state);
        core.restart(slot, rebuilt);
    }
    core
}

fn suspend<'a>(
    cell: &'a RefCell<Core>,
    mut core: Held<'a>,
    slot: u32,
    work: Work,
    job: Job,
    caller: Option<Caller>,
) -> Held<'a> {
    let key = core.tasks.insert(Body::Actor(work), Some((slot, job)), caller);
    core.actors[slot].status = Status::Suspended(key.index);
    core.leave(slot);
    poll_task(cell, core, key)
}

fn poll_task<'a>(cell: &'a RefCell<Core>, mut core: Held<'a>, key: Key) -> Held<'a> {
    let task = &mut core.tasks.table[key.index];
    task.queued = false;
    let (mut body, owner, caller) = (task.body.take(), task.owner, task.caller);
    if let Some((slot, _)) = owner {
        core.attribute_to(slot);
    }
    let waker = core.tasks.begin_poll(key);
    drop(core);

    let mut context = Context::from_waker(&waker);
    let mut finished = None;
    let pending = match body.as_mut().expect("a task is polled by one caller at a time") {
        // An actor's work catches its own panics, so that the state comes back.
        Body::Actor(work) => work.as_mut().poll(&mut context).map(|end| finished = Some(end)),
        Body::Detached(future) => {
            guarded(|| future.as_mut().poll(&mut context)).unwrap_or(Poll::Ready(()))
        }
    };
    let body = body.filter(|_| pending.is_pending());

    let mut core = cell.borrow_mut();
    core.tasks.end_poll(key, waker);
    match (core.tasks.table.get_mut(key), body) {
        (Some(task), Some(body)) => task.body = Some(body),
        (None, Some(cancelled)) => core.defer(|| drop(cancelled)),
        (_, None) => drop(core.tasks.table.remove(key)),
    }
    let Some((slot, job)) = owner else { return core };
    if let Some((state, result)) = finished {
        core.actors[slot].state = Some(state);
        core.actors[slot].status = Status::Running;
        core.touch(slot);
        match (job, result) {
            (Job::Message, Ok(value)) => {
                if let Some(caller) = caller {
                    core.reply(caller, Ok(value));
                }
            }
            (Job::Start | Job::Restart, Ok(_)) => core.on_started(slot, caller),
            (Job::Message | Job::Restart, Err(Failure::Panicked(text) | Failure::Failed(text))) => {
                core = recover(cell, core, slot, caller, text);
            }
            (Job::Start, Err(failure)) => {
                let text = core.count(failure);
                core.fail_start(slot, caller, text);
            }
            (Job::Stop, result) => {
                let failure = result.err().map(|failure| core.count(failure));
                core.on_stop_hook_ended(slot, failure);
            }
        }
    }
    core.leave(slot);
    core
}

impl Core {
    #[inline(always)]
    fn enter(&mut self, slot: u32) -> Turn {
        self.actors[slot].status = Status::Running;
        self.attribute_to(slot);
        self.turn(slot)
    }

    /// From here to `leave`, whatever is sent counts as this actor's.
    #[inline(always)]
    fn attribute_to(&mut self, slot: u32) {
        (self.current, self.written) = (slot, 0);
        self.last_run.store(self.actors[slot].id.get(), Relaxed);
    }

    #[inline(always)]
    fn turn(&self, slot: u32) -> Turn {
        Turn { engine: self.setup.engine, id: self.actors[slot].id, caller: None }
    }

    #[inline(always)]
    fn leave(&mut self, slot: u32) {
        self.current = NOBODY;
        let actor = &mut self.actors[slot];
        actor.written |= self.written;
        match actor.status {
            Status::Running if self.written & self.congested != 0 => self.throttle(slot),
            Status::Running => self.resume(slot),
            Status::Frozen => self.advance_flush(slot),
            _ => {}
        }
    }

    #[cold]
    fn throttle(&mut self, slot: u32) {
        self.note("an actor paused for a full link");
        self.actors[slot].status = Status::Paused;
        self.throttled.push((slot, self.written));
    }

    #[inline(always)]
    fn on_handled(&mut self, turn: &Turn, handled: Handled, state: &dyn super::State) {
        match (handled, turn.caller) {
            (Handled::WrongType(parcel), caller) => {
                let error = Error::WrongType { id: turn.id, actual: state.type_name() };
                return self.fail(turn.id, Envelope { parcel, caller }, error);
            }
            (Handled::Reply(value), Some(caller)) => self.reply(caller, Ok(value)),
            _ => {}
        }
        self.counters.handled += 1;
    }

    fn count(&mut self, failure: Failure) -> Arc<str> {
        self.counters.panics += u64::from(matches!(failure, Failure::Panicked(_)));
        let (Failure::Panicked(text) | Failure::Failed(text)) = failure;
        text
    }
}
