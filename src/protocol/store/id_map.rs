//! A hash map from `u64`, in a [`Segmented`] table.

use super::Segmented;

/// Unaligned, so that no value needs padding.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
struct Id(u64);

pub struct IdMap<V>(Segmented<(Id, V)>);

#[inline(always)]
fn id_of<V>(entry: &(Id, V)) -> u64 {
    entry.0.0
}

impl<V> IdMap<V> {
    pub fn new(seed: u64) -> Self {
        Self(Segmented::new(seed))
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&V> {
        self.0.get(id, id_of).map(|entry| &entry.1)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut V> {
        self.0.get_mut(id, id_of).map(|entry| &mut entry.1)
    }

    pub fn insert(&mut self, id: u64, value: V) -> Option<V> {
        if let Some(old) = self.get_mut(id) {
            return Some(std::mem::replace(old, value));
        }
        self.0.insert((Id(id), value), id_of);
        None
    }

    pub fn get_or_default(&mut self, id: u64) -> &mut V
    where
        V: Default,
    {
        if self.get(id).is_none() {
            self.0.insert((Id(id), V::default()), id_of);
        }
        self.get_mut(id).expect("just inserted")
    }

    pub fn remove(&mut self, id: u64) -> Option<V> {
        self.0.remove(id, |entry| id_of(entry) == id, id_of).map(|entry| entry.1)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The ids in one piece of the map, for a scan that takes many turns. `None` past the end.
    pub fn ids_in_segment(&self, segment: usize) -> Option<Vec<u64>> {
        Some(self.0.pieces().nth(segment)?.iter().map(id_of).collect())
    }

    pub fn ids(&self) -> Vec<u64> {
        self.0.pieces().flatten().map(id_of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::store::segmented::SPLIT_AT;

    #[test]
    fn entries_can_be_found_and_removed_while_the_split_goes_on() {
        let (mut map, count) = (IdMap::new(1), SPLIT_AT as u64 + 100);
        (0..count).for_each(|id| _ = map.insert(id, id));
        assert!(map.ids_in_segment(0).is_some_and(|rest| rest.len() > SPLIT_AT / 2));
        assert!((0..count).all(|id| map.get(id) == Some(&id) && map.insert(id, 0) == Some(id)));
        assert!((0..count).all(|id| map.remove(id) == Some(0) && map.remove(id).is_none()));
        assert_eq!(map.len(), 0);
    }

    #[test]
    fn entries_survive_the_split_and_spread_over_the_segments() {
        let mut map = IdMap::new(1);
        let count = 12 * SPLIT_AT as u64;
        for id in 0..count {
            assert_eq!(map.insert(id << 20, id), None);
        }
        assert_eq!((map.insert(0, 0), map.len()), (Some(0), count as usize));
        let largest = (0..).map_while(|s| map.ids_in_segment(s)).map(|ids| ids.len()).max();
        assert!(largest < Some(count as usize / 64), "{largest:?}");
        assert!((0..count).all(|id| map.remove(id << 20) == Some(id)));
        assert_eq!((map.len(), map.ids()), (0, vec![]));
        let room: usize = map.0.pieces().map(|piece| piece.capacity()).sum();
        assert!(room <= 4 * SPLIT_AT, "{room}");
    }
}
