//! Follows the node's lease and its members, and publishes them in the [`Env`].

use crate::protocol::data::{LeaseState, MemberId, Packet, Port, Time};
use crate::protocol::env::{Env, MemberView, Phase};

pub struct Membership {
    /// The generation in which each other shard of this node sent what is arriving from it now.
    link_generations: Vec<u64>,
    /// One of those is not this shard's.
    stale_links: bool,
    /// Actors that know of a member that this shard does not.
    early: Vec<Packet>,
}

/// What a new state of the lease means for the other parts.
pub struct LeaseChange {
    pub directory_gone: bool,
    /// If the members have changed: those that have ended, and whether any has joined.
    pub members: Option<(Vec<MemberId>, bool)>,
    /// The node may act again.
    pub resumed: bool,
    /// It has been paused for so long that it now refuses requests.
    pub cut_off: bool,
}

impl Membership {
    pub fn new(shards: usize) -> Self {
        Self { link_generations: vec![0; shards], stale_links: false, early: Vec::new() }
    }

    /// Tells the other shards where on each link the new generation begins.
    pub fn begin_generation(&mut self, env: &mut Env, lease: &LeaseState) {
        let here = Port::of(lease.ticket.map_or(0, |ticket| ticket.member), env.port.shard());
        (env.port, env.members.lease) = (here, lease.clone());
        env.members.draining.clear();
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

    /// Takes a state of the present generation. It may have come by way of another shard, and be older than the last.
    pub fn update(&mut self, env: &mut Env, lease: &LeaseState) -> LeaseChange {
        let (was_paused, was_refusing) = (!env.may_act(), env.refuses_calls);
        let MemberView { lease: known, valid_until, draining } = &mut env.members;
        known.valid_until = known.valid_until.max(lease.valid_until);
        *valid_until = if known.ticket.is_some() { known.valid_until } else { Time::MAX };
        let directory_gone =
            lease.directory_gone && !std::mem::replace(&mut known.directory_gone, true);
        let members = (lease.view.revision > known.view.revision).then(|| {
            let (old, new) = (std::mem::replace(&mut known.view, lease.view.clone()), &lease.view);
            draining.retain(|&member| !new.has_ended(member));
            // A member may have come and gone between two views, and been written to all the same.
            let candidates = old.members.keys().copied().chain(old.granted + 1..=new.granted);
            let joined = new.members.keys().any(|member| !old.members.contains_key(member));
            (candidates.filter(|&member| new.has_ended(member)).collect(), joined)
        });
        let cut_off = lease.cut_off && lease.valid_until >= *valid_until;
        env.refuses_calls = cut_off || env.shutdown.abandoned || env.phase() >= Phase::AwaitReplies;
        let (resumed, cut_off) = (was_paused && env.may_act(), cut_off && !was_refusing);
        LeaseChange { directory_gone, members, resumed, cut_off }
    }

    pub fn on_draining(&mut self, env: &mut Env, member: MemberId) {
        env.members.draining.insert(member);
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
