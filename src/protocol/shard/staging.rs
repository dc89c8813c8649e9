//! A staged message's way to its handler: straight from the stage if its target is idle, or else by the mailbox.
//!
//! No id has both a sender and staged messages. Whatever could overtake one, or needs them to have
//! arrived, calls [`Core::unstage`] first.

use super::Core;
use super::batch::after_panic;
use super::run::ActorRun;
use crate::ActorId;
use crate::protocol::data::{Begun, Envelope, Parcel, RunInfo, State, TaskKind, guarded};
use crate::protocol::env::Phase;
use crate::protocol::parts::{Actors, MAX_STAGED, Staged, StagedMessage};

use std::any::Any;
use std::cell::RefCell;

/// This many handlers take about as long as a fetch from memory.
const LOOKAHEAD: usize = 6;
/// With fewer actors, what `Staged::locate` has fetched is still at hand.
const MANY_ACTORS: usize = 1 << 11;

impl Core {
    /// Stages a message to an id that has no sender, or hands it back.
    #[inline(always)]
    pub(super) fn stage<M>(
        &mut self,
        id: ActorId,
        limit: u8,
        message: M,
        pack: impl FnOnce(M) -> Parcel,
    ) -> Result<(), M> {
        let Self { env, staged, router, .. } = self;

        if staged.admits(env, id, limit)
            && env.phase() == Phase::Running
            && router.has_room_for(env, MAX_STAGED)
        {
            staged.push(env, id, || pack(message));
            return Ok(());
        }
        Err(message)
    }

    /// Returns true if that may have given `id` a sender.
    #[inline(always)]
    pub(super) fn unstage_for(&mut self, id: ActorId) -> bool {
        let may_hold = self.staged.may_hold(id);
        if may_hold {
            self.unstage();
        }
        may_hold
    }

    /// For a message from elsewhere, which may be the answer to something that was sent later. No promise
    /// covers that, but a call should see what its target was sent, and so should whatever follows an
    /// actor's message to itself.
    #[inline(always)]
    pub(super) fn unstage_ahead_of(&mut self, id: ActorId, is_call: bool) {
        if is_call || self.staged.has_self_sends() {
            self.unstage_for(id);
        }
    }

    /// Sends all staged messages on, as if they had never been staged.
    #[inline(never)]
    pub(super) fn unstage(&mut self) {
        let Self { env, staged, actors, .. } = self;
        if staged.len() == 0 {
            return;
        }
        // For the fetches, which overlap here.
        staged.locate(|id| actors.find_and_prefetch(id).or(Some(0)));
        let running = (env.current, env.written);
        for _ in 0..staged.take_all_next() {
            let StagedMessage { id, parcel, source, .. } = self.staged.pop();
            (self.env.current, self.env.written) = (source, 0);
            self.send_staged(id, Envelope { parcel, caller: None });
            if let (Some(_), links @ 1..) = (self.actors.key_at(source), self.env.written) {
                self.actors.note_links(source, links);
            }
        }
        (self.env.current, self.env.written) = running;
    }

    /// A message for another shard must not wait for this one's handlers, so each slice ends with this.
    #[inline]
    pub(super) fn locate_staged(&mut self) {
        if !self.staged.locate(|id| self.actors.find_and_prefetch(id)) {
            self.env.note("a staged message for an actor elsewhere");
            self.unstage();
        }
    }
}

pub(super) fn run_staged(cell: &RefCell<Core>, _: u32, budget: usize) -> usize {
    let mut core = cell.borrow_mut();
    core.locate_staged();
    core.staged.begin_round();
    let mut done = 0;
    while done < budget.max(1)
        && let Some(next) = core.staged.due(0)
    {
        let (slot, kind) = (next.slot, next.parcel.meta());
        drop(core);
        let served = kind.serve_staged.map_or(0, |serve| serve(cell, budget.max(1) - done));
        done += if served > 0 { served } else { deliver_next(cell, slot) };
        core = cell.borrow_mut();
    }
    let Core { env, staged, .. } = &mut *core;
    staged.pause_round(env);
    done.max(1)
}

