//! An array whose growth never copies more than about a megabyte.
//!
//! It is flat up to that size, which is the quickest to index, and goes on in small chunks.

use std::ops::{Index, IndexMut};

const FLAT_BYTES: usize = 1 << 20;
const CHUNK: usize = 128;
/// So that a small table stays small.
const FIRST_GROWTH: usize = 16;

#[derive_where(Default)]
pub struct Chunks<T> {
    flat: Vec<T>,
    rest: Vec<Box<[T; CHUNK]>>,
}

impl<T> Chunks<T> {
    /// Adds some items and returns the index of the first. `make` is told the index of the item
    /// that follows its own, which the last has not: enough to thread a free list.
    #[cold]
    pub fn grow(&mut self, make: impl Fn(Option<u32>) -> T) -> u32 {
        let first = self.len();
        let count = self.flat.len().clamp(FIRST_GROWTH, CHUNK);
        let items = (1..=count).map(|nth| make((nth < count).then(|| first + nth as u32)));
        if size_of_val(&self.flat[..]) < FLAT_BYTES || count < CHUNK {
            self.flat.extend(items);
        } else {
            self.rest.push(items.collect::<Box<[T]>>().try_into().ok().expect("a whole chunk"));
        }
        first
    }

    pub fn len(&self) -> u32 {
        (self.flat.len() + self.rest.len() * CHUNK) as u32
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        let Some(beyond) = (index as usize).checked_sub(self.flat.len()) else {
            return Some(&self.flat[index as usize]);
        };
        std::hint::cold_path();
        Some(&self.rest.get(beyond / CHUNK)?[beyond % CHUNK])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        let Some(beyond) = (index as usize).checked_sub(self.flat.len()) else {
            return Some(&mut self.flat[index as usize]);
        };
        std::hint::cold_path();
        Some(&mut self.rest.get_mut(beyond / CHUNK)?[beyond % CHUNK])
    }
}

impl<T> Index<u32> for Chunks<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("the index is in range")
    }
}

impl<T> IndexMut<u32> for Chunks<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).expect("the index is in range")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_free_list_runs_through_every_item_of_both_parts() {
        let (mut array, mut next) = (Chunks::<(Option<u32>, [u8; 1000])>::default(), None);
        for expected in 0..3 * FLAT_BYTES as u32 / 1000 {
            let index = next.unwrap_or_else(|| array.grow(|next| (next, [0; 1000])));
            assert_eq!((index, array[index].0), (expected, array.get_mut(index).unwrap().0));
            next = array[index].0;
        }
        assert!(!array.rest.is_empty() && array.get(array.len()).is_none());
    }
}
