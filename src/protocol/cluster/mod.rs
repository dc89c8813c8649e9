//! Between nodes: links that outlive their connections, the cluster directory, leases, and moves.
//!
//! Each shard's part is in [`Cluster`], which a lone engine does not have. The node as a whole has an
//! [`Agent`], and the host of the embedded directory has a [`DirectoryState`].

mod agent;
mod directory_gone;
mod directory_state;
mod drain;
mod frames;
pub mod handshake;
mod link;
mod link_input;
mod link_output;
mod members;
mod owner_changes;
mod parting;
mod queries;
mod records;
mod schema;
mod shipments;
mod short_header;
mod stream;
mod transfer;

pub use agent::{Agent, LeaseState};
pub use directory_state::DirectoryState;
pub(in crate::protocol) use frames::{Head, WireGroup};
#[cfg(any(all(test, not(waypost_loom)), feature = "etcd"))]
pub use records::Ticket;
pub use records::{Entry, MemberId, NodeInfo, Owner, Request, Response, View};
pub use schema::{Encoded, Refused, Rendered, Schema, TypeCodec, WireType, encoding};
pub use transfer::{Emigration, Shipment};

use super::store::IdMap;
use super::{Core, Key, Packet, Port, Time};
use crate::Error;
use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

pub const NO_LEASE: Error = Error::Unavailable("this node has no lease");
const NO_DIRECTORY: Error = Error::Unavailable("the cluster's directory is gone");
pub const TOO_LARGE: Error = Error::Overloaded("max_transfer_bytes");

/// What all shards of a node are told about it.
#[derive(Clone)]
pub struct NodeSetup {
    pub node: u32,
    pub hosts_actors: bool,
    pub hosts_directory: bool,
    pub lease: Duration,
    pub max_transfer_bytes: usize,
    pub schema: Arc<Schema>,
}

pub struct Cluster {
    pub(super) setup: NodeSetup,
    lease_state: LeaseState,
    /// The life in which each other shard of this node sent what is arriving from it now.
    link_lives: Vec<u64>,
    /// Members that take no more actors.
    draining: BTreeSet<MemberId>,
    /// Actors that know of a member that this shard does not.
    early: Vec<Packet>,

    links: BTreeMap<Port, link::Link>,
    dirty: Vec<Port>,
    dials: Vec<(Port, SocketAddr)>,

    queries: queries::Queries,
    /// For the ids whose home is this shard.
    owner_changes: IdMap<owner_changes::OpenChange>,
    tally: owner_changes::Tally,
    epochs: IdMap<u64>,
    /// The epoch of each actor on this shard, by slot.
    resident_epochs: Vec<u64>,
    /// Likewise, whether its type is known not to be portable.
    rooted: Vec<bool>,
    /// The timers' messages that have been logged as missing from the schema.
    pub(super) named_timers: BTreeSet<TypeId>,
    /// The last session on this shard to log in under each id, with its serial.
    pub(super) logins: IdMap<(Key, u64)>,
    drain: Option<drain::Plan>,
    /// Another node took actors when the drain ended.
    had_targets: bool,
    goodbye_by: Option<Time>,
    #[cfg(feature = "simulation")]
    arrivals: Option<Vec<String>>,
}

impl Cluster {
    pub(super) fn new(setup: NodeSetup, shards: usize, hash_seed: u64) -> Box<Self> {
        Box::new(Self {
            setup,
            lease_state: LeaseState::default(),
            link_lives: vec![0; shards],
            draining: BTreeSet::new(),
            early: Vec::new(),
            links: BTreeMap::new(),
            dirty: Vec::new(),
            dials: Vec::new(),
            queries: queries::Queries::default(),
            owner_changes: IdMap::new(hash_seed),
            tally: owner_changes::Tally::default(),
            epochs: IdMap::new(hash_seed),
            resident_epochs: Vec::new(),
            rooted: Vec::new(),
            named_timers: BTreeSet::new(),
            logins: IdMap::new(hash_seed),
            drain: None,
            had_targets: false,
            goodbye_by: None,
            #[cfg(feature = "simulation")]
            arrivals: None,
        })
    }

    pub(super) fn waits(&self) -> usize {
        self.queries.len() + self.owner_changes.len() + self.early.len()
    }

    /// The packets that wait to be encoded for other nodes, and the bytes that those have yet to
    /// acknowledge.
    pub(super) fn backlog(&self) -> (usize, usize) {
        self.links.values().fold((0, 0), |(packets, bytes), link| {
            let unacknowledged = link.shipments.queued_bytes() + link.stream.unacked();
            (packets + link.outbox.len(), bytes + unacknowledged)
        })
    }

    /// A node that is no member has no peers at all.
    fn has_ended(&self, member: MemberId) -> bool {
        self.lease_state.ticket.is_none() || self.lease_state.view.has_ended(member)
    }
}

impl Core {
    fn cluster(&mut self) -> &mut Cluster {
        self.cluster.as_mut().expect("only a node of a cluster comes here")
    }

    /// Whether a spawn, a stop or a move is being settled with the cluster directory.
    #[inline]
    pub fn awaits_directory(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.waits() > 0)
    }

    /// This node's number. A lone engine is node 1.
    pub fn node(&self) -> u32 {
        self.cluster.as_ref().map_or(1, |cluster| cluster.setup.node)
    }

    /// The number of a member that is known here.
    pub(super) fn node_of(&self, member: MemberId) -> Option<u32> {
        if member == self.port.member() {
            return Some(self.node());
        }
        Some(self.cluster.as_ref()?.lease_state.view.members.get(&member)?.node)
    }

    pub(super) fn epoch_of(&self, slot: u32) -> u64 {
        self.cluster
            .as_ref()
            .and_then(|c| c.resident_epochs.get(slot as usize).copied())
            .unwrap_or(0)
    }

    pub fn current_epoch(&self) -> u64 {
        self.epoch_of(self.current)
    }

    /// An actor whose factory has yet to run is taken to be portable.
    pub(super) fn is_portable(&self, slot: u32) -> bool {
        self.cluster.as_ref().is_some_and(|c| c.rooted.get(slot as usize) != Some(&true))
    }

    pub(super) fn set_rooted(&mut self, slot: u32, is_rooted: bool) {
        if let Some(Cluster { rooted, .. }) = self.cluster.as_deref_mut() {
            rooted.resize(rooted.len().max(slot as usize + 1), false);
            rooted[slot as usize] = is_rooted;
        }
    }

    pub(super) fn set_epoch(&mut self, slot: u32, epoch: u64) {
        if let Some(cluster) = &mut self.cluster {
            let epochs = &mut cluster.resident_epochs;
            epochs.resize(epochs.len().max(slot as usize + 1), 0);
            epochs[slot as usize] = epoch;
        }
    }
}
