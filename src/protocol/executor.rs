//! Runs users' code. The shard's state is never borrowed meanwhile, so that code can use it.

mod polling;
mod shortcut;

pub(super) use polling::poll_task;
pub use shortcut::run_callee;

use super::cluster::Refused;
use super::core::NOBODY;
use super::guarded;
use super::incidents::Incident;
use super::life::{Event, State, Status, Step};
use super::ready::{Ready, What};
use super::store::prefetch;
use super::tasks::Job;
use super::{Caller, Core, Envelope, Make, Order, Parcel, Run, Turn, Unfit, Value};
use crate::wire::Refusal;
use crate::{ActorId, Error};
use polling::suspend;
use std::cell::{RefCell, RefMut};
use std::sync::Arc;

pub(super) type CoreMut<'a> = RefMut<'a, Core>;

/// This many runs take about as long as a fetch from memory.
const LOOKAHEAD: usize = 2;

/// Does about `budget` units of work, fewer if it runs out, and returns how many.
pub fn run(cell: &RefCell<Core>, budget: usize) -> usize {
    let mut done = 0;
    while done < budget {
        let mut core = cell.borrow_mut();
        if core.chores {
            drop(core);
            done += do_chores(cell);
            core = cell.borrow_mut();
        }
        match core.ready.pop() {
            Some(Ready { run, index, .. }) => {
                core.prefetch_ready();
                drop(core);
                done += run(cell, index, budget.saturating_sub(done));
            }
            None if core.chores => {}
            None => break,
        }
    }
    done
}

/// Takes the place of [`run`] while the node may not act. Requests still end and their callbacks
/// run, and the actors wait.
#[cold]
pub fn run_without_actors(cell: &RefCell<Core>) -> usize {
    let mut done = if cell.borrow().chores { do_chores(cell) } else { 0 };
    let waiting = cell.borrow().ready.len();
    for _ in 0..waiting {
        let mut core = cell.borrow_mut();
        let Some(ready @ Ready { run, index, what }) = core.ready.pop() else { break };
        if what == What::Task && core.tasks.table.at(index).is_none_or(|t| t.1.owner.is_none()) {
            drop(core);
            // This budget leaves none for a callee.
            done += run(cell, index, 1);
        } else {
            core.parked.push(ready);
        }
    }
    done
}

/// Takes only what is waiting now, so that chores which cause chores cannot hold the shard.
#[inline(never)]
fn do_chores(cell: &RefCell<Core>) -> usize {
    let mut core = cell.borrow_mut();
    core.chores = false;
    core.pulse.name_nobody();
    let port = core.port;
    let packets = core.outbox(port.shard()).len();
    for _ in 0..packets {
        let packet = core.outbox(port.shard()).pop().expect("counted above");
        core.receive(port, packet);
    }
    // With the shard borrowed, so that what the hook sends takes the way in from outside, where it is
    // known as the hook's.
    let letters = core.dead_letters.len();
    for letter in std::mem::take(&mut core.dead_letters) {
        let result = guarded(|| letter.report(&core.setup, core.now)).flatten();
        core.count_stray_panic(result);
    }
    let effects = core.effects.len();
    for _ in 0..effects {
        let effect = core.effects.pop_front().expect("counted above");
        drop(core);
        let result = guarded(effect);
        core = cell.borrow_mut();
        core.count_stray_panic(result);
    }
    packets + letters + effects
}

/// Runs an actor whatever its next message is.
pub(super) fn run_actor(cell: &RefCell<Core>, slot: u32, budget: usize) -> usize {
    let core = cell.borrow_mut();
    if let Some(next) = core.mail.front(&core.actors[slot].mailbox)
        && let Run::Plain(serve) = next.parcel.meta().run
    {
        drop(core);
        return serve(cell, slot, budget);
    }
    run_other(cell, core, slot)
}

