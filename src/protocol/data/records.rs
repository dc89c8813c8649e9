//! What a node asks of the cluster directory, and what it hears back.
//!
//! Any request may be lost, late or repeated, and so may its answer. Each can safely be sent again.

use super::{Port, Time};
use crate::ActorId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

/// One incarnation of a node. They count up from 1 to [`Port::MAX_MEMBER`], and never repeat.
pub type MemberId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub node: u32,
    /// The address that peers dial.
    pub link: SocketAddr,
    pub shards: usize,
    pub hosts_actors: bool,
}

/// The members at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// Rises with every change.
    pub revision: u64,
    /// The highest member so far. One above it is not known yet, which is not the same as dead.
    pub granted: MemberId,
    pub members: BTreeMap<MemberId, NodeInfo>,
}

impl View {
    pub fn has_ended(&self, member: MemberId) -> bool {
        member <= self.granted && !self.members.contains_key(&member)
    }
}

/// Proof of membership.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub member: MemberId,
    /// Chosen at random by the node, from 1 to `i64::MAX`.
    pub lease: u64,
}

/// Who has an id: its home shard on that node, and which of that shard's swaps put it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub home: Port,
    pub attempt: u64,
}

/// An id's entry. It ends with its owner's lease, at the same moment as the membership.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub owner: Owner,
    /// From one counter that never repeats, and never 0.
    pub epoch: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Gives `Joined`, `Taken` or `Later`. Repeated for a live `lease`, it renews that lease and
    /// gives the same member.
    Join { info: NodeInfo, lease: u64, period: Duration },
    /// Gives `Renewed` or `Ended`.
    Renew(Ticket),
    /// Ends the lease now. Gives `Ended`.
    Leave(Ticket),
    /// Gives `Entry`, as of some moment after the request was sent.
    Read(ActorId),
    /// If the entry's epoch is `expect` (0 for no entry), sets its owner, or with `None` removes it.
    /// Gives `Entry` as it is afterwards, changed or not; or `Ended`, with nothing changed.
    Swap { ticket: Ticket, id: ActorId, expect: u64, owner: Option<Owner> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response {
    /// `period` is what the directory granted, which may be longer than was asked. The view has the
    /// new member in it.
    Joined { member: MemberId, period: Duration, view: View },
    /// This live member has the node's number.
    Taken(NodeInfo),
    /// The directory grants nothing yet.
    Later,
    /// The lease goes on.
    Renewed,
    /// The ticket's lease is over.
    Ended,
    /// `None` if nobody has the id.
    Entry(Option<Entry>),
    /// The request failed. It may have been applied, or may yet be.
    Unsure,
}

/// Who made a request. It comes back with the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Asker {
    /// The node's agent, at that time.
    Agent { sent: Time },
    /// A home shard, under its own number.
    Shard { shard: usize, query: u64 },
    /// The last request of a node that is shutting down.
    Farewell,
}

/// Where the node stands. Each shard is told of every change, in order.
#[derive(Clone, Debug, Default)]
pub struct LeaseState {
    /// Counts joins and losses of the lease. At each, a shard drops all that it had.
    pub generation: u64,
    /// `None` while the node is no member.
    pub ticket: Option<Ticket>,
    /// A member runs no handler and writes nothing from this time on.
    pub valid_until: Time,
    pub view: Arc<View>,
    /// It has been paused for so long that it refuses requests, and closes its sessions.
    pub cut_off: bool,
    /// The directory is gone, and will never answer this generation of the node again.
    pub directory_gone: bool,
}
