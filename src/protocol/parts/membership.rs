//! Follows the node's lease and its members, and publishes them in the [`Env`].

use crate::protocol::data::{
    DirectoryStatus, Entry, LeaseState, MemberId, Packet, Port, Request, Resource, Ticket, View,
};
use crate::protocol::env::{Asking, Env, Phase};
use std::collections::BTreeSet;
use std::sync::Arc;

const ENTRIES_PER_REQUEST: usize = 4096;

pub struct Membership {
    /// The generation in which each other shard of this node sent what is arriving from it now.
    link_generations: Vec<u64>,
    /// One of those is not this shard's.
    stale_links: bool,
    /// Packets that know of an incarnation that this shard does not.
    early: Vec<Packet>,
    /// The incarnations that other nodes have named, and that are newer than the view.
    announced: BTreeSet<(MemberId, u64)>,
    /// What a restarted directory has yet to be told.
    unpresented: Vec<(Resource, Entry)>,
}

/// What a new state of the lease means for the other parts.
pub struct LeaseChange {
    pub lost: bool,
    /// The node is a member again, under its old number.
    pub rejoined: bool,
    /// The directory's status, if that is new.
    pub directory: Option<DirectoryStatus>,
    /// It has been paused for so long that it now refuses requests.
    pub cut_off: bool,
}

impl Membership {
    pub fn new(shards: usize) -> Self {
        let (early, announced, unpresented) = Default::default();
        Self {
            link_generations: vec![0; shards],
            stale_links: false,
            early,
            announced,
            unpresented,
        }
    }

    /// Tells the other shards where on each link the new generation begins.
    pub fn begin_generation(&mut self, env: &mut Env, lease: &LeaseState) {
        let member = lease.ticket.expect("a generation begins with a join").member;
        let here = Port::of(member, env.port.shard());
        (env.port, env.members.lease) = (here, lease.clone());
        env.members.draining.clear();
        self.announced.clear();
        begin_incarnation(env, &lease.view);
        self.on_link_generation(env, here.shard(), lease.generation);
        for port in env.ports().filter(|&port| port != here) {
            env.post(port, Packet::NewGeneration(Box::new(lease.clone())));
        }
    }

    pub fn on_link_generation(&mut self, env: &Env, shard: usize, generation: u64) {
        self.link_generations[shard] = generation;
        self.stale_links = self.link_generations.iter().any(|&other| other != env.generation());
    }

    #[inline(always)]
    pub fn has_stale_links(&self) -> bool {
        self.stale_links
    }

    /// Whether what arrives from that shard was sent in another generation.
    pub fn is_stale(&self, env: &Env, shard: usize) -> bool {
        self.link_generations[shard] != env.generation()
    }

    /// Takes all of the next state but its view.
    pub fn update(&mut self, env: &mut Env, lease: &LeaseState) -> LeaseChange {
        let next = LeaseState { view: env.members.lease.view.clone(), ..lease.clone() };
        let old = std::mem::replace(&mut env.members.lease, next);
        env.members.valid_until = lease.valid_until;
        let (lost, rejoined) = (
            old.ticket.is_some() && lease.ticket.is_none(),
            old.ticket.is_none() && lease.ticket.is_some(),
        );
        let is_new = (old.directory, old.ticket) != (lease.directory, lease.ticket);
        if is_new {
            env.forget_queries(|asking| matches!(asking, Asking::Present));
            env.restart_queries();
        }
        if rejoined {
            env.members.rejoined_at = env.now;
            begin_incarnation(env, &lease.view);
        }
        let ends = env.shutdown.abandoned || env.phase() >= Phase::AwaitReplies;
        env.refuses_calls = lease.cut_off || lease.ticket.is_none() || ends;
        let (directory, cut_off) =
            (is_new.then_some(lease.directory), lease.cut_off && !old.cut_off);
        LeaseChange { lost, rejoined, directory, cut_off }
    }

    /// The first half of a change of view, which returns the members that have ended. One that is back
    /// already is missing until [`Membership::add_members`], so that all which was meant for it ends.
    pub fn end_members(&mut self, env: &mut Env, new: &View) -> Vec<MemberId> {
        let (old, own) = (env.members.lease.view.clone(), env.port.member());
        // With the old revision, so that an actor which leaves meanwhile catches up where it arrives.
        let mut between = View { revision: old.revision, ..new.clone() };
        let is_known = |&(_, incarnation): &(MemberId, u64)| incarnation <= new.newest;
        let unseen = self.announced.extract_if(.., is_known);
        let unseen: BTreeSet<_> = unseen
            .filter(|&(member, as_that)| new.has_ended_as(member, as_that))
            .map(|ended| ended.0)
            .collect();
        between.members.retain(|&member, info| match old.incarnation(member) {
            _ if member == own => true,
            Some(known) => known == info.incarnation,
            None => !unseen.contains(&member),
        });
        // A member may have come and gone between two views, and been written to all the same.
        let mut candidates = unseen;
        candidates.extend(old.members.keys().copied().chain(old.granted + 1..=new.granted));
        let ended: Vec<_> =
            candidates.into_iter().filter(|&member| between.has_ended(member)).collect();
        env.members.draining.retain(|member| !ended.contains(member));
        env.members.lease.view = Arc::new(between);
        ended
    }

    /// Notes that an actor has moved to this incarnation, which may end before any view here shows it.
    pub fn on_mentioned(&mut self, env: &Env, (member, incarnation): (MemberId, u64)) {
        if incarnation > env.view().newest && member != env.port.member() {
            self.announced.insert((member, incarnation));
        }
    }

    /// Every other member that this shard may have dealt with.
    pub fn take_known_members(&mut self, env: &Env) -> Vec<MemberId> {
        let announced = std::mem::take(&mut self.announced).into_iter().map(|(member, _)| member);
        BTreeSet::from_iter(announced.chain(env.other_members().map(|(member, _)| member)))
            .into_iter()
            .collect()
    }

    pub fn add_members(&mut self, env: &mut Env, new: Arc<View>) {
        env.members.lease.view = new;
    }

    pub fn on_draining(&mut self, env: &mut Env, member: MemberId) {
        env.members.draining.insert(member);
    }

    pub fn present(&mut self, env: &mut Env, entries: Vec<(Resource, Entry)>) {
        self.unpresented = entries;
        self.present_next(env);
    }

    /// The directory has taken the last request.
    pub fn on_presented(&mut self, env: &mut Env) {
        match self.unpresented.is_empty() {
            true => self.unpresented = Vec::new(),
            false => self.present_next(env),
        }
    }

    fn present_next(&mut self, env: &mut Env) {
        let entries =
            self.unpresented.split_off(self.unpresented.len().saturating_sub(ENTRIES_PER_REQUEST));
        let (shard, last) = (env.port.shard(), self.unpresented.is_empty());
        env.ask(
            Request::Present { ticket: Ticket::default(), shard, entries, last },
            Asking::Present,
        );
    }

    /// Keeps `packet` until the members have changed.
    pub fn hold_early(&mut self, packet: Packet) {
        self.early.push(packet);
    }

    pub fn take_early(&mut self) -> Vec<Packet> {
        std::mem::take(&mut self.early)
    }

    pub fn waits(&self) -> usize {
        self.early.len()
    }
}

fn begin_incarnation(env: &mut Env, view: &View) {
    let own = view.incarnation(env.port.member()).zip(view.identity(env.port.member()));
    (env.members.incarnation, env.members.identity) = own.expect("a member is in its own view");
}
