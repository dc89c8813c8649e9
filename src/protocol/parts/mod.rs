//! The owners of a shard's tables. None imports another, and their fields are private.

mod actors;
mod balance;
mod calls;
mod groups;
mod home;
mod journal;
mod locks;
mod membership;
mod peers;
mod router;
pub mod sessions;
mod staged;
mod tasks;

pub use sessions::Sessions;
pub use {
    actors::*, balance::*, calls::*, groups::*, home::*, journal::*, locks::*, membership::*,
};
pub use {peers::*, router::*, staged::*, tasks::*};
