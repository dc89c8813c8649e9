//! The types that may cross between nodes.

use super::handles::decoding_for;
use crate::api::{shared_view, wrap};
use crate::gate::{Encode, Gate};
use crate::id::EngineId;
use crate::protocol::link::{self, TypeCodec, WireType, encoding};
use crate::protocol::{Parcel, Shared, State, Value};
use crate::{Actor, Broadcast, Error, Handles, Message, StartError, Stopped};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use std::any::{Any, TypeId};
use std::sync::Arc;

/// An actor's state or a message that can cross between nodes, through serde.
///
/// The encoding goes by position and does not describe itself, so raise `VERSION` with any change
/// to the fields, or to a message's reply. A node refuses a version that its [`Schema`] lacks.
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {
    /// The same on every node and in every build, whatever the Rust type is called.
    const NAME: &'static str;
    /// The version of the layout.
    const VERSION: u32 = 1;
}

impl Portable for String {
    const NAME: &'static str = "waypost::String";
}

impl Portable for Bytes {
    const NAME: &'static str = "waypost::Bytes";
}

impl Portable for Vec<u8> {
    const NAME: &'static str = "waypost::Vec<u8>";
}

/// An actor that gets messages from other nodes. Every [`Portable`] one is; implement this for an
/// actor that never leaves its node, and so needs no serde.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no name between nodes",
    note = "implement `Portable` if it moves between nodes, and `Named` if it does not"
)]
pub trait Named {
    /// The same on every node and in every build, whatever the Rust type is called.
    const NAME: &'static str;
}

#[diagnostic::do_not_recommend]
impl<T: Portable> Named for T {
    const NAME: &'static str = <T as Portable>::NAME;
}

/// Lists the types that may cross between nodes. Give every node the same, a gate-only one too.
///
/// Anything else still works within a node, and fails with [`Error::NotPortable`] if it has to cross.
#[derive(Clone, derive_more::Debug)]
#[debug("Schema({:?})", std::collections::BTreeSet::from_iter(types.names.values()))]
#[must_use]
pub struct Schema {
    types: link::TypeTable,
    clash: Option<&'static str>,
}

impl Default for Schema {
    fn default() -> Self {
        Self::new()
    }
}

impl Schema {
    /// A schema with no types.
    pub fn new() -> Self {
        Self { types: link::TypeTable::default(), clash: None }.reply::<()>()
    }

    /// Lets `A` move between nodes. So must every message in its mailbox and its timers.
    pub fn actor<A: Actor + Portable>(self) -> Self {
        self.state::<A, A>()
    }

    /// Lets `A` arrive from nodes that still have its earlier layout `Old`, in a rolling upgrade.
    /// It includes [`actor`](Self::actor).
    pub fn actor_from<A: Actor + Portable, Old: Portable + Into<A>>(self) -> Self {
        self.actor::<A>().state::<A, Old>()
    }

    fn state<A: Actor + Portable, Sent: Portable + Into<A>>(mut self) -> Self {
        let codec = TypeCodec::<dyn State, Box<dyn State>> {
            wire: self.name::<Sent>("actor", Sent::NAME, ""),
            encode: |state, out| encode((state as &dyn Any).downcast_ref::<A>(), out),
            decode: |bytes, engine| Ok(Box::new(decode::<Sent>(&bytes, engine)?.into())),
        };
        let unique = self.types.actors.add(TypeId::of::<A>(), codec);
        self.check(unique, Sent::NAME)
    }

    /// Lets `M` cross to an `A`, and its reply come back. Write it as `.message::<Account, Deposit, _>()`.
    pub fn message<A, M, Via>(mut self) -> Self
    where
        A: Handles<M, Via> + Named,
        M: Message<Reply: Serialize + DeserializeOwned> + Portable,
    {
        let codec = TypeCodec::<Parcel, Parcel> {
            wire: self.name::<M>("message", A::NAME, M::NAME),
            encode: |parcel, out| encode(parcel.get::<M>(), out),
            decode: |bytes, engine| decode(&bytes, engine).map(A::pack),
        };
        let unique = self.types.messages.add(TypeId::of::<(A, M)>(), codec);
        self.reply::<M::Reply>().check(unique, M::NAME)
    }

