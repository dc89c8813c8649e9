//! A move between nodes, from the seal on. The two home shards conduct it.
//!
//! The source keeps its copy, and the destination keeps the new one dormant. The destination swaps
//! the entry; if the transfer stalls the source swaps it too, on the same epoch. One of them wins.

use super::Home;
use super::owner_changes::OwnerChange;
use super::verdicts::{MAYBE_LOST, Proofs, lose_arrival};
use crate::id::mix;
use crate::protocol::data::{
    Arrival, Departure, Entry, MovingActor, OpenMove, Packet, Port, Resource, Shipment, Signal,
    Time, after, guarded,
};
use crate::protocol::env::{Alarm, Env, Event, LOST_LEASE, NO_DIRECTORY, Phase};
use crate::protocol::store::AlarmKey;
use crate::{ActorId, Error};

const NO_MEMBER: Error = Error::MoveFailed("that node is not a member");
const STALLED: Error = Error::MoveFailed("that node took nothing for `move_timeout`");

pub(super) struct Leaving {
    pub copy: MovingActor,
    open_move: OpenMove,
    from: Port,
    pub to: Port,
    /// The destination's.
    incarnation: u64,
    pub attempt: u64,
    since: Time,
    bytes: usize,
    /// Taken when the source begins its own swap, after which a verdict alone decides nothing.
    pub deadline: Option<AlarmKey>,
    pub proofs: Proofs,
}

pub(super) struct Arriving {
    pub actor: MovingActor,
    shard: Port,
    pub source: Port,
    pub attempt: u64,
    /// A lease or the directory has ended, so it may have won without learning of that.
    pub cut: bool,
    /// The source has been told that it will never run here.
    pub refused: bool,
}

/// The attempt in both ends' swaps for one shipment. By it the loser knows that the actor lives on, and
/// that the entry is not a new actor's.
fn swap_of(source: Port, attempt: u64) -> u64 {
    mix(mix(attempt) ^ u64::from(source.to_bits())) | 1 << 63
}

fn decoder(env: &Env) -> impl FnOnce(&mut Shipment) -> Result<MovingActor, Error> + use<> {
    let (schema, engine, now) = (env.node_setup().schema.clone(), env.setup.engine, env.now);
    move |shipment| {
        schema.read_actor(shipment.id, std::mem::take(&mut shipment.actor[0]), engine, now)
    }
}

impl Home {
    pub fn on_departure(&mut self, env: &mut Env, departure: Box<Departure>) {
        let id = departure.actor.id;
        if self.is_changing_owner(id) {
            return self.after_change(env, id, env.port, Packet::Departure(departure));
        }
        let Departure { actor: copy, open_move, from, encoded: actor } = *departure;
        if self.is_lost(id) {
            return self.place(env, from, copy, Arrival::Returned(open_move, LOST_LEASE));
        }
        let (member, shard) = (open_move.member, open_move.shard);
        let (epoch, attempt) = (self.home_epoch(id), env.serial());
        let (to, since, bytes) =
            (env.home_on(member, id), env.now, actor[0].len() + actor[1].len());
        if open_move.evacuation.is_some() {
            self.drain.iter_mut().for_each(|plan| plan.on_shipped(id, member, bytes));
        }
        let due = after(since, env.config().move_timeout);
        let (deadline, proofs) =
            (Some(env.alarms.set(due, Alarm::Transfer(id))), Proofs::default());
        let incarnation = env.view().incarnation(member).unwrap_or(0);
        let leaving = Leaving {
            copy,
            open_move,
            from,
            to,
            incarnation,
            attempt,
            since,
            bytes,
            deadline,
            proofs,
        };
        self.open_change(id, OwnerChange::Leave(Box::new(leaving)));
        if env.swaps_are_void() {
            self.decide(env, id, Err(NO_DIRECTORY));
        } else if env.view().members.contains_key(&member) {
            env.emit(Event::Ship(
                to,
                Box::new(Shipment { id, epoch, attempt, shard, actor, decoded: None }),
            ));
        } else {
            self.decide(env, id, Err(NO_MEMBER));
        }
    }

