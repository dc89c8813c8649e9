//! An actor on its shard: how it starts, moves, fails and stops, and what it carries along.

mod debts;
mod evacuation;
mod idle;
mod moving;
mod orders;
mod portable;
mod resident;
mod starting;
mod state;
mod stopping;
mod supervision;
mod timers;
mod watches;

pub use debts::Debt;
pub use evacuation::{Evacuation, Stay};
pub use moving::{Arrival, MovingActor, OpenMove};
pub use orders::Step;
pub use resident::{Resident, Status};
pub use starting::Birth;
pub use state::{Event, Failure, Policy, State, Work};
pub use stopping::{Release, StopReason};
pub use timers::Repeat;
pub use watches::Stopped;
