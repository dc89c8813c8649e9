//! Runs a plain handler inside the poll of the task that awaits it, if nothing else is ready.
//!
//! The handlers run in the same order as if the task had been suspended. That only saves the
//! suspension, which is half the cost of a call within a shard.

use crate::protocol::{Core, Run};
use std::cell::RefCell;
use std::task::Waker;

/// Call it before a poll for a reply. It does nothing unless `waker` is the running task's own.
#[inline(always)]
pub fn run_callee(cell: &RefCell<Core>, waker: &Waker) {
    let Ok(mut core) = cell.try_borrow_mut() else { return };
    let this = &mut *core;
    let Some(next) = this.ready.only().filter(|next| !next.is_task) else { return };
    let callee = &this.actors[next.index];
    if this.tasks.shortcuts == 0
        || this.chores
        || callee.special
        || !this.tasks.is_current_waker(waker)
    {
        return;
    }
    let front = this.mail.front(&callee.mailbox);
    let Some(Run::Plain(serve)) = front.map(|envelope| envelope.parcel.meta().run) else { return };
    this.note("a callee run inside its caller's poll");
    this.ready.pop();
    let (actor, written, task) = (this.current, this.written, this.tasks.current.take());
    let (budget, name) = (this.tasks.shortcuts, this.pulse.running());
    drop(core);

    let handled = serve(cell, next.index, budget);

    let mut core = cell.borrow_mut();
    (core.current, core.written, core.tasks.current) = (actor, written, task);
    core.tasks.shortcuts = budget.saturating_sub(handled + 1);
    name.map_or_else(|| core.pulse.name_nobody(), |id| core.pulse.name(id));
}
