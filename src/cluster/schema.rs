//! The types that may cross between nodes.

mod earlier;

use super::derived::Layouts;
use super::encoding::{from_bytes, to_bytes};
use super::handles::{decoding_for, encoding_for_a_link};
use crate::api::{shared_view, wrap};
use crate::gate::{Encode, Gate};
use crate::id::EngineId;
use crate::protocol::link::{self, TypeCodec, WireType};
use crate::protocol::{Parcel, Shared, State, Value, guarded};
use crate::{Actor, Broadcast, Error, Handles, Message, StartError, Stopped};
use bytes::Bytes;
use earlier::{EarlierBroadcasts, EarlierMessages, EarlierStates};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use std::any::{Any, TypeId, type_name};
use std::marker::PhantomData;
use std::sync::Arc;

/// An actor's state or a message that can cross between nodes, through serde.
///
/// Fields and variants cross by name, so a new field with `#[serde(default)]` needs no new
/// `VERSION`. Raise it when a field is renamed, removed or changes its type, in a message's reply
/// too. A node refuses a version that its [`Schema`] lacks.
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {
    /// The same on every node and in every build, whatever the Rust type is called.
    const NAME: &'static str;
    /// The version of the layout.
    const VERSION: u32 = 1;
    /// Sends the type in postcard, which is smaller and faster. It covers a message's reply, if
    /// every message with that type of reply is compact.
    ///
    /// This form goes by position, so raise `VERSION` with any change. It is for plain derives:
    /// `#[serde(skip)]` on a variant, or `skip_serializing_if` in a tuple, can change the value
    /// without an error.
    const COMPACT: bool = false;

    /// Names the earlier layouts that the derive was given.
    #[doc(hidden)]
    fn earlier<L: Layouts<Self>>(layouts: L) -> L {
        layouts
    }
}

impl Portable for String {
    const NAME: &'static str = "waypost::String";
    const COMPACT: bool = true;
}

impl Portable for Bytes {
    const NAME: &'static str = "waypost::Bytes";
    const COMPACT: bool = true;
}

impl Portable for Vec<u8> {
    const NAME: &'static str = "waypost::Vec<u8>";
    const COMPACT: bool = true;
}

