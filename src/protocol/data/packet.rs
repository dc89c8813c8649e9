//! What shards say to each other.

use super::{
    ActorName, Address, Answer, Arrival, BalanceStep, Caller, Departure, EncodedState, Envelope,
    Evacuation, Fanout, GroupChange, GroupKey, LeaseState, Letter, Load, MemberId, MovingActor,
    Port, Release, SessionOrder, SessionRef, Shipment, Spawn, Stay, Time, Token, TokenDigest,
    Value, tagged,
};
use crate::id::EngineId;
use crate::protocol::store::Key;
use crate::{ActorId, Error};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

tagged! {
    /// The packets that cross between nodes as they are. Any change is a new link version.
    #[derive(Debug)]
    pub enum Signal {
        Fence { asker: FenceFor } = 3,
        /// All that was sent before the fence has arrived, and every bounce has been sent back.
        Fenced { asker: FenceFor } = 4,
        /// The actor has handled this shard's messages up to the running total.
        Marked { id: ActorId, total: u32 } = 5,
        /// Asks the home shard for an address other than `refused`.
        Lookup { id: ActorId, refused: Option<Address>, activate: Activate } = 6,
        Located { id: ActorId, result: Located } = 7,
        Probe { probe: Box<Probe> } = 14,
        /// The destination has won the entry, or will not try.
        Verdict { id: ActorId, attempt: u64, result: Result<(), Error> } = 16,
        /// The call has gone to `member` in its target's mailbox.
        Relocated { call: Key, hops: u16, member: MemberId, incarnation: u64 } = 17,
        Draining = 19,
        Goodbye = 20,
        Farewell = 21,
        Gone = 22,
        /// Asks the holder's node for `LockFree`.
        WantLock { key: u64 } = 24,
        LockFree { key: u64 } = 25,
        /// Asks a home shard for `Started`, if the id gets an actor there within a lease period.
        AwaitActor { id: ActorId } = 26,
        Started { id: ActorId } = 27,
        /// Between the first shards of two nodes.
        Load { load: Load } = 31,
        /// The actor has left the node that sends this.
        Left { id: ActorId, new_home: Port } = 32,
    }
}

/// With a tag of one byte, the rest would be copied in odd pieces that stall the processor.
#[derive(Debug, derive_more::From)]
#[repr(u64)]
pub enum Packet {
    /// A message for the actor in that slot.
    Data(ActorId, Key, Letter),
    /// The same message, refused.
    Bounce(ActorId, Letter),

    Reply {
        call: Key,
        retried: bool,
        client: bool,
        answer: Answer,
    },

    #[from]
    Signal(Signal),

    /// Tells the home shard where the actor is now.
    Publish(ActorId, Address),
    /// Asks the home shard for an id.
    Claim(Box<Spawn>),
    /// The id is granted: start the actor here.
    Install(Box<Spawn>),
    Arrive(Box<(MovingActor, Arrival)>),
    Release(Box<Release>),

    /// Tells the home shard which session speaks for `id`.
    Bind(ActorId, SessionRef, Box<SocketAddr>),
    Readdress(ActorId, SessionRef, Box<SocketAddr>),
    Unbind(ActorId, SessionRef),
    Unbound(ActorId, SessionRef),
    Session(SessionRef, SessionOrder),

    /// For the shard that made a resume token, with its digest.
    RevokeToken(Box<TokenDigest>),
    GroupChange(Box<GroupChange>),
    Fanout(Box<Fanout>),

    Lock(u64, LockRequest),
    CancelLock(u64, Key),
    /// With the number of the grant.
    Unlock(u64, u64),
    /// That task's lock may have another holder now.
    Interrupt(Key),

    /// Asks the home shard whether the id of the actor at that address is this incarnation's.
    Reclaim(ActorId, Address, u64),
    /// With its new epoch, unless it is lost.
    Reclaimed(Key, Option<u64>),
    /// That shard asks to be told when the locks here are this incarnation's, or are lost.
    ReclaimLocks(Port, u64),
    LocksReclaimed,

    /// What follows on this link belongs to a new generation of the node.
    NewGeneration(Box<LeaseState>),
    Departure(Box<Departure>),
    Shipment(Box<Shipment>),
    /// These two come from a [`Job`].
    Encoded(Box<EncodedState>),
    Decoded(Port, Box<Shipment>),

