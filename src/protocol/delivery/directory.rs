//! The entries of the ids whose home is this shard.
//!
//! An entry needs no epoch. An actor's `Publish` is one of the things that it flushes before it
//! leaves again, so the changes to one entry arrive in order.

use super::Located;
use crate::protocol::alarms::Alarm;
use crate::protocol::life::{Birth, Release};
use crate::protocol::packet::Address;
use crate::protocol::store::IdMap;
use crate::protocol::{Activation, Core, Make, Packet, Phase, Port, SessionRef, after};
use crate::{ActorId, Error};
use smallvec::SmallVec;

pub struct HomeTable {
    /// `None` from the claim until the actor is installed.
    entries: IdMap<Option<Address>>,
    /// Lookups that wait for an entry to change, and whether each may activate.
    parked: IdMap<SmallVec<[(Port, bool); 2]>>,
    /// Recent failures to activate. Without them, a message that always arrives just after the
    /// failure would activate its target for ever.
    failures: IdMap<Error>,
    /// The session of each id, with its serial. It outlives the actor, for the next one's sake.
    pub bindings: IdMap<(SessionRef, u64)>,
}

impl HomeTable {
    pub fn new(seed: u64) -> Self {
        Self {
            entries: IdMap::new(seed),
            parked: IdMap::new(seed),
            failures: IdMap::new(seed),
            bindings: IdMap::new(seed),
        }
    }

    pub fn address(&self, id: ActorId) -> Option<Address> {
        *self.entries.get(id.get())?
    }

    pub fn contains(&self, id: ActorId) -> bool {
        self.entries.get(id.get()).is_some()
    }

    pub fn ids(&self) -> Vec<ActorId> {
        self.entries.ids().into_iter().map(ActorId::new).collect()
    }

    /// Makes lookups wait until the actor is published.
    pub fn expect(&mut self, id: ActorId) {
        self.entries.insert(id.get(), None);
    }

    pub fn remove(&mut self, id: ActorId) {
        self.entries.remove(id.get());
    }

    pub fn forget_failure(&mut self, id: ActorId) {
        self.failures.remove(id.get());
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn waits(&self) -> usize {
        self.parked.len() + self.failures.len()
    }
}

impl Core {
    pub(in crate::protocol) fn on_lookup(
        &mut self,
        from: Port,
        id: ActorId,
        refused: Option<Address>,
        activate: bool,
    ) {
        match (self.directory.entries.get(id.get()), self.is_changing_owner(id)) {
            (Some(&Some(address)), false) if Some(address) != refused => {
                self.post(from, Packet::Located { id, result: Located::At(address) });
            }
            (None, false) if self.cluster.is_some() => self.look_up_in_cluster(from, id, activate),
            (None, false) => self.on_absent(from, id, activate),
            _ => {
                self.note("a lookup parked");
                self.directory.parked.get_or_default(id.get()).push((from, activate));
            }
        }
    }

    /// No node has the id.
    pub(in crate::protocol) fn on_absent(&mut self, from: Port, id: ActorId, activate: bool) {
        match self.activate(id, activate) {
            Ok(()) => self.on_lookup(from, id, None, activate),
            Err(error) => self.post(from, Packet::Located { id, result: Located::Failed(error) }),
        }
    }

    fn activate(&mut self, id: ActorId, wanted: bool) -> Result<(), Error> {
        let Some(make) = self.factory(id).filter(|_| wanted) else {
            return Err(self.absence(id));
        };
        if let Some(error) = self.directory.failures.get(id.get()) {
            return Err(error.clone());
        }
        self.check_claim(id)?;
        self.note("an activation");
        self.claim(Box::new(Birth::new(id, make, None, None)));
        Ok(())
    }

    /// The error for a message whose actor is gone.
    pub(in crate::protocol) fn absence(&self, id: ActorId) -> Error {
        if self.phase() >= Phase::Settle { Error::ShuttingDown } else { Error::NotFound(id) }
    }

