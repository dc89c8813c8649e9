//! A watcher hears of a stop once, after all that the stopped actor sent it.

use super::{Ledger, Source};

impl Ledger {
    pub fn watching(&mut self, id: u64, target: u64) {
        let lives = self.role(target).spans.len();
        self.life(id).watching.entry(target).or_insert(lives);
    }

    pub fn unwatched(&mut self, id: u64, target: u64) {
        self.life(id).watching.remove(&target);
    }

    pub fn heard_of_stop(&mut self, id: u64, target: u64) {
        trace!("actor {id} hears that {target} has stopped");
        let lives = self.life(id).watching.remove(&target);
        ensure!(lives.is_some(), "actor {id} heard of {target}, which it does not watch");
        if let Some(latest) = lives.and_then(|lives| lives.checked_sub(1)) {
            let (_, ended) = self.role(target).spans[latest];
            ensure!(ended.is_some(), "actor {id} heard that {target} stopped, but it lives");
            self.close_order(Source::Actor(target), id, ended.unwrap_or(0));
        }
    }

    /// At rest, only the living are still watched. Returns the number of watches.
    pub(super) fn check_watches(&self) -> u64 {
        let mut count = 0;
        for (id, life) in self.living() {
            for &target in life.watching.keys() {
                ensure!(self.role(target).life.is_some(), "{id} never heard that {target} stopped");
                count += 1;
            }
        }
        count
    }
}
