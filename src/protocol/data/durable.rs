//! What a durable actor has beside its mailbox, and what passes between a shard and the store's thread.

use super::{
    ActorName, Answer, Caller, Envelope, LockGrant, OpaqueCore, Parcel, SessionOrder, SessionRef,
    Shared, State, Time,
};
use crate::id::EngineId;
use crate::protocol::store::{AlarmKey, Key};
use crate::{ActorId, Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::any::TypeId;
use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// Microseconds since the Unix epoch.
pub type WallTime = i64;

/// One durable type of actor, without its Rust types.
pub struct DurableKind {
    pub state: StoredType,
    pub encode: fn(&Shared) -> Result<Vec<u8>>,
    /// The present version first.
    pub state_readers: Vec<(StoredType, StoredReader<Shared>)>,
    /// With the route of the message that each gives.
    pub timer_readers: Vec<(StoredType, TypeId, StoredReader<Parcel>)>,
    pub factory: DurableFactory,
}

/// Takes the actor's name and its stored state, if it has them.
pub type DurableFactory =
    Box<dyn Fn(Ownership, Option<&str>, Option<Shared>) -> Box<dyn State> + Send + Sync>;

pub type StoredReader<T> = fn(&[u8], EngineId) -> Result<T>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::Display)]
#[display("`{name}` v{version}")]
pub struct StoredType {
    pub name: Cow<'static, str>,
    pub version: u32,
}

impl DurableKind {
    pub fn read_timer(&self, timer: &StoredTimer, engine: EngineId) -> Result<Parcel> {
        let reader = self.timer_readers.iter().find(|reader| reader.0 == timer.kind);
        let unknown = || format!("this build has no timer {}", timer.kind).into();
        reader.ok_or_else(|| Error::Encoding(unknown()))?.2(&timer.message, engine)
    }
}

/// Stands for the owner's number while an actor has no row.
pub const NO_ROW: u64 = 0;

/// One copy of an actor. Its engine gives each load another `serial`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ownership {
    pub engine: EngineId,
    pub id: ActorId,
    pub serial: u64,
}

/// Orders an actor's timers, and never repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TimerKey {
    pub due: WallTime,
    pub owner: u64,
    pub number: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredTimer {
    pub kind: StoredType,
    pub message: Bytes,
}

/// All that is stored of an actor. Nothing changes it, so another thread can encode it.
#[derive(Default)]
pub struct Image {
    pub name: Option<ActorName>,
    pub state: Option<Shared>,
    pub timers: Vec<(TimerKey, Arc<StoredTimer>)>,
}

pub struct LoadedCopy {
    pub serial: u64,
    /// The store raises it at each load.
    pub owner: u64,
    pub image: Image,
}

pub enum StoreRequest {
    Load(ActorId, Caller),
    /// Comes before the first write of an actor that was loaded without a row.
    MakeRow(WriteTicket),
    Write(WriteTicket, Image),
}

#[derive(Clone, Copy)]
pub struct WriteTicket {
    pub actor: Key,
    pub id: ActorId,
    pub serial: u64,
    pub owner: u64,
    pub sequence: u64,
}

pub enum StoreAnswer {
    Loaded(Caller, Result<LoadedCopy, Arc<str>>),
    /// With the new owner's number, unless another copy has written the row meanwhile.
    RowMade(WriteTicket, Option<u64>),
    Written(WriteTicket, Result<(), WriteFault>),
    /// That actor has a timer which is nearly due.
    Due(ActorId),
}

pub enum WriteFault {
    /// Another copy has been loaded since.
    Fenced,
    Unencodable(Arc<str>),
}

/// Something that an actor has made, and that may reflect a change.
pub enum Output {
    Reply(Caller, Answer),
    /// With its weight, and the call that waits for its window.
    Send(ActorId, usize, Envelope, Option<Caller>),
    Session(SessionRef, SessionOrder),
    /// A call, a broadcast, a spawn or a blocking job.
    Request(Caller, Box<dyn FnOnce(&mut OpaqueCore) + Send>),
    Unlock(LockGrant),
}

