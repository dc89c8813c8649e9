//! Polls a task, and gives an actor its state back when an async handler or hook ends.

use super::Core;
use super::run::ActorRun;
use crate::Error;
use crate::protocol::data::{Caller, Failure, NOBODY, Ready, TaskKind, What, Worked, guarded};
use crate::protocol::parts::Body;
use std::cell::RefCell;
use std::task::{Poll, Waker};

pub(super) fn poll_task(cell: &RefCell<Core>, index: u32, budget: usize) -> usize {
    let (mut core, shortcuts) = (cell.borrow_mut(), budget.saturating_sub(1));
    let Some((key, mut body, owner, waker)) = core.tasks.begin_poll(index, shortcuts) else {
        return 1;
    };
    if let Some((slot, _)) = owner {
        let id = core.actors.id(slot);
        core.env.attribute_to(slot, id);
    } else {
        core.env.heartbeat.name_nobody();
    }
    drop(core);

    let mut context = std::task::Context::from_waker(&waker);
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
        let (left, caller) = (core.tasks.end_poll(key, waker), core.tasks.finish(key));
        if let (Some((slot, kind)), Some(end)) = (owner, end) {
            finish(ActorRun { cell, core, slot }, kind, caller, end);
        }
        return 1 + shortcuts - left;
    }
    let Core { env, actors, tasks, .. } = &mut *cell.borrow_mut();
    let left = tasks.end_poll(key, waker);
    tasks.suspend(env, key, body);
    env.current = NOBODY;
    if let (Some((slot, _)), written @ 1..) = (owner, env.written) {
        actors.note_links(slot, written);
    }
    1 + shortcuts - left
}

#[inline(never)]
fn finish(mut run: ActorRun<'_>, kind: TaskKind, caller: Option<Caller>, (state, result): Worked) {
    let (Core { env, actors, .. }, slot) = (&mut *run.core, run.slot);
    actors.on_task_ended(env, slot, state, kind);
    let panicked = matches!(result, Err(Failure::Panicked(_)));
    env.counters.panics += u64::from(panicked && matches!(kind, TaskKind::Start | TaskKind::Stop));
    let is_interrupted = matches!(result, Err(Failure::Interrupted));
    let describe = |failure| match failure {
        Failure::Panicked(text) | Failure::Failed(text) => text,
        Failure::Interrupted => "a lock that it held ended with the node's lease".into(),
    };
    match (kind, result.map_err(describe)) {
        (TaskKind::Message | TaskKind::Tick, _) if is_interrupted => {
            env.acknowledge(caller, Err(Error::OutcomeUnknown))
        }
        (TaskKind::Message | TaskKind::Tick, Ok(value)) => {
            caller.map_or((), |to| run.core.reply(to, Ok(value)))
        }
        (TaskKind::Start | TaskKind::Restart, Ok(_)) => actors.on_started(env, slot, caller),
        (TaskKind::Message | TaskKind::Tick | TaskKind::Restart, Err(text)) => {
            run = run.recover(caller, text)
        }
        (TaskKind::Start, Err(text)) => actors.fail_start(env, slot, caller, text),
        (TaskKind::Stop, result) => actors.on_stop_hook_ended(env, slot, result.err()),
    }
    run.end();
}

/// Runs a plain handler inside the poll of the task that awaits it, if nothing else is ready. Call it
/// before a poll for a reply. It does nothing unless `waker` is the running task's own.
///
/// The handlers run in the same order as if the task had been suspended. That only saves the
/// suspension, which is half the cost of a call within a shard.
#[inline(always)]
pub fn run_callee(cell: &RefCell<Core>, waker: &Waker) {
    let Ok(mut core) = cell.try_borrow_mut() else { return };
    let Core { env, actors, tasks, .. } = &mut *core;
    let Some(&Ready { run, index: slot, what: What::PlainHandler }) = env.ready.ahead(0) else {
        return;
    };
    if env.ready.len() != 1 || env.has_deferred || actors.open(slot).is_special() {
        return;
    }
    let Some((task, budget)) = tasks.begin_shortcut(waker) else { return };
    env.note("a callee run inside its caller's poll");
    env.ready.pop();
    let (actor, written, name) = (env.current, env.written, env.heartbeat.running());
    drop(core);

    let handled = run(cell, slot, budget);

    let Core { env, tasks, .. } = &mut *cell.borrow_mut();
    (env.current, env.written) = (actor, written);
    tasks.end_shortcut(task, budget.saturating_sub(handled + 1));
    name.map_or_else(|| env.heartbeat.name_nobody(), |id| env.heartbeat.name(id));
}
