//! Runs hooks, orders, async handlers and callbacks. The shard's state is never borrowed meanwhile, so users' code can use it.

use super::{Core, Durability};

use crate::Error;
use crate::protocol::data::{
    Begun, Caller, Envelope, Make, Mismatch, Notification, Parcel, Ready, Run, RunInfo, State,
    TaskKind, What, guarded,
};
use crate::protocol::env::{Env, Incident};
use crate::protocol::parts::Step;
use std::cell::{RefCell, RefMut};
use std::sync::Arc;

/// The shard, borrowed for the run of the actor in `slot`.
pub(super) struct ActorRun<'a> {
    pub cell: &'a RefCell<Core>,
    pub core: RefMut<'a, Core>,
    pub slot: u32,
}

/// Takes the place of [`run`](super::run) while the node may not act. Requests still end and their callbacks
/// run, and the actors wait.
#[cold]
pub fn run_without_actors(cell: &RefCell<Core>) -> usize {
    let mut done = if cell.borrow().env.has_deferred { run_deferred(cell) } else { 0 };
    // One of those packets may have ended the reclaim, and nothing would unpark the actors again.
    if cell.borrow().env.may_run() {
        return done;
    }
    let waiting = cell.borrow().env.ready.len();
    for _ in 0..waiting {
        let mut core = cell.borrow_mut();
        let Some(ready @ Ready { run, index, what }) = core.env.ready.pop() else { break };
        if what == What::Session || (what == What::Task && core.tasks.is_detached(index)) {
            drop(core);
            // This budget leaves none for a callee.
            done += run(cell, index, 1);
        } else {
            core.env.parked.push(ready);
        }
    }
    cell.borrow_mut().unstage();
    done
}

/// Takes only what is waiting now, so that work which causes more work cannot hold the shard.
#[inline(never)]
pub(super) fn run_deferred(cell: &RefCell<Core>) -> usize {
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
        count_stray_panic(&mut core.env, result);
    }
    let effects = core.env.effects.len();
    for _ in 0..effects {
        let effect = core.env.effects.pop_front().expect("counted above");
        drop(core);
        let result = guarded(effect);
        core = cell.borrow_mut();
        count_stray_panic(&mut core.env, result);
    }
    packets + letters + effects
}

/// Runs an actor whatever its next message is.
pub(super) fn run_actor(cell: &RefCell<Core>, slot: u32, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    let Some(serve) = core.actors.open(slot).runner() else {
        return ActorRun { cell, core, slot }.step();
    };
    drop(core);
    serve(cell, slot, budget)
}

