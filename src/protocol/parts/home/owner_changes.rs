//! A home shard's changes to the cluster directory. An id has one open change at a time; its lookups,
//! claims and shipments wait for that change to end.

use super::transfer::{Arriving, Leaving};
use super::{Home, LOST};
use crate::protocol::data::{
    Activate, Entry, Located, Lookup, Owner, Packet, Port, Release, Resource, Spawn,
};
use crate::protocol::env::{Asking, Env, Event, Phase};
use crate::{ActorId, Error};

pub(super) enum OwnerChange {
    Claim(Box<Spawn>),
    Arrive(Box<Arriving>),
    Leave(Box<Leaving>),
    /// With no release, it removes an entry that a late repeat of a claim has left.
    Release(Option<Box<Release>>),
    Reclaim,
}

/// How many changes of some kinds are open.
#[derive(Default)]
pub(super) struct Tally {
    /// Claims and arrivals, which may add an actor.
    pub incoming: usize,
    releases: usize,
    /// The releases that free an actor's id.
    freeing: usize,
}

impl Tally {
    fn add(&mut self, change: &OwnerChange, by: isize) {
        let add = |count: &mut usize| *count = count.wrapping_add_signed(by);
        match change {
            OwnerChange::Claim(_) | OwnerChange::Arrive(_) => add(&mut self.incoming),
            OwnerChange::Release(None) => add(&mut self.releases),
            OwnerChange::Release(_) => _ = [&mut self.releases, &mut self.freeing].map(add),
            OwnerChange::Leave(_) | OwnerChange::Reclaim => {}
        }
    }
}

pub(super) struct OpenChange {
    pub change: OwnerChange,
    /// What the open swap would write. Finding it in the entry is what winning means.
    owner: Option<Owner>,
    /// That swap's request.
    query: Option<u64>,
    later: Vec<(Port, Packet)>,
}

impl Home {
    pub(super) fn is_changing_owner(&self, id: ActorId) -> bool {
        self.owner_changes.len() > 0 && self.owner_changes.get(id.get()).is_some()
    }

    pub(super) fn is_lost(&self, id: ActorId) -> bool {
        self.epochs.len() > 0 && self.epochs.get(id.get()) == Some(&LOST)
    }

    pub(super) fn change(&self, id: ActorId) -> Option<&OwnerChange> {
        Some(&self.owner_changes.get(id.get())?.change)
    }

    pub fn has_open_changes(&self) -> bool {
        self.owner_changes.len() + self.decoding.len() > 0
    }

    /// Whether a change may yet give an id whose home is here an actor.
    pub(super) fn has_open_arrivals(&self) -> bool {
        self.owner_changes.len() > self.tally.releases
    }

    /// Whether such an id has an actor, or may yet get one.
    pub fn may_receive_actors(&self, env: &Env) -> bool {
        (env.in_cluster() && self.entries.len() > self.tally.freeing) || self.has_open_arrivals()
    }

    /// Receives `packet` again when the id's change ends.
    pub(super) fn after_change(&mut self, env: &mut Env, id: ActorId, from: Port, packet: Packet) {
        env.note("a packet that waited for a change of owner");
        let open = self.owner_changes.get_mut(id.get()).expect("a change is open");
        open.later.push((from, packet));
    }

    /// Drops those of the shipments that wait for the id's change to end, and gives their sources and attempts.
    pub(super) fn take_deferred(
        &mut self,
        id: ActorId,
        is_meant: impl Fn(Port, u64) -> bool,
    ) -> Vec<(Port, u64)> {
        let Some(open) = self.owner_changes.get_mut(id.get()) else { return Vec::new() };
        let meant = |(from, packet): &(Port, Packet)| match packet {
            Packet::Shipment(shipment) if is_meant(*from, shipment.attempt) => {
                Some((*from, shipment.attempt))
            }
            _ => None,
        };
        open.later
            .extract_if(.., |held| meant(held).is_some())
            .filter_map(|held| meant(&held))
            .collect()
    }

    /// The sealed actors that wait for a change to end before they can leave.
    pub fn take_departures(&mut self) -> Vec<Packet> {
        let mut taken = Vec::new();
        for id in self.owner_changes.ids() {
            let later = &mut self.owner_changes.get_mut(id).expect("listed above").later;
            taken.extend(
                later.extract_if(.., |held| held.1.moving_actor().is_some()).map(|held| held.1),
            );
        }
        taken
    }

    /// Only a packet can end the change from now on.
    pub(super) fn forget_swap(&mut self, env: &mut Env, id: ActorId) {
        let query = self.owner_changes.get_mut(id.get()).and_then(|d| d.query.take());
        query.and_then(|number| env.forget_query(number));
    }

    pub(super) fn open_change(&mut self, id: ActorId, change: OwnerChange) {
        self.tally.add(&change, 1);
        let open = OpenChange { change, owner: None, query: None, later: Vec::new() };
        self.owner_changes.insert(id.get(), open);
    }

    /// Tries to make the entry this shard's, or with `own` false to remove it.
    pub(super) fn swap(&mut self, env: &mut Env, id: ActorId, expect: u64, own: bool) {
        self.await_swap(id, env.swap_entry(Resource::Actor(id), expect, own));
    }

    pub(super) fn await_swap(&mut self, id: ActorId, (query, owner): (u64, Option<Owner>)) {
        let open = self.owner_changes.get_mut(id.get()).expect("a swap belongs to a change");
        (open.owner, open.query) = (owner, Some(query));
    }

