//! The direct path: a session's frames go from the codec to the handler and on to the output in one loop,
//! with no mailbox, window or call.
//!
//! It is taken while the session's actor is on this shard and has nothing else to do, so the handlers run
//! in the order that the mailbox would have given them.

use super::Core;
use super::batch::after_panic;
use super::run::ActorRun;

use crate::protocol::data::{Ready, ReplyBody, RunInfo, State, attempt, guarded};
use crate::protocol::env::Phase;
use crate::protocol::parts::sessions::{DirectRun, Forwarders, Route, Served};
use crate::protocol::store::Key;
use crate::wire::Refusal;
use bytes::Bytes;
use std::any::Any;
use std::cell::RefCell;

/// With so many handlers in a slice, a session's whole share takes only part of a turn.
const QUICK_SLICE: usize = 16;

/// Puts the session in the ready queue, if its frames are likely to take the direct path.
#[inline]
pub(super) fn queue_session(core: &mut Core, key: Key) -> bool {
    let actor = idle_actor(core, key);
    if actor.is_some() {
        core.sessions.queue_input(&core.env, key);
        core.env.ready.push(|| Ready::session(key.index));
    }
    actor.is_some()
}

/// The slot of the actor, if a message sent now would be the next thing that it does.
#[inline]
fn idle_actor(core: &mut Core, session: Key) -> Option<u32> {
    // A shard that is behind leaves the frames in mailboxes, where their deadlines run.
    if core.is_behind || !core.env.may_run() || core.env.phase() != Phase::Running {
        return None;
    }
    let (id, known) = core.sessions.direct_target(session)?;
    core.unstage_for(id);
    // While that address is live, nothing from this shard can be on its way to another.
    let actor = match known.filter(|&actor| core.actors.contains(actor)) {
        Some(actor) => actor,
        None => {
            let at = core.address(id).filter(|at| at.port == core.env.port)?;
            core.sessions.remember_actor(session, at.key)?
        }
    };
    core.actors.is_available(&mut core.env, actor).then_some(actor.index)
}

pub(super) fn run_session(cell: &RefCell<Core>, index: u32, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    let Some((key, id)) = core.sessions.queued(index) else { return 1 };
    let Some(slot) = idle_actor(&mut core, key) else {
        core.unqueue_session(key);
        return 1;
    };
    let Core { env, sessions, actors, .. } = &mut *core;
    env.note("frames on the direct path");
    let (gate, mut input) = sessions.begin_direct(key);
    let (mut state, info) =
        (actors.begin_run(env, slot), RunInfo { engine: env.setup.engine, id, caller: None });

    let (mut done, mut last) = (0, None);
    if let Some(frame) = sessions.next_frame(env, &mut input) {
        let mut run = DirectRun { key, slot, info, input, frame, budget, done, replies: 0 };
        drop(core);
        // The frame that has ended the run, with its handler's panic if it had one.
        last = loop {
            let route = gate.routes.get(usize::from(run.frame.header.opcode));
            let Some(&Some(Route::Forward(Forwarders { direct: Some(serve), .. }, view))) = route
            else {
                break Some((run.frame, None));
            };
            match serve(cell, &mut *state, &mut run) {
                Served::All => break None,
                Served::OtherRoute => {}
                Served::WrongType => break Some((run.frame, None)),
                Served::Panicked(panic) => break Some((run.frame, Some((panic, view)))),
            }
        };
        (core, input, done) = (cell.borrow_mut(), run.input, run.done);
        core.sessions.count_replies(key, run.replies);
    }

    let mut run = ActorRun { cell, core, slot };
    match last {
        Some((frame, Some((panic, view)))) => {
            let call = run
                .core
                .sessions
                .request(key, &frame, view)
                .ok()
                .and_then(|(request, _)| request.call());
            let caller = call.map(|call| run.core.open_client_call(id, call));
            after_panic(run, state, caller, panic);
            core = cell.borrow_mut();
        }
        last => {
            run.put_state(state);
            core = run.core;
            core.leave(slot);
            if let Some((frame, _)) = last {
                core.route_frame(&gate, &mut input, key, frame);
                let Core { env, sessions, .. } = &mut *core;
                sessions.end_direct_quota(env, &mut input);
                core.route_rest(&gate, &mut input, key);
            }
        }
    }
    let Core { env, sessions, slice, .. } = &mut *core;
    if sessions.end_direct(env, input) {
        env.ready.push(|| Ready::session(index));
        // Otherwise a turn ends with all sessions half served, and each half costs a write and a read.
        env.ready.advance_last(|_| done >= budget && *slice >= QUICK_SLICE);
    }
    sessions.review(env, key);
    core.settle();
    done.max(1)
}

/// Serves the run's frame and those with its opcode that follow. It is compiled for each route. Without
/// `body`, the messages go one-way.
#[inline(always)]
pub fn serve_frames<A: State, M, R>(
    cell: &RefCell<Core>,
    state: &mut dyn State,
    run: &mut DirectRun,
    decode: impl Fn(Bytes) -> Result<M, Refusal>,
    handle: impl Fn(&mut A, M, &RunInfo) -> R,
    body: Option<fn(&R) -> ReplyBody<'_>>,
) -> Served {
    let Some(actor) = (state as &mut dyn Any).downcast_mut() else { return Served::WrongType };
    let (key, mut frame) = (run.key, run.frame.clone());
    loop {
        let (header, payload) =
            (frame.header, run.input.buffer(&frame).slice(frame.payload.clone()));
        match attempt(|| decode(payload)) {
            Err(refusal) => cell.borrow_mut().refuse_frame(key, header, &refusal),
            Ok(message) => {
                if body.is_none() && header.rpc.is_some() {
                    let Core { env, sessions, .. } = &mut *cell.borrow_mut();
                    sessions.write_answer(env, key, header, Ok(&()));
                }
                let reply = match guarded(|| handle(actor, message, &run.info)) {
                    Ok(reply) => reply,
                    Err(panic) => {
                        run.frame = frame;
                        return Served::Panicked(panic);
                    }
                };
                let answer = body.filter(|_| header.rpc.is_some()).map(|body| body(&reply));
                run.replies += u32::from(answer.is_some());
                {
                    let Core { env, sessions, .. } = &mut *cell.borrow_mut();
                    env.counters.handled += 1;
                    if let Some(answer) = answer {
                        sessions.write_reply(env, key, header, answer);
                    }
                }
                guarded(|| drop(reply)).ok();
            }
        }
        let core = &mut *cell.borrow_mut();
        core.settle();
        run.done += 1;
        if run.done >= run.budget || !core.actors.open(run.slot).has_nothing_else() {
            return Served::All;
        }
        let Some(next) = core.sessions.next_frame(&mut core.env, &mut run.input) else {
            return Served::All;
        };
        if next.header.opcode != header.opcode {
            run.frame = next;
            return Served::OtherRoute;
        }
        frame = next;
    }
}
