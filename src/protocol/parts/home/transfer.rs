//! A move between nodes, from the seal on. The two home shards conduct it.
//!
//! The source keeps its copy, and the destination keeps the new one dormant. The destination swaps
//! the entry; if the transfer stalls the source swaps it too, on the same epoch. One of them wins.

use super::Home;
use super::owner_changes::OwnerChange;
use crate::protocol::data::{
    Arrival, Departure, MemberId, MovingActor, OpenMove, Packet, Port, Shipment, Signal, Time,
    after,
};
use crate::protocol::env::{Alarm, Env, Event, NO_DIRECTORY, Phase};
use crate::protocol::store::AlarmKey;
use crate::{ActorId, Error};

const NO_MEMBER: Error = Error::MoveFailed("that node is not a member");
const STALLED: Error = Error::MoveFailed("that node took nothing for `move_timeout`");

/// Whether the destination has taken the actor.
type Verdict = Result<(), Error>;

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
    late_verdict: Option<Verdict>,
}

pub(super) struct Arriving {
    actor: MovingActor,
    shard: Port,
    source: Port,
    attempt: u64,
}

impl Arriving {
    pub fn is_attempt(&self, source: Port, attempt: u64) -> bool {
        (self.source, self.attempt) == (source, attempt)
    }
}

impl Home {
    pub fn on_departure(&mut self, env: &mut Env, departure: Departure) {
        let Departure { actor: copy, open_move, from, encoded: actor } = departure;
        let (id, member, shard) = (copy.id, open_move.member, open_move.shard);
        let (epoch, attempt) = (self.home_epoch(id), env.serial());
        let (to, since, bytes) = (env.home_on(member, id), env.now, actor.len());
        if open_move.evacuation.is_some() {
            self.drain.iter_mut().for_each(|plan| plan.on_shipped(id, member, bytes));
        }
        let due = after(since, env.config().move_timeout);
        let deadline = Some(env.alarms.set(due, Alarm::Transfer(id)));
        let leaving =
            Leaving { copy, open_move, from, to, attempt, since, deadline, late_verdict: None };
        self.open_change(id, OwnerChange::Leave(Box::new(leaving)));
        if env.directory_gone() {
            self.decide(env, id, Err(NO_DIRECTORY));
        } else if env.view().members.contains_key(&member) {
            env.emit(Event::Ship(to, Box::new(Shipment { id, epoch, attempt, shard, actor })));
        } else {
            self.decide(env, id, Err(NO_MEMBER));
        }
    }

    pub fn on_shipment(&mut self, env: &mut Env, source: Port, shipment: Box<Shipment>) {
        let Shipment { id, epoch, attempt, shard, .. } = *shipment;
        if self.is_changing_owner(id) {
            return self.after_change(env, id, source, Packet::Shipment(shipment));
        }
        let shard = shard.unwrap_or(env.port.shard());
        let admitted = if !env.hosts_actors() {
            Err(Error::MoveFailed("that node takes no actors"))
        } else if shard >= env.config().shards {
            Err(Error::MoveFailed("there is no such shard"))
        } else {
            let read = |()| env.schema().read_actor(id, shipment.actor, env.setup.engine, env.now);
            self.check_claim(env, id).and_then(read)
        };
        match admitted {
            Ok(actor) => {
                let arriving = Arriving { actor, shard: env.local(shard), source, attempt };
                self.open_change(id, OwnerChange::Arrive(Box::new(arriving)));
                self.swap(env, id, epoch, true);
            }
            Err(error) => env.signal(source, Signal::Verdict { id, attempt, result: Err(error) }),
        }
    }

    pub(super) fn end_arrival(&mut self, env: &mut Env, arriving: Arriving, won: Option<u64>) {
        let Arriving { mut actor, shard, source, attempt } = arriving;
        let Some(epoch) = won else {
            env.note("a shipment that lost its swap");
            return env.defer(|| drop(actor));
        };
        let id = actor.id;
        actor.epoch = epoch;
        self.drain_newcomer(env, id);
        env.signal(source, Signal::Verdict { id, attempt, result: Ok(()) });
        self.place(env, shard, actor, Arrival::FromRemote);
    }

    /// The id is this node's, at an address that its shard will publish.
    fn place(&mut self, env: &mut Env, shard: Port, actor: MovingActor, arrival: Arrival) {
        self.expect_actor(actor.id);
        env.post(shard, Packet::Arrive(Box::new((actor, arrival))));
    }

    fn leaving(&mut self, id: ActorId) -> Option<&mut Leaving> {
        match &mut self.owner_changes.get_mut(id.get())?.change {
            OwnerChange::Leave(leaving) => Some(leaving),
            _ => None,
        }
    }

    /// A refusal is safe to act on, since a destination that refuses never swaps.
    pub fn on_verdict(&mut self, env: &mut Env, id: ActorId, attempt: u64, result: Verdict) {
        let directory_gone = env.directory_gone();
        match self.leaving(id).filter(|leaving| leaving.attempt == attempt) {
            Some(leaving) if leaving.deadline.is_some() || directory_gone => {
                self.decide(env, id, result)
            }
            leaving => {
                leaving.map(|leaving| leaving.late_verdict.get_or_insert(result));
                env.note("a verdict that came too late");
            }
        }
    }

