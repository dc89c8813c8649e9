//! A move between nodes, from the seal on. The two home shards conduct it.
//!
//! The source keeps its copy, and the destination keeps the new one dormant. The destination swaps
//! the entry; if the transfer stalls the source swaps it too, on the same epoch. One of them wins.

use super::owner_changes::OwnerChange;
use super::{MemberId, NO_DIRECTORY};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::groups::{GroupMember, Membership};
use crate::protocol::life::{Arrival, MovingActor, OpenMove};
use crate::protocol::{Core, GroupKey, Key, Packet, Phase, Port, Time, after};
use crate::{ActorId, Error};
use bytes::Bytes;

const NO_MEMBER: Error = Error::MoveFailed("that node is not a member");
const STALLED: Error = Error::MoveFailed("that node took nothing for `move_timeout`");

/// A sealed actor on its way to its home shard, with the bytes that will cross.
pub struct Emigration {
    pub moving_actor: MovingActor,
    pub open_move: OpenMove,
    pub from: Port,
    pub encoded: Bytes,
}

pub struct Shipment {
    pub id: ActorId,
    pub epoch: u64,
    pub attempt: u64,
    pub shard: Option<usize>,
    pub actor: Bytes,
}

pub(super) struct Leaving {
    copy: MovingActor,
    open_move: OpenMove,
    from: Port,
    to: Port,
    attempt: u64,
    since: Time,
    /// Taken when the source begins its own swap, after which only the directory decides.
    deadline: Option<AlarmKey>,
    /// One that came after that. It decides if the directory never does.
    late_verdict: Option<Result<(), Error>>,
}

pub(super) struct Arriving {
    moving_actor: MovingActor,
    shard: Port,
    source: Port,
    attempt: u64,
}

impl Arriving {
    pub fn is_attempt(&self, source: Port, attempt: u64) -> bool {
        (self.source, self.attempt) == (source, attempt)
    }
}

impl Core {
    pub(in crate::protocol) fn on_emigration(&mut self, emigration: Emigration) {
        let Emigration { moving_actor: copy, open_move, from, encoded: actor } = emigration;
        let (id, member, shard) = (copy.id, open_move.member, open_move.shard);
        let (epoch, attempt) = (self.home_epoch(id), self.serial());
        let (to, since, bytes) = (self.home_on(member, id), self.now, actor.len());
        if open_move.evacuation.is_some() {
            self.drain_plan().into_iter().for_each(|plan| plan.on_shipped(id, member, bytes));
        }
        let due = after(since, self.config().move_timeout);
        let deadline = Some(self.alarms.set(due, Alarm::Transfer(id)));
        let leaving =
            Leaving { copy, open_move, from, to, attempt, since, deadline, late_verdict: None };
        self.open_change(id, OwnerChange::Leave(Box::new(leaving)));
        let lease_state = &self.cluster().lease_state;
        if lease_state.directory_gone {
            self.decide(id, Err(NO_DIRECTORY));
        } else if lease_state.view.members.contains_key(&member) {
            self.link(to).shipments.push(Box::new(Shipment { id, epoch, attempt, shard, actor }));
        } else {
            self.decide(id, Err(NO_MEMBER));
        }
    }

    pub(in crate::protocol) fn on_shipment(&mut self, source: Port, shipment: Box<Shipment>) {
        let Shipment { id, epoch, attempt, shard, .. } = *shipment;
        if self.is_changing_owner(id) {
            return self.after_change(id, source, Packet::Shipment(shipment));
        }
        let shard = shard.unwrap_or(self.port.shard());
        let admitted = if !self.hosts_actors() {
            Err(Error::MoveFailed("that node takes no actors"))
        } else if shard >= self.config().shards {
            Err(Error::MoveFailed("there is no such shard"))
        } else {
            self.check_claim(id).and_then(|()| self.decode_actor(id, shipment.actor))
        };
        match admitted {
            Ok(moving_actor) => {
                let arriving = Arriving { moving_actor, shard: self.local(shard), source, attempt };
                self.open_change(id, OwnerChange::Arrive(Box::new(arriving)));
                self.swap(id, epoch, true);
            }
            Err(error) => self.post(source, Packet::Verdict { id, attempt, result: Err(error) }),
        }
    }

