//! The values that parts and shards pass to each other. They belong to no table.

/// For the simulator's trace: shows a value by the one thing that tells it from others.
macro_rules! debug_as {
    ($type:ty => |$value:ident| $shown:expr) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $value = self;
                write!(f, "{:?}", $shown)
            }
        }
    };
}

mod actor;
mod address;
mod extras;
mod group;
mod guard;
mod message;
mod moving;
mod packet;
mod ready;
mod records;
mod session;
mod tagged;

pub use actor::*;
pub use address::*;
pub use extras::*;
pub use group::*;
pub use guard::*;
pub use message::*;
pub use moving::*;
pub use packet::*;
pub use ready::*;
pub use records::*;
pub use session::*;
pub(super) use tagged::tagged;

/// Nanoseconds since the engine started.
pub type Time = u64;

/// `duration` after `time`, or the end of time.
#[inline]
pub fn after(time: Time, duration: std::time::Duration) -> Time {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}
