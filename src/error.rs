//! How operations fail.

use crate::ActorId;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Under this name, serde does not try to borrow the text from its input.
type Text = &'static str;

/// Keeps each text from another node for good. They are constants of the same program, so few.
fn intern<'de, D: Deserializer<'de>>(input: D) -> Result<Text, D::Error> {
    static TEXTS: parking_lot::Mutex<BTreeSet<Text>> = parking_lot::Mutex::new(BTreeSet::new());
    let (text, mut known) = (String::deserialize(input)?, TEXTS.lock());
    if !known.contains(&*text) && known.len() < 1024 && text.len() <= 1024 {
        known.insert(text.clone().leak());
    }
    Ok(known.get(&*text).copied().unwrap_or("(see the other node)"))
}

/// Why a call, a send or another request failed. [`Error::outcome`] says whether the handler ran.
///
/// The texts in its variants are for people, and may change. Its serde form is for crossing between
/// nodes, not for storing.
// Variants cross between nodes by position, so new ones go last.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// No actor had this id, through every retry.
    #[error("no actor has id {0}; spawn it first, or register a factory for its id")]
    NotFound(ActorId),
    /// The actor exists but has closed its mailbox.
    #[error("actor {0} has closed its mailbox")]
    NoMailbox(ActorId),
    /// A limit was reached. Holds the name of its field in [`Config`](crate::Config).
    #[error("the limit `{0}` is reached; slow down, or raise it in the Config")]
    Overloaded(#[serde(deserialize_with = "intern")] Text),
    /// The deadline passed first.
    #[error("no answer came before the deadline")]
    Timeout,
    /// The handler panicked, or dropped its [`Responder`](crate::Responder), or gave it the error of
    /// another request. For a stop, the `stopped` hook failed.
    #[error("the handler failed: {0}")]
    HandlerFailed(Arc<str>),
    /// These actors were each waiting for the next, and the last for the first.
    #[error("a cycle of calls through actors {}; make one of them a send", join(.0, ", "))]
    CallCycle(Arc<[ActorId]>),
    /// The actor stays where it was.
    #[error("the move failed: {0}")]
    MoveFailed(#[serde(deserialize_with = "intern")] Text),
    /// The actor's factory or its `started` hook failed.
    #[error("the actor failed to start: {0}")]
    StartFailed(Arc<str>),
    /// The id belongs to an actor of another type than the [`Addr`](crate::Addr) says.
    #[error("actor {id} is a `{actual}`; address it with an Addr of that type")]
    #[non_exhaustive]
    WrongType {
        /// The target.
        id: ActorId,
        /// The name of its real type.
        #[serde(deserialize_with = "intern")]
        actual: Text,
    },
    /// A spawn named an id that is in use.
    #[error("actor {0} already exists; use `addr` to reach it, or stop it first")]
    AlreadyExists(ActorId),
    /// A spawn named a shard that the engine does not have.
    #[error("there is no shard {0}; choose one below `shards()`")]
    NoSuchShard(usize),
    /// A group of one engine was offered to a member of another.
    #[error("the group belongs to another engine; get it from the member's own Handle")]
    OtherEngine,
    /// The session has closed.
    #[error("the session has closed")]
    SessionClosed,
    /// The engine is stopping or has stopped.
    #[error("the engine is shutting down or has shut down, as it does when the Engine is dropped")]
    ShuttingDown,
    /// The place that held the request ended before it answered.
    #[error("the request was cut off before its answer")]
    OutcomeUnknown,
    /// `wait` was called on a shard's thread, where it would stall every actor.
    #[error("cannot block on a shard's thread; use `.await` in an async handler, or `.then`")]
    BlockingOnShard,
    /// A value of this type had to cross to another node, and is not in this node's schema.
    #[error("`{0}` cannot cross to another node; add it to the cluster's Schema")]
    NotPortable(#[serde(deserialize_with = "intern")] Text),
    /// The other node's schema lacks a type, or has another version of it.
    #[error("a node does not know {}; add it to that node's Schema", describe(.name, *.hash))]
    #[non_exhaustive]
    UnknownType {
        /// Its [`NAME`](crate::cluster::Portable::NAME) and version, as in `deposit v2`. Only the hash
        /// crosses, so the node that lacks the type cannot name it, as in a dead letter there.
        name: Option<Arc<str>>,
        /// What stands for the name and version between nodes.
        hash: u64,
    },
    /// A message or an actor's state could not be encoded or decoded.
    #[error("a value could not cross to another node: {0}")]
    Encoding(Arc<str>),
    /// The cluster cannot serve the request from here for now.
    #[error("the cluster is unavailable: {0}")]
    Unavailable(#[serde(deserialize_with = "intern")] Text),
    /// The actor is not durable, or that message is none of its durable timers.
    #[error("`{0}` is no durable timer of this actor; add it with `DurableType::timer`")]
    NotDurable(#[serde(deserialize_with = "intern")] Text),
    /// A name has this many bytes.
    #[error("a name has 1 to 1,024 bytes, and this one has {0}")]
    BadName(usize),
    /// An actor with another name, or with none, has the id that this name gives. Two given names
    /// have one id with a chance of 1 in 2⁶².
    #[error("actor {0} has another name; choose a different one")]
    NameClash(ActorId),
}

/// What a failed request did to its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The handler did not run and never will, so a retry is safe.
    NotRun,
    /// The handler ran, perhaps only in part.
    Ran,
    /// The handler may have run, or may yet run.
    Unknown,
}

impl Error {
    pub(crate) fn unknown_type(hash: u64) -> Self {
        Self::UnknownType { name: None, hash }
    }

    /// For a type that has no name of its own between nodes.
    pub(crate) fn unknown_type_named(name: &str) -> Self {
        Self::UnknownType { name: Some(name.into()), hash: 0 }
    }

    /// What a caller may be told when a handler that has run passes this error on.
    pub(crate) fn passed_on(self) -> Self {
        match self.outcome() {
            Outcome::NotRun => Self::HandlerFailed(format!("it ran, and then: {self}").into()),
            Outcome::Ran | Outcome::Unknown => self,
        }
    }

    /// Whether the handler ran.
    pub fn outcome(&self) -> Outcome {
        match self {
            Self::HandlerFailed(_) => Outcome::Ran,
            Self::Timeout | Self::CallCycle(_) | Self::OutcomeUnknown | Self::BlockingOnShard => {
                Outcome::Unknown
            }
            Self::NotFound(_)
            | Self::NoMailbox(_)
            | Self::Overloaded(_)
            | Self::MoveFailed(_)
            | Self::StartFailed(_)
            | Self::WrongType { .. }
            | Self::AlreadyExists(_)
            | Self::NoSuchShard(_)
            | Self::OtherEngine
            | Self::NotPortable(_)
            | Self::UnknownType { .. }
            | Self::Encoding(_)
            | Self::Unavailable(_)
            | Self::NotDurable(_)
            | Self::BadName(_)
            | Self::NameClash(_)
            | Self::SessionClosed
            | Self::ShuttingDown => Outcome::NotRun,
        }
    }
}

fn describe(name: &Option<Arc<str>>, hash: u64) -> String {
    name.as_ref().map_or_else(|| format!("the type {hash:016x}"), |name| format!("`{name}`"))
}

fn join(items: &[impl ToString], separator: &str) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

/// A message that [`Addr::try_send`](crate::Addr::try_send) handed back unsent.
#[derive_where(Debug)]
#[derive(thiserror::Error)]
#[error("{cause}")]
#[non_exhaustive]
pub struct TrySendError<M> {
    /// The message.
    #[derive_where(skip)]
    pub message: M,
    /// [`Error::Overloaded`] or [`Error::ShuttingDown`].
    pub cause: Error,
}

impl<M> From<TrySendError<M>> for Error {
    fn from(error: TrySendError<M>) -> Self {
        error.cause
    }
}

/// Why an engine or a gate could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is impossible.
    #[error("invalid setting `{key}`: {reason}")]
    #[non_exhaustive]
    Setting {
        /// The name of the setting.
        key: &'static str,
        /// What it should be.
        reason: String,
    },
    /// The node could not become a member of its cluster.
    #[error("cannot join the cluster: {0}")]
    Join(String),
    /// An engine outside this one's cluster is using the store. Each would answer from its own copy of an
    /// actor.
    #[error(
        "the store is in use by an engine outside this one's cluster; stop that one, or join it"
    )]
    StoreInUse,
    /// The system refused a socket, a thread or a descriptor.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System {
        /// What was tried.
        action: String,
        /// The system's answer.
        cause: std::io::Error,
    },
}

