//! Lets handles cross between nodes inside messages and states. Each takes the engine that decodes it.

use super::Named;
use crate::gate::Session;
use crate::hub::{current, find};
use crate::id::EngineId;
use crate::protocol::SessionRef;
use crate::{Actor, ActorId, Addr, Group, Handle, NamedAddr};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::cell::Cell;

thread_local! {
    static DECODING: Cell<Option<EngineId>> = const { Cell::new(None) };
    static ENCODING: Cell<bool> = const { Cell::new(false) };
    static STORING: Cell<bool> = const { Cell::new(false) };
}

/// `encode` must not unwind.
pub(super) fn encoding_for_a_store<T>(encode: impl FnOnce() -> T) -> T {
    let outer = STORING.replace(true);
    let result = encode();
    STORING.set(outer);
    result
}

/// `encode` must not unwind.
#[inline]
pub(super) fn encoding_for_a_link<T>(encode: impl FnOnce() -> T) -> T {
    let outer = ENCODING.replace(true);
    let result = encode();
    ENCODING.set(outer);
    result
}

/// In another cluster, the same id or number would be a stranger's.
fn check_cluster<E: serde::ser::Error>(engine: EngineId) -> Result<(), E> {
    let Some(shard) = current::any().filter(|shard| ENCODING.get() && shard.engine != engine)
    else {
        return Ok(());
    };
    match find(engine).is_ok_and(|hub| hub.cluster() == shard.hub.cluster()) {
        true => Ok(()),
        false => Err(E::custom("it holds a handle of an engine outside this cluster")),
    }
}

pub(super) fn decoding_for<T>(engine: EngineId, decode: impl FnOnce() -> T) -> T {
    struct Restore(Option<EngineId>);
    impl Drop for Restore {
        fn drop(&mut self) {
            DECODING.set(self.0);
        }
    }
    let _restore = Restore(DECODING.replace(Some(engine)));
    decode()
}

fn engine<E: Error>() -> Result<Handle, E> {
    let engine = DECODING
        .get()
        .ok_or_else(|| E::custom("only an engine can decode a handle; store its id"))?;
    Ok(Handle::new(engine))
}

impl<A: Actor> Serialize for Addr<A> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        check_cluster(self.engine().engine).and_then(|()| self.id().serialize(out))
    }
}

impl<'de, A: Actor> Deserialize<'de> for Addr<A> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(engine()?.addr(ActorId::deserialize(input)?))
    }
}

impl<A: Actor> Serialize for NamedAddr<A> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        check_cluster(self.engine().engine).and_then(|()| self.name().serialize(out))
    }
}

impl<'de, A: Actor + Named> Deserialize<'de> for NamedAddr<A> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        engine()?.named(&String::deserialize(input)?).map_err(D::Error::custom)
    }
}

impl<M: Send + Sync + 'static> Serialize for Group<M> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        check_cluster(self.engine).and_then(|()| self.number().serialize(out))
    }
}

impl<'de, M: Send + Sync + 'static> Deserialize<'de> for Group<M> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(engine()?.group(u64::deserialize(input)?))
    }
}

impl Serialize for Session {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let at = if STORING.get() { self.at.closed() } else { self.at };
        check_cluster(self.engine).and_then(|()| at.serialize(out))
    }
}

impl<'de> Deserialize<'de> for Session {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self::new(engine()?.engine, SessionRef::deserialize(input)?))
    }
}
