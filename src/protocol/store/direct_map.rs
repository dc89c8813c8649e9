//! A map from ids in which most lookups are one load and one comparison.
//!
//! Each id has one place in an array. An id that finds its place taken goes to a seeded hash map,
//! so ids that were chosen to collide cost no more than they would there.

use super::IdMap;

const FIRST_BITS: u32 = 4;
/// Doubling a larger array would stall the shard, and it would not stay in the cache.
const MAX_BITS: u32 = 14;
const PLACES_IN_SEGMENT: usize = 1024;
const ARRAY_SEGMENTS: usize = (1 << MAX_BITS) / PLACES_IN_SEGMENT;

#[repr(align(32))]
struct Bucket<V> {
    /// In a vacant place, an id that belongs elsewhere.
    id: u64,
    value: V,
}

pub struct DirectMap<V> {
    places: Box<[Bucket<V>]>,
    overflow: IdMap<V>,
    len: usize,
}

impl<V: Default> Bucket<V> {
    fn vacant(index: usize) -> Self {
        Self { id: index as u64 ^ 1, value: V::default() }
    }
}

impl<V: Default> DirectMap<V> {
    pub fn new(seed: u64) -> Self {
        let places = (0..1 << FIRST_BITS).map(Bucket::vacant).collect();
        Self { places, overflow: IdMap::new(seed), len: 0 }
    }

    /// Ids that were counted up lie side by side, and the higher bits scatter the rest.
    #[inline(always)]
    fn index(&self, id: u64) -> usize {
        let scatter = (id >> MAX_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MAX_BITS);
        id.wrapping_add(scatter) as usize & (self.places.len() - 1)
    }

    fn is_taken(&self, index: usize) -> bool {
        self.index(self.places[index].id) == index
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&V> {
        let place = &self.places[self.index(id)];
        if place.id == id { Some(&place.value) } else { self.overflow.get(id) }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        let index = self.index(id);
        match self.places.get_mut(index) {
            Some(place) if place.id == id => Some(&mut place.value),
            _ => Self::overflowed(&mut self.overflow, id),
        }
    }

    #[inline(never)]
    fn overflowed(overflow: &mut IdMap<V>, id: u64) -> Option<&mut V> {
        overflow.get_mut(id)
    }

    /// `id` must be new.
    pub fn insert(&mut self, id: u64, value: V) {
        debug_assert!(self.get(id).is_none());
        if 2 * self.len >= self.places.len() && self.places.len() < 1 << MAX_BITS {
            let entries = self.ids().into_iter().filter_map(|id| Some((id, self.remove(id)?)));
            let entries: Vec<_> = entries.collect();
            self.places = (0..2 * self.places.len()).map(Bucket::vacant).collect();
            entries.into_iter().for_each(|(id, value)| self.place(id, value));
        }
        self.place(id, value);
    }

    fn place(&mut self, id: u64, value: V) {
        let index = self.index(id);
        self.len += 1;
        match self.is_taken(index) {
            true => drop(self.overflow.insert(id, value)),
            false => self.places[index] = Bucket { id, value },
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<V> {
        let index = self.index(id);
        let value = match self.places[index].id == id {
            true => std::mem::replace(&mut self.places[index], Bucket::vacant(index)).value,
            false => self.overflow.remove(id)?,
        };
        self.len -= 1;
        Some(value)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    fn placed_ids(&self, from: usize, count: usize) -> Vec<u64> {
        let taken = (from..self.places.len()).take(count).filter(|&index| self.is_taken(index));
        taken.map(|index| self.places[index].id).collect()
    }

    /// The ids in one piece of the map, for a scan that takes many turns. `None` past the end.
    pub fn ids_in_segment(&self, segment: usize) -> Option<Vec<u64>> {
        match segment.checked_sub(ARRAY_SEGMENTS) {
            Some(segment) => self.overflow.ids_in_segment(segment),
            None => Some(self.placed_ids(segment * PLACES_IN_SEGMENT, PLACES_IN_SEGMENT)),
        }
    }

    pub fn ids(&self) -> Vec<u64> {
        [self.placed_ids(0, usize::MAX), self.overflow.ids()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::mix;
    use std::collections::BTreeMap;

    #[test]
    fn it_agrees_with_a_plain_map_for_ids_of_every_pattern() {
        let patterns: [fn(u64) -> u64; 4] = [|n| n, |n| n << 10, |n| !n, mix];
        for pattern in patterns {
            let (mut map, mut model) = (DirectMap::new(1), BTreeMap::new());
            for step in 0..60_000 {
                let id = pattern(mix(step) % (8 + step / 2));
                assert_eq!(map.get(id), model.get(&id));
                assert_eq!(map.get_mut(id), model.get_mut(&id));
                if model.contains_key(&id) || step % 8 == 0 {
                    assert_eq!(map.remove(id), model.remove(&id));
                } else {
                    map.insert(id, step);
                    model.insert(id, step);
                }
            }
            let mut ids: Vec<_> = (0..).map_while(|s| map.ids_in_segment(s)).flatten().collect();
            ids.sort_unstable();
            assert!(ids.iter().eq(model.keys()) && map.len() == model.len());
        }
    }

    #[test]
    fn ids_that_were_counted_up_never_overflow() {
        let mut map = DirectMap::new(1);
        (0..1 << MAX_BITS).for_each(|id| map.insert(id, ()));
        assert_eq!(map.overflow.len(), 0);
    }
}
