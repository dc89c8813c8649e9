//! A shard's part in a shutdown. The owner takes all shards through each phase in turn.

use super::delivery::{Directory, Then};
use super::locks::Locks;
use super::{Caller, Core, Envelope, Order, Packet, StopReason};
use crate::{ActorId, Error};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Running,
    /// Reads no more from clients. Ends when what was read is answered and the sessions are gone.
    CloseSessions,
    /// In a cluster: moves every actor that it can to another node.
    Drain,
    /// Starts and moves no more actors. Ends when those in flight from here have arrived.
    Settle,
    /// Each actor handles what it has accepted, and stops. Ends when none is left.
    StopActors,
    /// Ends when the last replies have arrived.
    Finish,
    /// In a cluster: ends when no peer will write here again, and each has all that was sent.
    Part,
}

impl Phase {
    /// The second drain is for actors that were spawned during the first.
    pub const LEAVE_CLUSTER: [Self; 7] = [
        Self::CloseSessions,
        Self::Drain,
        Self::Drain,
        Self::Settle,
        Self::StopActors,
        Self::Finish,
        Self::Part,
    ];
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
    /// Another shard has died, so some actors will never leave the directory.
    pub bereaved: bool,
}

impl Core {
    pub fn phase(&self) -> Phase {
        self.shutdown.phase
    }

    /// Answers `owner` when this shard has finished the phase.
    pub fn enter_phase(&mut self, phase: Phase, owner: Caller) {
        self.shutdown = Shutdown { phase, owner: None, abandoned: false, ..self.shutdown };
        // The owner keeps the time, since a stuck shard could not.
        self.set_call_deadline(owner.call, super::Time::MAX);
        match phase {
            Phase::Running | Phase::Part => {}
            Phase::Drain => self.begin_drain(),
            Phase::CloseSessions => self.drain_sessions(),
            Phase::Settle | Phase::Finish => {
                self.close_all_sessions();
                return self.fence_links(u64::MAX, Vec::new(), Then::Acknowledge(owner));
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
        let finished = self.shutdown.owner.is_some()
            && match self.shutdown.phase {
                Phase::CloseSessions => self.sessions.len() == 0,
                Phase::Drain | Phase::Part if self.shutdown.bereaved => true,
                Phase::StopActors if self.shutdown.bereaved => self.actors.len() == 0,
                Phase::Drain => self.advance_drain(),
                Phase::StopActors => self.actors.len() == 0 && !self.may_receive_actors(),
                Phase::Part => self.advance_parting(),
                _ => false,
            };
        let owner = self.shutdown.owner.take_if(|_| finished);
        self.acknowledge(owner, Ok(()));
    }

    /// Ends the shard: fails all that it holds, and returns the actors that had not stopped.
    /// Only [`run`](super::run) may follow, for the callbacks that this causes.
    pub fn abandon(&mut self) -> Vec<ActorId> {
        self.shutdown =
            Shutdown { phase: Phase::Finish, owner: None, abandoned: true, ..self.shutdown };
        // A shard that missed the earlier phases may still hold a frame at a full window.
        self.close_all_sessions();
        let unwritten = self.take_unwritten();
        self.fail_everything(unwritten, &Error::ShuttingDown)
    }

    /// Empties the shard for a new life of its node. The tables whose keys others hold stay, so that
    /// none of those keys comes to name something else.
    pub(super) fn start_over(&mut self, unwritten: Vec<Packet>, cause: Error) {
        self.discard_output();
        self.fail_everything(unwritten, &cause);
        self.cut_sessions(&cause);
        // Again, for the frames that closing sessions let go.
        self.fail_everything(Vec::new(), &cause);
        for port in self.ports() {
            *self.outbox(port.shard()) = Default::default();
        }
        let seed = self.setup.hash_seed;
        (self.directory, self.locks) = (Directory::new(seed), Locks::new(seed));
        (self.barriers, self.alarms, self.groups, self.throttled) = Default::default();
        (self.congested, self.shutdown.owner) = (0, None);
    }

    /// Accounts for a packet that this shard will not act on.
    pub(super) fn discard_packet(&mut self, packet: Packet, cause: &Error) {
        for (id, Envelope { parcel, caller }) in packet.into_messages() {
            if caller.is_none() && parcel.get::<Order>().is_none() {
                self.fail(id, Envelope { parcel, caller }, cause.clone());
            }
        }
    }

    fn fail_everything(&mut self, unwritten: Vec<Packet>, cause: &Error) -> Vec<ActorId> {
        let mut stuck = Vec::new();
        let mut unhandled: Vec<_> = unwritten.into_iter().flat_map(Packet::into_messages).collect();
        for key in self.tasks.table.keys() {
            if self.tasks.table[key.index].owner.is_some() {
                self.cancel_task(key);
            }
        }
        self.ready.forget_actors();
        self.watches = 0;
        for key in self.actors.keys() {
            let mut actor = self.actors.remove(key).expect("listed above");
            stuck.push(actor.id);
            unhandled
                .extend(self.mail.drain(&mut actor.mailbox).into_iter().map(|e| (actor.id, e)));
            self.defer(|| drop(actor));
        }
        unhandled.extend(self.take_held().into_iter().map(|(id, letter)| (id, letter.envelope)));
        for port in self.ports() {
            unhandled.extend(self.outbox(port.shard()).drain().flat_map(Packet::into_messages));
        }
        for (id, envelope) in unhandled {
            if envelope.parcel.get::<Order>().is_none() {
                self.fail(id, envelope, cause.clone());
            }
        }
        for call in self.calls.keys() {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
        stuck
    }
}
