//! The containers that a shard keeps its state in, and the guard around users' code that they need.

mod alarms;

mod fifo;
pub mod guard;
mod id_map;
mod mail;
#[allow(unsafe_code)]
mod packed;
mod places;
#[allow(unsafe_code)]
mod prefetch;
#[allow(unsafe_code)]
mod read_chunk;
mod segmented;
mod slots;

pub use alarms::{AlarmKey, Alarms};

pub use fifo::Fifo;
pub use id_map::IdMap;
pub use mail::{Queue, QueuePool};
pub use packed::{Describe, Packed};
pub use prefetch::prefetch;
pub use read_chunk::{CHUNK_BYTES, Chunk};
pub use segmented::Segmented;
pub use slots::{Key, Slots};

/// The entry for `slot` in a side table, which grows to have it.
#[inline]
pub fn by_slot<T: Default>(table: &mut Vec<T>, slot: u32) -> &mut T {
    if table.len() <= slot as usize {
        table.resize_with(slot as usize + 1, T::default);
    }
    &mut table[slot as usize]
}
