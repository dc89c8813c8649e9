//! Fails all that a shard holds: at the end of a shutdown, or when its node has lost its lease.

use super::Phase;
use crate::protocol::delivery::HomeTable;
use crate::protocol::locks::Locks;
use crate::protocol::{Core, Envelope, Order, Packet};
use crate::{ActorId, Error, UndoneKind};

impl Core {
    /// Ends the shard, and returns the actors that had not stopped for want of time. Only
    /// [`run`](crate::protocol::run) may follow, for the callbacks that this causes.
    pub fn abandon(&mut self) -> Vec<ActorId> {
        let shutdown = &mut self.shutdown;
        (shutdown.stage.phase, shutdown.owner, shutdown.abandoned) = (Phase::Finish, None, true);
        self.refuses_calls = true;
        // A shard that missed the earlier phases may still hold a frame at a full window.
        self.close_all_sessions(Error::ShuttingDown);
        let (unwritten, unsettled) = (self.take_unwritten(), self.unsettled_moves());
        let mut stuck = self.fail_everything(unwritten, &Error::ShuttingDown);
        let report = &self.setup.report;
        let cause = "their moves between nodes were never settled, so the other node may have them";
        report.add(UndoneKind::NotStopped, cause, &unsettled);
        if !self.may_act() {
            let cause = "this node had no lease, so a save could have overwritten a newer owner's";
            report.add(UndoneKind::NotStopped, cause, &std::mem::take(&mut stuck));
        }
        stuck
    }

    /// Empties the shard for a new life of its node, and returns the actors that this drops. The
    /// tables whose keys others hold stay, so that none of those keys comes to name something else.
    pub(in crate::protocol) fn start_over(
        &mut self,
        unwritten: Vec<Packet>,
        cause: Error,
    ) -> Vec<ActorId> {
        self.discard_output();
        let dropped = self.fail_everything(unwritten, &cause);
        self.cut_sessions(&cause);
        // Again, for the frames that closing sessions let go.
        self.fail_everything(Vec::new(), &cause);
        for port in self.ports() {
            *self.outbox(port.shard()) = Default::default();
        }
        let seed = self.setup.hash_seed;
        (self.directory, self.locks) = (HomeTable::new(seed), Locks::new(seed));
        (self.barriers, self.alarms, self.groups, self.throttled) = Default::default();
        (self.congested, self.shutdown.owner, self.postponed) = (0, None, Vec::new());
        dropped
    }

    /// Accounts for a packet that this shard will not act on.
    pub(in crate::protocol) fn discard_packet(&mut self, packet: Packet, cause: &Error) {
        for (id, Envelope { parcel, caller }) in packet.into_messages() {
            if caller.is_none() && parcel.get::<Order>().is_none() {
                self.fail(id, Envelope { parcel, caller }, cause.clone());
            }
        }
    }

    /// Returns the actors whose `stopped` hooks had not ended.
    fn fail_everything(&mut self, mut packets: Vec<Packet>, cause: &Error) -> Vec<ActorId> {
        for key in self.tasks.table.keys() {
            if self.tasks.table[key.index].owner.is_some() {
                self.cancel_task(key);
            }
        }
        self.unpark_actors();
        self.ready.forget_actors();
        (self.watches, self.shutdown.running_hooks) = (0, 0);
        let (mut unsaved, mut unhandled) = (Vec::new(), Vec::new());
        for key in self.actors.keys() {
            let mut actor = self.actors.remove(key).expect("listed above");
            unsaved.extend((!actor.has_stopped()).then_some(actor.id));
            unhandled
                .extend(self.mail.drain(&mut actor.mailbox).into_iter().map(|e| (actor.id, e)));
            self.defer(|| drop(actor));
        }
        unhandled.extend(self.take_held().into_iter().map(|(id, letter)| (id, letter.envelope)));
        for port in self.ports() {
            packets.extend(self.outbox(port.shard()).drain());
        }
        unsaved.extend(packets.iter().filter_map(Packet::moving_actor));
        unhandled.extend(packets.into_iter().flat_map(Packet::into_messages));
        for (id, envelope) in unhandled {
            if envelope.parcel.get::<Order>().is_none() {
                self.fail(id, envelope, cause.clone());
            }
        }
        for call in self.calls.keys() {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
        unsaved
    }
}
