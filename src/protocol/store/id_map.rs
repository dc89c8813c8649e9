//! A hash map from `u64` that grows in pieces, so that no insert rehashes millions of entries.

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use std::hash::BuildHasher;

const SEGMENTS: u64 = 1024;
/// Up to this size the map is one segment, which is kinder to the cache.
const SPLIT_AT: usize = 14_336;

/// Aligned like a `u32`, so that a value made of those needs no padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
struct Id(u64);

type Segment<V> = HashTable<(Id, V)>;

pub struct IdMap<V> {
    /// All the entries, until the map is split.
    whole: Segment<V>,
    segments: Vec<Segment<V>>,
    /// Seeded, since clients choose ids.
    hasher: FixedState,
    len: usize,
}

/// Uses the middle of the hash, because the table itself uses both ends.
///
/// The last segments get twice the share of the first. So they double at different times, and the
/// map's memory grows smoothly.
#[inline(always)]
fn segment_of(hash: u64) -> usize {
    const ONE: u64 = 1 << 20;
    let at = (hash >> 32) % ONE;
    (at * (4 * ONE - at) * SEGMENTS / (3 * ONE * ONE)) as usize
}

impl<V> IdMap<V> {
    pub fn new(seed: u64) -> Self {
        let hasher = FixedState::with_seed(seed);
        Self { whole: HashTable::new(), segments: Vec::new(), hasher, len: 0 }
    }

    #[inline(always)]
    fn locate(&mut self, id: u64) -> (&mut Segment<V>, u64) {
        let hash = self.hasher.hash_one(id);
        match self.segments.is_empty() {
            true => (&mut self.whole, hash),
            false => (&mut self.segments[segment_of(hash)], hash),
        }
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&V> {
        let hash = self.hasher.hash_one(id);
        let segment = self.segments.get(segment_of(hash)).unwrap_or(&self.whole);
        segment.find(hash, |entry| entry.0.0 == id).map(|entry| &entry.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        let (segment, hash) = self.locate(id);
        segment.find_mut(hash, |entry| entry.0.0 == id).map(|entry| &mut entry.1)
    }

    pub fn insert(&mut self, id: u64, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(id) {
            return Some(std::mem::replace(old, value));
        }
        if self.len == SPLIT_AT && self.segments.is_empty() {
            let room = SPLIT_AT / SEGMENTS as usize;
            self.segments.resize_with(SEGMENTS as usize, || HashTable::with_capacity(room));
            std::mem::take(&mut self.whole).into_iter().for_each(|(id, v)| self.place(id.0, v));
        }
        self.place(id, value);
        self.len += 1;
        None
    }

    fn place(&mut self, id: u64, value: V) {
        let hasher = self.hasher.clone();
        let (segment, hash) = self.locate(id);
        segment.insert_unique(hash, (Id(id), value), |entry| hasher.hash_one(entry.0.0));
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
        let ((_, value), _) = segment.find_entry(hash, |entry| entry.0.0 == id).ok()?.remove();
        self.len -= 1;
        Some(value)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    fn pieces(&self) -> impl Iterator<Item = &Segment<V>> {
        std::iter::once(&self.whole).chain(&self.segments)
    }

    /// The ids in one piece of the map, for a scan that takes many turns. `None` past the end.
    pub fn ids_in_segment(&self, segment: usize) -> Option<Vec<u64>> {
        Some(self.pieces().nth(segment)?.iter().map(|entry| entry.0.0).collect())
    }

    pub fn ids(&self) -> Vec<u64> {
        self.pieces().flatten().map(|entry| entry.0.0).collect()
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
