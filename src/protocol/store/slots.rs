//! A table whose keys never repeat.
//!
//! `slotmap` lets a generation wrap, and offers no access by bare index; the protocol needs both
//! the other way.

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

struct Slot<T> {
    generation: NonZeroU32,
    value: Option<T>,
}

pub struct Slots<T> {
    slots: Vec<Slot<T>>,
    free: Vec<u32>,
    len: usize,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), len: 0 }
    }
}

impl<T> Slots<T> {
    #[inline]
    pub fn insert(&mut self, value: T) -> Key {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot { generation: NonZeroU32::MIN, value: None });
            self.slots.len() as u32 - 1
        });
        let slot = &mut self.slots[index as usize];
        slot.value = Some(value);
        self.len += 1;
        Key { index, generation: slot.generation }
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let slot = self.slots.get_mut(key.index as usize)?;
        let value = slot.value.take_if(|_| slot.generation == key.generation)?;
        self.len -= 1;
        // A slot whose generations have run out stays empty for good.
        if let Some(next) = slot.generation.checked_add(1) {
            slot.generation = next;
            self.free.push(key.index);
        }
        Some(value)
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.slots
            .get(key.index as usize)
            .filter(|s| s.generation == key.generation)?
            .value
            .as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let slot = self.slots.get_mut(key.index as usize)?;
        slot.value.as_mut().filter(|_| slot.generation == key.generation)
    }

    /// The key of the present occupant of `index`.
    #[inline]
    pub fn key_at(&self, index: u32) -> Option<Key> {
        let slot = self.slots.get(index as usize)?;
        slot.value.as_ref().map(|_| Key { index, generation: slot.generation })
    }

    pub fn keys(&self) -> Vec<Key> {
        (0..self.slots.len() as u32).filter_map(|index| self.key_at(index)).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.value.as_ref())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }
}

/// For code that knows the slot to be occupied.
impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: u32) -> &T {
        self.slots[index as usize].value.as_ref().expect("the slot is occupied")
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.slots[index as usize].value.as_mut().expect("the slot is occupied")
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
        calls.slots[first.index as usize].generation = NonZeroU32::new(u32::MAX - 2).unwrap();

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