    fn decide(&mut self, env: &mut Env, id: ActorId, verdict: Verdict) {
        let deadline = self.leaving(id).and_then(|leaving| leaving.deadline);
        env.alarms.cancel(deadline);
        let epoch = self.home_epoch(id);
        self.close_change(env, id, |this, env, change| match (change, verdict) {
            (OwnerChange::Leave(leaving), Ok(())) => this.let_go(env, *leaving),
            (OwnerChange::Leave(leaving), Err(error)) => {
                this.take_back(env, *leaving, epoch, error)
            }
            _ => unreachable!("the actor is leaving"),
        });
    }

    /// The link has ended before the actor was written whole.
    pub fn on_unshipped(&mut self, env: &mut Env, id: ActorId) {
        if self.leaving(id).is_some_and(|leaving| leaving.deadline.is_some()) {
            self.decide(env, id, Err(NO_MEMBER));
        }
    }

    /// A transfer takes as long as its link needs, as long as the other node goes on taking actors.
    /// `link` says when that node last did, and whether this actor is still wholly unwritten.
    pub fn review_move(&mut self, env: &mut Env, id: ActorId, link: impl Fn(Port) -> (Time, bool)) {
        let Some(&mut Leaving { to, since, ref open_move, .. }) = self.leaving(id) else { return };
        let (evacuation, timeout) = (open_move.evacuation, env.config().move_timeout);
        let (progress, unwritten) = link(to);
        let progress = progress.max(since);
        // A drain gains little by giving up on bytes that are under way, and would send them again.
        let patience = evacuation.map_or(1, |e| e.patience() * if unwritten { 1 } else { 4 });
        let due = after(progress, timeout * patience);
        if due <= env.now {
            return self.recall_shipment(env, id);
        } else if evacuation.is_some_and(|e| e.shows_progress())
            && progress > since
            && after(progress, timeout) > env.now
        {
            env.count_step(Phase::Drain..);
        }
        let alarm = env.alarms.set(due.min(after(env.now, timeout)), Alarm::Transfer(id));
        self.leaving(id).expect("found above").deadline = Some(alarm);
    }

    /// Stops waiting for a verdict, and asks the link for what it still has of the actor.
    pub(super) fn recall_shipment(&mut self, env: &mut Env, id: ActorId) {
        let leaving = self.leaving(id).expect("the actor is leaving");
        env.alarms.cancel(leaving.deadline.take());
        env.emit(Event::Recall(leaving.to, id));
    }

    /// The link's answer: `unwritten` if it had all of the actor.
    pub fn on_recalled(&mut self, env: &mut Env, id: ActorId, unwritten: bool) {
        let Some(leaving) = self.leaving(id) else { return };
        if env.directory_gone() {
            // With no directory to decide, the actor is kept only if the destination has never run it.
            let (to, attempt, verdict) = (leaving.to, leaving.attempt, leaving.late_verdict.take());
            self.forget_swap(env, id);
            match unwritten.then_some(Err(NO_DIRECTORY)).or(verdict) {
                Some(verdict) => self.decide(env, id, verdict),
                None => env.post(to, Packet::Withdraw(id, attempt)),
            }
        } else if unwritten {
            env.note("a shipment taken back unwritten");
            self.decide(env, id, Err(STALLED));
        } else {
            env.note("a source that tried the opposite swap");
            let epoch = self.home_epoch(id);
            self.swap(env, id, epoch, true);
        }
    }

    /// There is no need to wait for the deadline of a move to a member that has ended.
    pub fn reclaim_from(&mut self, env: &mut Env, member: MemberId) {
        for id in self.owner_changes.ids().into_iter().map(ActorId::new) {
            let leaving = self.leaving(id).filter(|leaving| leaving.deadline.is_some());
            if leaving.is_some_and(|leaving| leaving.open_move.member == member) {
                self.recall_shipment(env, id);
            }
        }
    }

    /// The destination is told, since its own swap gets no answer if the directory stops.
    pub(super) fn win_back(&mut self, env: &mut Env, leaving: Leaving, epoch: u64) {
        env.post(leaving.to, Packet::Withdraw(leaving.copy.id, leaving.attempt));
        self.take_back(env, leaving, epoch, STALLED);
    }

    fn take_back(&mut self, env: &mut Env, leaving: Leaving, epoch: u64, error: Error) {
        let Leaving { mut copy, open_move, from, .. } = leaving;
        env.note("an actor taken back");
        copy.epoch = epoch;
        self.place(env, from, copy, Arrival::Returned(open_move, error));
    }

    pub(super) fn let_go(&mut self, env: &mut Env, leaving: Leaving) {
        let Leaving { copy, open_move, .. } = leaving;
        self.entries.remove(copy.id.get());
        self.drain_forget(env, copy.id, true);
        self.epochs.remove(copy.id.get());
        // So that each call which went along ends promptly if its new node dies.
        for caller in copy.callers() {
            let (hops, member) = (caller.hops.saturating_add(1), open_move.member);
            env.signal(caller.port, Signal::Relocated { call: caller.call, hops, member });
        }
        // So that its memberships end with that node, also if it dies before it has spoken.
        for group in copy.extras.groups.keys().copied() {
            if env.schema().is_local(group) {
                env.announce_leave(group, copy.id);
                continue;
            }
            for port in env.ports().chain(env.remote_ports()) {
                env.post(port, Packet::Rehosted(group, copy.id, open_move.member));
            }
        }
        env.defer(|| drop(copy));
        env.commit_move(&open_move);
    }
}