/// Puts the next message in the mailbox of the actor in `slot`, and runs that actor if it was idle.
fn deliver_next(cell: &RefCell<Core>, slot: u32) -> usize {
    let mut core = cell.borrow_mut();
    let Core { env, actors, staged, router, .. } = &mut *core;
    prefetch(actors, staged);
    let mut actor = actors.open(slot);
    if !actor.count_local(router.local_limit()) {
        env.note("staged messages that needed a sender");
        core.unstage();
        return 1;
    }
    let parcel = staged.pop().parcel;
    let run = actor.claim().then(|| parcel.meta().ready(slot).run);
    actor.append(|| Envelope { parcel, caller: None });
    drop(core);
    run.map_or(1, |run| run(cell, slot, 1))
}

#[inline(always)]
fn prefetch(actors: &Actors, staged: &Staged) {
    if actors.len() > MANY_ACTORS
        && let (Some(near), Some(far)) = (staged.due(LOOKAHEAD), staged.due(2 * LOOKAHEAD))
    {
        actors.prefetch_run(near.slot, far.slot);
    }
}

/// Handles up to `budget` messages of the first one's kind, which must be an `In`, for as long as their
/// targets are idle. Returns how many. It is compiled for each handler.
#[inline(always)]
pub fn serve_staged<A: State, In: 'static>(
    cell: &RefCell<Core>,
    budget: usize,
    handle: impl Fn(&mut A, In, &RunInfo),
) -> usize {
    let mut core = cell.borrow_mut();
    let (engine, kind) = (core.env.setup.engine, core.staged.due(0).map(|next| next.parcel.mark()));
    for done in 0..budget {
        let Core { env, actors, staged, .. } = &mut *core;
        let next = staged.due(0).filter(|next| Some(next.parcel.mark()) == kind);
        let Some(&StagedMessage { id, slot, .. }) = next else { return done };
        prefetch(actors, staged);
        let Some(mut state) = actors.take_idle(env, slot) else { return done };
        let Some(actor) = (&mut *state as &mut dyn Any).downcast_mut() else {
            actors.open(slot).put_state(state);
            actors.resume(env, slot);
            return done;
        };
        env.note("a message handled from the stage");

        let input = staged.pop().parcel.expect::<In>();
        env.attribute_to(slot, id);
        drop(core);

        let result = guarded(|| handle(actor, input, &RunInfo { engine, id, caller: None }));

        core = cell.borrow_mut();
        if let Err(panic) = result {
            after_panic(ActorRun { cell, core, slot }, state, None, panic);
            return done + 1;
        }
        let this = &mut *core;
        this.env.counters.handled += 1;
        let mut actor = this.actors.open(slot);
        actor.put_state(state);
        if !actor.try_leave(&mut this.env) {
            this.leave(slot);
        }
    }
    budget
}

/// Begins the first message, which must be for `begin`, if its target is idle. Returns 1 if so.
#[inline(always)]
pub fn serve_staged_async(
    cell: &RefCell<Core>,
    begin: impl FnOnce(Box<dyn State>, Parcel, &RunInfo) -> Begun,
) -> usize {
    let mut core = cell.borrow_mut();
    let Core { env, actors, staged, .. } = &mut *core;
    let Some(&StagedMessage { id, slot, .. }) = staged.due(0) else { return 0 };
    prefetch(actors, staged);
    let Some(state) = actors.take_idle(env, slot) else { return 0 };
    env.attribute_to(slot, id);
    let begun =
        begin(state, staged.pop().parcel, &RunInfo { engine: env.setup.engine, id, caller: None });
    ActorRun { cell, core, slot }.go_on(begun, TaskKind::Message, None)
}
