//! A shard's part in a shutdown. The owner takes all shards through each phase in turn.

use super::delivery::Then;
use super::{Caller, Core, Envelope, Order, Packet, StopReason};
use crate::{ActorId, Error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Running,
    /// Reads no more from clients. Ends when what was read is answered and the sessions are gone.
    CloseSessions,
    /// Starts and moves no more actors. Ends when those in flight from here have arrived.
    Settle,
    /// Each actor handles what it has accepted, and stops. Ends when none is left.
    StopActors,
    /// Ends when the last replies have arrived.
    Finish,
}

impl Phase {
    pub const SHUTDOWN: [Self; 4] =
        [Self::CloseSessions, Self::Settle, Self::StopActors, Self::Finish];
}

#[derive(Default)]
pub struct Shutdown {
    pub phase: Phase,
    /// Who waits for a table to empty.
    owner: Option<Caller>,
    /// The shard has ended, and makes no more senders or calls.
    pub abandoned: bool,
}

impl Core {
    pub fn phase(&self) -> Phase {
        self.shutdown.phase
    }

    /// Answers `owner` when this shard has finished the phase.
    pub fn enter_phase(&mut self, phase: Phase, owner: Caller) {
        self.shutdown = Shutdown { phase, ..Shutdown::default() };
        // The owner keeps the time, since a stuck shard could not.
        self.set_call_deadline(owner.call, super::Time::MAX);
        match phase {
            Phase::Running => {}
            Phase::CloseSessions => self.drain_sessions(),
            Phase::Settle | Phase::Finish => {
                self.close_all_sessions();
                return self.fence_links(u64::MAX, Then::Acknowledge(owner));
            }
            Phase::StopActors => {
                for key in self.actors.keys() {
                    self.stop_if_shutting_down(key.index);
                }
            }
        }
        self.shutdown.owner = Some(owner);
    }

    pub(super) fn stop_if_shutting_down(&mut self, slot: u32) {
        if self.shutdown.phase >= Phase::StopActors {
            self.enqueue(slot, Order::Stop(StopReason::Shutdown).envelope(None));
        }
    }

    /// Call it after any step that may have removed the last session or actor.
    #[inline]
    pub fn check_phase(&mut self) {
        let left = match self.shutdown.phase {
            Phase::CloseSessions => self.sessions.len(),
            Phase::StopActors => self.actors.len(),
            _ => return,
        };
        let owner = self.shutdown.owner.take_if(|_| left == 0);
        self.acknowledge(owner, Ok(()));
    }

    /// Ends the shard: fails all that it holds, and returns the actors that had not stopped.
    /// Only [`run`](super::run) may follow, for the callbacks that this causes.
    pub fn abandon(&mut self) -> Vec<ActorId> {
        self.shutdown = Shutdown { phase: Phase::Finish, owner: None, abandoned: true };
        // A shard that missed the earlier phases may still hold a frame at a full window.
        self.close_all_sessions();
        let mut stuck = Vec::new();
        let mut unhandled = Vec::new();
        for key in self.tasks.table.keys() {
            if self.tasks.table[key.index].owner.is_some() {
                self.cancel_task(key);
            }
        }
        self.ready.retain(|ready| matches!(ready, super::core::Ready::Task(_)));
        for key in self.actors.keys() {
            let mut actor = self.actors.remove(key).expect("listed above");
            stuck.push(actor.id);
            unhandled
                .extend(self.mail.drain(&mut actor.mailbox).into_iter().map(|e| (actor.id, e)));
            self.defer(|| drop(actor));
        }
        unhandled.extend(self.take_held().into_iter().map(|(id, letter)| (id, letter.envelope)));
        for port in self.ports() {
            let packets = std::mem::take(self.outbox(port.shard()));
            unhandled.extend(packets.into_iter().flat_map(Packet::into_messages));
        }
        for (id, envelope) in unhandled {
            if envelope.parcel.get::<Order>().is_none() {
                self.fail(id, envelope, Error::ShuttingDown);
            }
        }
        for call in self.calls.keys() {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
        stuck
    }
}

impl Packet {
    /// The messages inside a packet that will never be received.
    pub fn into_messages(self) -> Vec<(ActorId, Envelope)> {
        match self {
            Self::Data { id, letter, .. } | Self::Bounce { id, letter } => {
                vec![(id, letter.envelope)]
            }
            Self::Fanout(fanout) => {
                fanout.letters().map(|(id, _, letter)| (id, letter.envelope)).collect()
            }
            Self::Arrive(traveller) => {
                let id = traveller.id;
                traveller.into_mailbox().into_iter().map(|envelope| (id, envelope)).collect()
            }
            _ => Vec::new(),
        }
    }
}
