//! Runs users' code. The shard's state is never borrowed meanwhile, so that code can use it.

use super::Core;

use super::polling::suspend;
use crate::Error;
use crate::protocol::data::{
    Caller, Envelope, Make, Mismatch, Notification, Parcel, Ready, Run, RunInfo, State, TaskKind,
    Value, What, guarded,
};
use crate::protocol::env::Incident;
use crate::protocol::link::Refused;
use crate::protocol::parts::actors::Step;
use crate::wire::Refusal;
use std::cell::{RefCell, RefMut};
use std::sync::Arc;

pub(super) type CoreMut<'a> = RefMut<'a, Core>;

/// Does about `budget` units of work, fewer if it runs out, and returns how many.
pub fn run(cell: &RefCell<Core>, budget: usize) -> usize {
    let mut done = 0;
    while done < budget {
        let mut core = cell.borrow_mut();
        if core.env.has_deferred {
            drop(core);
            done += run_deferred(cell);
            core = cell.borrow_mut();
        }
        match core.env.ready.pop() {
            Some(Ready { run, index, .. }) => {
                core.actors.prefetch_ready(&core.env);
                drop(core);
                done += run(cell, index, budget.saturating_sub(done));
            }
            None if core.env.has_deferred => {}
            None => break,
        }
    }
    done
}

/// Takes the place of [`run`] while the node may not act. Requests still end and their callbacks
/// run, and the actors wait.
#[cold]
pub fn run_without_actors(cell: &RefCell<Core>) -> usize {
    let mut done = if cell.borrow().env.has_deferred { run_deferred(cell) } else { 0 };
    let waiting = cell.borrow().env.ready.len();
    for _ in 0..waiting {
        let mut core = cell.borrow_mut();
        let Some(ready @ Ready { run, index, what }) = core.env.ready.pop() else { break };
        if what == What::Task && core.tasks.is_detached(index) {
            drop(core);
            // This budget leaves none for a callee.
            done += run(cell, index, 1);
        } else {
            core.env.parked.push(ready);
        }
    }
    done
}

/// Takes only what is waiting now, so that work which causes more work cannot hold the shard.
#[inline(never)]
fn run_deferred(cell: &RefCell<Core>) -> usize {
    let mut core = cell.borrow_mut();
    core.env.has_deferred = false;
    core.env.heartbeat.name_nobody();
    let port = core.env.port;
    let packets = core.env.outbox(port.shard()).len();
    for _ in 0..packets {
        let packet = core.env.outbox(port.shard()).pop().expect("counted above");
        core.receive(port, packet);
    }
    // With the shard borrowed, so that what the hook sends takes the way in from outside, where it is
    // known as the hook's.
    let letters = core.env.dead_letters.len();
    for letter in std::mem::take(&mut core.env.dead_letters) {
        let result = guarded(|| letter.report(&core.env.setup, core.env.now)).flatten();
        core.count_stray_panic(result);
    }
    let effects = core.env.effects.len();
    for _ in 0..effects {
        let effect = core.env.effects.pop_front().expect("counted above");
        drop(core);
        let result = guarded(effect);
        core = cell.borrow_mut();
        core.count_stray_panic(result);
    }
    packets + letters + effects
}

/// Runs an actor whatever its next message is.
pub(super) fn run_actor(cell: &RefCell<Core>, slot: u32, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    let Some(serve) = core.actors.open(slot).plain_runner() else {
        return run_other(cell, core, slot);
    };
    drop(core);
    serve(cell, slot, budget)
}

/// Handles one order, async message or refused message. Returns the units of work done, like the
/// functions that it calls.
#[inline(never)]
pub(super) fn run_other<'a>(cell: &'a RefCell<Core>, mut core: CoreMut<'a>, slot: u32) -> usize {
    let this = &mut *core;
    let Some((step, caller)) = this.actors.next_step(&mut this.env, slot) else { return 1 };
    this.settle();
    let turn = RunInfo { caller, ..this.turn(slot) };
    match step {
        Step::Done => {}
        Step::Start(make) => return start(cell, core, slot, make, caller),
        Step::Stop(reason) => {
            let work = core.take_state(slot).stop(reason, &turn);
            return suspend(cell, core, slot, work, TaskKind::Stop, None);
        }
        Step::Tell(event) => core = tell(cell, core, slot, event),
        Step::Handle(parcel, job) => return handle(cell, core, slot, parcel, job, &turn),
    }
    core.leave(slot);
    1
}

