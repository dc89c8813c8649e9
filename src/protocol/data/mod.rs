//! The values that parts and shards pass to each other. They belong to no table.

mod actor;
mod address;
mod durable;
mod extras;
mod group;
mod label;
mod load;
mod message;
mod moving;
mod packet;
mod ready;
mod records;
mod session;
mod tagged;
mod view;

pub use super::store::guard::*;
pub use actor::*;
pub use address::*;
pub use durable::*;
pub use extras::*;
pub use group::*;
pub use label::*;
pub use load::*;
pub use message::*;
pub use moving::*;
pub use packet::*;
pub use ready::*;
pub use records::*;
pub use session::*;
pub(super) use tagged::tagged;
pub use view::*;

/// Nanoseconds since the engine started.
pub type Time = u64;

/// `duration` after `time`, or the end of time.
#[inline]
pub fn after(time: Time, duration: std::time::Duration) -> Time {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}
