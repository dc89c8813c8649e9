//! The window as outside threads see it, since they cannot read a shard's senders.
//!
//! For each target, this counts what outside threads have sent and its sender's window does not
//! cover yet. So they are at most one more window ahead of the target. The exception is threads that
//! race for an id's first credit just as another id frees a cell: each may get one message further.

use crate::id::mix;
use crate::sync::AtomicU64;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

const BUCKETS: usize = if cfg!(waypost_loom) { 1 } else { 2048 };
const WAYS: usize = if cfg!(waypost_loom) { 2 } else { 8 };
const COUNT: u64 = u32::MAX as u64;

/// Each cell holds a tag of the id above a count. A count of zero frees the cell.
#[derive(Default)]
pub struct Credits(OnceLock<Box<[AtomicU64]>>);

#[derive(Clone, Copy)]
pub struct Credit {
    cell: u32,
    cost: u32,
}

pub struct Exhausted;

impl Credits {
    fn cells(&self) -> &[AtomicU64] {
        self.0.get_or_init(|| (0..BUCKETS * WAYS).map(|_| AtomicU64::new(0)).collect())
    }

    /// Gives `None` if other ids fill the bucket; the inbox's own limit then bounds the send.
    pub fn take(&self, id: u64, cost: u32, window: u32) -> Result<Option<Credit>, Exhausted> {
        let hash = mix(!id);
        let (tag, first) = (hash & !COUNT, hash as usize % BUCKETS * WAYS);
        let cells = self.cells();
        loop {
            // One reading for both searches, or the second would pass a cell that a racing thread
            // has just taken for this id, and open another window beside it.
            let values: [_; WAYS] = std::array::from_fn(|way| cells[first + way].load(Relaxed));
            let seen = || (first..).zip(values);
            let own = seen().find(|(_, value)| value & !COUNT == tag && value & COUNT > 0);
            let Some((cell, value)) = own.or_else(|| seen().find(|(_, value)| value & COUNT == 0))
            else {
                return Ok(None);
            };
            if value & COUNT >= u64::from(window) {
                return Err(Exhausted);
            }
            let taken = tag | ((value & COUNT) + u64::from(cost));
            if cells[cell].compare_exchange(value, taken, Relaxed, Relaxed).is_ok() {
                return Ok(Some(Credit { cell: cell as u32, cost }));
            }
        }
    }

    pub fn give_back(&self, credit: Credit) {
        self.cells()[credit.cell as usize].fetch_sub(credit.cost.into(), Relaxed);
    }
}
