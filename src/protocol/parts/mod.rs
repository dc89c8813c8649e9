//! The owners of a shard's tables. None imports another, and their fields are private.

pub mod actors;
pub mod calls;
pub mod groups;
pub mod home;
pub mod locks;
pub mod membership;
pub mod peers;
pub mod router;
pub mod sessions;
pub mod tasks;
