//! An array that grows by a small piece at a time, so that growing never copies its items.

use std::ops::{Index, IndexMut};

const CHUNK: usize = 128;

pub struct Chunks<T>(Vec<Box<[T; CHUNK]>>);

impl<T> Default for Chunks<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Chunks<T> {
    /// Adds some items and returns the index of the first. `make` is told the index of the item
    /// that follows its own, which the last has not: enough to thread a free list.
    #[cold]
    pub fn grow(&mut self, make: impl Fn(Option<u32>) -> T) -> u32 {
        let first = self.len();
        let next = |offset: usize| (offset + 1 < CHUNK).then(|| first + offset as u32 + 1);
        let items: Box<[T]> = (0..CHUNK).map(|offset| make(next(offset))).collect();
        self.0.push(items.try_into().ok().expect("that many were made"));
        first
    }

    pub fn len(&self) -> u32 {
        (self.0.len() * CHUNK) as u32
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        Some(&self.0.get(index as usize / CHUNK)?[index as usize % CHUNK])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        Some(&mut self.0.get_mut(index as usize / CHUNK)?[index as usize % CHUNK])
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