/// The methods that end the run return the units of work done.
impl ActorRun<'_> {
    /// Handles one order, async message or refused message.
    #[inline(never)]
    pub fn step(mut self) -> usize {
        // An idle stop must see them.
        let id = self.core.actors.id(self.slot);
        self.core.unstage_for(id);
        if self.is_durable() && !Durability(&mut self.core).begin_step(self.slot) {
            return 1;
        }
        let Core { env, actors, .. } = &mut *self.core;
        let Some((step, caller)) = actors.next_step(env, self.slot) else { return 1 };
        self.core.settle();
        match step {
            Step::Done => self.end(),
            Step::Start(make) => self.start(make, caller),
            Step::Stop(reason) => {
                let work = self.take_state().stop(reason, &self.info(caller));
                self.suspend(work, TaskKind::Stop, None)
            }
            Step::Tell(event) => self.tell(event).end(),
            Step::DurableTimer => match Durability(&mut self.core).fire_timer(self.slot) {
                Some(parcel) => self.handle(parcel, TaskKind::Message, None),
                None => self.end(),
            },
            Step::Handle(parcel, kind) => self.handle(parcel, kind, caller),
        }
    }

    pub fn end(mut self) -> usize {
        self.core.leave(self.slot);
        1
    }

    pub fn is_durable(&mut self) -> bool {
        self.core.actors.record(self.slot).is_some()
    }

    fn info(&self, caller: Option<Caller>) -> RunInfo {
        RunInfo { engine: self.core.env.setup.engine, id: self.core.actors.id(self.slot), caller }
    }

    fn take_state(&mut self) -> Box<dyn State> {
        self.core.actors.open(self.slot).take_state()
    }

    pub fn put_state(&mut self, state: Box<dyn State>) {
        self.core.actors.open(self.slot).put_state(state);
    }

    /// Lets go of the shard while the user's `code` runs.
    fn call_out<T>(self, code: impl FnOnce() -> T) -> (Self, Result<T, Arc<str>>) {
        let Self { cell, core, slot } = self;
        drop(core);
        let result = guarded(code);
        (Self { cell, core: cell.borrow_mut(), slot }, result)
    }

    fn handle(mut self, parcel: Parcel, kind: TaskKind, caller: Option<Caller>) -> usize {
        let begin = match parcel.meta().run {
            Run::Async(_, begin) => begin,
            Run::Plain(serve) => {
                self.core.actors.open(self.slot).put_first(Envelope { parcel, caller });
                drop(self.core);
                return serve(self.cell, self.slot, 1);
            }
            Run::Order => unreachable!("an order is obeyed, not handled"),
        };
        let begun = begin(self.take_state(), parcel, &self.info(caller));
        self.go_on(begun, kind, caller)
    }

    #[inline(always)]
    pub fn go_on(mut self, begun: Begun, kind: TaskKind, caller: Option<Caller>) -> usize {
        match begun {
            Ok(work) => {
                self.core.env.counters.handled += 1;
                self.poll_first(work, kind, caller)
            }
            Err((state, Mismatch::Type(parcel))) => self.refuse(state, Envelope { parcel, caller }),
            Err((state, Mismatch::Payload(refusal))) => {
                self.put_state(state);
                self.core.refuse_payload(caller, refusal);
                self.end()
            }
        }
    }

    /// Fails a message that was meant for another type of actor.
    #[cold]
    pub fn refuse(mut self, state: Box<dyn State>, envelope: Envelope) -> usize {
        let (id, actual) = (self.core.actors.id(self.slot), state.type_name());
        self.put_state(state);
        self.core.env.fail(id, envelope, Error::WrongType { id, actual });
        self.end()
    }

    fn tell(mut self, event: Notification) -> Self {
        let (mut state, info) = (self.take_state(), self.info(None));
        let failed_move = matches!(event, Notification::MoveFailed(_));
        let earlier_orders = self.core.actors.own_orders(self.slot);
        let (mut run, result) = self.call_out(|| state.tell(event, &info));
        run.put_state(state);
        if failed_move {
            let Core { env, actors, .. } = &mut *run.core;
            actors.put_moves_behind_mailbox(env, run.slot, earlier_orders);
        }
        if let Err(message) = result { run.recover(None, message) } else { run }
    }

    fn start(mut self, make: Option<Make>, caller: Option<Caller>) -> usize {
        let (info, slot) = (self.info(None), self.slot);
        let Some(make) = make else {
            let mut state = self.take_state();
            let Core { env, actors, .. } = &mut *self.core;
            if actors.record(slot).is_some_and(|record| std::mem::take(&mut record.needs_rebuild)) {
                let kind = env.setup.activation(info.id, actors.name(slot)).expect("it is durable");
                let fresh = (kind.make)(info.id, None);
                let old = std::mem::replace(&mut state, fresh);
                env.defer(|| drop(old));
            }
            let work = state.start(&info);
            return self.suspend(work, TaskKind::Restart, caller);
        };
        let (mut run, made) = self.call_out(make);
        let Core { env, actors, .. } = &mut *run.core;
        match made {
            Ok(state) => {
                actors.note_type(env, slot, &*state);
                run.suspend(state.start(&info), TaskKind::Start, caller)
            }
            Err(message) => {
                env.counters.panics += 1;
                actors.fail_start(env, slot, caller, message);
                run.end()
            }
        }
    }

    /// Fails the call, if any, and applies the actor's policy for a panic.
    #[cold]
    pub fn recover(mut self, caller: Option<Caller>, message: Arc<str>) -> Self {
        Durability(&mut self.core).roll_back(self.slot);
        let Core { env, actors, .. } = &mut *self.core;
        let restarts = actors.on_panic(env, self.slot, caller, message);
        self.core.settle();
        if !restarts {
            return self;
        }
        let Core { env, actors, .. } = &mut *self.core;
        if let Some(record) = actors.record(self.slot) {
            record.needs_rebuild = true;
            actors.restart(env, self.slot, true);
            return self;
        }
        let mut state = self.take_state();
        let (mut run, rebuilt) = self.call_out(|| state.rebuild());
        run.put_state(state);
        let Core { env, actors, .. } = &mut *run.core;
        actors.restart(env, run.slot, rebuilt.is_ok());
        run
    }
}

/// For users' code that belongs to no actor.
pub(super) fn count_stray_panic(env: &mut Env, result: Result<(), Arc<str>>) {
    if let Err(message) = result {
        env.counters.panics += 1;
        env.log(Incident::Panic("a callback"), &Error::HandlerFailed(message));
    }
}
