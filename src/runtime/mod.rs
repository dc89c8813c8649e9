//! Drives the protocol with threads, rings and mio.

mod blocking;
mod builder;

mod engine;
mod handshakes;
mod links;
mod listener;
#[allow(unsafe_code)]
mod memory;
mod monitor;
mod node;
mod owned_thread;
mod panics;

mod platform;
mod shard_thread;
mod shutdown;
mod spin;
mod stopper;
mod store_guard;
mod store_thread;
mod system;
mod threads;
mod watchdog;

pub use builder::Builder;
pub use engine::Engine;
#[cfg(feature = "simulation")]
pub use node::MemberList;
