//! The containers that a shard keeps its state in.

mod chunks;
mod direct_map;
mod fifo;
mod id_map;
mod mail;
#[allow(unsafe_code)]
mod packed;
#[allow(unsafe_code)]
mod prefetch;
mod slots;

pub use direct_map::DirectMap;
pub use fifo::Fifo;
pub use id_map::IdMap;
pub use mail::{Queue, QueuePool};
pub use packed::{Describe, Packed};
pub use prefetch::prefetch;
pub use slots::{Key, Slots};
