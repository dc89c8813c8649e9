//! The members of a cluster, and where a node stands among them.

use super::{ActorName, IdSet, Port, Ticket, Time, after};
use crate::ActorId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// One process in one cluster. They count up from 1 to [`Port::MAX_MEMBER`]. A node that loses its
/// lease joins again under the same number, as a new incarnation.
pub type MemberId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub node: u32,
    /// The address that peers dial, unless there is a `name`.
    pub link: SocketAddr,
    pub name: Option<String>,
    pub shards: usize,
    pub hosts_actors: bool,
    pub max_transfer_bytes: usize,
    /// The wire types that it can read, in order.
    pub types: Arc<[u64]>,
    /// The actors that it can start on demand.
    pub factories: Arc<[IdSet]>,
    /// The directory sets it, from the counter of the epochs. So an entry with a lower epoch was
    /// written under an earlier lease.
    pub incarnation: u64,
}

impl NodeInfo {
    pub fn address(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.link.to_string())
    }

    pub fn can_start(&self, id: ActorId, name: Option<&ActorName>) -> bool {
        self.factories.iter().any(|ids| ids.covers(id, name))
    }

    pub fn reads(&self, wire: u64) -> bool {
        self.types.binary_search(&wire).is_ok()
    }
}

/// One incarnation in one cluster. It is kept in halves so that a handle needs no padding.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Identity([u32; 2]);

impl Identity {
    pub fn from_bits(bits: u64) -> Self {
        Self([bits as u32, (bits >> 32) as u32])
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.0[1]) << 32 | u64::from(self.0[0])
    }
}

/// A shard, as the two ends of a connection name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkEnd {
    pub port: Port,
    pub identity: Identity,
}

/// A connection that a link needs.
pub struct Dial {
    pub from: LinkEnd,
    pub to: LinkEnd,
    pub address: String,
}

/// The members at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// Random. It outlasts a restart of the directory if any member does.
    pub cluster: u64,
    /// The wall clock when this run of the directory began, with an empty table.
    pub base: u64,
    /// The epoch counter at that moment.
    pub revision: u64,
    /// The highest member so far. One above it is not known yet, which is not the same as dead.
    pub granted: MemberId,
    /// Likewise for incarnations.
    pub newest: u64,
    pub members: BTreeMap<MemberId, NodeInfo>,
}

impl View {
    /// It may come back.
    pub fn has_ended(&self, member: MemberId) -> bool {
        member <= self.granted && !self.members.contains_key(&member)
    }

    /// Once this is true, it is in every later view.
    pub fn has_ended_as(&self, member: MemberId, incarnation: u64) -> bool {
        incarnation <= self.newest && self.incarnation(member) != Some(incarnation)
    }

    pub fn incarnation(&self, member: MemberId) -> Option<u64> {
        Some(self.members.get(&member)?.incarnation)
    }

    pub fn identity(&self, member: MemberId) -> Option<Identity> {
        Some(Identity::from_bits(self.cluster ^ self.incarnation(member)?))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DirectoryStatus {
    /// It answers, or may.
    #[default]
    Present,
    /// Its host has stopped, so no open swap counts any more. Another may start.
    SaidGoodbye,
    /// It has started anew, and the shards must present their entries.
    Rebuilding,
    /// The node is shutting down without it, and will use no other.
    Gone,
}

/// Where the node stands. Each shard is told of every change, in order.
#[derive(Clone, Debug, Default)]
pub struct LeaseState {
    /// Counts the changes.
    pub serial: u64,
    /// Counts the joins under a new member number. At each, a shard drops all that it had.
    pub generation: u64,
    /// `None` while the node is no member.
    pub ticket: Option<Ticket>,
    /// The node runs no handler and writes nothing from this time on.
    pub valid_until: Time,
    /// Until then it takes no vacant entry, so that others can come back from the same outage.
    pub takes_from: Time,
    /// The last that it had as a member.
    pub view: Arc<View>,
    /// It has been paused for so long that it refuses requests, and closes its sessions.
    pub cut_off: bool,
    pub directory: DirectoryStatus,
    /// The directory comes back from a restart with its entries.
    pub is_durable: bool,
}

/// Whether a node has gone without a renewal for half a `period`. An outage that ends another node's
/// lease is longer than that, though it may leave this one's alive.
pub fn is_outage(now: Time, valid_until: Time, period: Duration) -> bool {
    after(now, period * 3 / 8) >= valid_until
}