    pub fn on_shipment(&mut self, env: &mut Env, source: Port, mut shipment: Box<Shipment>) {
        let Shipment { id, epoch, attempt, shard, .. } = *shipment;
        if self.is_changing_owner(id) && !env.swaps_are_void() {
            return self.after_change(env, id, source, Packet::Shipment(shipment));
        }
        let shard = shard.unwrap_or(env.port.shard());
        let admitted = if !env.hosts_actors() {
            Err(Error::MoveFailed("that node takes no actors"))
        } else if shard >= env.config().shards {
            Err(Error::MoveFailed("there is no such shard"))
        } else if env.swaps_are_void() {
            Err(NO_DIRECTORY)
        } else if self.is_lost(id) {
            Err(Error::MoveFailed("that node has yet to drop a stale copy"))
        } else {
            match self.check_claim(env, id) {
                // The source has lost its lease, and the id with it.
                Err(Error::AlreadyExists(_)) => {
                    Err(Error::MoveFailed("that node has taken the id"))
                }
                Ok(()) if shipment.decoded.is_none() && shipment.size() > env.setup.large_state => {
                    return self.decode_elsewhere(env, source, shipment);
                }
                checked => checked.and_then(|()| {
                    shipment.decoded.take().unwrap_or_else(|| decoder(env)(&mut shipment))
                }),
            }
        };
        match admitted {
            Ok(actor) => {
                let shard = env.local(shard);
                let arriving =
                    Arriving { actor, shard, source, attempt, cut: false, refused: false };
                self.open_change(id, OwnerChange::Arrive(Box::new(arriving)));
                self.await_swap(
                    id,
                    env.swap_entry_as(Resource::Actor(id), epoch, Some(swap_of(source, attempt))),
                );
            }
            Err(error) => {
                env.signal(source, Signal::Verdict { id, attempt, result: Err(error) });
                env.defer(|| drop(shipment));
            }
        }
    }

    fn decode_elsewhere(&mut self, env: &mut Env, source: Port, mut shipment: Box<Shipment>) {
        env.note("a state decoded on another thread");
        self.decoding.insert((source, shipment.attempt));
        let decode = decoder(env);
        env.offload(Box::new(move || {
            shipment.decoded = Some(decode(&mut shipment));
            Some(Packet::Decoded(source, shipment))
        }));
    }

    /// It counts as arriving now, unless it has been withdrawn or its link has ended.
    pub fn on_decoded(&mut self, env: &mut Env, source: Port, shipment: Box<Shipment>) {
        match self.decoding.remove(&(source, shipment.attempt)) {
            true => self.on_shipment(env, source, shipment),
            false => env.defer(|| drop(shipment)),
        }
    }

    /// `swap` has the epoch that it won, or the entry that it found.
    pub(super) fn end_arrival(
        &mut self,
        env: &mut Env,
        arriving: Arriving,
        swap: Result<u64, Option<Entry>>,
    ) {
        let Arriving { mut actor, shard, source, attempt, cut, .. } = arriving;
        let id = actor.id;
        match swap {
            Ok(epoch) => actor.epoch = epoch,
            Err(entry) => {
                env.note("a shipment that lost its swap");
                if cut && entry.is_none_or(|entry| entry.owner.attempt != swap_of(source, attempt))
                {
                    lose_arrival(env, &mut actor);
                }
                return env.defer(|| drop(actor));
            }
        }
        self.drain_newcomer(env, id);
        env.signal(source, Signal::Verdict { id, attempt, result: Ok(()) });
        self.place(env, shard, actor, Arrival::FromRemote);
    }

    /// The id is this node's, at an address that its shard will publish.
    fn place(&mut self, env: &mut Env, shard: Port, actor: MovingActor, arrival: Arrival) {
        self.expect_actor(env, actor.id);
        env.post(shard, Packet::Arrive(Box::new((actor, arrival))));
    }