impl StartError {
    pub(crate) fn system(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        |cause| Self::System { action: action.into(), cause }
    }
}

/// Why a shutdown was not clean. The engine has stopped all the same, and has logged this.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShutdownError {
    /// These actors had not stopped when the shutdown stalled or reached its
    /// [`shutdown_timeout`](crate::Config::shutdown_timeout). Nothing else was left undone.
    #[error("the shutdown gave up on {} actors that had not stopped{}", .0.len(), examples(.0))]
    Deadline(Vec<ActorId>),
    /// A shard had died. See [`Builder::on_shard_death`](crate::Builder::on_shard_death).
    #[error("shard {0} had died")]
    ShardDied(usize),
    /// Shutdown was asked for on a shard's thread. It goes on in the background.
    #[error("cannot wait for a shutdown on a shard's thread; use `shutdown_async`")]
    BlockingOnShard,
    /// Work was left undone. Holds an entry for each kind and cause.
    #[error(
        "the shutdown left work undone, {} in all: {}",
        .0.iter().map(|undone| undone.count).sum::<u64>(),
        join(.0, "; ")
    )]
    Incomplete(Vec<Undone>),
}

/// Work of one kind that a shutdown left undone, for one cause.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undone {
    /// What was left.
    pub kind: UndoneKind,
    /// Why, for people.
    pub cause: String,
    /// How many actors or jobs.
    pub count: u64,
    /// Up to 100 of the actors.
    pub ids: Vec<ActorId>,
}

/// What a shutdown left undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UndoneKind {
    /// Portable actors were stopped here, with their hooks, although another node takes actors.
    NotMoved,
    /// `stopped` hooks returned an error or panicked.
    HookFailed,
    /// Actors were dropped before their `stopped` hooks had ended.
    NotStopped,
    /// Accepted blocking jobs had not ended. Their threads go on while the process does.
    BlockingJobs,
}

impl std::fmt::Display for Undone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = match self.kind {
            UndoneKind::NotMoved => "actors were stopped here and not moved",
            UndoneKind::HookFailed => "`stopped` hooks failed",
            UndoneKind::NotStopped => "actors were dropped unsaved",
            UndoneKind::BlockingJobs => "blocking jobs had not ended",
        };
        write!(f, "{} {what}{}: {}", self.count, examples(&self.ids), self.cause)
    }
}

fn examples(ids: &[ActorId]) -> String {
    const SHOWN: usize = 10;
    match ids.len() {
        0 => String::new(),
        1..=SHOWN => format!(" (ids {})", join(ids, ", ")),
        _ => format!(" (ids {}, ...)", join(&ids[..SHOWN], ", ")),
    }
}

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;