/// Handles one order, async message or refused message. Returns the units of work done, like the
/// functions that it calls.
#[inline(never)]
pub(super) fn run_other<'a>(cell: &'a RefCell<Core>, mut core: CoreMut<'a>, slot: u32) -> usize {
    if core.actors[slot].special {
        core.prepare_special(slot);
        if core.hold_mailbox(slot) {
            return 1;
        }
    }
    core.actors[slot].status = Status::Running;
    let id = core.actors[slot].id;
    core.attribute_to(slot, id);
    let Some(Envelope { parcel, caller }) = core.next_envelope(slot) else {
        core.leave(slot);
        return 1;
    };
    let turn = Turn { caller, ..core.turn(slot) };
    let step = match parcel.take::<Order>() {
        Ok(order) => core.obey(slot, order, caller),
        Err(parcel) if core.actors[slot].mailbox_closed => {
            core.fail(turn.id, Envelope { parcel, caller }, Error::NoMailbox(turn.id));
            Step::Done
        }
        Err(parcel) => Step::Handle(parcel, Job::Message),
    };
    match step {
        Step::Done => {}
        Step::Start(make) => return start(cell, core, slot, make, caller),
        Step::Stop(reason) => {
            let work = core.take_state(slot).stop(reason, &turn);
            return suspend(cell, core, slot, work, Job::Stop, None);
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
    job: Job,
    turn: &Turn,
) -> usize {
    let (this, caller) = (&mut *core, turn.caller);
    match parcel.meta().run {
        Run::Plain(serve) => {
            this.mail.push_front(&mut this.actors[slot].mailbox, Envelope { parcel, caller });
            drop(core);
            serve(cell, slot, 1)
        }
        Run::Async(begin) => match begin(core.take_state(slot), parcel, turn) {
            Ok(work) => {
                core.counters.handled += 1;
                suspend(cell, core, slot, work, job, caller)
            }
            Err((state, Unfit::Type(parcel))) => {
                core.refuse_type(slot, state, Envelope { parcel, caller })
            }
            Err((state, Unfit::Payload(refusal))) => {
                core.actors[slot].state = Some(state);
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
    event: Event,
) -> CoreMut<'a> {
    let (mut state, turn) = (core.take_state(slot), core.turn(slot));
    let earlier_orders = matches!(event, Event::MoveFailed(_)).then(|| core.own_orders(slot));
    drop(core);
    let result = guarded(|| state.tell(event, &turn));
    let mut core = cell.borrow_mut();
    core.actors[slot].state = Some(state);
    earlier_orders.into_iter().for_each(|count| core.put_moves_behind_mailbox(slot, count));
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
        return suspend(cell, core, slot, work, Job::Restart, caller);
    };
    drop(core);
    let made = guarded(make);
    let mut core = cell.borrow_mut();
    match made {
        Ok(state) => {
            core.note_type(slot, &*state);
            suspend(cell, core, slot, state.start(&turn), Job::Start, caller)
        }
        Err(message) => {
            core.counters.panics += 1;
            core.fail_start(slot, caller, message);
            core.leave(slot);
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
    core.counters.panics += 1;
    let (actor, of) = (&core.actors[slot], core.actors[slot].type_name());
    let incident = if actor.is_restarting() { Incident::FailedStart } else { Incident::Panic };
    core.log_actor(incident(of), actor.id, &message);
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

impl Core {
    /// Fetches the slot of an actor that will soon run, and what an earlier such slot points to.
    #[inline(always)]
    fn prefetch_ready(&self) {
        if self.ready.len() > 2 * LOOKAHEAD
            && let (Some(near), Some(far)) =
                (self.ready.ahead(LOOKAHEAD), self.ready.ahead(2 * LOOKAHEAD))
        {
            self.actors.prefetch(far.index);
            if let Some(actor) = self.actors.peek(near.index) {
                self.mail.prefetch(&actor.mailbox);
                actor.state.as_deref().map(prefetch);
            }
        }
    }

    /// From here to `leave`, whatever is sent counts as this actor's.
    #[inline(always)]
    pub(super) fn attribute_to(&mut self, slot: u32, id: ActorId) {
        self.current = slot;
        self.written = 0;
        self.pulse.name(id);
    }

    fn turn(&self, slot: u32) -> Turn {
        Turn { engine: self.setup.engine, id: self.actors[slot].id, caller: None }
    }

    #[inline(never)]
    pub(super) fn leave(&mut self, slot: u32) {
        self.current = NOBODY;
        self.note_links(slot, self.written);
        match self.actors[slot].status {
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

    /// Answers or counts a client's payload that did not decode, and so reached no handler.
    #[cold]
    pub(super) fn refuse_payload(&mut self, caller: Option<Caller>, refusal: Refusal) {
        match caller {
            Some(to) => self.reply(to, Ok(Value::new(Refused(refusal)))),
            None => self.counters.bad_frames += 1,
        }
    }

    /// For users' code that belongs to no actor.
    fn count_stray_panic(&mut self, result: Result<(), Arc<str>>) {
        if let Err(message) = result {
            self.counters.panics += 1;
            self.log(Incident::Panic("a callback"), &Error::HandlerFailed(message));
        }
    }

    pub(super) fn unpark_actors(&mut self) {
        std::mem::take(&mut self.parked).into_iter().for_each(|ready| self.ready.push(|| ready));
    }

    /// Fails a message that was meant for another type of actor, and ends the run.
    #[cold]
    pub(super) fn refuse_type(
        &mut self,
        slot: u32,
        state: Box<dyn State>,
        envelope: Envelope,
    ) -> usize {
        let (id, actual) = (self.actors[slot].id, state.type_name());
        self.actors[slot].state = Some(state);
        self.fail(id, envelope, Error::WrongType { id, actual });
        self.leave(slot);
        1
    }
}