/// A loaded durable actor's changes, and the output that waits for them. It moves between shards with
/// the actor, and only while it is settled.
pub struct DurableRecord {
    pub kind: Arc<DurableKind>,
    pub name: Option<ActorName>,
    pub serial: u64,
    pub owner: u64,
    /// Its change goes on to the store once its shard has seen that the id is still this node's.
    pub awaits_lease: bool,
    /// That of its last write.
    pub sequence: u64,
    /// The actor has the same allocation, and copies it before a change.
    pub state: Option<Shared>,
    pub timers: BTreeMap<TimerKey, Arc<StoredTimer>>,
    pub timers_made: u64,
    pub alarm: Option<AlarmKey>,
    pub is_tick_queued: bool,
    /// The timer whose async handler has changed nothing yet.
    pub firing: Option<TimerKey>,
    /// Since when it has had a change that is in no write, and one that is in the open write.
    pub dirty: Option<Time>,
    pub writing: Option<Time>,
    pub held: VecDeque<Output>,
    /// How many of those may leave, and how many more once the open write has been committed.
    pub committed: usize,
    pub covered: usize,
    pub undo: Option<Undo>,
    pub is_paused: bool,
    /// A panic has left the actor's own fields in doubt, so the factory must make it again.
    pub needs_rebuild: bool,
    /// This copy can commit nothing more. Its calls end with that error.
    pub ended: Option<Error>,
}

/// How to take back what the running code has changed since it began, or since it last awaited.
pub struct Undo {
    pub state: Option<Shared>,
    pub timers: Vec<(TimerKey, Option<Arc<StoredTimer>>)>,
    pub held: usize,
}

impl DurableRecord {
    pub fn new(kind: Arc<DurableKind>, LoadedCopy { serial, owner, image }: LoadedCopy) -> Self {
        Self {
            kind,
            name: image.name,
            serial,
            owner,
            awaits_lease: false,
            sequence: 0,
            state: image.state,
            timers: image.timers.into_iter().collect(),
            timers_made: 0,
            alarm: None,
            is_tick_queued: false,
            firing: None,
            dirty: None,
            writing: None,
            held: VecDeque::new(),
            committed: 0,
            covered: 0,
            undo: None,
            is_paused: false,
            needs_rebuild: false,
            ended: None,
        }
    }

    /// Whether nothing waits for the store.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.dirty.is_none() && self.writing.is_none() && self.held.is_empty()
    }

    /// Whether what the actor makes now must not leave at once.
    #[inline]
    pub fn holds_output(&self) -> bool {
        !self.is_settled() || self.ended.is_some()
    }

    pub fn hold(&mut self, output: Output) {
        self.held.push_back(output);
        // Without a change of its own, it waits only for what is before it.
        match (self.dirty, self.writing) {
            (Some(_), _) => {}
            (None, Some(_)) => self.covered += 1,
            (None, None) => self.committed += 1,
        }
    }

    /// Whether it has nothing to store, and nothing stored.
    pub fn is_blank(&self) -> bool {
        self.owner == NO_ROW && self.state.is_none() && self.timers.is_empty()
    }

    pub fn ticket(&self, actor: Key, id: ActorId) -> WriteTicket {
        WriteTicket { actor, id, serial: self.serial, owner: self.owner, sequence: self.sequence }
    }

    /// Opens a write of all that has changed.
    pub fn begin_write(&mut self) -> Image {
        (self.writing, self.sequence) = (self.dirty.take(), self.sequence + 1);
        self.covered = self.held.len() - self.committed;
        let timers = self.timers.iter().map(|(&key, timer)| (key, timer.clone())).collect();
        Image { name: self.name.clone(), state: self.state.clone(), timers }
    }

    /// Returns when the first of its changes was made.
    pub fn end_write(&mut self) -> Option<Time> {
        self.committed += std::mem::take(&mut self.covered);
        self.writing.take()
    }

    pub fn next_committed(&mut self) -> Option<Output> {
        self.committed = self.committed.checked_sub(1)?;
        self.held.pop_front()
    }

    /// Sets or removes a timer, within a change. Returns whether there was one.
    pub fn put_timer(&mut self, key: TimerKey, timer: Option<Arc<StoredTimer>>) -> bool {
        let earlier = self.replace_timer(key, timer);
        let had_one = earlier.is_some();
        self.undo.as_mut().expect("a change has begun").timers.push((key, earlier));
        had_one
    }

    fn replace_timer(
        &mut self,
        key: TimerKey,
        timer: Option<Arc<StoredTimer>>,
    ) -> Option<Arc<StoredTimer>> {
        match timer {
            Some(timer) => self.timers.insert(key, timer),
            None => self.timers.remove(&key),
        }
    }

    /// Gives the state that is taken back, and the output that was made since.
    pub fn roll_back(&mut self) -> Option<(Option<Shared>, VecDeque<Output>)> {
        let Undo { state, timers, held } = self.undo.take()?;
        timers.into_iter().rev().for_each(|(key, timer)| _ = self.replace_timer(key, timer));
        self.needs_rebuild = true;
        Some((
            std::mem::replace(&mut self.state, state),
            self.held.split_off(held.min(self.held.len())),
        ))
    }
}
