//! An array of places that are taken and released.
//!
//! It is flat up to about a megabyte, which is the quickest to index. It goes on in small chunks, so
//! that growth copies nothing, and a chunk is freed when all of it has been released.

use std::ops::{Index, IndexMut};

pub const NONE: u32 = u32::MAX;
const FLAT_BYTES: usize = 1 << 20;
const CHUNK: usize = 128;
/// So that a small array stays small.
const FIRST_GROWTH: usize = 16;

pub trait Reusable {
    fn vacant(generation: u32, link: u32) -> Self;
    /// A freed chunk's places come back with the highest that any of them had.
    fn generation(&self) -> u32;
    /// The array's own while the place is vacant.
    fn link(&mut self) -> &mut u32;
}

/// Last released, first taken: that place is still in the cache.
pub struct Places<T> {
    flat: Vec<T>,
    free: u32,
    rest: Vec<Option<Box<[T; CHUNK]>>>,
    usage: Vec<Usage>,
    /// The chunks with a vacant place. Some have been freed since.
    open: Vec<u32>,
    freed: Vec<u32>,
    /// The last chunk to become empty is kept, so that a steady load allocates nothing.
    spare: Option<u32>,
}

#[derive(Clone, Copy)]
struct Usage {
    free: u32,
    taken: u32,
    generation: u32,
}

impl<T> Default for Places<T> {
    fn default() -> Self {
        let (flat, rest, usage, open, freed) = Default::default();
        Self { flat, free: NONE, rest, usage, open, freed, spare: None }
    }
}

fn vacant<T: Reusable>(first: usize, count: usize, generation: u32) -> impl Iterator<Item = T> {
    let link = move |nth| if nth < count { (first + nth) as u32 } else { NONE };
    (1..=count).map(move |nth| T::vacant(generation, link(nth)))
}

impl<T: Reusable> Places<T> {
    #[inline(always)]
    pub fn take(&mut self) -> (u32, &mut T) {
        let index = self.free;
        if index as usize >= self.flat.len() {
            let index = self.take_slowly();
            return (index, &mut self[index]);
        }
        let place = &mut self.flat[index as usize];
        self.free = *place.link();
        (index, place)
    }

    #[cold]
    #[inline(never)]
    fn take_slowly(&mut self) -> u32 {
        let first = self.flat.len();
        if size_of_val(&self.flat[..]) < FLAT_BYTES || first < CHUNK {
            self.flat.extend(vacant::<T>(first, first.clamp(FIRST_GROWTH, CHUNK), 1));
            self.free = *self.flat[first].link();
            return first as u32;
        }
        while let Some(chunk) = self.open.pop_if(|chunk| self.rest[*chunk as usize].is_none()) {
            self.freed.push(chunk);
        }
        let chunk =
            self.open.last().map(|&chunk| chunk as usize).unwrap_or_else(|| self.allocate());
        let Usage { free: index, taken, generation } = self.usage[chunk];
        let free = *self[index].link();
        self.usage[chunk] = Usage { free, taken: taken + 1, generation };
        self.open.pop_if(|_| free == NONE);
        index
    }

    fn allocate(&mut self) -> usize {
        let chunk = self.freed.pop().map_or(self.rest.len(), |chunk| chunk as usize);
        if chunk == self.rest.len() {
            self.rest.push(None);
            self.usage.push(Usage { free: NONE, taken: 0, generation: 1 });
        }
        let (first, usage) = (self.flat.len() + chunk * CHUNK, &mut self.usage[chunk]);
        let places = vacant(first, CHUNK, usage.generation).collect::<Box<[T]>>();
        (self.rest[chunk], usage.free) = (places.try_into().ok(), first as u32);
        self.open.push(chunk as u32);
        chunk
    }

    /// The place, which must be emptied before the array is used again.
    #[inline(always)]
    pub fn release(&mut self, index: u32) -> &mut T {
        if index as usize >= self.flat.len() {
            return self.release_slowly(index);
        }
        let place = &mut self.flat[index as usize];
        *place.link() = std::mem::replace(&mut self.free, index);
        place
    }

    #[cold]
    #[inline(never)]
    fn release_slowly(&mut self, index: u32) -> &mut T {
        let chunk = (index - self.flat.len() as u32) / CHUNK as u32;
        let usage = &mut self.usage[chunk as usize];
        let link = std::mem::replace(&mut usage.free, index);
        usage.taken -= 1;
        self.open.extend((link == NONE).then_some(chunk));
        if usage.taken == 0
            && let Some(old) = self.spare.replace(chunk).filter(|&old| old != chunk)
            && let usage @ Usage { taken: 0, .. } = &mut self.usage[old as usize]
            && let Some(places) = self.rest[old as usize].take()
        {
            usage.generation = places.iter().map(T::generation).fold(1, u32::max);
        }
        let place = &mut self[index];
        *place.link() = link;
        place
    }
}

impl<T> Places<T> {
    /// The place that `take` will give, unless it must allocate first.
    #[inline(always)]
    pub fn next(&self) -> Option<(u32, &T)> {
        let in_chunk = || Some(self.usage[*self.open.last()? as usize].free);
        let index = if self.free == NONE { in_chunk()? } else { self.free };
        Some((index, self.get(index)?))
    }

    /// Every index is below this.
    pub fn len(&self) -> u32 {
        (self.flat.len() + self.rest.len() * CHUNK) as u32
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        let Some(beyond) = (index as usize).checked_sub(self.flat.len()) else {
            return Some(&self.flat[index as usize]);
        };
        std::hint::cold_path();
        Some(&self.rest.get(beyond / CHUNK)?.as_ref()?[beyond % CHUNK])
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut T> {
        let Some(beyond) = (index as usize).checked_sub(self.flat.len()) else {
            return Some(&mut self.flat[index as usize]);
        };
        std::hint::cold_path();
        Some(&mut self.rest.get_mut(beyond / CHUNK)?.as_mut()?[beyond % CHUNK])
    }

    #[cfg(all(test, not(waypost_loom)))]
    pub fn allocated_chunks(&self) -> usize {
        self.rest.iter().flatten().count()
    }
}

impl<T> Index<u32> for Places<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        self.get(index).expect("the place is taken")
    }
}

impl<T> IndexMut<u32> for Places<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        self.get_mut(index).expect("the place is taken")
    }
}
