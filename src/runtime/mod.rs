//! Drives the protocol with threads, rings and mio.

mod blocking;
mod builder;
mod engine;
mod links;
mod listener;
mod sockets;
mod worker;

pub use builder::Builder;
pub use engine::Engine;
