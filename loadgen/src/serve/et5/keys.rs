//! The keys that the realm hands out and the gate takes. Use does not spend one.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const LIFETIME: Duration = Duration::from_secs(20);
/// Past this the oldest ends early, since a refusal would let one client shut out all others.
const MAX_KEYS: usize = 1 << 18;

#[derive(Default)]
pub struct Keys {
    expiries: HashMap<i64, Instant>,
    oldest_first: VecDeque<i64>,
}

impl Keys {
    pub fn add(&mut self, key: i64, now: Instant) {
        while let Some(&oldest) = self.oldest_first.front()
            && (self.oldest_first.len() >= MAX_KEYS || !self.admits(oldest, now))
        {
            self.oldest_first.pop_front();
            self.expiries.remove(&oldest);
        }
        self.oldest_first.push_back(key);
        self.expiries.insert(key, now + LIFETIME);
    }

    pub fn admits(&self, key: i64, now: Instant) -> bool {
        self.expiries.get(&key).is_some_and(|&expiry| now < expiry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_lasts_twenty_seconds_and_is_then_forgotten() {
        let (mut keys, start) = (Keys::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        keys.add(-7, start);
        assert_eq!([19, 19, 21].map(|seconds| keys.admits(-7, at(seconds))), [true, true, false]);
        assert!(!keys.admits(7, start));
        keys.add(8, at(21));
        assert_eq!((keys.expiries.len(), keys.oldest_first.len()), (1, 1));
    }

    #[test]
    fn a_flood_of_logins_ends_the_oldest_keys() {
        let (mut keys, now) = (Keys::default(), Instant::now());
        (0..=MAX_KEYS as i64).for_each(|key| keys.add(key, now));
        assert_eq!(keys.expiries.len(), MAX_KEYS);
        assert_eq!([0, 1, MAX_KEYS as i64].map(|key| keys.admits(key, now)), [false, true, true]);
    }
}
