//! A hash map from `u64` that grows in pieces, so that no insert rehashes millions of entries.

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use std::hash::BuildHasher;

const SEGMENTS: usize = 256;
/// Up to this size the map is one segment, which is kinder to the cache.
const SPLIT_AT: usize = 14_336;

pub struct IdMap<V> {
    segments: Vec<HashTable<(u64, V)>>,
    /// Seeded, since clients choose ids.
    hasher: FixedState,
    len: usize,
}

impl<V> IdMap<V> {
    pub fn new(seed: u64) -> Self {
        Self { segments: vec![HashTable::new()], hasher: FixedState::with_seed(seed), len: 0 }
    }

    /// Uses the middle of the hash, because the table itself uses both ends.
    #[inline]
    fn locate(&self, id: u64) -> (usize, u64) {
        let hash = self.hasher.hash_one(id);
        ((hash >> 40) as usize & (self.segments.len() - 1), hash)
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&V> {
        let (segment, hash) = self.locate(id);
        self.segments[segment].find(hash, |entry| entry.0 == id).map(|entry| &entry.1)
    }

    #[inline]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        let (segment, hash) = self.locate(id);
        self.segments[segment].find_mut(hash, |entry| entry.0 == id).map(|entry| &mut entry.1)
    }

    pub fn insert(&mut self, id: u64, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(id) {
            return Some(std::mem::replace(old, value));
        }
        if self.len == SPLIT_AT && self.segments.len() == 1 {
            let whole = self.segments.remove(0);
            self.segments.resize_with(SEGMENTS, HashTable::new);
            whole.into_iter().for_each(|(id, value)| self.place(id, value));
        }
        self.place(id, value);
        self.len += 1;
        None
    }

    fn place(&mut self, id: u64, value: V) {
        let (segment, hash) = self.locate(id);
        let hasher = &self.hasher;
        self.segments[segment].insert_unique(hash, (id, value), |entry| hasher.hash_one(entry.0));
    }

    pub fn get_or_default(&mut self, id: u64) -> &mut V
    where
        V: Default,
    {
        if self.get(id).is_none() {
            self.insert(id, V::default());
        }
        self.get_mut(id).expect("just inserted")
    }

    pub fn remove(&mut self, id: u64) -> Option<V> {
        let (segment, hash) = self.locate(id);
        let entry = self.segments[segment].find_entry(hash, |entry| entry.0 == id).ok()?;
        self.len -= 1;
        Some(entry.remove().0.1)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The ids in one piece of the map, for a scan that takes many turns. `None` past the end.
    pub fn ids_in_segment(&self, segment: usize) -> Option<Vec<u64>> {
        Some(self.segments.get(segment)?.iter().map(|entry| entry.0).collect())
    }

    pub fn ids(&self) -> Vec<u64> {
        self.segments.iter().flatten().map(|entry| entry.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_the_split_and_spread_over_the_segments() {
        let mut map = IdMap::new(1);
        let count = 3 * SPLIT_AT as u64;
        for id in 0..count {
            assert_eq!(map.insert(id << 20, id), None);
        }
        assert_eq!((map.insert(0, 0), map.len()), (Some(0), count as usize));
        let largest = (0..).map_while(|s| map.ids_in_segment(s)).map(|ids| ids.len()).max();
        assert!(largest < Some(count as usize / 64), "{largest:?}");
        assert!((0..count).all(|id| map.remove(id << 20) == Some(id)));
        assert_eq!((map.len(), map.ids()), (0, vec![]));
    }
}
