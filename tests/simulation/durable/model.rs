//! What has been committed, and what may therefore be seen.
//!
//! Each change appends a stamp to its actor's log, and every output shows the log's last stamp.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use waypost::simulation::Process;
use waypost::{Error, Outcome};

pub type Stamp = u32;
/// Added to the stamp of a change that sets a timer, and of the change which that timer makes.
pub const SETS_TIMER: Stamp = 1 << 20;
pub const FIRED: Stamp = 1 << 21;

#[derive(Default)]
pub struct Model {
    stamps: Stamp,
    pub logs: BTreeMap<u64, Vec<Stamp>>,
    committed: BTreeSet<Stamp>,
    /// Changes that have panicked, and requests that were said not to have run.
    forbidden: BTreeSet<Stamp>,
    /// The logs that actors had when they deleted themselves.
    deleted: Vec<(u64, Vec<Stamp>)>,
    /// The outside thread that has made each request, and those that it still waits for.
    sources: BTreeMap<Stamp, Process>,
    pub open: BTreeMap<Stamp, Process>,
    /// Nothing has been broken, so no request may fail.
    pub is_calm: bool,
    pub outputs: u64,
}

thread_local! {
    static MODEL: RefCell<Model> = RefCell::default();
}

pub fn begin(is_calm: bool) {
    MODEL.set(Model { is_calm, ..Model::default() });
}

pub fn with<T>(step: impl FnOnce(&mut Model) -> T) -> T {
    MODEL.with_borrow_mut(step)
}

impl Model {
    pub fn stamp(&mut self) -> Stamp {
        self.stamps += 1;
        self.stamps
    }

    pub fn ask(&mut self, from: Process) -> Stamp {
        let stamp = self.stamp();
        self.sources.insert(stamp, from);
        self.open.insert(stamp, from);
        stamp
    }

    pub fn answered(&mut self, stamp: Stamp, answer: Result<Stamp, Error>, must_fail: bool) {
        trace!("#{stamp} ends with {answer:?}");
        self.open.remove(&stamp);
        match answer {
            Ok(shown) => self.see(shown),
            Err(error) => {
                ensure!(must_fail || !self.is_calm, "#{stamp} failed for no cause: {error}");
                if error.outcome() == Outcome::NotRun {
                    self.forbid(stamp);
                }
            }
        }
    }

    /// An output has left its actor.
    pub fn see(&mut self, shown: Stamp) {
        self.outputs += 1;
        ensure!(shown == 0 || self.committed.contains(&shown), "#{shown} left before its commit");
    }

    pub fn forbid(&mut self, stamp: Stamp) {
        ensure!(!self.committed.contains(&stamp), "#{stamp} was committed, and then disowned");
        self.forbidden.insert(stamp);
    }

    pub fn deleting(&mut self, id: u64, log: &[Stamp]) {
        self.deleted.push((id, log.to_vec()));
        // An actor that has never been written is deleted without a commit.
        if !self.logs.contains_key(&id) {
            self.committed.extend(log);
        }
    }

    pub fn commit(&mut self, id: u64, log: Vec<Stamp>) {
        trace!("the store commits {log:?} for {id}");
        let old = self.logs.insert(id, log.clone()).unwrap_or_default();
        // Changes that were made and deleted between two commits count as committed with the delete.
        let deleted = self.deleted.iter().filter(|it| it.0 == id && !log.starts_with(&it.1));
        let deleted: Vec<_> = deleted.map(|it| it.1.clone()).collect();
        let is_kept = log.starts_with(&old) || deleted.iter().any(|had| had.starts_with(&old));
        ensure!(is_kept, "actor {id} lost committed changes: {old:?} became {log:?}");
        self.committed.extend(deleted.into_iter().flatten().chain(log.iter().copied()));
        let (mut seen, mut latest) = (BTreeSet::new(), BTreeMap::new());
        for stamp in log {
            ensure!(seen.insert(stamp), "#{stamp} was made twice");
            ensure!(!self.forbidden.contains(&stamp), "#{stamp} must not be stored");
            let earlier = self.sources.get(&stamp).and_then(|&from| latest.insert(from, stamp));
            ensure!(!self.is_calm || earlier < Some(stamp), "#{stamp} came after {earlier:?}");
        }
    }

    pub fn unfired_timers(&self) -> Vec<Stamp> {
        let unfired = |log: &Vec<Stamp>| {
            let set =
                log.iter().copied().filter(|stamp| stamp & (SETS_TIMER | FIRED) == SETS_TIMER);
            set.filter(|stamp| !log.contains(&(stamp | FIRED))).collect::<Vec<_>>()
        };
        self.logs.values().flat_map(unfired).collect()
    }
}
