//! What passes between a client's session and the actors.

use super::{Address, Caller, GroupKey, Port, SessionRef, Shared, Time, Value};
use crate::ActorId;
use crate::protocol::store::Key;
use crate::wire::{Encode, Header, Refusal};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// What the gate makes of a frame.
pub type Checked = Result<(), Refusal>;
/// The payload of an answer, or its error.
pub type ReplyBody<'a> = Result<&'a dyn Encode, &'a Refusal>;
/// Finds the payload in a value whose type only the route knows.
pub type FindPayload = for<'a> fn(&'a Value) -> ReplyBody<'a>;

pub type SharedView = for<'a> fn(&'a Shared) -> &'a dyn Encode;

/// The opcode under which a session gets a group's broadcasts, and the way to encode them.
pub type GroupPush = (u16, SharedView);

/// Of a resume token. Only these are kept and compared, so the time that a search takes says nothing
/// of any token.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenDigest(pub [u8; 32]);

/// Leaves out the bytes, which no seed decides.
impl std::fmt::Debug for TokenDigest {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("TokenDigest")
    }
}

/// What an actor is told of its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub session: SessionRef,
    /// Rises with each login, so that a late notice cannot displace a newer session.
    pub serial: u64,
    pub peer: SocketAddr,
}

/// A frame for the session's actor.
#[derive(Clone, Copy)]
pub struct ClientRequest {
    pub session: Key,
    pub id: ActorId,
    pub header: Header,
    pub view: Option<FindPayload>,
    pub read_at: Time,
    /// What it counts against the window.
    pub bytes: usize,
    /// If the session is a visitor.
    pub anchor: Option<Port>,
}

impl ClientRequest {
    #[inline(always)]
    pub fn call(&self) -> Option<ClientCall> {
        let Self { session, header: Header { opcode, rpc }, view, read_at, .. } = *self;
        Some(ClientCall {
            session,
            opcode,
            rpc: rpc?,
            view: view?,
            read_at,
            missed: false,
            routed: 0,
            is_one_way: false,
        })
    }
}

/// A forwarded request, as the gate remembers it.
#[derive(Clone, Copy)]
pub struct ClientCall {
    pub session: Key,
    pub opcode: u16,
    pub rpc: u64,
    pub view: FindPayload,
    pub read_at: Time,
    /// It has waited for an id that no actor had.
    pub missed: bool,
    /// If its route chose its target: what it counts against its session's own window.
    pub routed: u16,
    /// Only such a request is a call also when its client wants no answer.
    pub is_one_way: bool,
}

pub type SessionMembership = (GroupKey, Option<GroupPush>, Caller);

#[derive(Debug)]
pub enum SessionOrder {
    Push(u16, Value, FindPayload),
    Close(Refusal),
    Bound(u64),
    /// For an anchor: its client has resumed from there.
    Readdress(Box<SocketAddr>),
    /// That actor may have missed the session's end, and asks to be told again.
    Confirm(ActorId),
    /// Joins, or leaves if there is no way to push.
    GroupChange(Box<SessionMembership>),
    Visit(Visit),
    Relay(Box<RelayPacket>),
}

/// What passes between a session and the other node's connection through which it has resumed.
#[derive(derive_more::Debug)]
#[debug("{step:?} from {from:?}, with {} bytes", bytes.len())]
pub struct RelayPacket {
    pub from: SessionRef,
    pub step: RelayStep,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum RelayStep {
    Claim(RemoteClaim),
    /// Asks for the claim again, and gives the time at the session's node.
    Again(Time),
    Refused(Refusal),
    Accepted,
    /// The bytes of frames, in either direction.
    Data {
        ends_frame: bool,
    },
    /// What the connection's layers answer, for the session to put between two frames.
    Answers,
    Credit(u32),
    InputEnded,
    End(Option<Refusal>),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RemoteClaim {
    pub digest: TokenDigest,
    pub wire: WireId,
    pub opcode: u16,
    pub rpc: u64,
    pub received: u64,
    pub peer: SocketAddr,
    /// Nodes share no clock, and a claim may have waited for its link. So only the answer to an `Again`
    /// shows when the connection was made, and that keeps an old one from replacing a newer.
    pub age: Time,
    pub asked_at: Option<Time>,
}

/// Equal for the gates among which a session may resume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WireId {
    /// A hash of the codec's type and the routes' opcodes.
    pub routes: u64,
    pub has_messages: bool,
}

/// What a visiting session and its anchor tell each other. It never leaves the node.
#[derive(Clone, Copy, Debug)]
pub enum Visit {
    /// The visitor is about to move on, so the anchor must hold what comes for it.
    Leaving,
    /// The answer, behind the last order for the old place.
    Released,
    Arrived(Address),
    /// The answer, behind all that was held.
    Settled,
    /// The visitor has closed, and its frames have reached its actor.
    Ended,
}

/// What waits until all that a session has sent is in its actor's mailbox.
#[derive(Clone, Copy)]
pub enum AfterFlush {
    Move(Key),
    EndVisit(SessionRef),
}
