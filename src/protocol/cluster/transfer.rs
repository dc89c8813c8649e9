//! A move between nodes, from the seal on. The two home shards conduct it.
//!
//! The source keeps its copy, and the destination keeps the new one dormant. The destination swaps
//! the entry; at the deadline the source swaps it too, on the same epoch. One of them wins.

use super::MemberId;
use super::deals::Deal;
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::groups::{Member, Membership};
use crate::protocol::life::{Arrival, Journey, Traveller};
use crate::protocol::{Core, GroupKey, Key, Packet, Port, after};
use crate::{ActorId, Error};
use bytes::Bytes;

/// A sealed actor on its way to its home shard, with the bytes that will cross.
pub struct Emigration {
    pub traveller: Traveller,
    pub journey: Journey,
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
    copy: Traveller,
    journey: Journey,
    from: Port,
    attempt: u64,
    /// Taken when the source begins its own swap, after which only the directory decides.
    deadline: Option<AlarmKey>,
}

pub(super) struct Arriving {
    traveller: Traveller,
    shard: Port,
    source: Port,
    attempt: u64,
}

impl Core {
    pub(in crate::protocol) fn on_emigration(&mut self, emigration: Emigration) {
        let Emigration { traveller: copy, journey, from, encoded: actor } = emigration;
        let (id, member, shard) = (copy.id, journey.member, journey.shard);
        let (epoch, attempt) = (self.home_epoch(id), self.serial());
        let due = after(journey.frozen_at, self.config().move_timeout);
        let deadline = Some(self.alarms.set(due, Alarm::Reclaim(id)));
        self.open_deal(
            id,
            Deal::Leave(Box::new(Leaving { copy, journey, from, attempt, deadline })),
        );
        if self.cluster().standing.view.members.contains_key(&member) {
            self.post(
                self.home_on(member, id),
                Packet::Shipment(Box::new(Shipment { id, epoch, attempt, shard, actor })),
            );
        } else {
            self.on_verdict(id, attempt, Err(Error::MoveFailed("that node is not a member")));
        }
    }

    pub(in crate::protocol) fn on_shipment(&mut self, source: Port, shipment: Box<Shipment>) {
        let Shipment { id, epoch, attempt, shard, .. } = *shipment;
        if self.has_deal(id) {
            return self.after_deal(id, source, Packet::Shipment(shipment));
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
            Ok(traveller) => {
                let arriving = Arriving { traveller, shard: self.local(shard), source, attempt };
                self.open_deal(id, Deal::Arrive(Box::new(arriving)));
                self.swap(id, epoch, true);
            }
            Err(error) => self.post(source, Packet::Verdict { id, attempt, result: Err(error) }),
        }
    }

    pub(super) fn end_arrival(&mut self, arriving: Arriving, won: Option<u64>) {
        let Arriving { mut traveller, shard, source, attempt } = arriving;
        let Some(epoch) = won else {
            self.note("a shipment that lost its swap");
            return self.defer(|| drop(traveller));
        };
        let id = traveller.id;
        traveller.epoch = epoch;
        self.post(source, Packet::Verdict { id, attempt, result: Ok(()) });
        self.send_traveller(shard, traveller, Arrival::FromAbroad);
    }

    /// The id is this node's, at an address that its shard will publish.
    fn send_traveller(&mut self, shard: Port, traveller: Traveller, arrival: Arrival) {
        self.directory.expect(traveller.id);
        self.post(shard, Packet::Arrive(Box::new((traveller, arrival))));
    }

    fn leaving(&mut self, id: ActorId) -> Option<&mut Leaving> {
        match &mut self.cluster().deals.get_mut(id.get())?.deal {
            Deal::Leave(leaving) => Some(leaving),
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
        let Some(deadline) =
            self.leaving(id).filter(|l| l.attempt == attempt).and_then(|l| l.deadline)
        else {
            return self.note("a verdict that came too late");
        };
        self.alarms.cancel(Some(deadline));
        let epoch = self.home_epoch(id);
        self.close_deal(id, |core, deal| match (deal, result) {
            (Deal::Leave(leaving), Ok(())) => core.let_go(*leaving),
            (Deal::Leave(leaving), Err(error)) => core.take_back(*leaving, epoch, Some(error)),
            _ => unreachable!("checked above"),
        });
    }

    pub(in crate::protocol) fn reclaim(&mut self, id: ActorId) {
        if let Some(deadline) = self.leaving(id).and_then(|leaving| leaving.deadline.take()) {
            self.note("a source that tried the opposite swap");
            self.alarms.cancel(Some(deadline));
            let epoch = self.home_epoch(id);
            self.swap(id, epoch, true);
        }
    }

    /// There is no need to wait for the deadline of a move to a member that has ended.
    pub(super) fn reclaim_from(&mut self, member: MemberId) {
        for id in self.cluster().deals.ids().into_iter().map(ActorId::new) {
            if self.leaving(id).is_some_and(|leaving| leaving.journey.member == member) {
                self.reclaim(id);
            }
        }
    }

    pub(super) fn take_back(&mut self, leaving: Leaving, epoch: u64, refusal: Option<Error>) {
        let Leaving { mut copy, journey, from, .. } = leaving;
        self.note("an actor taken back");
        copy.epoch = epoch;
        let error = refusal
            .unwrap_or(Error::MoveFailed("that node did not take the actor by `move_timeout`"));
        self.send_traveller(from, copy, Arrival::Returned(journey, error));
    }

    pub(super) fn let_go(&mut self, leaving: Leaving) {
        let Leaving { copy, journey, .. } = leaving;
        self.directory.remove(copy.id);
        self.cluster().epochs.remove(copy.id.get());
        // So that each call which went along ends promptly if its new node dies.
        for caller in copy.callers() {
            let hops = caller.hops.saturating_add(1);
            self.post(
                caller.port,
                Packet::Relocated { call: caller.call, hops, member: journey.member },
            );
        }
        // So that its memberships end with that node, also if it dies before it has spoken.
        for group in copy.groups() {
            for port in self.ports().chain(self.ports_abroad()) {
                self.post(port, Packet::Rehosted { group, id: copy.id, member: journey.member });
            }
        }
        self.defer(|| drop(copy));
        self.commit_move(&journey);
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
            self.groups.apply(&Membership { group, member: Member::Actor(id, joins) });
        }
    }

    pub(in crate::protocol) fn on_relocated(&mut self, call: Key, hops: u16, member: MemberId) {
        if self.calls.locate(call, hops, member) && self.cluster().has_ended(member) {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
    }
}
