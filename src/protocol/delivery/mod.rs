//! From an id to a mailbox: senders, the directory, and what happens when an address is stale.

mod directory;
mod flush;
mod reroute;
mod sender;
mod sweep;
mod undeliverable;
mod window;

pub use directory::Directory;
pub use flush::{Barrier, Then};
pub use reroute::Located;
pub use sender::{Letter, Senders, Ticket};
pub use undeliverable::DeadLetter;
pub use window::{Limit, WindowWaiter, window_cost};
