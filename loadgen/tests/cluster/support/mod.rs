//! Nodes, clients and load for the cases.

mod client;
#[cfg(feature = "etcd")]
#[allow(dead_code, reason = "the library's tests use the rest")]
#[path = "../../../../tests/support/etcd_server.rs"]
mod etcd_server;
mod fleet;
mod load;
#[path = "../../../../tests/support/loopback.rs"]
mod loopback;
mod node;
#[cfg(feature = "postgres")]
#[path = "../../../../tests/support/postgres_server.rs"]
mod postgres_server;

pub use client::{Client, Op, Status};
pub use fleet::{Fleet, SECRET};
pub use load::{History, Load};
pub use loopback::free_address;
pub use node::Node;
#[cfg(feature = "postgres")]
pub use postgres_server::{PASSWORD, PostgresServer};

use std::time::{Duration, Instant};

/// Only a failing test waits this long. It is past the deadline of a call.
pub const PATIENCE: Duration = Duration::from_secs(45);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
