//! The hot path: one actor's run through consecutive messages for one plain handler.
//!
//! It is compiled anew for each handler, so a message goes from its mailbox node to the handler, and
//! a reply to its place, without a copy or an indirect call between.

use super::core::NOBODY;
use super::executor::{recover, run_other};
use super::life::{State, Status};
use super::{Caller, Core, Envelope, Turn, guarded};
use crate::wire::Refusal;
use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

/// Messages that one actor handles before the next has its turn.
const BATCH: usize = 32;

/// Handles the first message in the mailbox, which must be an `In`, and then up to `budget` in all
/// of the same kind. Ends the actor's run, and returns how many it handled.
///
/// `handle` gives a reply only if its turn has a caller.
#[inline(always)]
pub fn serve<A: State, In: 'static, R: Send + 'static, E: Into<Refusal>>(
    cell: &RefCell<Core>,
    slot: u32,
    budget: usize,
    handle: impl Fn(&mut A, In, &Turn) -> Result<Option<R>, E> + Copy,
) -> usize {
    // Most runs are of one message, and would pay for setting up a loop.
    match run_batch::<false, _, _, _, _>(cell, slot, budget, handle) {
        Ok(done) => done,
        Err(More) => 1 + serve_more(cell, slot, budget.min(BATCH) - 1, handle),
    }
}

#[inline(never)]
fn serve_more<A: State, In: 'static, R: Send + 'static, E: Into<Refusal>>(
    cell: &RefCell<Core>,
    slot: u32,
    budget: usize,
    handle: impl Fn(&mut A, In, &Turn) -> Result<Option<R>, E>,
) -> usize {
    run_batch::<true, _, _, _, _>(cell, slot, budget, handle).unwrap_or(0)
}

/// The run has not ended, since the next message is for the same handler.
struct More;

#[inline(always)]
fn run_batch<const LOOP: bool, A: State, In: 'static, R: Send + 'static, E: Into<Refusal>>(
    cell: &RefCell<Core>,
    slot: u32,
    budget: usize,
    handle: impl Fn(&mut A, In, &Turn) -> Result<Option<R>, E>,
) -> Result<usize, More> {
    let mut core = cell.borrow_mut();
    let this = &mut *core;
    let mut actor = &mut this.actors[slot];
    // A running actor comes from `executor::handle`, which has made these checks.
    if !LOOP && actor.special && actor.status == Status::Ready {
        if !this.prepare_special(slot) {
            return Ok(run_other(cell, core, slot));
        }
        actor = &mut this.actors[slot];
    }
    let (engine, id) = (this.setup.engine, actor.id);
    actor.status = Status::Running;
    let mut state = actor.state.take().expect("a started actor has its state between runs");
    let Some(typed) = (&mut *state as &mut dyn Any).downcast_mut() else {
        let envelope = this.mail.pop(&mut actor.mailbox).expect("the caller saw it");
        this.attribute_to(slot, id);
        return Ok(this.refuse_type(slot, state, envelope));
    };
    let Envelope { parcel, mut caller } =
        this.mail.pop(&mut actor.mailbox).expect("the caller saw it");
    let kind = parcel.mark();
    let mut input = parcel.expect::<In>();
    if !LOOP {
        this.attribute_to(slot, id);
    }

    let mut done = 0;
    loop {
        drop(core);
        let result = match guarded(|| handle(typed, input, &Turn { engine, id, caller })) {
            Ok(result) => result,
            Err(panic) => {
                after_panic(cell, slot, state, caller, panic);
                return Ok(done + 1);
            }
        };
        core = cell.borrow_mut();
        let this = &mut *core;
        done += 1;
        match result {
            Ok(reply) => {
                this.counters.handled += 1;
                if let (Some(reply), Some(to)) = (reply, caller) {
                    this.reply_with(to, reply);
                }
            }
            Err(bad) => this.refuse_payload(caller, bad.into()),
        }

        let actor = &mut this.actors[slot];
        let more = !actor.mailbox.is_empty()
            && done < budget
            && !actor.special
            && this.mail.front(&actor.mailbox).is_some_and(|next| next.parcel.mark() == kind);
        if more && LOOP {
            let next = this.mail.pop(&mut actor.mailbox).expect("seen above");
            (caller, input) = (next.caller, next.parcel.expect());
            continue;
        }
        // The place is empty, so there is nothing to drop.
        std::mem::forget(actor.state.replace(state));
        if more {
            return Err(More);
        } else if let Ok(written) = u32::try_from(this.written)
            && this.written & this.congested == 0
        {
            // The usual case of `leave`, without a second look for the slot.
            this.current = NOBODY;
            actor.written |= written;
            actor.resume(slot, &mut this.ready);
        } else {
            this.leave(slot);
        }
        return Ok(done);
    }
}

#[cold]
fn after_panic(
    cell: &RefCell<Core>,
    slot: u32,
    state: Box<dyn State>,
    caller: Option<Caller>,
    panic: Arc<str>,
) {
    let mut core = cell.borrow_mut();
    core.counters.handled += 1;
    core.actors[slot].state = Some(state);
    recover(cell, core, slot, caller, panic).leave(slot);
}
