//! The output gate of durable actors.
//!
//! A change marks its actor dirty, and from then on all that the actor makes is held, in order. At the end
//! of a turn each dirty actor that has no open write gives the store an image of its state. The answer
//! releases what was held before that image was taken. A move or a stop waits until nothing is held.

mod changes;
mod commits;

pub use commits::LoadResult;

use super::Core;
use crate::ActorId;
use crate::Error;
use crate::protocol::data::{Caller, Parcel};
use crate::protocol::data::{DurableRecord, Envelope, NOBODY, Output, guarded};
use crate::protocol::env::{Env, Incident, NOT_HOLDING};
use crate::protocol::parts::{Awaits, Limit, WindowWaiter};

const LOST_ID: &str = "this node lost their ids while changes or output waited for the store";

pub struct Durability<'a>(pub &'a mut Core);

/// A state's destructor is the user's, and this is too frequent to defer.
fn drop_guarded<T>(value: T) {
    guarded(|| drop(value)).ok();
}

/// Whether the running code's output must go to [`Durability::hold`]. It costs other actors one comparison.
#[inline(always)]
pub fn is_holding(core: &mut Core) -> bool {
    core.env.current == core.env.holder && Durability(core).confirm_holder()
}

impl Durability<'_> {
    fn record(&mut self, slot: u32) -> &mut DurableRecord {
        self.0.actors.record(slot).expect("the actor is durable")
    }

    /// The slot may have another actor by now.
    #[cold]
    fn confirm_holder(&mut self) -> bool {
        let Core { env, actors, .. } = self.0;
        let holds = actors.current_key(env).is_some()
            && actors.record(env.current).is_some_and(|record| record.holds_output());
        env.holder = if holds { env.current } else { NOT_HOLDING };
        holds
    }

    /// For an output of the running actor.
    #[inline(never)]
    pub fn hold_own(&mut self, output: Output) {
        // An error that was left as an event is the earlier.
        self.0.settle();
        self.hold(self.0.env.current, output);
    }

    /// For an output of the actor in `slot`, which may have nothing to wait for after all.
    #[inline(never)]
    pub fn hold(&mut self, slot: u32, output: Output) {
        let Core { actors, journal, .. } = self.0;
        match actors.key_at(slot).and_then(|_| actors.record(slot)).filter(|it| it.holds_output()) {
            Some(DurableRecord { ended: Some(error), .. }) => {
                let error = error.clone();
                self.discard([output], &error);
            }
            Some(record) => {
                record.hold(output);
                journal.on_held();
            }
            None => self.unheld(|this| this.emit(output)),
        }
    }

    /// Holds a one-way message of the running actor. Gives a call to wait for, if the sender should.
    #[inline(never)]
    pub fn hold_send(
        &mut self,
        id: ActorId,
        bytes: usize,
        parcel: Parcel,
    ) -> Result<Option<Caller>, Error> {
        let (slot, envelope) = (self.0.env.current, Envelope { parcel, caller: None });
        if let Err(error) = self.0.router.check_backlog(id) {
            self.0.env.fail(id, envelope, error.clone());
            return Err(error);
        }
        let is_ahead = self.record(slot).held.len() >= self.0.env.config().window as usize;
        let waits = is_ahead || !self.0.router.has_window_room(id);
        let waiter = waits.then(|| self.0.open_call(Awaits::Window(id)).ok()).flatten();
        self.hold_own(Output::Send(id, bytes, envelope, waiter));
        Ok(waiter)
    }

    /// Whether `try_send` may hold one more message for `id`.
    pub fn check_room(&self, id: ActorId) -> Result<(), Error> {
        if !self.0.router.has_window_room(id) {
            return Err(Error::Overloaded("window"));
        }
        let has_room = self.0.journal.held() < self.0.env.config().max_held_outputs;
        if has_room { Ok(()) } else { Err(Error::Overloaded("max_held_outputs")) }
    }

    /// What `step` causes is not held.
    fn unheld(&mut self, step: impl FnOnce(&mut Self)) {
        let holder = std::mem::replace(&mut self.0.env.holder, NOT_HOLDING);
        step(self);
        self.0.settle();
        self.0.env.holder = holder;
    }

    fn emit(&mut self, output: Output) {
        let core = &mut *self.0;
        match output {
            Output::Reply(to, answer) => core.reply(to, answer),
            Output::Session(session, order) => core.order_session(session, order),
            Output::Request(_, step) => step(core),
            Output::Unlock(grant) => core.unlock(grant),
            // It was within the backlog when it was made.
            Output::Send(id, bytes, envelope, waiter) => {
                match (core.send(id, bytes, Limit::None, envelope), waiter) {
                    (Ok(Some(total)), Some(caller)) => core.router.wait_for_window(
                        &mut core.env,
                        id,
                        total,
                        WindowWaiter::Call(caller),
                    ),
                    (sent, waiter) => core.env.acknowledge(waiter, sent.map(drop)),
                }
            }
        }
        core.settle();
    }

    /// Ends output that reflects a change which will not be committed. Its calls end with `error`.
    fn discard(&mut self, outputs: impl IntoIterator<Item = Output>, error: &Error) {
        self.unheld(|this| {
            for output in outputs {
                let env = &mut this.0.env;
                match output {
                    Output::Unlock(_) => this.emit(output),
                    Output::Reply(to, _) | Output::Request(to, _) | Output::Send(.., Some(to)) => {
                        env.reply(to, Err(error.clone()));
                        undo(env, output);
                    }
                    Output::Send(..) | Output::Session(..) => undo(env, output),
                }
            }
        });
    }

    /// Call it before each step of a durable actor. Returns false if the actor must wait.
    #[inline(never)]
    pub fn begin_step(&mut self, slot: u32) -> bool {
        if self.0.actors.is_lost(slot) {
            self.end_copy(slot, Error::OutcomeUnknown, LOST_ID);
        }
        let Core { env, journal, .. } = &self.0;
        let (window, is_full) =
            (env.config().window as usize, journal.held() >= env.config().max_held_outputs);
        let record = self.record(slot);
        if record.held.len() >= window || (is_full && !record.held.is_empty()) {
            record.is_paused = true;
            self.0.actors.pause(slot);
            return false;
        } else if record.needs_rebuild && record.ended.is_none() {
            self.0.actors.rebuild_first(&mut self.0.env, slot);
        }
        self.end_firing(slot);
        self.resume_step(slot);
        true
    }

    /// Call it before each poll of a durable actor's task.
    #[inline(never)]
    pub fn resume_step(&mut self, slot: u32) {
        let record = self.record(slot);
        drop_guarded(record.undo.take());
        if record.holds_output() {
            self.0.env.holder = slot;
        }
    }

    /// Takes back what the running code has changed, since a panic may have left half of it.
    #[cold]
    pub fn roll_back(&mut self, slot: u32) {
        let Some((state, outputs)) = self.0.actors.record(slot).and_then(DurableRecord::roll_back)
        else {
            return;
        };
        drop_guarded(state);
        self.0.journal.on_unheld(outputs.len());
        let error = Error::HandlerFailed("it panicked, and its change was taken back".into());
        // An error must not overtake the replies that are still held.
        for output in outputs {
            match output {
                Output::Reply(to, answer) => {
                    self.hold(slot, Output::Reply(to, Err(error.clone())));
                    undo(&mut self.0.env, Output::Reply(to, answer));
                }
                Output::Unlock(_) => self.hold(slot, output),
                output => self.discard([output], &error),
            }
        }
        self.0.actors.arm_durable_timer(&mut self.0.env, slot);
    }

    /// This copy can commit nothing more, so it fails what it holds.
    fn end_copy(&mut self, slot: u32, error: Error, cause: &'static str) {
        self.report_loss(slot, cause);
        let record = self.record(slot);
        if record.ended.is_some() {
            return;
        }
        let held = std::mem::take(&mut record.held);
        (record.dirty, record.writing, record.committed, record.covered) = Default::default();
        record.ended = Some(error.clone());
        self.0.journal.on_unheld(held.len());
        self.discard(held, &error);
        self.go_on(slot);
    }

    /// Call it before the shard drops all its actors.
    pub fn report_losses(&mut self) {
        self.0.actors.keys().into_iter().for_each(|actor| self.report_loss(actor.index, LOST_ID));
    }

    /// A copy that is settled loses nothing when it is dropped.
    fn report_loss(&mut self, slot: u32, cause: &'static str) {
        let Core { env, actors, .. } = self.0;
        if actors.record(slot).is_some_and(|record| !record.is_settled()) {
            env.lose_state(actors.id(slot), cause);
        }
    }

    /// The actor may have been waiting for room, or for its flush.
    fn go_on(&mut self, slot: u32) {
        let record = self.record(slot);
        let is_settled = record.is_settled();
        if std::mem::take(&mut record.is_paused) {
            self.0.actors.resume(&mut self.0.env, slot);
        } else if is_settled && self.0.actors.is_frozen(slot) && self.0.env.current == NOBODY {
            self.0.advance_flush(slot);
        }
    }
}

fn undo(env: &mut Env, output: Output) {
    env.counters.undone_outputs += 1;
    if let Output::Send(id, ..) = output {
        env.log_actor(Incident::UndoneSend, id, "it was the target of one");
    }
    env.defer(|| drop(output));
}