/// An actor that gets messages from other nodes, or is reached [by name](crate::Handle::named). Every [`Portable`] one is; implement this for an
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
        Self { types: link::TypeTable::default(), clash: None }.reply::<()>(true)
    }

    /// Lets `A` move between nodes. So must every message in its mailbox and its timers.
    pub fn actor<A: Actor + Portable>(self) -> Self {
        A::earlier(EarlierStates(self.state::<A, A>())).0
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
            decode: |bytes, engine| Ok(Box::new(decode::<Sent, A>(&bytes, engine)?)),
        };
        let unique = self.types.actors.add(TypeId::of::<A>(), codec);
        self.check(unique, Sent::NAME)
    }

    /// Lets `M` cross to an `A`, and its reply come back. Write it as `.message::<Account, Deposit, _>()`.
    pub fn message<A, M, Via>(self) -> Self
    where
        A: Handles<M, Via> + Named,
        M: Message<Reply: Serialize + DeserializeOwned> + Portable,
    {
        let schema = self.sent_message::<A, M, M, Via>().reply::<M::Reply>(M::COMPACT);
        M::earlier(EarlierMessages::<A, Via>(schema, PhantomData)).0
    }

    /// Lets `M` arrive from nodes that still send its earlier layout `Old`, also in a moved mailbox
    /// or timer. They get the reply of `M`, so they must be able to read it. It includes
    /// [`message`](Self::message).
    pub fn message_from<A, M, Old, Via>(self) -> Self
    where
        A: Handles<M, Via> + Named,
        M: Message<Reply: Serialize + DeserializeOwned> + Portable,
        Old: Portable + Into<M>,
    {
        self.message::<A, M, Via>().sent_message::<A, M, Old, Via>().check_differ::<M, Old>()
    }

    fn sent_message<A, M, Sent, Via>(mut self) -> Self
    where
        A: Handles<M, Via> + Named,
        M: Message + Portable,
        Sent: Portable + Into<M>,
    {
        let codec = TypeCodec::<Parcel, Parcel> {
            wire: self.name::<Sent>("message", A::NAME, Sent::NAME),
            encode: |parcel, out| encode(parcel.get::<M>(), out),
            decode: |bytes, engine| decode::<Sent, M>(&bytes, engine).map(A::pack),
        };
        let unique = self.types.messages.add(TypeId::of::<(A, M)>(), codec);
        self.types.receivers.insert(TypeId::of::<A>());
        self.check(unique, Sent::NAME)
    }

    fn reply<R: Serialize + DeserializeOwned + Send + 'static>(mut self, compact: bool) -> Self {
        let codec = TypeCodec::<Value, Value> {
            wire: 0,
            encode: match compact {
                true => |value, out| encode_as::<R, true>(value.get(), out),
                false => |value, out| encode_as::<R, false>(value.get(), out),
            },
            decode: |bytes, engine| decode::<R, R>(&bytes, engine).map(Value::new),
        };
        // A reply's codec is found by its type alone, so the form that is always safe wins.
        if !compact || !self.types.replies.contains_key(&TypeId::of::<R>()) {
            self.types.replies.insert(TypeId::of::<R>(), codec);
        }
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
            self.types.receivers.insert(crossing.actor);
        }
        self.check(unique, name)
    }

    /// Makes the groups of `M` span the cluster, with actors of type `A` as members.
    pub fn group<A: Handles<Broadcast<M>, Via> + Named, M: Portable + Sync, Via>(self) -> Self {
        M::earlier(EarlierBroadcasts::<A, Via>(self.sent_group::<A, M, M, Via>(), PhantomData)).0
    }

    /// Lets broadcasts of `M` arrive from nodes that still send its earlier layout `Old`. It
    /// includes [`group`](Self::group).
    pub fn group_from<A, M, Old, Via>(self) -> Self
    where
        A: Handles<Broadcast<M>, Via> + Named,
        M: Portable + Sync,
        Old: Portable + Into<M>,
    {
        self.group::<A, M, Via>().sent_group::<A, M, Old, Via>().check_differ::<M, Old>()
    }

    fn sent_group<A, M, Sent, Via>(mut self) -> Self
    where
        A: Handles<Broadcast<M>, Via> + Named,
        M: Portable + Sync,
        Sent: Portable + Into<M>,
    {
        let codec = TypeCodec::<Parcel, Parcel> {
            wire: self.name::<Sent>("broadcast", A::NAME, Sent::NAME),
            encode: |parcel, out| encode(parcel.get::<Broadcast<M>>().map(|shared| &**shared), out),
            decode: |bytes, engine| {
                Ok(A::pack_quiet(Broadcast::new(Arc::new(decode::<Sent, M>(&bytes, engine)?))))
            },
        };
        let wrap = wrap::<A, M, Via>();
        self.types.member_actors.insert(wrap.route, wrap);
        let unique = self.types.messages.add(wrap.route, codec);
        self.group_payload::<M, Sent>().check(unique, Sent::NAME)
    }

    /// Makes the groups of `M` span the cluster, with sessions as members.
    pub fn session_group<M: Portable + Encode + Sync>(mut self) -> Self {
        self.types.member_sessions.insert(TypeId::of::<M>(), shared_view::<M>);
        self.group_payload::<M, M>()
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

    fn group_payload<M: Portable + Sync, Sent: Portable + Into<M>>(mut self) -> Self {
        let codec = TypeCodec::<Shared, Shared> {
            wire: self.name::<Sent>("group", Sent::NAME, ""),
            encode: |payload, out| encode(payload.downcast_ref::<M>(), out),
            decode: |bytes, engine| Ok(Arc::new(decode::<Sent, M>(&bytes, engine)?)),
        };
        let unique = self.types.broadcasts.add(TypeId::of::<M>(), codec);
        self.check(unique, Sent::NAME)
    }

    /// Lets an `A` take its watches along to another node. Watching across nodes needs nothing.
    pub fn watcher<A: Handles<Stopped, Via>, Via>(mut self) -> Self {
        self.types.watchers.insert(TypeId::of::<A>(), A::pack);
        self
    }

    /// Lets a durable actor move. It crosses without its state, so the versions may differ.
    pub(crate) fn durable(
        mut self,
        actor: TypeId,
        name: &str,
        codec: TypeCodec<dyn State, Box<dyn State>>,
    ) -> Self {
        let wire = wire_type("durable", name, "", 0);
        self.types.names.insert(wire, format!("durable {name}").into());
        let is_listed = self.types.actors.of_type(actor, || "").is_ok_and(|it| it.wire != wire);
        let unique = self.types.actors.add(actor, TypeCodec { wire, ..codec });
        self.check(unique && !is_listed, "a durable actor")
    }

    /// Tells the other nodes that this one has a store, and which. See `NodeSetup::store`.
    pub(crate) fn add_store(&mut self, identity: u64) -> [WireType; 2] {
        let wires = ["", &identity.to_string()].map(|name| wire_type("store", name, "", 0));
        self.types.names.extend(wires.map(|wire| (wire, "a store".into())));
        wires
    }

    fn name<T: Portable>(&mut self, kind: &str, owner: &str, name: &str) -> WireType {
        let wire = wire_type(kind, owner, name, T::VERSION);
        self.types.names.insert(wire, format!("{} v{}", T::NAME, T::VERSION).into());
        wire
    }

    fn check(self, unique: bool, name: &'static str) -> Self {
        Self { clash: self.clash.or((!unique).then_some(name)), ..self }
    }

    /// With one name and version, the conversion would never run.
    fn check_differ<New: Portable, Old: Portable>(self) -> Self {
        self.check((New::NAME, New::VERSION) != (Old::NAME, Old::VERSION), Old::NAME)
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

pub(super) fn wire_type(kind: &str, owner: &str, name: &str, version: u32) -> WireType {
    let digest = Sha256::digest(format!("{kind}\0{owner}\0{name}\0{version}"));
    u64::from_le_bytes(*digest.first_chunk().expect("a digest has 32 bytes"))
}

fn encode<T: Portable>(value: Option<&T>, out: &mut Vec<u8>) -> Result<(), Error> {
    if T::COMPACT { encode_as::<T, true>(value, out) } else { encode_as::<T, false>(value, out) }
}

fn encode_as<T: Serialize, const COMPACT: bool>(
    value: Option<&T>,
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let value = value.expect("a codec is found by its value's type");
    encoding_for_a_link(|| naming::<T, _>("encode", || to_bytes::<T, COMPACT>(value, out)))
}

fn decode<Sent, T>(bytes: &Bytes, engine: EngineId) -> Result<T, Error>
where
    Sent: Serialize + DeserializeOwned + Into<T>,
{
    naming::<Sent, _>("decode", || decoding_for(engine, || from_bytes(bytes)).map(Sent::into))
}

/// Puts the name of `T` in the error or the panic of `code`.
#[inline]
pub(super) fn naming<T, Made>(
    verb: &str,
    code: impl FnOnce() -> Result<Made, String>,
) -> Result<Made, Error> {
    let fail = |cause: &str| {
        Error::Encoding(format!("cannot {verb} `{}`: {cause}", type_name::<T>()).into())
    };
    guarded(code).map_err(|panic| fail(&panic))?.map_err(|cause| fail(&cause))
}