    fn reply<R: Serialize + DeserializeOwned + Send + 'static>(mut self) -> Self {
        let codec = TypeCodec::<Value, Value> {
            wire: 0,
            encode: |value, out| encode(value.get::<R>(), out),
            decode: |bytes, engine| decode::<R>(&bytes, engine).map(Value::new),
        };
        self.types.replies.insert(TypeId::of::<R>(), codec);
        self
    }

    /// Lets the opcodes that `gate` forwards reach actors on other nodes. Their payloads and replies
    /// cross as the client's own bytes, and need no serde. `name` tells gates apart.
    pub fn gate(mut self, name: &'static str, gate: &Gate) -> Self {
        let mut unique = true;
        for crossing in &gate.crossings {
            let codec = (crossing.codec)(wire_type("gate", name, "", crossing.opcode.into()));
            let name = format!("{name} opcode {}", crossing.opcode);
            self.types.names.insert(codec.wire, name.into());
            unique &= self.types.messages.add(crossing.route, codec);
            self.types.client_replies.extend(crossing.reply);
        }
        self.check(unique, name)
    }

    /// Makes the groups of `M` span the cluster, with actors of type `A` as members.
    pub fn group<A: Handles<Broadcast<M>, Via> + Named, M: Portable + Sync, Via>(mut self) -> Self {
        let codec = TypeCodec::<Parcel, Parcel> {
            wire: self.name::<M>("broadcast", A::NAME, M::NAME),
            encode: |parcel, out| encode(parcel.get::<Broadcast<M>>().map(|shared| &**shared), out),
            decode: |bytes, engine| {
                Ok(A::pack_quiet(Broadcast::new(Arc::new(decode::<M>(&bytes, engine)?))))
            },
        };
        let wrap = wrap::<A, M, Via>();
        self.types.member_actors.insert(wrap.route, wrap);
        let unique = self.types.messages.add(wrap.route, codec);
        self.group_payload::<M>().check(unique, M::NAME)
    }

    /// Makes the groups of `M` span the cluster, with sessions as members.
    pub fn session_group<M: Portable + Encode + Sync>(mut self) -> Self {
        self.types.member_sessions.insert(TypeId::of::<M>(), shared_view::<M>);
        self.group_payload::<M>()
    }

    /// Gives each node its own groups of `M`, which then needs no serde. A group of a type that is
    /// neither local nor spans the cluster fails with [`Error::NotPortable`].
    ///
    /// A member cannot [`migrate`](crate::Addr::migrate) to another node. A drain moves it, and ends
    /// its membership.
    pub fn local_group<M: Send + Sync + 'static>(mut self) -> Self {
        self.types.local_groups.insert(TypeId::of::<M>());
        self
    }

    fn group_payload<M: Portable + Sync>(mut self) -> Self {
        let codec = TypeCodec::<Shared, Shared> {
            wire: self.name::<M>("group", M::NAME, ""),
            encode: |payload, out| encode(payload.downcast_ref::<M>(), out),
            decode: |bytes, engine| Ok(Arc::new(decode::<M>(&bytes, engine)?)),
        };
        let unique = self.types.broadcasts.add(TypeId::of::<M>(), codec);
        self.check(unique, M::NAME)
    }

    /// Lets an `A` take its watches along to another node. Watching across nodes needs nothing.
    pub fn watcher<A: Handles<Stopped, Via>, Via>(mut self) -> Self {
        self.types.watchers.insert(TypeId::of::<A>(), A::pack);
        self
    }

    fn name<T: Portable>(&mut self, kind: &str, owner: &str, name: &str) -> WireType {
        let wire = wire_type(kind, owner, name, T::VERSION);
        self.types.names.insert(wire, format!("{} v{}", T::NAME, T::VERSION).into());
        wire
    }

    fn check(self, unique: bool, name: &'static str) -> Self {
        Self { clash: self.clash.or((!unique).then_some(name)), ..self }
    }

    pub(crate) fn into_types(self) -> Result<link::TypeTable, StartError> {
        let spanning = |&local| self.types.broadcasts.of_type(local, || "").ok();
        if let Some(codec) = self.types.local_groups.iter().find_map(spanning) {
            let name = &self.types.names[&codec.wire];
            let reason = format!("the groups of `{name}` are local and also span the cluster");
            return Err(StartError::Setting { key: "schema", reason });
        }
        match self.clash {
            None => Ok(self.types),
            Some(name) => Err(StartError::Setting {
                key: "schema",
                reason: format!("two types have the name {name:?} and one version"),
            }),
        }
    }
}

fn wire_type(kind: &str, owner: &str, name: &str, version: u32) -> WireType {
    let digest = Sha256::digest(format!("{kind}\0{owner}\0{name}\0{version}"));
    u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

fn encode<T: Serialize>(value: Option<&T>, out: &mut Vec<u8>) -> Result<(), Error> {
    let value = value.expect("a codec is found by its value's type");
    postcard::to_io(value, out).map(drop).map_err(encoding)
}

fn decode<T: DeserializeOwned>(bytes: &Bytes, engine: EngineId) -> Result<T, Error> {
    match decoding_for(engine, || postcard::take_from_bytes(bytes)).map_err(encoding)? {
        (value, []) => Ok(value),
        _ => Err(Error::Encoding(
            "bytes were left over; raise the type's VERSION when it changes".into(),
        )),
    }
}
