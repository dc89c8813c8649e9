//! What the tests share.

#[path = "../../engine/support/client.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod client;
mod jobs;
#[path = "../../support/layered_client.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod layered_client;
#[path = "../../support/layers.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod layers;
#[path = "../../support/loopback.rs"]
mod loopback;
mod nodes;
mod probe;
mod proxy;
mod routes;

pub use client::*;
pub use jobs::*;
pub use layered_client::*;
pub use layers::*;
pub use loopback::*;
pub use nodes::*;
pub use probe::*;
pub use proxy::*;
pub use routes::*;

pub use std::time::Duration;
pub use waypost::gate::{Bytes, Status};
pub use waypost::{ActorId, Addr, Engine, Error, Place, StopReason};

/// So long that only a hang reaches it, however busy the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn upto(end: u64) -> Vec<u64> {
    (0..end).collect()
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + PATIENCE;
    while !condition() {
        assert!(std::time::Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(ms(2));
    }
}

/// The name of the type that a node did not know.
#[track_caller]
pub fn unknown_type(error: Error) -> String {
    let Error::UnknownType { name: Some(name), .. } = &error else { panic!("{error:?}") };
    assert!(error.to_string().contains(&**name), "{error}");
    name.to_string()
}
