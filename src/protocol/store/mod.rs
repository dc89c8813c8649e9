//! The containers that a shard keeps its state in.

mod id_map;
mod mail;
#[allow(unsafe_code)]
mod packed;
mod slots;

pub use id_map::IdMap;
pub use mail::{Queue, QueuePool};
pub use packed::{Describe, Packed};
pub use slots::{Key, Slots};
