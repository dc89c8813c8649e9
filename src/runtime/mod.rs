//! Drives the protocol with threads, rings and mio.

mod blocking;
mod builder;
mod dead_shard;
mod driver_commands;
mod engine;
mod links;
mod listener;
mod monitor;
mod node;
mod panics;
mod peers;
mod platform;
mod shutdown;
mod sockets;
mod stopper;
mod threads;
mod watchdog;
mod worker;

pub use builder::Builder;
pub use engine::Engine;
