//! One shard as a state machine, with no socket, thread or clock.
//!
//! A driver gives [`Core`] the time, packets from other shards and bytes from clients. It then
//! calls [`run`] and carries away the packets and bytes that this produced. The runtime and the
//! simulation are the two drivers.

mod alarms;
mod batch;
mod calls;
pub mod cluster;
mod core;
mod cycles;
mod death;
mod delivery;
mod executor;
mod groups;
mod guard;
pub mod incidents;
mod inspect;
mod letter;
mod life;
mod locks;
mod outboxes;
mod packet;
mod pulse;
mod ready;
pub mod session;
mod shutdown;
mod store;
mod tasks;

pub use self::core::{Activation, Core, DeadLetterHook, Setup};
pub use batch::serve;
pub use calls::{Answer, Awaits};
pub use delivery::{DeadLetter, Limit, WindowWaiter, window_cost};
pub use executor::{run, run_callee, run_without_actors};
pub use groups::{GroupKey, GroupUse, Shared, Wrap, Wrapper};
pub use guard::{describe_panic, guarded};
pub use letter::{Envelope, Fresh, Kind, Make, Order, Parcel, Run, Turn, Unfit, Value};
pub use life::{Debt, Event, Failure, Policy, Repeat, State, StopReason, Stopped, Work};
pub use packet::{Caller, Packet, Port, SessionRef, Token};
pub use pulse::Pulse;
pub use shutdown::{Phase, Progress, Schedule, Stage};
pub use store::{Describe, Key};

/// Nanoseconds since the engine started.
pub type Time = u64;

/// `duration` after `time`, or the end of time.
#[inline]
pub fn after(time: Time, duration: std::time::Duration) -> Time {
    time.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX))
}
