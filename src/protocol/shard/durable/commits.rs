//! What goes to the store, and what its answers release.
//!
//! An id without a row gets one only when it has something to store, so no number fences its first load. The
//! lease does that instead: the first write leaves only if the id is still this node's after its row has
//! been made. Any later copy then finds that row, and raises its owner.

use super::{Durability, LOST_ID, drop_guarded};
use crate::protocol::data::{
    Caller, DurableRecord, IdSet, LoadedCopy, NAMELESS, NO_ROW, NOBODY, Order, StoreAnswer,
    StoreRequest, Time, Value, WallTime, WriteFault, WriteTicket,
};
use crate::protocol::env::{Incident, Phase};
use crate::protocol::parts::Actors;
use crate::protocol::shard::Core;
use crate::protocol::store::Key;
use crate::{ActorId, Error};
use std::sync::Arc;

/// So that a crowd's commit holds up no socket for long.
const PER_TURN: usize = 2048;

const NOT_DURABLE: &str = "its id is not durable on this node";

/// What a load gives the task that starts the actor.
pub type LoadResult = Result<LoadedCopy, Arc<str>>;

impl Durability<'_> {
    /// Answers `caller` with a [`LoadResult`], however long the store is away.
    pub fn load(&mut self, id: ActorId, caller: Caller) {
        let Core { env, actors, calls, journal, .. } = self.0;
        if env.setup.durable_kind(id, actors.name(env.current)).is_none() {
            return env.reply(caller, Ok(Value::new::<LoadResult>(Err(NOT_DURABLE.into()))));
        } else if let Some(node) = env.node_with_other_store() {
            let cause = format!("node {node} has another store, so this one may lack its state");
            return env.reply(caller, Ok(Value::new::<LoadResult>(Err(cause.into()))));
        }
        calls.set_call_deadline(env, caller.call, Time::MAX);
        journal.load(StoreRequest::Load(id, caller));
    }

    /// Makes the running actor durable. A name in its row stands, whichever it was asked for by.
    pub fn install(&mut self, mut copy: LoadedCopy) -> Result<(), Arc<str>> {
        let Core { env, actors, .. } = self.0;
        let (id, image) = (actors.id(env.current), &mut copy.image);
        image.name = image.name.take().or_else(|| actors.name(env.current).cloned());
        let kind = env.setup.activation(id, image.name.as_ref()).ok_or(NOT_DURABLE)?;
        if image.name.is_none() && matches!(kind.ids, IdSet::Named { .. }) {
            return Err(NAMELESS.into());
        }
        let record = DurableRecord::new(kind.durable.clone().ok_or(NOT_DURABLE)?, copy);
        actors.make_durable(env, env.current, record);
        Ok(())
    }

    /// Call it at the end of a turn.
    pub fn take_requests(&mut self) -> Vec<StoreRequest> {
        let Core { env, actors, journal, .. } = self.0;
        journal.take_requests(PER_TURN, |actor| {
            let id = actors.contains(actor).then(|| actors.id(actor.index))?;
            let is_owner = env.may_run() && !actors.is_lost(actor.index);
            let record = actors
                .record(actor.index)
                .filter(|it| it.dirty.is_some() && it.writing.is_none())?;
            drop_guarded(record.undo.take());
            if record.owner != NO_ROW {
                let image = record.begin_write();
                return Some(StoreRequest::Write(record.ticket(actor, id), image));
            } else if !is_owner {
                // Making the row would fence the rightful copy.
                record.awaits_lease = true;
                return None;
            } else if record.is_blank() {
                record.begin_write();
                record.end_write();
                return None;
            }
            Some(StoreRequest::MakeRow(record.ticket(actor, id)))
        })
    }

    /// `wall_base` is the wall clock's reading at this engine's time 0.
    pub fn on_answers(&mut self, answers: Vec<StoreAnswer>, wall_base: WallTime) {
        self.0.env.wall_base = wall_base;
        for answer in answers {
            match answer {
                StoreAnswer::Loaded(caller, loaded) => {
                    self.0.journal.on_answered();
                    self.0.env.counters.loads += 1;
                    self.0.reply(caller, Ok(Value::new::<LoadResult>(loaded)));
                }
                StoreAnswer::RowMade(ticket, owner) => {
                    self.0.journal.on_answered();
                    self.on_row_made(ticket, owner);
                }
                StoreAnswer::Written(ticket, result) => {
                    self.0.journal.on_answered();
                    self.on_written(ticket, result);
                }
                StoreAnswer::Due(id)
                    if self.0.env.phase() == Phase::Running && self.0.env.may_run() =>
                {
                    self.0.env.wake_with(id, Order::DurableTick);
                }
                StoreAnswer::Due(_) => {}
            }
            self.0.settle();
        }
    }

    fn on_row_made(&mut self, ticket: WriteTicket, owner: Option<u64>) {
        let Core { actors, journal, .. } = self.0;
        let Some(record) = asker(actors, ticket) else { return };
        let Some(owner) = owner else { return self.on_written(ticket, Err(WriteFault::Fenced)) };
        (record.owner, record.awaits_lease) = (owner, true);
        journal.on_committed(ticket.actor);
    }

    fn on_written(&mut self, ticket: WriteTicket, result: Result<(), WriteFault>) {
        let WriteTicket { actor, id, .. } = ticket;
        let Core { env, actors, journal, .. } = self.0;
        let Some(record) = asker(actors, ticket) else { return };
        let (error, cause) = match result {
            Ok(()) => {
                let changed_at = record.end_write().unwrap_or(env.now);
                env.latencies.commit.record(env.now - changed_at, 1);
                journal.time_commit(env.now - changed_at);
                env.counters.commits += 1;
                env.count_step(Phase::CloseSessions..);
                if record.dirty.is_some() {
                    journal.on_dirty(actor);
                }
                return journal.on_committed(actor);
            }
            // An earlier try of the same write may have been committed.
            Err(WriteFault::Fenced) => {
                (Error::OutcomeUnknown, "another copy of them has been loaded from the store")
            }
            Err(WriteFault::Unencodable(cause)) => {
                env.log_actor(Incident::Unstorable, id, &cause);
                let told = format!("its change could not be stored: {cause}");
                (Error::HandlerFailed(told.into()), "their last changes could not be stored")
            }
        };
        actors.stop_without_hook(env, actor.index);
        self.end_copy(actor.index, error, cause);
    }

    /// Another engine has reserved the store, so no state in memory can be trusted.
    pub fn on_store_taken(&mut self) {
        let cause = "an engine outside their cluster has taken the store";
        for actor in self.0.actors.keys() {
            let Core { env, actors, .. } = self.0;
            if actors.contains(actor)
                && actors.record(actor.index).is_some_and(|it| it.ended.is_none())
            {
                actors.stop_without_hook(env, actor.index);
                self.end_copy(actor.index, Error::OutcomeUnknown, cause);
                self.0.settle();
            }
        }
    }

    /// Sends on what has been committed. Call it at the end of a turn, if actors may run.
    pub fn release(&mut self) {
        let mut done = 0;
        while done < PER_TURN
            && let Some(actor) = self.0.journal.next_committed()
        {
            done += 1 + self.release_actor(actor);
        }
    }

    /// In the actor's name, so that its flush covers what this sends.
    fn release_actor(&mut self, actor: Key) -> usize {
        let slot = actor.index;
        if !self.0.actors.contains(actor) || self.0.actors.record(slot).is_none() {
            return 0;
        } else if self.0.actors.is_lost(slot) {
            self.end_copy(slot, Error::OutcomeUnknown, LOST_ID);
            return 0;
        } else if std::mem::take(&mut self.record(slot).awaits_lease) {
            self.0.journal.on_dirty(actor);
        }
        let count = self.record(slot).committed;
        (self.0.env.current, self.0.env.written) = (slot, 0);
        self.unheld(|this| {
            while let Some(output) = this.record(slot).next_committed() {
                this.emit(output);
            }
        });
        self.0.journal.on_unheld(count);
        self.0.actors.note_links(slot, self.0.env.written);
        self.0.env.current = NOBODY;
        self.record(slot).held.shrink_to(64);
        self.go_on(slot);
        count
    }
}

/// The copy that waits for this ticket's answer, unless it has ended.
fn asker(
    actors: &mut Actors,
    WriteTicket { actor, serial, .. }: WriteTicket,
) -> Option<&mut DurableRecord> {
    let record = actors.contains(actor).then(|| actors.record(actor.index))??;
    (record.serial == serial && record.ended.is_none()).then_some(record)
}
