//! One shard as a state machine, with no socket, thread or clock.
//!
//! The driver gives [`Core`] the time, packets from other shards and bytes from sockets. It then
//! calls [`run`] and carries away the packets and bytes that this produced.

// Each layer uses only those above it in this list.
mod store;

mod data;

mod directory;
pub mod link;
pub mod transport;

mod env;

mod parts;

mod shard;

pub use data::*;
pub use directory::*;
pub use env::*;
pub use parts::{Awaits, Limit, WindowWaiter, background, following, sessions, window_cost};
pub use shard::*;
#[cfg(feature = "simulation")]
pub use store::{AlarmKey, Alarms};
pub use store::{Describe, Key};
