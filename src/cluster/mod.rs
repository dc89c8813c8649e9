//! Several processes that share one space of ids.
//!
//! Describe a node with [`Cluster`], list the types that may cross with a [`Schema`], and pass it to
//! [`Builder::cluster`](crate::Builder::cluster). Every [`Addr`](crate::Addr) then reaches its actor
//! on any node.

#[doc(hidden)]
pub mod derived;
mod encoding;
mod handles;
mod names;
mod schema;
mod settings;
pub(crate) mod stored;

pub use crate::protocol::{NodeLoad, PlacementRequest};
pub use schema::{Named, Portable, Schema};
pub use settings::{Cluster, Directory, EtcdOptions, Member, MemberEvent};
#[cfg(feature = "derive")]
pub use waypost_derive::{Named, Portable};

pub(crate) use names::kind_of;
pub(crate) use settings::MemberHook;
