//! The hot path: the ready queue, and one actor's run through consecutive messages for one plain handler.
//!
//! The run is compiled anew for each handler, so a message goes from its mailbox node to the handler, and
//! a reply to its place, without a copy or an indirect call between.

use super::Core;
use super::run::{ActorRun, run_deferred};
use crate::protocol::data::{Caller, Envelope, Ready, RunInfo, State, What, guarded};
use crate::wire::Refusal;
use std::any::Any;
use std::cell::RefCell;
use std::sync::Arc;

/// Messages that one actor handles before the next has its turn.
const BATCH: usize = 32;

/// Does about `budget` units of work, fewer if it runs out, and returns how many.
pub fn run(cell: &RefCell<Core>, budget: usize) -> usize {
    cell.borrow_mut().slice = budget;
    let mut done = 0;
    while done < budget {
        let mut core = cell.borrow_mut();
        if core.env.has_deferred {
            drop(core);
            done += run_deferred(cell);
            core = cell.borrow_mut();
            // One of those packets may have brought a dormant actor.
            if core.env.members.reclaims > 0 {
                break;
            }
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
    cell.borrow_mut().locate_staged();
    done
}

/// Handles the first message in the mailbox, which must be an `In`, and then up to `budget` in all
/// of the same kind. Ends the actor's run, and returns how many it handled.
///
/// `handle` gives a reply only if its turn has a caller.
#[inline(always)]
pub fn serve<A: State, In: 'static, R: Send + 'static, E: Into<Refusal>>(
    cell: &RefCell<Core>,
    slot: u32,
    budget: usize,
    handle: impl Fn(&mut A, In, &RunInfo) -> Result<Option<R>, E> + Copy,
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
    handle: impl Fn(&mut A, In, &RunInfo) -> Result<Option<R>, E>,
) -> usize {
    run_batch::<true, _, _, _, _>(cell, slot, budget, handle).unwrap_or(0)
}

/// Each message of a durable actor is a step of its own. If it went to the back of the queue after each, a
/// busy shard would commit its row, and write to its client, once for every message.
#[inline(never)]
fn steps(mut run: ActorRun<'_>, budget: usize) -> usize {
    let (cell, slot) = (run.cell, run.slot);
    let limit = if run.is_durable() { budget.min(BATCH) } else { 1 };
    let mut done = run.step();
    while done < limit {
        let mut core = cell.borrow_mut();
        let may_go_on = !core.env.has_deferred;
        let is_its = |it: &Ready| may_go_on && it.index == slot && it.what == What::Actor;
        let Some(Ready { run, .. }) = core.env.ready.pop_last_if(is_its) else { break };
        drop(core);
        done += run(cell, slot, 1);
    }
    done
}

/// The run has not ended, since the next message is for the same handler.
struct More;

#[inline(always)]
fn run_batch<const LOOP: bool, A: State, In: 'static, R: Send + 'static, E: Into<Refusal>>(
    cell: &RefCell<Core>,
    slot: u32,
    budget: usize,
    handle: impl Fn(&mut A, In, &RunInfo) -> Result<Option<R>, E>,
) -> Result<usize, More> {
    let mut core = cell.borrow_mut();
    let Core { env, actors, .. } = &mut *core;
    let mut actor = actors.open(slot);
    if !LOOP && actor.needs_attention() {
        if !actors.attend(env, slot) {
            return Ok(steps(ActorRun { cell, core, slot }, budget));
        }
        actor = actors.open(slot);
    }
    let (engine, id, mut state) = (env.setup.engine, actor.id(), actor.take_state());
    let Some(typed) = (&mut *state as &mut dyn Any).downcast_mut() else {
        let envelope = actor.pop();
        env.attribute_to(slot, id);
        return Ok(ActorRun { cell, core, slot }.refuse(state, envelope));
    };
    let Envelope { parcel, mut caller } = actor.pop();
    let kind = parcel.mark();
    let mut input = parcel.expect::<In>();
    if !LOOP {
        env.attribute_to(slot, id);
    }

    let mut done = 0;
    loop {
        drop(core);
        let result = match guarded(|| handle(typed, input, &RunInfo { engine, id, caller })) {
            Ok(result) => result,
            Err(panic) => {
                after_panic(ActorRun { cell, core: cell.borrow_mut(), slot }, state, caller, panic);
                return Ok(done + 1);
            }
        };
        core = cell.borrow_mut();
        let this = &mut *core;
        done += 1;
        match result {
            Ok(reply) => {
                this.env.counters.handled += 1;
                if let (Some(reply), Some(to)) = (reply, caller) {
                    this.reply_with(to, reply);
                }
            }
            Err(bad) => this.refuse_payload(caller, bad.into()),
        }

        let mut actor = this.actors.open(slot);
        let more =
            actor.has_mail() && done < budget && actor.continues_with(|next| next.mark() == kind);
        if more && LOOP {
            let next = actor.pop();
            (caller, input) = (next.caller, next.parcel.expect());
            continue;
        }
        actor.put_state(state);
        if more {
            return Err(More);
        } else if !actor.try_leave(&mut this.env) {
            this.leave(slot);
        }
        return Ok(done);
    }
}

#[cold]
pub(super) fn after_panic(
    mut run: ActorRun<'_>,
    state: Box<dyn State>,
    to: Option<Caller>,
    panic: Arc<str>,
) {
    run.core.env.counters.handled += 1;
    run.put_state(state);
    run.recover(to, panic).end();
}