    pub(super) fn end_arrival(&mut self, arriving: Arriving, won: Option<u64>) {
        let Arriving { mut moving_actor, shard, source, attempt } = arriving;
        let Some(epoch) = won else {
            self.note("a shipment that lost its swap");
            return self.defer(|| drop(moving_actor));
        };
        let id = moving_actor.id;
        moving_actor.epoch = epoch;
        self.drain_newcomer(id);
        self.post(source, Packet::Verdict { id, attempt, result: Ok(()) });
        self.send_moving_actor(shard, moving_actor, Arrival::FromRemote);
    }

    /// The id is this node's, at an address that its shard will publish.
    fn send_moving_actor(&mut self, shard: Port, moving_actor: MovingActor, arrival: Arrival) {
        self.directory.expect(moving_actor.id);
        self.post(shard, Packet::Arrive(Box::new((moving_actor, arrival))));
    }

    fn leaving(&mut self, id: ActorId) -> Option<&mut Leaving> {
        match &mut self.cluster().owner_changes.get_mut(id.get())?.change {
            OwnerChange::Leave(leaving) => Some(leaving),
            _ => None,
        }
    }

    /// A refusal is safe to act on, since a destination that refuses never swaps.
    pub(in crate::protocol) fn on_verdict(
        &mut self,
        id: ActorId,
        attempt: u64,
        result: Result<(), Error>,
    ) {
        let directory_gone = self.cluster().lease_state.directory_gone;
        match self.leaving(id).filter(|leaving| leaving.attempt == attempt) {
            Some(leaving) if leaving.deadline.is_some() || directory_gone => {
                self.decide(id, result)
            }
            leaving => {
                leaving.map(|leaving| leaving.late_verdict.get_or_insert(result));
                self.note("a verdict that came too late");
            }
        }
    }

    fn decide(&mut self, id: ActorId, verdict: Result<(), Error>) {
        let deadline = self.leaving(id).and_then(|leaving| leaving.deadline);
        self.alarms.cancel(deadline);
        let epoch = self.home_epoch(id);
        self.close_change(id, |core, change| match (change, verdict) {
            (OwnerChange::Leave(leaving), Ok(())) => core.let_go(*leaving),
            (OwnerChange::Leave(leaving), Err(error)) => core.take_back(*leaving, epoch, error),
            _ => unreachable!("the actor is leaving"),
        });
    }

    /// The link has ended before the actor was written whole.
    pub(super) fn on_unshipped(&mut self, id: ActorId) {
        if self.leaving(id).is_some_and(|leaving| leaving.deadline.is_some()) {
            self.decide(id, Err(NO_MEMBER));
        }
    }

    /// A transfer takes as long as its link needs, as long as the other node goes on taking actors.
    pub(in crate::protocol) fn review_transfer(&mut self, id: ActorId) {
        let Some(&mut Leaving { to, since, ref open_move, .. }) = self.leaving(id) else { return };
        let (evacuation, timeout) = (open_move.evacuation, self.config().move_timeout);
        let links = &self.cluster().links;
        let to_node = links.range(Port::of(to.member(), 0)..=Port::of(to.member(), 255));
        let progress = to_node.map(|(_, link)| link.shipping.0).fold(since, Time::max);
        // A drain gains little by giving up on bytes that are under way, and would send them again.
        let unwritten = links.get(&to).is_some_and(|link| link.shipments.is_queued(id));
        let patience = evacuation.map_or(1, |e| e.patience() * if unwritten { 1 } else { 4 });
        let due = after(progress, timeout * patience);
        if due <= self.now {
            return self.reclaim(id);
        } else if evacuation.is_some_and(|e| e.shows_progress())
            && progress > since
            && after(progress, timeout) > self.now
        {
            self.count_step(Phase::Drain..);
        }
        let alarm = self.alarms.set(due.min(after(self.now, timeout)), Alarm::Transfer(id));
        self.leaving(id).expect("found above").deadline = Some(alarm);
    }

