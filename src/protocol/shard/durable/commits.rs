//! What goes to the store, and what its answers release.

use super::{Durability, drop_guarded};
use crate::protocol::data::{
    Caller, DurableRecord, IdSet, Image, NAMELESS, NOBODY, Order, StoreAnswer, StoreRequest, Time,
    Value, WallTime, WriteFault, WriteTicket,
};
use crate::protocol::env::{Event, Incident, Phase};
use crate::protocol::shard::Core;
use crate::protocol::store::Key;
use crate::{ActorId, Error};
use std::sync::Arc;

/// So that a crowd's commit holds up no socket for long.
const PER_TURN: usize = 2048;

const NOT_DURABLE: &str = "its id is not durable on this node";

/// What a load gives the task that starts the actor.
pub type LoadResult = Result<(u64, Image), Arc<str>>;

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
    pub fn install(&mut self, owner: u64, mut image: Image) -> Result<(), Arc<str>> {
        let Core { env, actors, .. } = self.0;
        let id = actors.id(env.current);
        image.name = image.name.or_else(|| actors.name(env.current).cloned());
        let kind = env.setup.activation(id, image.name.as_ref()).ok_or(NOT_DURABLE)?;
        if image.name.is_none() && matches!(kind.ids, IdSet::Named { .. }) {
            return Err(NAMELESS.into());
        }
        let record = DurableRecord::new(kind.durable.clone().ok_or(NOT_DURABLE)?, owner, image);
        actors.make_durable(env, env.current, record);
        Ok(())
    }

    /// Call it at the end of a turn.
    pub fn take_requests(&mut self) -> Vec<StoreRequest> {
        let Core { actors, journal, .. } = self.0;
        journal.take_requests(PER_TURN, |actor| {
            let id = actors.contains(actor).then(|| actors.id(actor.index))?;
            let record = actors
                .record(actor.index)
                .filter(|it| it.dirty.is_some() && it.writing.is_none())?;
            drop_guarded(record.undo.take());
            let image = record.begin_write();
            let ticket = WriteTicket { actor, id, owner: record.owner, sequence: record.sequence };
            Some(StoreRequest::Write(ticket, image))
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
                StoreAnswer::Written(ticket, result) => {
                    self.0.journal.on_answered();
                    self.on_written(ticket, result);
                }
                StoreAnswer::Due(id)
                    if self.0.env.phase() == Phase::Running && self.0.env.may_run() =>
                {
                    self.0.env.emit(Event::Send(id, Order::DurableTick.activating()));
                }
                StoreAnswer::Due(_) => {}
            }
            self.0.settle();
        }
    }

    fn on_written(&mut self, ticket: WriteTicket, result: Result<(), WriteFault>) {
        let WriteTicket { actor, id, owner, .. } = ticket;
        let Core { env, actors, journal, .. } = self.0;
        let record = actors.contains(actor).then(|| actors.record(actor.index)).flatten();
        let Some(record) = record.filter(|it| it.owner == owner && it.writing.is_some()) else {
            return;
        };
        let error = match result {
            Ok(()) => {
                let changed_at = record.end_write().unwrap_or(env.now);
                env.latencies.commit.record(env.now - changed_at, 1);
                env.counters.commits += 1;
                env.count_step(Phase::CloseSessions..);
                if record.dirty.is_some() {
                    journal.on_dirty(actor);
                }
                return journal.on_committed(actor);
            }
            // An earlier try of the same write may have been committed.
            Err(WriteFault::Fenced) => {
                env.lose_actor(id, "another copy of them has been loaded from the store");
                Error::OutcomeUnknown
            }
            Err(WriteFault::Unencodable(cause)) => {
                env.log_actor(Incident::Unstorable, id, &cause);
                env.lose_actor(id, "their last changes could not be stored");
                Error::HandlerFailed(format!("its change could not be stored: {cause}").into())
            }
        };
        actors.stop_without_hook(env, actor.index);
        self.end_copy(actor.index, error);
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
            self.end_copy(slot, Error::OutcomeUnknown);
            return 0;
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
