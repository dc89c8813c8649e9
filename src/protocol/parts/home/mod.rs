//! The ids whose home is this shard: where their actors are, and which sessions speak for them. In a
//! cluster it also claims, hands over and releases them in the cluster directory.
//!
//! An entry needs no epoch. An actor's `Publish` is one of the things that it flushes before it
//! leaves again, so the changes to one entry arrive in order.

mod askers;
mod directory_gone;
mod drain;
mod owner_changes;
mod reclaim;
mod transfer;
mod verdicts;

use crate::protocol::data::{
    Activate, Address, Binding, Located, Lookup, Packet, Port, Release, SessionOrder, SessionRef,
    Signal, Spawn, after,
};
use crate::protocol::env::{Alarm, Env, Phase};
use crate::protocol::store::{IdMap, Key};
use crate::{ActorId, Error, Placement, Result, Tables};
use askers::Askers;
use drain::Plan;
use owner_changes::{OpenChange, Tally};
use std::net::SocketAddr;

use smallvec::SmallVec;
use std::collections::BTreeSet;

impl Lookup {
    fn answer(self, env: &mut Env, result: Located) {
        env.signal(self.from, Signal::Located { id: self.id, result });
    }
}

/// No entry has this epoch.
const LOST: u64 = 0;

/// An address on this node. There is one for each actor, so it has no padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
struct LocalAddress {
    key: Key,
    shard: u8,
}

pub struct Home {
    /// `None` from the claim until the actor is installed.
    entries: IdMap<Option<LocalAddress>>,
    /// Lookups that wait for an entry to change.
    parked: IdMap<SmallVec<[Lookup; 1]>>,
    /// Recent failures to activate. Without them, a message that always arrives just after the
    /// failure would activate its target for ever.
    failures: IdMap<Error>,
    /// The session of each id, with its serial. It outlives the actor, for the next one's sake.
    bindings: IdMap<Binding>,

    /// The gates' shards that wait for a new actor under each id.
    awaited: IdMap<SmallVec<[Port; 1]>>,
    askers: Askers,

    /// [`LOST`] for an id whose stale actor has yet to be dropped.
    epochs: IdMap<u64>,
    owner_changes: IdMap<OpenChange>,
    /// The sources and attempts of the shipments that another thread is reading.
    decoding: BTreeSet<(Port, u64)>,
    tally: Tally,

    drain: Option<Plan>,
}

impl Home {
    pub fn new(seed: u64) -> Self {
        Self {
            entries: IdMap::new(seed),
            parked: IdMap::new(seed),
            failures: IdMap::new(seed),
            bindings: IdMap::new(seed),
            awaited: IdMap::new(seed),
            askers: Askers::new(seed),
            epochs: IdMap::new(seed),
            owner_changes: IdMap::new(seed),
            decoding: BTreeSet::new(),
            tally: Tally::default(),

            drain: None,
        }
    }

    /// Fills in the tables that are this part's.
    pub fn count(&self, env: &Env, tables: &mut Tables) {
        tables.directory = self.entries.len() as u64;
        // In a cluster the sessions count their logins.
        tables.bindings += if env.in_cluster() { 0 } else { self.bindings.len() as u64 };
        tables.waits += (self.parked.len()
            + self.failures.len()
            + self.awaited.len()
            + self.decoding.len()
            + self.owner_changes.len()) as u64;
    }

    pub fn address(&self, env: &Env, id: ActorId) -> Option<Address> {
        let LocalAddress { key, shard } = (*self.entries.get(id.get())?)?;
        Some(Address { port: env.local(shard.into()), key })
    }

    /// Makes lookups wait until the actor is published.
    fn expect_actor(&mut self, env: &mut Env, id: ActorId) {
        self.entries.insert(id.get(), None);
        if self.awaited.len() > 0 {
            self.awaited
                .remove(id.get())
                .into_iter()
                .flatten()
                .for_each(|gate| env.signal(gate, Signal::Started { id }));
        }
    }

    pub fn on_await(&mut self, env: &mut Env, gate: Port, id: ActorId) {
        if self.entries.get(id.get()).is_some() {
            return env.signal(gate, Signal::Started { id });
        }
        self.awaited.get_or_default(id.get()).push(gate);
        env.alarms.set(after(env.now, env.node_setup().lease), Alarm::ForgetAwaited(id));
    }

    /// The oldest wait for the id has ended.
    pub fn forget_awaited(&mut self, id: ActorId) {
        match self.awaited.get_mut(id.get()) {
            Some(gates) if gates.len() > 1 => _ = gates.remove(0),
            _ => _ = self.awaited.remove(id.get()),
        }
    }

    pub fn forget_failure(&mut self, id: ActorId) {
        self.failures.remove(id.get());
    }

    pub fn on_lookup(&mut self, env: &mut Env, mut lookup: Lookup, refused: Option<Address>) {
        let is_chosen = matches!(lookup.activate, Activate::Here(_));
        if is_chosen {
            // The choice is good for one claim. After a lost one, the directory says where the actor is.
            lookup.activate = Activate::Anywhere(lookup.activate.name().cloned());
        }
        let entry = self.entries.get(lookup.id.get()).map(|_| self.address(env, lookup.id));
        match (entry, self.is_changing_owner(lookup.id)) {
            (Some(Some(_)), false) if self.is_lost(lookup.id) => {
                self.look_up_in_cluster(env, lookup)
            }
            (Some(Some(at)), false) if Some(at) != refused => {
                self.askers.note(env, lookup.id, lookup.from);
                lookup.answer(env, Located::At(at))
            }
            (None, false) if is_chosen && env.hosts_actors() => self.on_absent(env, lookup),
            (None, false) if env.in_cluster() => self.look_up_in_cluster(env, lookup),
            (None, false) => self.on_absent(env, lookup),
            _ => {
                env.note("a lookup parked");
                self.parked.get_or_default(lookup.id.get()).push(lookup);
            }
        }
    }

