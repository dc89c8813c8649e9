//! Runs nodes, their store and their clients on the test's own thread, under a virtual clock.
//!
//! A [`World`] starts engines from ordinary [`Builder`](crate::Builder)s and runs the code that ships.
//! Only threads, sockets and time are simulated. [`for_seeds`] runs a test under many schedules, and
//! names the one that fails. The page `docs/testing.md` has examples.

mod client;
mod mover;
mod nodes;
mod scene;
mod seeds;
mod store;
mod world;

pub use client::TestClient;
pub use nodes::cluster;
pub use seeds::for_seeds;
pub use store::MemoryStore;
pub use world::World;
