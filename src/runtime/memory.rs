//! Gives freed memory back to the system after many actors have stopped, or many senders have expired.
//!
//! glibc keeps all that lies below a live allocation, so a million small states stay resident.
//! `idle_actor` in the benchmarks shows the gain.

/// Fewer leave too little to be worth a pass over the heap.
const LEAST_ACTORS: u64 = 1 << 16;

#[derive(Default)]
pub struct Shrinkage {
    peak: u64,
    last: u64,
}

impl Shrinkage {
    /// Returns true once at least half of the actors have gone, and their number has stopped falling.
    pub fn has_ended(&mut self, actors: u64) -> bool {
        let falls = std::mem::replace(&mut self.last, actors) > actors + actors / 64;
        self.peak = self.peak.max(actors);
        let has_ended = !falls && self.peak - actors >= LEAST_ACTORS.max(actors);
        if has_ended {
            self.peak = actors;
        }
        has_ended
    }
}

pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no precondition, and takes the allocator's locks itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_is_trimmed_once_after_a_large_fall() {
        let mut shrinkage = Shrinkage::default();
        let counts = [1000, 0, 0, 900_000, 600_000, 600_000, 200_000, 9, 9, 9];
        let trimmed = counts.map(|actors| shrinkage.has_ended(actors).then(trim).is_some());
        assert_eq!(trimmed.iter().position(|&trimmed| trimmed), Some(8));
        assert!(!trimmed[9]);
    }
}
