//! A home shard's changes to the cluster directory. An id has one open change at a time; its lookups,
//! claims and shipments wait for that change to end.

use super::queries::Asking;
use super::transfer::{Arriving, Leaving};
use super::{Entry, NO_DIRECTORY, Owner, Request};
use crate::protocol::delivery::Located;
use crate::protocol::life::{Birth, Release};
use crate::protocol::{Core, Packet, Phase, Port};
use crate::{ActorId, Error};

pub(super) enum OwnerChange {
    Claim(Box<Birth>),
    Arrive(Box<Arriving>),
    Leave(Box<Leaving>),
    /// With no release, it removes an entry that a late repeat of a claim has left.
    Release(Option<Box<Release>>),
}

/// How many changes of some kinds are open.
#[derive(Default)]
pub(super) struct Tally {
    /// Claims and arrivals, which may add an actor.
    incoming: usize,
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
            OwnerChange::Release(Some(_)) => {
                [&mut self.releases, &mut self.freeing].into_iter().for_each(add)
            }
            OwnerChange::Leave(_) => {}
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

impl Core {
    pub(in crate::protocol) fn is_changing_owner(&self, id: ActorId) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.owner_changes.get(id.get()).is_some())
    }

    /// Receives `packet` again when the id's change ends.
    pub(in crate::protocol) fn after_change(&mut self, id: ActorId, from: Port, packet: Packet) {
        self.note("a packet that waited for a deal");
        self.cluster()
            .owner_changes
            .get_mut(id.get())
            .expect("a change is open")
            .later
            .push((from, packet));
    }

    /// Whether that shipment waits for the id's change to end.
    pub(super) fn is_deferred(&mut self, id: ActorId, source: Port, attempt: u64) -> bool {
        let mut later =
            self.cluster().owner_changes.get(id.get()).into_iter().flat_map(|d| &d.later);
        later.any(|(from, packet)| {
            *from == source && matches!(packet, Packet::Shipment(s) if s.attempt == attempt)
        })
    }

    /// Only a packet can end the change from now on.
    pub(super) fn forget_swap(&mut self, id: ActorId) {
        let query = self.cluster().owner_changes.get_mut(id.get()).and_then(|d| d.query.take());
        query.into_iter().for_each(|number| self.forget_query(number));
    }

    pub(super) fn open_change(&mut self, id: ActorId, change: OwnerChange) {
        let cluster = self.cluster();
        cluster.tally.add(&change, 1);
        let open = OpenChange { change, owner: None, query: None, later: Vec::new() };
        cluster.owner_changes.insert(id.get(), open);
    }

    /// Tries to make the entry this shard's, or with `own` false to remove it.
    pub(super) fn swap(&mut self, id: ActorId, expect: u64, own: bool) {
        let owner = own.then(|| Owner { home: self.port, attempt: self.serial() });
        let ticket =
            self.cluster().lease_state.ticket.expect("a node that is no member opens no change");
        let query = self.ask(Request::Swap { ticket, id, expect, owner }, Asking::Swap(id));
        let open =
            self.cluster().owner_changes.get_mut(id.get()).expect("a swap belongs to a change");
        (open.owner, open.query) = (owner, Some(query));
    }

    pub(super) fn on_swapped(&mut self, id: ActorId, entry: Option<Entry>) {
        let here = self.port;
        let open =
            self.cluster().owner_changes.get_mut(id.get()).expect("a change outlives its swap");
        let won = entry.filter(|entry| Some(entry.owner) == open.owner).map(|entry| entry.epoch);
        if let (OwnerChange::Claim(_), None) = (&open.change, won) {
            match entry {
                None => return self.swap(id, 0, true),
                Some(left_over) if left_over.owner.home == here => {
                    return self.swap(id, left_over.epoch, true);
                }
                Some(_) => self.note("a claim that another node won"),
            }
        }
        if let Some(epoch) = won {
            self.cluster().epochs.insert(id.get(), epoch);
        }
        self.close_change(id, |core, change| match (change, won) {
            (OwnerChange::Claim(birth), Some(epoch)) => core.grant(birth, epoch),
            (OwnerChange::Claim(birth), None) => core.refuse_birth(birth, Error::AlreadyExists(id)),
            (OwnerChange::Arrive(arriving), won) => core.end_arrival(*arriving, won),
            (OwnerChange::Leave(leaving), Some(epoch)) => core.win_back(*leaving, epoch),
            (OwnerChange::Leave(leaving), None) => core.let_go(*leaving),
            (OwnerChange::Release(release), _) => core.end_release(id, release),
        });
    }

    pub(super) fn end_release(&mut self, id: ActorId, release: Option<Box<Release>>) {
        self.cluster().epochs.remove(id.get());
        release.into_iter().for_each(|release| self.free_id(*release));
    }

    pub(super) fn close_change(&mut self, id: ActorId, end: impl FnOnce(&mut Self, OwnerChange)) {
        let cluster = self.cluster();
        let OpenChange { change, query, later, .. } =
            cluster.owner_changes.remove(id.get()).expect("a change is open");
        cluster.tally.add(&change, -1);
        query.into_iter().for_each(|number| self.forget_query(number));
        end(self, change);
        for (from, packet) in later {
            self.receive(from, packet);
        }
        self.answer_parked(id);
    }

    pub(in crate::protocol) fn check_member(&self) -> Result<(), Error> {
        match &self.cluster {
            Some(cluster) if cluster.lease_state.ticket.is_none() => {
                Err(Error::Unavailable("this node is not a member"))
            }
            Some(cluster) if cluster.lease_state.directory_gone => Err(NO_DIRECTORY),
            _ => Ok(()),
        }
    }

    /// Actors that the directory has yet to grant, and that `max_actors` must leave room for.
    pub(in crate::protocol) fn incoming_actors(&self) -> usize {
        self.cluster.as_ref().map_or(0, |cluster| cluster.tally.incoming)
    }

    /// Whether a change may yet give an id whose home is here an actor.
    pub(super) fn has_open_arrivals(&self) -> bool {
        self.cluster
            .as_ref()
            .is_some_and(|cluster| cluster.owner_changes.len() > cluster.tally.releases)
    }

    /// Whether such an id has an actor, or may yet get one.
    pub(in crate::protocol) fn may_receive_actors(&self) -> bool {
        let freeing = self.cluster.as_ref().map(|cluster| cluster.tally.freeing);
        freeing.is_some_and(|freeing| self.directory.len() > freeing) || self.has_open_arrivals()
    }

    pub(in crate::protocol) fn claim_in_cluster(&mut self, birth: Box<Birth>) {
        let id = birth.id;
        self.open_change(id, OwnerChange::Claim(birth));
        self.swap(id, 0, true);
    }

    pub(in crate::protocol) fn release_in_cluster(&mut self, release: Box<Release>) {
        let id = release.id;
        if self.cluster().lease_state.directory_gone {
            return self.end_release(id, Some(release));
        }
        let epoch = self.home_epoch(id);
        self.open_change(id, OwnerChange::Release(Some(release)));
        self.swap(id, epoch, false);
    }

    pub(super) fn home_epoch(&mut self, id: ActorId) -> u64 {
        *self.cluster().epochs.get(id.get()).expect("an id on this node has an epoch")
    }

    /// For an id that is not on this node. Each lookup has a read of its own, since only a read
    /// that began after it can say "no such id".
    pub(in crate::protocol) fn look_up_in_cluster(
        &mut self,
        from: Port,
        id: ActorId,
        activate: bool,
    ) {
        match self.check_member() {
            Ok(()) => drop(self.ask(Request::Read(id), Asking::Lookup { from, id, activate })),
            Err(error) => self.post(from, Packet::Located { id, result: Located::Failed(error) }),
        }
    }

    pub(super) fn on_read(
        &mut self,
        from: Port,
        id: ActorId,
        activate: bool,
        entry: Option<Entry>,
    ) {
        let foreign = from.member() != self.port.member();
        let result = match entry {
            _ if self.is_changing_owner(id) || self.directory.contains(id) => {
                return self.on_lookup(from, id, None, activate);
            }
            Some(entry) if entry.owner.home == self.port => {
                self.note("an entry that names this node in vain");
                self.open_change(id, OwnerChange::Release(None));
                self.swap(id, entry.epoch, false);
                return self.on_lookup(from, id, None, activate);
            }
            Some(entry) => Located::Ask(entry.owner.home),
            // This node's shutdown is no answer for another's sender.
            None if foreign && self.phase() >= Phase::Drain => Located::Again,
            None if activate && !self.hosts_actors() && self.factory(id).is_some() => {
                match self.choose_host(id) {
                    Ok(member) => Located::Ask(self.home_on(member, id)),
                    Err(error) => Located::Failed(error),
                }
            }
            None => return self.on_absent(from, id, activate),
        };
        self.post(from, Packet::Located { id, result });
    }
}