    /// No node has the id.
    fn on_absent(&mut self, env: &mut Env, lookup: Lookup) {
        match self.activate(env, &lookup) {
            Ok(()) => self.on_lookup(env, lookup, None),
            Err(error) => lookup.answer(env, Located::Failed(error)),
        }
    }

    fn activate(&mut self, env: &mut Env, lookup: &Lookup) -> Result {
        let (id, name) = (lookup.id, lookup.activate.name());
        let kind = env.activation(id, name).filter(|_| !matches!(lookup.activate, Activate::No));
        let kind = kind.ok_or_else(|| env.absence(id))?;
        self.check_failures(lookup)?;
        self.check_claim(env, id)?;
        let spawn = Spawn {
            name: name.cloned(),
            is_movable: kind.placement == Placement::Balanced,
            ..Spawn::new(id, kind.factory(id, name.cloned()), None, None)
        };
        env.note("an activation");
        self.claim(env, Box::new(spawn));
        Ok(())
    }

    fn check_failures(&self, lookup: &Lookup) -> Result {
        match self.failures.get(lookup.id.get()) {
            Some(failure) if failure.asks_for_name() && lookup.activate.name().is_some() => Ok(()),
            failure => failure.cloned().map_or(Ok(()), Err),
        }
    }

    fn check_claim(&self, env: &Env, id: ActorId) -> Result {
        env.check_member()?;
        if env.phase() >= Phase::DrainRest {
            Err(Error::ShuttingDown)
        } else if self.entries.get(id.get()).is_some() {
            Err(Error::AlreadyExists(id))
        } else if self.entries.len() + self.tally.incoming >= env.config().max_actors {
            Err(Error::Overloaded("max_actors"))
        } else {
            Ok(())
        }
    }

    pub fn on_claim(&mut self, env: &mut Env, spawn: Box<Spawn>) {
        if self.is_changing_owner(spawn.id) {
            return self.after_change(env, spawn.id, env.port, Packet::Claim(spawn));
        }
        let checked = self.check_claim(env, spawn.id).and(match env.first_shard(&spawn) {
            Some(shard) if shard >= env.config().shards => Err(Error::NoSuchShard(shard)),
            _ => Ok(()),
        });
        match checked {
            Ok(()) => self.claim(env, spawn),
            Err(error) => env.refuse_spawn(spawn, error),
        }
    }

    fn claim(&mut self, env: &mut Env, spawn: Box<Spawn>) {
        if env.in_cluster() { self.claim_in_cluster(env, spawn) } else { self.grant(env, spawn, 0) }
    }

    fn grant(&mut self, env: &mut Env, mut spawn: Box<Spawn>, epoch: u64) {
        self.expect_actor(env, spawn.id);
        self.drain_newcomer(env, spawn.id);
        (spawn.session, spawn.epoch) = (self.bindings.get(spawn.id.get()).copied(), epoch);
        let shard = env.first_shard(&spawn).map_or(env.port, |shard| env.local(shard));
        env.deliver(shard, Packet::Install(spawn));
    }

    pub fn on_publish(&mut self, env: &mut Env, id: ActorId, address: Address) {
        let (key, shard) = (address.key, address.port.shard() as u8);
        self.entries.insert(id.get(), Some(LocalAddress { key, shard }));
        self.answer_parked(env, id);
    }

    pub fn on_release(&mut self, env: &mut Env, release: Box<Release>) {
        if env.in_cluster() {
            self.release_in_cluster(env, release)
        } else {
            self.free_id(env, *release)
        }
    }

    /// Frees the id, and only then tells anyone, so that they can spawn it again at once.
    fn free_id(&mut self, env: &mut Env, release: Release) {
        let id = release.id;
        self.entries.remove(id.get());
        self.askers.forget(id);
        self.drain_forget(env, id, false);
        env.count_step(Phase::StopActors..);
        let is_activated =
            || ActorId::NAMED.contains(&id.get()) || env.activation(id, None).is_some();
        if let Some(error) = release.start_error.clone().filter(|_| is_activated())
            && self.failures.insert(id.get(), error).is_none()
        {
            env.alarms.set(after(env.now, env.config().retry_backoff), Alarm::ForgetFailure(id));
        }
        env.announce_stop(release);
        self.answer_parked(env, id);
    }

    fn answer_parked(&mut self, env: &mut Env, id: ActorId) {
        for lookup in self.parked.remove(id.get()).unwrap_or_default() {
            self.on_lookup(env, lookup, None);
        }
    }

    pub fn on_bind(&mut self, env: &mut Env, id: ActorId, session: SessionRef, peer: SocketAddr) {
        let serial = env.serial();
        if let Some(old) = self.bindings.insert(id.get(), Binding { session, serial, peer }) {
            env.replace_session(old.session);
        }
        let order = SessionOrder::Bound(serial);
        env.post(session.port, Packet::Session(session, order));
    }

    pub fn on_readdress(&mut self, id: ActorId, session: SessionRef, peer: SocketAddr) {
        if let Some(bound) = self.bindings.get_mut(id.get()).filter(|it| it.session == session) {
            bound.peer = peer;
        }
    }

    pub fn on_unbind(&mut self, env: &mut Env, id: ActorId, session: SessionRef) {
        if self.bindings.get(id.get()).is_some_and(|bound| bound.session == session) {
            self.bindings.remove(id.get());
        }
        env.post(session.port, Packet::Unbound(id, session));
    }
}
