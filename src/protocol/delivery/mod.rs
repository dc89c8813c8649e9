//! From an id to a mailbox: senders, the directory, and what happens when an address is stale.

mod directory;
mod flush;
mod reroute;
mod sender;
mod sweep;
mod undeliverable;
mod window;

pub use directory::HomeTable;
pub use flush::{Barrier, Then};
pub use reroute::Located;
pub use sender::{Letter, Reservation, Senders};
pub use undeliverable::DeadLetter;
pub use window::{Limit, WindowWaiter, window_cost};
