//! An actor between shards: on its way to start, to move, or to free its id.

use super::{
    ActorName, Binding, Caller, Envelope, Extras, Make, MemberId, Port, State, StopReason, Time,
    Token,
};
use crate::protocol::store::{AlarmKey, Key};
use crate::{ActorId, Error, Place};
use bytes::Bytes;
use std::collections::BTreeMap;

#[derive(derive_more::Debug)]
#[debug("{id:?}")]
pub struct Spawn {
    pub id: ActorId,
    pub make: Make,
    pub place: Option<Place>,
    pub caller: Option<Caller>,
    /// The session that is already bound to the id, with its serial.
    pub session: Option<Binding>,
    pub epoch: u64,
    pub name: Option<ActorName>,
    pub is_movable: bool,
}

impl Spawn {
    pub fn new(id: ActorId, make: Make, place: Option<Place>, caller: Option<Caller>) -> Self {
        Self { id, make, place, caller, session: None, epoch: 0, name: None, is_movable: false }
    }
}

/// The news of a stop, and all who wait for it.
#[derive(derive_more::Debug)]
#[debug("{id:?}")]
pub struct Release {
    pub id: ActorId,
    pub start_error: Option<Error>,
    pub spawner: Option<Caller>,
    pub reason: StopReason,
    pub callers: Vec<Caller>,
    pub result: Result<(), Error>,
    pub watchers: BTreeMap<Token, ActorId>,
}

/// A move from its freeze on.
#[derive(Debug)]
pub struct OpenMove {
    pub member: MemberId,
    pub shard: Option<usize>,
    pub caller: Option<Caller>,
    /// It is a drain's.
    pub evacuation: Option<Evacuation>,
    pub frozen_at: Time,
    pub deadline: AlarmKey,
}

/// An actor between two shards.
#[derive(derive_more::Debug)]
#[debug("{id:?}")]
pub struct MovingActor {
    pub id: ActorId,
    pub state: Box<dyn State>,
    pub mailbox: Vec<Envelope>,
    pub mailbox_closed: bool,
    pub extras: Box<Extras>,
    /// Rebalancing may move it.
    pub is_movable: bool,
    pub epoch: u64,
    /// The members that its watches, groups and session have been checked against.
    pub view_revision: u64,
    /// It may know of incarnations up to this one.
    pub newest_incarnation: u64,
}

impl MovingActor {
    /// Its unhandled messages, when no shard is left to receive it.
    pub fn into_messages(self) -> Vec<(ActorId, Envelope)> {
        self.mailbox.into_iter().map(|envelope| (self.id, envelope)).collect()
    }

    /// The calls that travel with it.
    pub fn callers(&self) -> impl Iterator<Item = Caller> {
        self.extras.orders.iter().chain(&self.mailbox).filter_map(|envelope| envelope.caller)
    }
}

/// How a moving actor comes to a shard.
#[derive(Debug)]
pub enum Arrival {
    Moved(OpenMove),
    /// Its move ends on the node that it left.
    FromRemote,
    /// Back from a move to another node that failed.
    Returned(OpenMove, Error),
}

/// One try at leaving the node.
#[derive(Clone, Copy, Debug)]
pub struct Evacuation {
    pub member: MemberId,
    /// Earlier tries. Each makes the next more patient, for links and states that need it.
    pub tries: u8,
}

impl Evacuation {
    pub fn patience(self) -> u32 {
        1 << self.tries.min(4)
    }

    /// A try that fails time and again must not keep a drain going for ever.
    pub fn shows_progress(self) -> bool {
        self.tries < 8
    }
}

/// Why an actor is still on its node.
#[derive(Debug)]
pub enum Stay {
    /// Its type is not portable, so it is right to stop here.
    NotPortable,
    /// The order did not reach it, as it was moving or stopping.
    Missed,
    Failed(Error),
}

/// A sealed actor on its way to its home shard, with the bytes that will cross.
#[derive(derive_more::Debug)]
#[debug("{actor:?}")]
pub struct Departure {
    pub actor: MovingActor,
    pub open_move: OpenMove,
    pub from: Port,
    /// The second is the state.
    pub encoded: [Bytes; 2],
}

#[derive(derive_more::Debug)]
#[debug("{id:?}")]
pub struct Shipment {
    pub id: ActorId,
    pub epoch: u64,
    pub attempt: u64,
    pub shard: Option<usize>,
    /// In two pieces, so that a large state is not copied. It arrives in one.
    pub actor: [Bytes; 2],
    /// Another thread has read a large one.
    pub decoded: Option<Result<MovingActor, Error>>,
}

impl Shipment {
    pub fn size(&self) -> usize {
        self.actor[0].len() + self.actor[1].len()
    }
}

/// A frozen actor's state, back from the thread that has encoded it.
#[derive(derive_more::Debug)]
#[debug("{actor:?}")]
pub struct EncodedState {
    pub actor: Key,
    pub state: Box<dyn State>,
    pub bytes: Result<Bytes, Error>,
}