    /// The directory is gone, so the source asks for a verdict on that attempt, and keeps the actor if it may.
    Withdraw(ActorId, u64),
    /// From the home shard of a draining node to the actor's own.
    Evacuate(ActorId, Key, Evacuation),
    /// The answer, if the actor has not left.
    Stayed(ActorId, Stay),
    Balance(BalanceStep),

    /// An actor of the group has left the sender's node for that member and incarnation.
    Rehosted(GroupKey, ActorId, (MemberId, u64)),
    /// Part of a large shipment. An empty last one takes the others back. Only a link sees these.
    Piece {
        last: bool,
        bytes: bytes::Bytes,
    },
}

impl Packet {
    /// The actor whose state is inside.
    pub fn moving_actor(&self) -> Option<ActorId> {
        match self {
            Self::Arrive(arriving) => Some(arriving.0.id),
            Self::Departure(leaving) => Some(leaving.actor.id),
            _ => None,
        }
    }

    /// Whether its sender must pause when the link to another node is full. The others have bounds of
    /// their own.
    pub fn needs_backpressure(&self) -> bool {
        matches!(
            self,
            Self::Data(..) | Self::GroupChange(_) | Self::Session(_, SessionOrder::GroupChange(_))
        )
    }

    /// The messages inside a packet that will never be received.
    pub fn into_messages(self) -> Vec<(ActorId, Envelope)> {
        match self {
            Self::Data(id, _, letter) | Self::Bounce(id, letter) => {
                vec![(id, letter.envelope)]
            }
            Self::Fanout(fanout) => {
                fanout.letters().map(|(id, _, letter)| (id, letter.envelope)).collect()
            }
            Self::Arrive(arriving) => arriving.0.into_messages(),
            Self::Departure(leaving) => leaving.actor.into_messages(),
            _ => Vec::new(),
        }
    }
}

/// Work that would stall a shard, for another thread. Its packet comes back to that shard.
pub type Job = Box<dyn FnOnce() -> Option<Packet> + Send>;

/// Who asked for a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FenceFor {
    Sender(ActorId),
    Barrier(Key),
}

impl FenceFor {
    /// The link itself.
    pub fn link() -> Self {
        Self::Barrier(Key::NONE)
    }
}

/// A sender's question: where is this actor?
#[derive(Clone)]
pub struct Lookup {
    pub from: Port,
    pub id: ActorId,
    pub activate: Activate,
}

/// Whether a lookup starts the actor if there is none, and under which name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Activate {
    No,
    Anywhere(Option<ActorName>),
    /// Another node has found the id free, and has chosen this one.
    Here(Option<ActorName>),
}

impl Activate {
    pub fn name(&self) -> Option<&ActorName> {
        match self {
            Self::No => None,
            Self::Anywhere(name) | Self::Here(name) => name.as_ref(),
        }
    }
}

/// The answer to a lookup.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub enum Located {
    At(Address),
    /// Not on this node: ask that home shard.
    Ask(Port),
    /// The node that was asked has gone or is going.
    Again,
    Failed(Error),
    /// On no node: have that home shard start it.
    StartAt(Port),
}

#[derive(Clone, Copy, Debug)]
pub struct LockRequest {
    pub caller: Caller,
    /// The task that asked, on the caller's shard.
    pub task: Option<Key>,
    /// Other nodes have no part in it.
    pub local: bool,
    pub guard: fn(LockGrant) -> Value,
}

#[derive(Clone, Copy, Debug)]
pub struct LockGrant {
    pub engine: EngineId,
    pub key: u64,
    pub number: u64,
    pub epoch: u64,
}

/// One actor waiting for another. Ordered by age, oldest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Wait {
    pub started: Time,
    pub port: Port,
    pub call: Key,
    pub waiter: ActorId,
    pub target: ActorId,
    pub for_window: bool,
    /// The node that the target is on.
    pub member: MemberId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Probe {
    pub token: Token,
    pub path: Vec<Wait>,
    /// On the second round, the index of the wait whose target is next.
    pub checking: Option<usize>,
    /// The target's slot, once its home shard has filled it in.
    pub at: Option<Key>,
}

impl Probe {
    /// The wait whose target the probe is going to.
    pub fn heading(&self) -> Option<Wait> {
        self.checking.map_or(self.path.last(), |index| self.path.get(index)).copied()
    }
}