    pub(super) fn leaving(&mut self, id: ActorId) -> Option<&mut Leaving> {
        match &mut self.owner_changes.get_mut(id.get())?.change {
            OwnerChange::Leave(leaving) => Some(leaving),
            _ => None,
        }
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
        if self.leaving(id).is_none() {
        } else if unwritten {
            env.note("a shipment taken back unwritten");
            self.decide(env, id, Err(if env.directory_gone() { NO_DIRECTORY } else { STALLED }));
        } else if env.directory_gone() {
            self.forget_swap(env, id);
            self.ask_for_verdict(env, id);
        } else {
            env.note("a source that tried the opposite swap");
            let (epoch, attempt) = (
                self.home_epoch(id),
                self.leaving(id).map(|leaving| swap_of(env.port, leaving.attempt)),
            );
            self.await_swap(id, env.swap_entry_as(Resource::Actor(id), epoch, attempt));
        }
    }

    /// The destination is told, since its own swap gets no answer if the directory stops.
    pub(super) fn win_back(&mut self, env: &mut Env, leaving: Leaving, epoch: u64) {
        env.post(leaving.to, Packet::Withdraw(leaving.copy.id, leaving.attempt));
        self.take_back(env, leaving, epoch, STALLED);
    }

    pub(super) fn take_back(&mut self, env: &mut Env, leaving: Leaving, epoch: u64, error: Error) {
        let Leaving { mut copy, open_move, from, .. } = leaving;
        env.note("an actor taken back");
        copy.epoch = epoch;
        self.place(env, from, copy, Arrival::Returned(open_move, error));
    }

    /// If a lease has ended meanwhile, the winner may be a third node that took the vacant entry.
    pub(super) fn lose_swap(&mut self, env: &mut Env, leaving: Leaving, entry: Option<Entry>) {
        let is_certain = !leaving.proofs.cut && !env.is_outdated(self.home_epoch(leaving.copy.id));
        let has_arrived = is_certain
            || leaving.proofs.verdict == Some(Ok(()))
            || entry.is_some_and(|entry| {
                (entry.owner.home, entry.owner.attempt)
                    == (leaving.to, swap_of(env.port, leaving.attempt))
            });
        self.let_go(env, leaving, has_arrived);
    }

    /// Without `has_arrived`, it is not known that the destination has the actor.
    pub(super) fn let_go(&mut self, env: &mut Env, leaving: Leaving, has_arrived: bool) {
        let Leaving { mut copy, open_move, from, to, incarnation, proofs, bytes, .. } = leaving;
        // Every view shows incarnation 0 as ended.
        let (id, member, incarnation) =
            (copy.id, open_move.member, if has_arrived { incarnation } else { 0 });
        // A drain has a deadline, and no time for this.
        if has_arrived && copy.is_movable && open_move.evacuation.is_none() {
            self.askers.tell(env, id, from, to);
        }
        self.entries.remove(id.get());
        self.askers.forget(id);
        self.drain_forget(env, id, true);
        let epoch = self.epochs.remove(id.get());
        // It has presented the entry, which the destination may have released before.
        if let Some(epoch) = epoch.filter(|_| proofs.rebuilt) {
            self.remove_entry(env, id, epoch);
        }
        // So that each call which went along ends promptly if its new node dies.
        for caller in copy.callers() {
            let hops = caller.hops.saturating_add(1);

            env.signal(
                caller.port,
                Signal::Relocated { call: caller.call, hops, member, incarnation },
            );
        }
        // So that its memberships end with that node, also if it dies before it has spoken. After this
        // node's lease has ended, it may have missed their end, and the actor announces them anew.
        let is_current = epoch.is_some_and(|epoch| !env.is_outdated(epoch));
        let incarnation = if is_current { incarnation } else { 0 };
        for group in copy.extras.groups.keys().copied() {
            if env.schema().is_local(group) {
                env.announce_leave(group, id);
                continue;
            }
            for port in env.ports().chain(env.remote_ports()) {
                env.post(port, Packet::Rehosted(group, id, (member, incarnation)));
            }
        }
        if has_arrived {
            env.commit_move(&open_move);
        } else {
            env.lose_actor(id, MAYBE_LOST);
            env.give_up_mail(&mut copy);
            env.acknowledge(open_move.caller, Err(Error::OutcomeUnknown));
        }
        if bytes > env.setup.large_state {
            env.offload(Box::new(|| guarded(|| drop(copy)).ok().and(None)));
        } else {
            env.defer(|| drop(copy));
        }
    }
}
