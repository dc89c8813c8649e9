//! The cluster directory's own state machines: a node's [`Agent`], which keeps its lease, and the
//! embedded directory's [`DirectoryState`].

mod agent;
mod rebuild;
mod state;

pub use agent::*;
#[cfg(feature = "etcd")]
pub use rebuild::*;
pub use state::*;
