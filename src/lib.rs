#![doc = include_str!("../README.md")]

#[macro_use]
extern crate derive_where;

// Each layer uses only those above it in this list.
mod config;
mod error;
#[cfg(all(test, not(waypost_loom)))]
mod fixture;
mod id;
mod stats;
mod sync;
mod throttle;
mod wire;

mod protocol;

mod hub;

mod api;
pub mod gate;

pub mod cluster;

pub mod durable;

mod inspect;

mod driver;

mod runtime;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation;

#[cfg(feature = "testkit")]
pub mod testkit;

pub use api::{
    Actor, Addr, AsyncHandler, BackgroundTask, Broadcast, Context, DeferredHandler, Group, Handle,
    Handler, Handles, HookResult, LockGuard, Message, NamedAddr, OnPanic, Pending, Recipient,
    Responder, Restart, Scheduled, Timer,
};
use error::Result;

pub use config::Config;
pub use error::{Error, Outcome, ShutdownError, StartError, TrySendError, Undone, UndoneKind};
pub use id::{ActorId, Location, Place, Placement};
pub use inspect::{ShardSnapshot, ShardState, Snapshot};
pub use protocol::{DeadLetter, StopReason, Stopped};
pub use runtime::{Builder, Engine};
pub use stats::{Counters, GateLimit, Mailbox, Queues, Refusals, Stats, Tables};
#[cfg(feature = "derive")]
pub use waypost_derive::Message;

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "json"))]
#[doc = include_str!("../docs/cluster.md")]
#[doc = include_str!("../docs/gate.md")]
#[doc = include_str!("../docs/operations.md")]
struct Manual;

#[cfg(all(
    doctest,
    feature = "derive",
    feature = "sqlite",
    feature = "testkit",
    feature = "tokio"
))]
#[doc = concat!(include_str!("../docs/guide.md"), include_str!("../docs/placement.md"))]
struct Guide;

#[cfg(all(doctest, feature = "tls", feature = "websocket"))]
#[doc = include_str!("../docs/transports.md")]
struct Transports;

#[cfg(all(doctest, feature = "sqlite"))]
#[doc = include_str!("../docs/durable.md")]
struct DurableActors;

#[cfg(all(doctest, feature = "et5"))]
#[doc = include_str!("../docs/from-et.md")]
struct FromEt;

#[cfg(all(doctest, feature = "derive"))]
#[doc = include_str!("../docs/encoding.md")]
struct EncodingPage;

#[cfg(all(doctest, feature = "json", feature = "prost"))]
#[doc = include_str!("../docs/payloads.md")]
struct PayloadsPage;

#[cfg(all(doctest, feature = "derive", feature = "testkit"))]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;
