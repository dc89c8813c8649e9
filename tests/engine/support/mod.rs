//! What the tests share.

mod client;
mod journal;
#[path = "../../support/layered_client.rs"]
mod layered_client;
#[path = "../../support/layers.rs"]
mod layers;
mod probe;
mod routes;
mod sim;
mod threads;

pub use client::*;
pub use journal::*;
pub use layered_client::*;
pub use layers::*;
pub use probe::*;
pub use routes::*;
pub use sim::*;
pub use threads::*;

pub use std::time::Duration;
pub use waypost::gate::{Refusal, Status};
pub use waypost::{ActorId, Addr, Engine, Error, Place, ShutdownError, StopReason, UndoneKind};

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn upto(end: u64) -> Vec<u64> {
    (0..end).collect()
}

/// The kind, the count and the ids of each entry of an incomplete shutdown.
#[track_caller]
pub fn undone(result: Result<(), ShutdownError>) -> Vec<(UndoneKind, u64, Vec<ActorId>)> {
    let Err(ShutdownError::Incomplete(all)) = result else { panic!("{result:?}") };
    all.into_iter().map(|undone| (undone.kind, undone.count, undone.ids)).collect()
}
