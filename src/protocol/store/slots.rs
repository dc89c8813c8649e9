//! A table whose keys never repeat.
//!
//! `slotmap` lets a generation wrap, and offers no access by bare index; the protocol needs both
//! the other way.

use super::chunks::Chunks;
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

const NONE: u32 = u32::MAX;

struct Slot<T> {
    generation: NonZeroU32,
    next_free: u32,
    value: Option<T>,
}

pub struct Slots<T> {
    slots: Chunks<Slot<T>>,
    free: u32,
    len: usize,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { slots: Chunks::default(), free: NONE, len: 0 }
    }
}

impl<T> Slots<T> {
    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        self.insert_with(|| value)
    }

    /// Makes the value only once its place is known, so that it is written just once.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Key {
        if self.free == NONE {
            self.free = self.slots.grow(|next| Slot {
                generation: NonZeroU32::MIN,
                next_free: next.unwrap_or(NONE),
                value: None,
            });
        }
        let index = self.free;
        let slot = &mut self.slots[index];
        self.free = slot.next_free;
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
        if let Some(next) = slot.generation.checked_add(1) {
            slot.generation = next;
            slot.next_free = std::mem::replace(&mut self.free, key.index);
        }
        slot.value.take()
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
        Some(Key { index: self.free, generation: self.slots.get(self.free)?.generation })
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

#[cfg(test)]
mod tests {
    use super::*;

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
