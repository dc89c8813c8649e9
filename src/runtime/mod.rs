//! Drives the protocol with threads, rings and mio.

mod blocking;
mod builder;
mod engine;
mod errands;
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
mod wreck;

pub use builder::Builder;
pub use engine::Engine;
