//! Polls a task, and gives an actor its state back when an async handler or hook ends.

use super::run::{ActorRun, count_stray_panic};
use super::{Core, Durability};
use crate::Error;
use crate::protocol::data::{
    Begun, Caller, Envelope, Failure, NOBODY, Parcel, Ready, RunInfo, State, TaskKind, What, Work,
    Worked, guarded,
};
use crate::protocol::parts::Body;
use crate::protocol::store::Key;
use std::cell::RefCell;
use std::task::{Poll, Waker};

/// Begins the first message in the mailbox, which must be for `begin`. It is compiled for each handler.
#[inline(always)]
pub fn serve_async(
    cell: &RefCell<Core>,
    slot: u32,
    begin: impl FnOnce(Box<dyn State>, Parcel, &RunInfo) -> Begun,
) -> usize {
    let mut core = cell.borrow_mut();
    let Core { env, actors, .. } = &mut *core;
    if actors.open(slot).needs_attention() && !actors.attend(env, slot) {
        return ActorRun { cell, core, slot }.step();
    }
    let mut actor = actors.open(slot);
    let (id, state, Envelope { parcel, caller }) = (actor.id(), actor.take_state(), actor.pop());
    env.attribute_to(slot, id);
    let begun = begin(state, parcel, &RunInfo { engine: env.setup.engine, id, caller });
    ActorRun { cell, core, slot }.go_on(begun, TaskKind::Message, caller)
}

impl ActorRun<'_> {
    /// Goes on as a task, which has the state.
    #[inline(never)]
    pub fn suspend(self, work: Work, kind: TaskKind, caller: Option<Caller>) -> usize {
        self.poll_first(work, kind, caller)
    }

    /// Most handlers and hooks end in this poll, so their future never enters the table.
    #[inline(always)]
    pub fn poll_first(self, mut work: Work, kind: TaskKind, caller: Option<Caller>) -> usize {
        let Self { cell, mut core, slot } = self;
        core.actors.suspend(slot);
        core.settle();
        let (key, waker) = core.tasks.begin_first_poll((slot, kind));
        drop(core);
        let poll = work.as_mut().poll(&mut std::task::Context::from_waker(&waker));
        let Poll::Ready(end) = poll else {
            let core = &mut *cell.borrow_mut();
            core.tasks.set_caller(key, caller);
            put_aside(core, key, waker, Body::Actor(work), Some(slot));
            return 1;
        };
        drop(work);
        let mut core = cell.borrow_mut();
        core.tasks.end_first_poll(key, waker);
        match (kind, end) {
            (TaskKind::Message, (state, Ok(value))) => {
                let this = &mut *core;
                this.actors.on_task_ended(&this.env, slot, state, kind);
                if let Some(to) = caller {
                    this.reply(to, Ok(value));
                }
                if !this.actors.open(slot).try_leave(&mut this.env) {
                    this.leave(slot);
                }
            }
            (kind, end) => finish(ActorRun { cell, core, slot }, kind, caller, end),
        }
        1
    }
}

/// Ends a poll of a task that waits. Returns what is left of its shortcuts.
#[inline]
fn put_aside(core: &mut Core, key: Key, waker: Waker, body: Body, slot: Option<u32>) -> usize {
    let Core { env, actors, tasks, .. } = core;
    let left = tasks.end_poll(key, waker);
    tasks.suspend(env, key, body);
    env.current = NOBODY;
    if let (Some(slot), written @ 1..) = (slot, env.written) {
        actors.note_links(slot, written);
    }
    left
}

pub(super) fn poll_task(cell: &RefCell<Core>, index: u32, budget: usize) -> usize {
    let (mut core, shortcuts) = (cell.borrow_mut(), budget.saturating_sub(1));
    let Some((key, mut body, owner, waker)) = core.tasks.begin_poll(index, shortcuts) else {
        return 1;
    };
    if let Some((slot, _)) = owner {
        let (id, is_durable) = (core.actors.id(slot), core.actors.record(slot).is_some());
        core.env.attribute_to(slot, id);
        if is_durable {
            Durability(&mut core).resume_step(slot);
        }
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
                count_stray_panic(&mut cell.borrow_mut().env, Err(message));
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
    1 + shortcuts - put_aside(&mut cell.borrow_mut(), key, waker, body, owner.map(|owner| owner.0))
}

#[inline(never)]
fn finish(mut run: ActorRun<'_>, kind: TaskKind, caller: Option<Caller>, (state, result): Worked) {
    let panicked = matches!(result, Err(Failure::Panicked(_)));
    if panicked {
        Durability(&mut run.core).roll_back(run.slot);
    }
    let (Core { env, actors, .. }, slot) = (&mut *run.core, run.slot);
    actors.on_task_ended(env, slot, state, kind);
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
    run.core.leave(slot);
    if let TaskKind::Start = kind {
        let Core { env, actors, .. } = &mut *run.core;
        actors.go_on_after_start(env, slot);
    }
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
