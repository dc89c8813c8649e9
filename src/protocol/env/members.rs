//! Where things are: this node's shards, and the other members as this shard knows them.

use super::{Env, Phase};
use crate::id::{home_shard, mix};
use crate::protocol::data::{
    DirectoryStatus, Entry, Identity, LeaseState, LinkEnd, MemberId, NodeInfo, Port, SessionRef,
    Spawn, Time, View,
};
use crate::{ActorId, Error, Result};
use std::collections::BTreeSet;

pub const NO_LEASE: Error = Error::Unavailable("this node has no lease");

pub const LOST_LEASE: Error = Error::Unavailable("this node lost its lease");

pub const NO_DIRECTORY: Error = Error::Unavailable("the cluster's directory is gone");

/// A lone engine's is empty.
#[derive(Default)]
pub struct MemberView {
    pub lease: LeaseState,
    /// The end of the lease. A node that has never joined needs none.
    pub valid_until: Time,
    /// The last that the node has had.
    pub incarnation: u64,
    pub identity: Identity,
    pub rejoined_at: Time,
    /// Open questions whether an actor or a lock is still this node's. No actor runs meanwhile.
    pub reclaims: usize,
    /// Members that take no more actors.
    pub draining: BTreeSet<MemberId>,
}

impl Env {
    pub fn home(&self, key: u64) -> Port {
        self.local(home_shard(key, self.config().shards))
    }

    #[inline]
    pub fn local(&self, shard: usize) -> Port {
        Port::of(self.port.member(), shard)
    }

    pub fn ports(&self) -> impl Iterator<Item = Port> + use<> {
        let member = self.port.member();
        (0..self.config().shards).map(move |shard| Port::of(member, shard))
    }

    /// Check it before writing to a client or another node. While it is false, give the shard nothing
    /// from other nodes.
    #[inline]
    pub fn may_act(&self) -> bool {
        self.now < self.members.valid_until
    }

    /// While it is false, call `run_without_actors`.
    #[inline]
    pub fn may_run(&self) -> bool {
        self.may_act() && self.members.reclaims == 0
    }

    /// Whether an entry of this node's was written under an earlier lease, and may have been taken since.
    pub fn is_outdated(&self, epoch: u64) -> bool {
        epoch < self.members.incarnation
    }

    /// The view must be as new as the entry, since its owner may have come back and written it.
    pub fn is_vacant(&self, entry: Entry) -> bool {
        entry.epoch <= self.view().revision && self.member_has_ended(entry.owner.home.member())
    }

    pub fn link_end(&self) -> LinkEnd {
        LinkEnd { port: self.port, identity: self.members.identity }
    }

    /// A node closes all its sessions when its lease ends.
    pub fn gate_has_ended(&self, session: SessionRef) -> bool {
        let incarnation = session.identity.to_bits() ^ self.view().cluster;
        self.in_cluster() && self.view().has_ended_as(session.port.member(), incarnation)
    }

    pub fn generation(&self) -> u64 {
        self.members.lease.generation
    }

    pub fn view(&self) -> &View {
        &self.members.lease.view
    }

    pub fn directory_gone(&self) -> bool {
        self.members.lease.directory == DirectoryStatus::Gone
    }

    /// The table that any open swap was for is lost, or will never be used again.
    pub fn swaps_are_void(&self) -> bool {
        matches!(self.members.lease.directory, DirectoryStatus::SaidGoodbye | DirectoryStatus::Gone)
    }

    /// This node's number. A lone engine is node 1.
    pub fn node(&self) -> u32 {
        self.setup.node.as_ref().map_or(1, |setup| setup.node)
    }

    /// The number of a member that is known here.
    pub fn node_of(&self, member: MemberId) -> Option<u32> {
        let own = (member == self.port.member()).then(|| self.node());
        own.or_else(|| Some(self.view().members.get(&member)?.node))
    }

    pub fn member_numbered(&self, node: u32) -> Option<MemberId> {
        self.view().members.iter().find(|(_, info)| info.node == node).map(|(&member, _)| member)
    }

    /// A node that has never joined has no peers at all.
    pub fn member_has_ended(&self, member: MemberId) -> bool {
        member != self.port.member() && (self.generation() == 0 || self.view().has_ended(member))
    }

    /// Whether this node may ask the cluster directory, if it has one.
    pub fn check_member(&self) -> Result {
        if self.in_cluster() && self.generation() == 0 {
            return Err(Error::Unavailable("this node is not a member"));
        }
        if self.directory_gone() { Err(NO_DIRECTORY) } else { Ok(()) }
    }

    pub fn other_members(&self) -> impl Iterator<Item = (MemberId, &NodeInfo)> {
        let members = self.view().members.iter().map(|(&member, info)| (member, info));
        members.filter(|&(member, _)| member != self.port.member())
    }

    /// Every shard of every other member.
    pub fn remote_ports(&self) -> Vec<Port> {
        let ports = |(member, info): (_, &NodeInfo)| {
            (0..info.shards).map(move |shard| Port::of(member, shard))
        };
        self.other_members().flat_map(ports).collect()
    }

    /// The id's home shard on `member`, or on this node if that member is not known.
    pub fn home_on(&self, member: MemberId, id: ActorId) -> Port {
        match self.view().members.get(&member) {
            Some(info) => Port::of(member, home_shard(id.get(), info.shards)),
            None => self.home(id.get()),
        }
    }

    /// Whether actors may stay on this node.
    pub fn hosts_actors(&self) -> bool {
        !self.in_cluster() || (self.node_setup().hosts_actors && self.phase() < Phase::Drain)
    }

    /// The other members that take actors.
    pub fn other_hosts(&self) -> impl Iterator<Item = MemberId> {
        let hosts = self.other_members().filter(|(_, info)| info.hosts_actors).map(|host| host.0);
        hosts.filter(|member| !self.members.draining.contains(member))
    }

    /// One of them for `id`. Nodes with the same view choose the same one.
    pub fn choose_host(&self, id: ActorId) -> Result<MemberId> {
        let chosen =
            self.other_hosts().max_by_key(|&member| mix(mix(id.get()) ^ u64::from(member)));
        chosen.ok_or(Error::Unavailable("no other node takes actors"))
    }

    /// The shard of this node that a spawn has asked for.
    pub fn first_shard(&self, spawn: &Spawn) -> Option<usize> {
        spawn.place.filter(|place| place.node.is_none_or(|node| node == self.node()))?.shard
    }
}
