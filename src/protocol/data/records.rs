//! What a node asks of the cluster directory, and what it hears back.
//!
//! Any request may be lost, late or repeated, and so may its answer. Each can safely be sent again.

use super::{MemberId, NodeInfo, Port, Time, View};
use crate::ActorId;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Proof of membership.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticket {
    pub member: MemberId,
    /// Chosen at random by the node, from 1 to `i64::MAX`.
    pub lease: u64,
    /// A late repeat of a join can bring an ended lease back, as another incarnation.
    pub incarnation: u64,
    /// The run of the directory that it is for.
    pub base: u64,
}

impl Ticket {
    /// For a `Joined` answer.
    pub fn new(member: MemberId, lease: u64, view: &View) -> Self {
        Self { member, lease, incarnation: view.incarnation(member).unwrap_or(0), base: view.base }
    }
}

/// What the directory gives to one node at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Resource {
    Actor(ActorId),
    Lock(u64),
}

/// Who has a resource: its home shard on that node, and which of that shard's swaps put it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub home: Port,
    pub node: u32,
    pub attempt: u64,
}

/// It outlives its owner's lease. While that owner is no member it is vacant, and any may replace it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub owner: Owner,
    /// From one counter that starts at the wall clock and never falls.
    pub epoch: u64,
}

/// One with a ticket for an earlier run of the directory gives `Restarted`, and changes nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Gives `Joined`, `Taken` or `Later`. Repeated for a live `lease`, it renews that lease and
    /// gives the same member. A node keeps the number of an `earlier` ticket of this run.
    Join { info: NodeInfo, lease: u64, period: Duration, earlier: Option<Ticket> },
    /// Gives `Renewed` or `Ended`.
    Renew(Ticket),
    /// Ends the lease now. Gives `Ended`.
    Leave(Ticket),
    /// Gives `Entry`, as of some moment after the request was sent.
    Read(Ticket, Resource),
    /// If the entry's epoch is `expect` (0 for no entry), sets its owner, or with `None` removes it.
    /// Gives `Entry` as it is afterwards, changed or not; or `Ended`, with nothing changed.
    Swap { ticket: Ticket, resource: Resource, expect: u64, owner: Option<Owner> },
    /// Asks a restarted directory to go on with the membership that `view` shows. Gives `Later` while
    /// the members present their entries, and then `Joined` or `Ended`.
    Return { ticket: Ticket, period: Duration, view: View },
    /// Some entries of a returning member's shard. Gives `Renewed`, or `Later` before the `Return`.
    Present { ticket: Ticket, shard: usize, entries: Vec<(Resource, Entry)>, last: bool },
}

impl Request {
    pub fn ticket(&mut self) -> Option<&mut Ticket> {
        match self {
            Self::Join { .. } => None,
            Self::Renew(ticket)
            | Self::Leave(ticket)
            | Self::Read(ticket, _)
            | Self::Swap { ticket, .. }
            | Self::Return { ticket, .. }
            | Self::Present { ticket, .. } => Some(ticket),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Response {
    /// `period` is what the directory granted, which may be longer than was asked. The view has the
    /// member in it.
    Joined { member: MemberId, period: Duration, view: View },
    /// This live member has the node's number.
    Taken(NodeInfo),
    /// The directory grants nothing yet.
    Later,
    /// The lease goes on.
    Renewed,
    /// The ticket's lease is over.
    Ended,
    /// `None` if nobody has the resource.
    Entry(Option<Entry>),
    /// The request failed. It may have been applied, or may yet be.
    Unsure,
    /// The directory has lost its table. This is the base of its new run.
    Restarted(u64),
}

/// Who made a request. It comes back with the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Asker {
    /// The node's agent, at that time.
    Agent { sent: Time },
    /// A shard, under its own number.
    Shard { shard: usize, query: u64 },
    /// The last request of a node that is shutting down.
    Farewell,
}
