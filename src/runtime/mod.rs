//! Drives the protocol with threads, rings and mio.

mod blocking;
mod builder;
mod engine;
mod links;
mod listener;
mod node;
mod peers;
mod sockets;
mod worker;

pub use builder::Builder;
pub use engine::Engine;
