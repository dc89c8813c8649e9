//! A hash table of items that have ids. It grows and shrinks in pieces, so that no step rehashes
//! millions of them.

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use std::hash::BuildHasher;

const SEGMENTS: u64 = 1024;
/// Up to this size the table is one segment, which is kinder to the cache.
pub(super) const SPLIT_AT: usize = 14_336;
const KEPT_ROOM: usize = SPLIT_AT / SEGMENTS as usize;

/// So many items go to their segments with each insert.
const MOVED_AT_ONCE: usize = 8;

/// An item need not hold its id: each method takes the way to find it.
pub struct Segmented<T> {
    /// All the items until the table is split, and then those that have yet to go to their segments.
    whole: HashTable<T>,
    segments: Vec<HashTable<T>>,
    /// Seeded, since clients choose ids.
    hasher: FixedState,
    len: usize,
}

/// Uses the middle of the hash, because the table itself uses both ends.
///
/// The last segments get twice the share of the first. So they double at different times, and the
/// table's memory grows smoothly.
#[inline(always)]
fn segment_of(hash: u64) -> usize {
    const ONE: u64 = 1 << 20;
    let at = (hash >> 32) % ONE;
    (at * (4 * ONE - at) * SEGMENTS / (3 * ONE * ONE)) as usize
}

impl<T> Segmented<T> {
    pub fn new(seed: u64) -> Self {
        let hasher = FixedState::with_seed(seed);
        Self { whole: HashTable::new(), segments: Vec::new(), hasher, len: 0 }
    }

    #[inline(always)]
    fn locate(&mut self, id: u64) -> (&mut HashTable<T>, u64) {
        let hash = self.hasher.hash_one(id);
        match self.segments.is_empty() {
            true => (&mut self.whole, hash),
            false => (&mut self.segments[segment_of(hash)], hash),
        }
    }

    #[inline]
    pub fn get(&self, id: u64, id_of: impl Fn(&T) -> u64) -> Option<&T> {
        let hash = self.hasher.hash_one(id);
        let is_meant = |item: &T| id_of(item) == id;
        let segment = self.segments.get(segment_of(hash));
        segment
            .and_then(|segment| segment.find(hash, is_meant))
            .or_else(|| self.whole.find(hash, is_meant))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u64, id_of: impl Fn(&T) -> u64) -> Option<&mut T> {
        let (hash, is_meant) = (self.hasher.hash_one(id), |item: &T| id_of(item) == id);
        if !self.segments.is_empty()
            && let Some(item) = self.segments[segment_of(hash)].find_mut(hash, is_meant)
        {
            return Some(item);
        }
        self.whole.find_mut(hash, is_meant)
    }

    /// Its id must be new.
    pub fn insert(&mut self, item: T, id_of: impl Fn(&T) -> u64) {
        if self.len == SPLIT_AT && self.segments.is_empty() {
            self.segments.resize_with(SEGMENTS as usize, HashTable::new);
        }
        if !self.segments.is_empty() && self.whole.allocation_size() > 0 {
            let mut whole = std::mem::take(&mut self.whole);
            whole
                .extract_if(|_| true)
                .take(MOVED_AT_ONCE)
                .for_each(|item| self.place(item, &id_of));
            if !whole.is_empty() {
                self.whole = whole;
            }
        }
        self.place(item, &id_of);
        self.len += 1;
    }

    fn place(&mut self, item: T, id_of: &impl Fn(&T) -> u64) {
        let hasher = self.hasher.clone();
        let (segment, hash) = self.locate(id_of(&item));
        segment.insert_unique(hash, item, |item| hasher.hash_one(id_of(item)));
    }

    pub fn remove(
        &mut self,
        id: u64,
        is_meant: impl Fn(&T) -> bool,
        id_of: impl Fn(&T) -> u64,
    ) -> Option<T> {
        let (hasher, is_split) = (self.hasher.clone(), !self.segments.is_empty());
        let (segment, hash) = self.locate(id);
        let Ok(entry) = segment.find_entry(hash, &is_meant) else {
            let (item, _) = self.whole.find_entry(hash, is_meant).ok()?.remove();
            self.len -= 1;
            return Some(item);
        };
        let (item, _) = entry.remove();
        let room = KEPT_ROOM.max(2 * segment.len());
        if is_split && segment.capacity() > 4 * room {
            segment.shrink_to(room, |item| hasher.hash_one(id_of(item)));
        }
        self.len -= 1;
        Some(item)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn pieces(&self) -> impl Iterator<Item = &HashTable<T>> {
        std::iter::once(&self.whole).chain(&self.segments)
    }
}
