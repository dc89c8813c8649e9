//! Runs a plain handler inside the poll of the task that awaits it, if nothing else is ready.
//!
//! The handlers run in the same order as if the task had been suspended. That only saves the
//! suspension, which is half the cost of a call within a shard.

use crate::protocol::Core;
use crate::protocol::ready::{Ready, What};
use std::cell::RefCell;
use std::task::Waker;

/// Call it before a poll for a reply. It does nothing unless `waker` is the running task's own.
#[inline(always)]
pub fn run_callee(cell: &RefCell<Core>, waker: &Waker) {
    let Ok(mut core) = cell.try_borrow_mut() else { return };
    let this = &mut *core;
    let Some(&Ready { run, index: slot, what: What::PlainHandler }) = this.ready.ahead(0) else {
        return;
    };
    if this.ready.len() != 1
        || this.tasks.shortcuts == 0
        || this.chores
        || this.actors[slot].special
        || !this.tasks.is_current_waker(waker)
    {
        return;
    }
    this.note("a callee run inside its caller's poll");
    this.ready.pop();
    let (actor, written, task) = (this.current, this.written, this.tasks.current.take());
    let (budget, name) = (this.tasks.shortcuts, this.pulse.running());
    drop(core);

    let handled = run(cell, slot, budget);

    let mut core = cell.borrow_mut();
    (core.current, core.written, core.tasks.current) = (actor, written, task);
    core.tasks.shortcuts = budget.saturating_sub(handled + 1);
    name.map_or_else(|| core.pulse.name_nobody(), |id| core.pulse.name(id));
}