    pub(super) fn activation(&self, id: ActorId) -> Option<&Activation> {
        self.setup.activations.iter().find(|kind| kind.ids.contains(&id.get()))
    }

    /// How to start `id` on demand, if it is of such a kind and the engine still starts actors.
    pub(in crate::protocol) fn factory(&self, id: ActorId) -> Option<Make> {
        let make = self.activation(id)?.make.clone();
        (self.phase() < Phase::Settle).then(|| Box::new(move || make(id)) as Make)
    }

    pub(in crate::protocol) fn check_claim(&self, id: ActorId) -> Result<(), Error> {
        self.check_member()?;
        if self.phase() >= Phase::DrainRest {
            Err(Error::ShuttingDown)
        } else if self.directory.entries.get(id.get()).is_some() {
            Err(Error::AlreadyExists(id))
        } else if self.directory.len() + self.incoming_actors() >= self.config().max_actors {
            Err(Error::Overloaded("max_actors"))
        } else {
            Ok(())
        }
    }

    pub(in crate::protocol) fn on_claim(&mut self, birth: Box<Birth>) {
        if self.is_changing_owner(birth.id) {
            return self.after_change(birth.id, self.port, Packet::Claim(birth));
        }
        let checked = self.check_claim(birth.id).and(match self.first_shard(&birth) {
            Some(shard) if shard >= self.config().shards => Err(Error::NoSuchShard(shard)),
            _ => Ok(()),
        });
        match checked {
            Ok(()) => self.claim(birth),
            Err(error) => self.refuse_birth(birth, error),
        }
    }

    fn claim(&mut self, birth: Box<Birth>) {
        if self.cluster.is_some() { self.claim_in_cluster(birth) } else { self.grant(birth, 0) }
    }

    pub(in crate::protocol) fn refuse_birth(&mut self, birth: Box<Birth>, error: Error) {
        self.acknowledge(birth.caller, Err(error));
        self.defer(|| drop(birth));
    }

    pub(in crate::protocol) fn grant(&mut self, mut birth: Box<Birth>, epoch: u64) {
        self.directory.expect(birth.id);
        self.drain_newcomer(birth.id);
        (birth.session, birth.epoch) =
            (self.directory.bindings.get(birth.id.get()).copied(), epoch);
        match self.first_shard(&birth).map_or(self.port, |shard| self.local(shard)) {
            port if port == self.port => self.install(*birth),
            port => self.post(port, Packet::Install(birth)),
        }
    }

    /// Tells the id's home that its actor is now at `address`, on this shard.
    pub(in crate::protocol) fn publish(&mut self, id: ActorId, address: Address) {
        let home = self.home(id.get());
        if home == self.port {
            return self.on_publish(id, address);
        }
        self.note_links(address.key.index, home.bit());
        self.post(home, Packet::Publish { id, address });
    }

    pub(in crate::protocol) fn on_publish(&mut self, id: ActorId, address: Address) {
        self.directory.entries.insert(id.get(), Some(address));
        self.answer_parked(id);
    }

    /// Frees the id, and only then tells anyone, so that they can spawn it again at once.
    pub(in crate::protocol) fn free_id(&mut self, release: Release) {
        let id = release.id;
        self.directory.entries.remove(id.get());
        self.drain_forget(id, false);
        self.count_step(Phase::StopActors..);
        if let Some(error) = release.start_error.clone().filter(|_| self.factory(id).is_some())
            && self.directory.failures.insert(id.get(), error).is_none()
        {
            self.alarms.set(after(self.now, self.config().retry_backoff), Alarm::ForgetFailure(id));
        }
        self.announce_stop(release);
        self.answer_parked(id);
    }

    pub(in crate::protocol) fn answer_parked(&mut self, id: ActorId) {
        for (from, activate) in self.directory.parked.remove(id.get()).unwrap_or_default() {
            self.on_lookup(from, id, None, activate);
        }
    }
}