fn handle(
    cell: &RefCell<Core>,
    mut core: CoreMut<'_>,
    slot: u32,
    parcel: Parcel,
    job: TaskKind,
    turn: &RunInfo,
) -> usize {
    let caller = turn.caller;
    match parcel.meta().run {
        Run::Plain(serve) => {
            core.actors.open(slot).put_first(Envelope { parcel, caller });
            drop(core);
            serve(cell, slot, 1)
        }
        Run::Async(begin) => match begin(core.take_state(slot), parcel, turn) {
            Ok(work) => {
                core.env.counters.handled += 1;
                suspend(cell, core, slot, work, job, caller)
            }
            Err((state, Mismatch::Type(parcel))) => {
                core.refuse_type(slot, state, Envelope { parcel, caller })
            }
            Err((state, Mismatch::Payload(refusal))) => {
                core.actors.open(slot).put_state(state);
                core.refuse_payload(caller, refusal);
                core.leave(slot);
                1
            }
        },
        Run::Order => unreachable!("an order is obeyed, not handled"),
    }
}

fn tell<'a>(
    cell: &'a RefCell<Core>,
    mut core: CoreMut<'a>,
    slot: u32,
    event: Notification,
) -> CoreMut<'a> {
    let (mut state, turn) = (core.take_state(slot), core.turn(slot));
    let earlier_orders =
        matches!(event, Notification::MoveFailed(_)).then(|| core.actors.own_orders(slot));
    drop(core);
    let result = guarded(|| state.tell(event, &turn));
    let mut core = cell.borrow_mut();
    core.actors.open(slot).put_state(state);
    let this = &mut *core;
    earlier_orders
        .into_iter()
        .for_each(|count| this.actors.put_moves_behind_mailbox(&mut this.env, slot, count));
    match result {
        Ok(()) => core,
        Err(message) => recover(cell, core, slot, None, message),
    }
}

fn start<'a>(
    cell: &'a RefCell<Core>,
    mut core: CoreMut<'a>,
    slot: u32,
    make: Option<Make>,
    caller: Option<Caller>,
) -> usize {
    let turn = core.turn(slot);
    let Some(make) = make else {
        let work = core.take_state(slot).start(&turn);
        return suspend(cell, core, slot, work, TaskKind::Restart, caller);
    };
    drop(core);
    let made = guarded(make);
    let mut core = cell.borrow_mut();
    let this = &mut *core;
    match made {
        Ok(state) => {
            this.actors.note_type(&this.env, slot, &*state);
            suspend(cell, core, slot, state.start(&turn), TaskKind::Start, caller)
        }
        Err(message) => {
            this.env.counters.panics += 1;
            this.actors.fail_start(&mut this.env, slot, caller, message);
            this.leave(slot);
            1
        }
    }
}

/// Fails the call, if any, and applies the actor's policy for a panic.
#[cold]
pub(super) fn recover<'a>(
    cell: &'a RefCell<Core>,
    mut core: CoreMut<'a>,
    slot: u32,
    caller: Option<Caller>,
    message: Arc<str>,
) -> CoreMut<'a> {
    let this = &mut *core;
    let restarts = this.actors.on_panic(&mut this.env, slot, caller, message);
    this.settle();
    if restarts {
        let mut state = core.take_state(slot);
        drop(core);
        let rebuilt = guarded(|| state.rebuild()).is_ok();
        core = cell.borrow_mut();
        core.actors.open(slot).put_state(state);
        let this = &mut *core;
        this.actors.restart(&mut this.env, slot, rebuilt);
    }
    core
}

impl Core {
    fn turn(&self, slot: u32) -> RunInfo {
        RunInfo { engine: self.env.setup.engine, id: self.actors.id(slot), caller: None }
    }

    fn take_state(&mut self, slot: u32) -> Box<dyn State> {
        self.actors.open(slot).take_state()
    }

    /// Ends an actor's run. Its events come first, so that its flush covers what they send.
    #[inline(never)]
    pub(super) fn leave(&mut self, slot: u32) {
        self.settle();
        if self.actors.leave(&mut self.env, slot) {
            self.advance_flush(slot);
        }
    }

    /// Answers or counts a client's payload that did not decode, and so reached no handler.
    #[cold]
    pub(super) fn refuse_payload(&mut self, caller: Option<Caller>, refusal: Refusal) {
        match caller {
            Some(to) => self.reply(to, Ok(Value::new(Refused(refusal)))),
            None => self.env.counters.bad_frames += 1,
        }
    }

    /// For users' code that belongs to no actor.
    pub(super) fn count_stray_panic(&mut self, result: Result<(), Arc<str>>) {
        if let Err(message) = result {
            self.env.counters.panics += 1;
            self.env.log(Incident::Panic("a callback"), &Error::HandlerFailed(message));
        }
    }

    /// Fails a message that was meant for another type of actor, and ends the run.
    #[cold]
    pub(super) fn refuse_type(
        &mut self,
        slot: u32,
        state: Box<dyn State>,
        envelope: Envelope,
    ) -> usize {
        let (id, actual) = (self.actors.id(slot), state.type_name());
        self.actors.open(slot).put_state(state);
        self.env.fail(id, envelope, Error::WrongType { id, actual });
        self.leave(slot);
        1
    }
}
