//! A table whose keys never repeat.
//!
//! `slotmap` lets a generation wrap, and offers no access by bare index; the protocol needs both
//! the other way.

use super::places::{Places, Reusable};
use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

/// Names one occupant of one slot, for ever.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Key {
    pub index: u32,
    generation: NonZeroU32,
}

impl Key {
    /// No table grows to this index.
    pub const NONE: Self = Self { index: u32::MAX, generation: NonZeroU32::MAX };

    /// Never zero.
    #[inline(always)]
    pub fn to_bits(self) -> u64 {
        u64::from(self.generation.get()) << 32 | u64::from(self.index)
    }

    #[inline(always)]
    pub fn from_bits(bits: u64) -> Option<Self> {
        Some(Self { index: bits as u32, generation: NonZeroU32::new((bits >> 32) as u32)? })
    }
}

struct Slot<T> {
    generation: NonZeroU32,
    next_free: u32,
    value: Option<T>,
}

impl<T> Reusable for Slot<T> {
    fn vacant(generation: u32, next_free: u32) -> Self {
        let generation = NonZeroU32::new(generation).expect("generations begin at 1");
        Self { generation, next_free, value: None }
    }

    fn generation(&self) -> u32 {
        self.generation.get()
    }

    #[inline(always)]
    fn link(&mut self) -> &mut u32 {
        &mut self.next_free
    }
}

#[derive_where(Default)]
pub struct Slots<T> {
    slots: Places<Slot<T>>,
    len: usize,
}

impl<T> Slots<T> {
    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        self.insert_with(|| value)
    }

    /// Makes the value only once its place is known, so that it is written just once.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Key {
        let (index, slot) = self.slots.take();
        self.len += 1;
        // A free slot is empty, so there is nothing to drop.
        std::mem::forget(slot.value.replace(make()));
        Key { index, generation: slot.generation }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let slot = self.slots.get_mut(key.index).filter(|s| s.generation == key.generation)?;
        slot.value.as_ref()?;
        self.len -= 1;
        // A slot whose generations have run out stays empty for good.
        let Some(next) = slot.generation.checked_add(1) else {
            return self.slots[key.index].value.take();
        };
        slot.generation = next;
        self.slots.release(key.index).value.take()
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.slots.get(key.index).filter(|s| s.generation == key.generation)?.value.as_ref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.slots.get_mut(key.index).filter(|s| s.generation == key.generation)?.value.as_mut()
    }

    #[inline(always)]
    pub fn prefetch(&self, index: u32) {
        if let Some(slot) = self.slots.get(index) {
            // A slot may lie across two cache lines.
            super::prefetch(&slot.generation);
            super::prefetch(&slot.value);
        }
    }

    /// The present occupant of `index`.
    #[inline(always)]
    pub fn peek(&self, index: u32) -> Option<&T> {
        self.slots.get(index)?.value.as_ref()
    }

    /// The key that the next insert will give, unless the table must grow first.
    #[inline(always)]
    pub fn next_key(&self) -> Option<Key> {
        self.slots.next().map(|(index, slot)| Key { index, generation: slot.generation })
    }

    /// The present occupant of `index`, with its key.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<(Key, &mut T)> {
        let slot = self.slots.get_mut(index)?;
        Some((Key { index, generation: slot.generation }, slot.value.as_mut()?))
    }

    /// The key of the present occupant of `index`.
    #[inline]
    pub fn key_at(&self, index: u32) -> Option<Key> {
        let slot = self.slots.get(index)?;
        slot.value.as_ref().map(|_| Key { index, generation: slot.generation })
    }

    pub fn keys(&self) -> Vec<Key> {
        (0..self.slots.len()).filter_map(|index| self.key_at(index)).take(self.len).collect()
    }

    /// Every index is below this.
    pub fn capacity(&self) -> u32 {
        self.slots.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }
}

/// For code that knows the slot to be occupied.
impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.slots[index].value.as_ref().expect("the slot is occupied")
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.slots[index].value.as_mut().expect("the slot is occupied")
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn emptied_chunks_are_freed_and_their_keys_never_return() {
        let (mut table, mut seen) = (Slots::default(), std::collections::BTreeSet::new());
        let mut random = fastrand::Rng::with_seed(1);
        let mut live = Vec::new();
        for kept in [0, 3, 4000, 0] {
            while live.len() < 8000 {
                let (expected, value) = (table.next_key(), [seen.len(); 32]);
                let key = table.insert(value);
                assert!(seen.insert(key) && expected.is_none_or(|expected| expected == key));
                live.push((key, value));
            }
            random.shuffle(&mut live);
            for (key, value) in live.split_off(kept) {
                assert_eq!((table.remove(key), table.get(key)), (Some(value), None));
            }
            assert!(table.slots.allocated_chunks() <= kept + 1);
            assert_eq!(table.keys().len(), kept);
        }
    }

    #[test]
    fn a_late_reply_completes_no_other_call_when_the_counter_runs_out() {
        let mut calls = Slots::default();
        let open = calls.insert("stays open");
        let first = calls.insert("ended long ago");
        calls.remove(first);
        calls.slots[first.index].generation = NonZeroU32::new(u32::MAX - 2).unwrap();

        let mut ended = vec![first];
        for _ in 0..10 {
            let key = calls.insert("new");
            assert!(key != open && !ended.contains(&key), "{key:?} was used before");
            assert!(ended.iter().all(|&late| calls.remove(late).is_none()));
            assert_eq!(calls.remove(key), Some("new"));
            ended.push(key);
        }
        assert_eq!((calls.get(open), calls.len()), (Some(&"stays open"), 1));
    }
}