    pub fn on_swapped(&mut self, env: &mut Env, id: ActorId, entry: Option<Entry>) {
        let here = env.port;
        let open = self.owner_changes.get_mut(id.get()).expect("a change outlives its swap");
        let won = entry.filter(|entry| Some(entry.owner) == open.owner).map(|entry| entry.epoch);
        // A win under an earlier lease is reclaimed when the change closes.
        if let (OwnerChange::Claim(_), None) = (&open.change, won) {
            match entry {
                None => return self.swap(env, id, 0, true),
                Some(old) if old.owner.home == here || env.is_vacant(old) => {
                    return self.swap(env, id, old.epoch, true);
                }
                Some(_) => env.note("a claim that another node won"),
            }
        }
        if let Some(epoch) = won {
            self.epochs.insert(id.get(), epoch);
            if self.await_verdict(env, id) {
                return;
            }
        }
        self.close_change(env, id, |this, env, change| match (change, won) {
            (OwnerChange::Claim(spawn), Some(epoch)) => this.grant(env, spawn, epoch),
            (OwnerChange::Claim(spawn), None) => env.refuse_spawn(spawn, Error::AlreadyExists(id)),
            (OwnerChange::Arrive(arriving), won) => {
                this.end_arrival(env, *arriving, won.ok_or(entry))
            }
            (OwnerChange::Leave(leaving), Some(epoch)) => this.win_back(env, *leaving, epoch),
            (OwnerChange::Leave(leaving), None) => this.lose_swap(env, *leaving, entry),
            (OwnerChange::Reclaim, won) => _ = this.epochs.insert(id.get(), won.unwrap_or(LOST)),
            (OwnerChange::Release(release), _) => this.end_release(env, id, release),
        });
    }

    pub(super) fn end_release(&mut self, env: &mut Env, id: ActorId, stop: Option<Box<Release>>) {
        self.epochs.remove(id.get());
        stop.into_iter().for_each(|release| self.free_id(env, *release));
    }

    pub(super) fn close_change(
        &mut self,
        env: &mut Env,
        id: ActorId,
        end: impl FnOnce(&mut Self, &mut Env, OwnerChange),
    ) {
        let OpenChange { change, query, later, .. } =
            self.owner_changes.remove(id.get()).expect("a change is open");
        self.tally.add(&change, -1);
        query.and_then(|number| env.forget_query(number));
        end(self, env, change);
        self.reclaim(env, id);
        for (from, packet) in later {
            env.emit(Event::Packet(from, packet));
        }
        self.answer_parked(env, id);
    }

    pub(super) fn claim_in_cluster(&mut self, env: &mut Env, spawn: Box<Spawn>) {
        let id = spawn.id;
        self.open_change(id, OwnerChange::Claim(spawn));
        self.swap(env, id, 0, true);
    }

    pub(super) fn release_in_cluster(&mut self, env: &mut Env, release: Box<Release>) {
        let id = release.id;
        if self.is_changing_owner(id) {
            return self.after_change(env, id, env.port, Packet::Release(release));
        } else if env.directory_gone() || self.is_lost(id) {
            return self.end_release(env, id, Some(release));
        }
        let epoch = self.home_epoch(id);
        self.open_change(id, OwnerChange::Release(Some(release)));
        self.swap(env, id, epoch, false);
    }

    /// For an entry that names this node, which has no such actor.
    pub(super) fn remove_entry(&mut self, env: &mut Env, id: ActorId, epoch: u64) {
        if !env.directory_gone() {
            self.open_change(id, OwnerChange::Release(None));
            self.swap(env, id, epoch, false);
        }
    }

    pub(super) fn home_epoch(&mut self, id: ActorId) -> u64 {
        *self.epochs.get(id.get()).expect("an id on this node has an epoch")
    }

    /// For an id that is not on this node. Each lookup has a read of its own, since only a read
    /// that began after it can say "no such id".
    pub(super) fn look_up_in_cluster(&mut self, env: &mut Env, lookup: Lookup) {
        match env.check_member() {
            Ok(()) => env.read_entry(lookup.id, Asking::Lookup(lookup)),
            Err(error) => lookup.answer(env, Located::Failed(error)),
        }
    }

    pub fn on_read(&mut self, env: &mut Env, lookup: Lookup, entry: Option<Entry>) {
        let Lookup { from, id, .. } = lookup;
        let foreign = from.member() != env.port.member();
        let stale =
            self.address(env, id).filter(|_| self.is_lost(id) && !self.is_changing_owner(id));
        let result = match entry.filter(|&entry| !env.is_vacant(entry)) {
            Some(entry) if stale.is_some() && entry.owner.home != env.port => {
                Located::Ask(entry.owner.home)
            }
            // Its stop may wait for this very sender, so the lookup cannot wait for the stop.
            _ if let Some(at) = stale => Located::At(at),
            _ if self.is_changing_owner(id) || self.entries.get(id.get()).is_some() => {
                return self.on_lookup(env, lookup, None);
            }
            Some(entry) if entry.owner.home == env.port => {
                env.note("an entry that names this node in vain");
                self.remove_entry(env, id, entry.epoch);
                return self.on_lookup(env, lookup, None);
            }
            Some(entry) => Located::Ask(entry.owner.home),
            // This node's shutdown is no answer for another's sender.
            None if foreign && env.phase() >= Phase::Drain => Located::Again,
            None if let Activate::Anywhere(name) = &lookup.activate
                && env.phase() < Phase::Settle
                && env.starts_on_demand(id, name.as_ref()) =>
            {
                match self.check_failures(&lookup).and_then(|()| env.place(id, name.as_ref())) {
                    Ok(member) if member == env.port.member() => {
                        return self.on_absent(env, lookup);
                    }
                    Ok(member) => {
                        env.note("an actor placed on another node");
                        Located::StartAt(env.home_on(member, id))
                    }
                    Err(error) => Located::Failed(error),
                }
            }
            None => return self.on_absent(env, lookup),
        };
        lookup.answer(env, result);
    }
}
