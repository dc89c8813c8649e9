//! The types that may cross between nodes, without their Rust types.

use crate::id::EngineId;
use crate::protocol::data::{
    FindPayload, NodeInfo, Parcel, ReplyBody, Shared, SharedView, State, Stopped, Value, Wrap,
    guarded,
};
use crate::wire::Refusal;
use crate::{Error, Result};
use bytes::Bytes;
use foldhash::fast::FixedState;
use std::any::TypeId;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

type Map<K, V> = HashMap<K, V, FixedState>;

/// A hash of a type's stable name and version.
pub type WireType = u64;

#[derive_where(Clone, Copy)]
pub struct TypeCodec<T: ?Sized, Made> {
    pub wire: WireType,
    pub encode: fn(&T, &mut Vec<u8>) -> Result,
    pub decode: fn(Bytes, EngineId) -> Result<Made>,
}

/// Users' serde code runs in the middle of the protocol, so its panics become errors.
impl<T: ?Sized, Made> TypeCodec<T, Made> {
    #[inline]
    pub fn write(&self, value: &T, out: &mut Vec<u8>) -> Result {
        guarded(|| (self.encode)(value, out)).map_err(Error::Encoding)?
    }

    #[inline]
    pub fn read(&self, bytes: Bytes, engine: EngineId) -> Result<Made> {
        guarded(|| (self.decode)(bytes, engine)).map_err(Error::Encoding)?
    }
}

/// Codecs by Rust type and by wire type.
#[derive_where(Clone, Default)]
pub struct Codecs<T: ?Sized, Made> {
    by_type: Map<TypeId, TypeCodec<T, Made>>,
    by_wire: Map<WireType, (TypeId, TypeCodec<T, Made>)>,
}

impl<T: ?Sized, Made> Codecs<T, Made> {
    /// Returns false if another type has the same name and version.
    pub fn add(&mut self, rust: TypeId, codec: TypeCodec<T, Made>) -> bool {
        self.by_type.entry(rust).or_insert(codec);
        self.by_wire.entry(codec.wire).or_insert((rust, codec)).0 == rust
    }

    #[inline]
    pub fn of_type(
        &self,
        rust: TypeId,
        name: impl FnOnce() -> &'static str,
    ) -> Result<&TypeCodec<T, Made>> {
        self.by_type.get(&rust).ok_or_else(|| Error::NotPortable(name()))
    }

    #[inline]
    pub fn of_wire(&self, wire: WireType) -> Result<&(TypeId, TypeCodec<T, Made>)> {
        self.by_wire.get(&wire).ok_or_else(|| Error::unknown_type(wire))
    }
}

#[derive(Clone, Default)]
pub struct TypeTable {
    pub actors: Codecs<dyn State, Box<dyn State>>,
    /// By actor and message type together.
    pub messages: Codecs<Parcel, Parcel>,
    pub broadcasts: Codecs<Shared, Shared>,
    /// A reply has no name of its own: the caller knows what to expect.
    pub replies: Map<TypeId, TypeCodec<Value, Value>>,
    /// Replies to clients, which cross as their frames' payloads.
    pub client_replies: Map<TypeId, FindPayload>,
    pub member_actors: Map<TypeId, Wrap>,
    pub member_sessions: Map<TypeId, SharedView>,
    /// The message types of the groups that each node has for itself.
    pub local_groups: HashSet<TypeId, FixedState>,
    pub watchers: Map<TypeId, fn(Stopped) -> Parcel>,
    /// The types of actor that other nodes can send a message to.
    pub receivers: HashSet<TypeId, FixedState>,
    pub names: Map<WireType, Arc<str>>,
}

impl TypeTable {
    /// What this node can read, in order.
    pub fn wire_types(&self) -> Arc<[WireType]> {
        BTreeSet::from_iter(self.names.keys().copied()).into_iter().collect()
    }

    /// Fails if `node` could not read the state.
    pub fn check_actor(&self, state: &dyn State, node: &NodeInfo) -> Result {
        let wire = self.actors.of_type(state.actor_type(), || state.type_name())?.wire;
        if node.reads(wire) { Ok(()) } else { Err(self.explain(Error::unknown_type(wire))) }
    }

    /// The error for a message that another node has sent back, since it lacks the type.
    pub fn unknown_message(&self, parcel: &Parcel) -> Error {
        match self.messages.of_type(parcel.meta().route, parcel.meta().name) {
            Ok(codec) => self.explain(Error::unknown_type(codec.wire)),
            Err(error) => error,
        }
    }

    /// Names the type that another node lacks.
    pub(super) fn explain(&self, mut error: Error) -> Error {
        if let Error::UnknownType { name: name @ None, hash } = &mut error {
            *name = self.names.get(hash).cloned();
        }
        error
    }
}

/// A reply from another node, which its caller decodes.
pub struct Encoded(pub Bytes);

/// A client's answer that is an error, whatever the type of its route.
pub struct Refused(pub Refusal);

/// A client's payload that another node has encoded.
pub struct Rendered(pub Bytes);

impl Rendered {
    pub fn view(value: &Value) -> ReplyBody<'_> {
        Ok(&value.get::<Self>().expect("this view is stored with such values").0)
    }
}

pub fn encoding(error: postcard::Error) -> Error {
    Error::Encoding(Arc::from(error.to_string()))
}
