//! Polls a task, and gives an actor its state back when an async handler or hook ends.

use super::{CoreMut, recover};
use crate::protocol::core::NOBODY;
use crate::protocol::guarded;
use crate::protocol::life::{Failure, Status};
use crate::protocol::tasks::{Body, Job};
use crate::protocol::{Caller, Core, Value, Work};
use std::cell::RefCell;
use std::sync::Arc;
use std::task::{Context, Poll};

pub(super) fn suspend<'a>(
    cell: &'a RefCell<Core>,
    mut core: CoreMut<'a>,
    slot: u32,
    work: Work,
    job: Job,
    caller: Option<Caller>,
) -> usize {
    let key = core.tasks.insert(Body::Actor(work), Some((slot, job)), caller);
    core.actors[slot].status = Status::Suspended;
    core.leave(slot);
    drop(core);
    poll_task(cell, key.index, 1)
}

pub(in crate::protocol) fn poll_task(cell: &RefCell<Core>, index: u32, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    let Some((key, task)) = core.tasks.table.at(index) else { return 1 };
    task.queued = false;
    let (mut body, owner) = (task.body.take().expect("one poll runs at a time"), task.owner);
    if let Some((slot, _)) = owner {
        let id = core.actors[slot].id;
        core.attribute_to(slot, id);
    } else {
        core.pulse.name_nobody();
    }
    let waker = core.tasks.begin_poll(key);
    let shortcuts = budget.saturating_sub(1);
    core.tasks.shortcuts = shortcuts;
    drop(core);

    let mut context = Context::from_waker(&waker);
    let finished = match &mut body {
        // An actor's work catches its own panics, so that the state comes back.
        Body::Actor(work) => work.as_mut().poll(&mut context).map(Some),
        Body::Detached(future) => {
            let poll = guarded(|| future.as_mut().poll(&mut context));
            let poll = poll.unwrap_or_else(|message| {
                cell.borrow_mut().count_stray_panic(Err(message));
                Poll::Ready(())
            });
            poll.map(|()| None)
        }
    };
    if let Poll::Ready(end) = finished {
        drop(body);
        let mut core = cell.borrow_mut();
        core.tasks.end_poll(key, waker);
        let done = 1 + shortcuts - core.tasks.shortcuts;
        let caller = core.tasks.remove(key).and_then(|task| task.caller);
        if let (Some((slot, job)), Some((state, result))) = (owner, end) {
            core.actors[slot].state = Some(state);
            finish_job(cell, core, slot, job, caller, result);
        }
        return done;
    }
    let mut core = cell.borrow_mut();
    core.tasks.end_poll(key, waker);
    let done = 1 + shortcuts - core.tasks.shortcuts;
    match core.tasks.table.get_mut(key) {
        // The place is empty, so there is nothing to drop.
        Some(task) => std::mem::forget(task.body.replace(body)),
        None => core.defer(|| drop(body)),
    }
    core.current = NOBODY;
    if let (Some((slot, _)), written @ 1..) = (owner, core.written) {
        core.note_links(slot, written);
    }
    done
}

#[inline(never)]
fn finish_job<'a>(
    cell: &'a RefCell<Core>,
    mut core: CoreMut<'a>,
    slot: u32,
    job: Job,
    caller: Option<Caller>,
    result: Result<Value, Failure>,
) {
    core.actors[slot].status = Status::Running;
    if !matches!(job, Job::Tick) {
        core.touch(slot);
    }
    match (job, result) {
        (Job::Message | Job::Tick, Ok(value)) => {
            if let Some(caller) = caller {
                core.reply(caller, Ok(value));
            }
        }
        (Job::Start | Job::Restart, Ok(_)) => core.on_started(slot, caller),
        (
            Job::Message | Job::Tick | Job::Restart,
            Err(Failure::Panicked(text) | Failure::Failed(text)),
        ) => {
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
    core.leave(slot);
}

impl Core {
    fn count(&mut self, failure: Failure) -> Arc<str> {
        self.counters.panics += u64::from(matches!(failure, Failure::Panicked(_)));
        let (Failure::Panicked(text) | Failure::Failed(text)) = failure;
        text
    }
}
