//! Things that are due at a time, in order.

use std::collections::BTreeMap;

/// Orders by time, then by creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AlarmKey(pub u64, u64);

/// A B-tree never stalls to grow, and a cancelled alarm leaves nothing behind.
#[derive_where(Default)]
pub struct Alarms<T> {
    pending: BTreeMap<AlarmKey, T>,
    serial: u64,
    /// No later than the first alarm, so that most turns do not touch the tree.
    earliest: u64,
}

impl<T> Alarms<T> {
    pub fn set(&mut self, at: u64, alarm: T) -> AlarmKey {
        self.serial += 1;
        self.earliest = self.earliest.min(at);
        let key = AlarmKey(at, self.serial);
        self.pending.insert(key, alarm);
        key
    }

    #[inline]
    pub fn cancel(&mut self, key: Option<AlarmKey>) {
        if let Some(key) = key {
            self.pending.remove(&key);
        }
    }

    pub fn first(&self) -> Option<u64> {
        self.pending.first_key_value().map(|(key, _)| key.0)
    }

    #[inline]
    pub fn pop_due(&mut self, now: u64) -> Option<T> {
        if self.earliest > now {
            return None;
        }
        self.earliest = self.first().unwrap_or(u64::MAX);
        self.pending.first_entry().filter(|first| first.key().0 <= now).map(|due| due.remove())
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }
}