    /// Frees what the link still has of the actor. Returns true if none of it was written.
    fn recall_shipment(&mut self, id: ActorId) -> bool {
        let leaving = self.leaving(id).expect("the actor is leaving");
        let (to, deadline) = (leaving.to, leaving.deadline.take());
        self.alarms.cancel(deadline);
        self.link(to).shipments.cancel(id)
    }

    fn reclaim(&mut self, id: ActorId) {
        if self.leaving(id).is_none_or(|leaving| leaving.deadline.is_none()) {
        } else if self.recall_shipment(id) {
            self.note("a shipment taken back unwritten");
            self.decide(id, Err(STALLED));
        } else {
            self.note("a source that tried the opposite swap");
            let epoch = self.home_epoch(id);
            self.swap(id, epoch, true);
        }
    }

    /// With no directory to decide, the actor is kept only if the destination has never run it.
    pub(super) fn withdraw(&mut self, id: ActorId) {
        let Some(leaving) = self.leaving(id) else { return };
        let (to, attempt, verdict) = (leaving.to, leaving.attempt, leaving.late_verdict.take());
        self.forget_swap(id);
        match self.recall_shipment(id).then_some(Err(NO_DIRECTORY)).or(verdict) {
            Some(verdict) => self.decide(id, verdict),
            None => self.post(to, Packet::Withdraw { id, attempt }),
        }
    }

    /// There is no need to wait for the deadline of a move to a member that has ended.
    pub(super) fn reclaim_from(&mut self, member: MemberId) {
        for id in self.cluster().owner_changes.ids().into_iter().map(ActorId::new) {
            if self.leaving(id).is_some_and(|leaving| leaving.open_move.member == member) {
                self.reclaim(id);
            }
        }
    }

    /// The destination is told, since its own swap gets no answer if the directory stops.
    pub(super) fn win_back(&mut self, leaving: Leaving, epoch: u64) {
        self.post(leaving.to, Packet::Withdraw { id: leaving.copy.id, attempt: leaving.attempt });
        self.take_back(leaving, epoch, STALLED);
    }

    fn take_back(&mut self, leaving: Leaving, epoch: u64, error: Error) {
        let Leaving { mut copy, open_move, from, .. } = leaving;
        self.note("an actor taken back");
        copy.epoch = epoch;
        self.send_moving_actor(from, copy, Arrival::Returned(open_move, error));
    }

    pub(super) fn let_go(&mut self, leaving: Leaving) {
        let Leaving { copy, open_move, .. } = leaving;
        self.directory.remove(copy.id);
        self.drain_forget(copy.id, true);
        self.cluster().epochs.remove(copy.id.get());
        // So that each call which went along ends promptly if its new node dies.
        for caller in copy.callers() {
            let hops = caller.hops.saturating_add(1);
            self.post(
                caller.port,
                Packet::Relocated { call: caller.call, hops, member: open_move.member },
            );
        }
        // So that its memberships end with that node, also if it dies before it has spoken.
        for group in copy.groups() {
            if self.cluster().setup.schema.is_local(group) {
                self.announce_leave(group, copy.id);
                continue;
            }
            for port in self.ports().chain(self.remote_ports()) {
                self.post(port, Packet::Rehosted { group, id: copy.id, member: open_move.member });
            }
        }
        self.defer(|| drop(copy));
        self.commit_move(&open_move);
    }

    /// Word from the actor itself is newer, and stands.
    pub(in crate::protocol) fn on_rehosted(
        &mut self,
        from: Port,
        group: GroupKey,
        id: ActorId,
        member: MemberId,
    ) {
        if let Some((wrap, _)) = self.groups.actor(group, id).filter(|a| a.1 == from.member()) {
            let joins = (!self.member_has_ended(member)).then_some((wrap, member));
            self.groups.apply(&Membership { group, member: GroupMember::Actor(id, joins) });
        }
    }

    pub(in crate::protocol) fn on_relocated(&mut self, call: Key, hops: u16, member: MemberId) {
        if self.calls.locate(call, hops, member) && self.cluster().has_ended(member) {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
    }
}
