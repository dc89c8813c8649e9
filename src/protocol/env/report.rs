//! What a shutdown has left undone, gathered from every thread.

use super::incidents::shorten;
use crate::{ActorId, ShutdownError, Undone, UndoneKind};
use parking_lot::Mutex;

const MAX_IDS: usize = 100;
/// For each kind. A hook's error may differ for every actor.
const MAX_CAUSES: usize = 8;
const OTHER_CAUSES: &str = "other causes";
const GAVE_UP: &str = "the shutdown stalled or reached `shutdown_timeout`";

/// `None` until the shutdown begins.
#[derive(Default)]
pub struct ShutdownReport(Mutex<Option<Vec<Undone>>>);

impl ShutdownReport {
    pub fn begin(&self) {
        self.0.lock().get_or_insert_default();
    }

    pub fn has_begun(&self) -> bool {
        self.0.lock().is_some()
    }

    pub fn add(&self, kind: UndoneKind, cause: &str, ids: &[ActorId]) {
        self.add_count(kind, cause, ids, ids.len() as u64);
    }

    /// For work that cannot all be named.
    pub fn add_count(&self, kind: UndoneKind, cause: &str, ids: &[ActorId], count: u64) {
        let (cause, mut report) = (shorten(cause), self.0.lock());
        let Some(all) = report.as_mut().filter(|_| count > 0) else { return };
        let find = |all: &[Undone], cause: &str| {
            all.iter().position(|undone| undone.kind == kind && undone.cause == cause)
        };
        let has_room = all.iter().filter(|undone| undone.kind == kind).count() < MAX_CAUSES;
        let cause = if has_room || find(all, &cause).is_some() { &cause } else { OTHER_CAUSES };
        let at = find(all, cause).unwrap_or_else(|| {
            all.push(Undone { kind, cause: cause.into(), count: 0, ids: Vec::new() });
            all.len() - 1
        });
        let undone = &mut all[at];
        undone.count += count;
        undone.ids.extend(ids.iter().take(MAX_IDS - undone.ids.len()));
    }

    /// `stuck` are the actors that had not stopped, and `jobs` the blocking jobs that had not ended.
    pub fn conclude(&self, stuck: Vec<ActorId>, jobs: u64) -> Result<(), ShutdownError> {
        self.add_count(UndoneKind::BlockingJobs, GAVE_UP, &[], jobs);
        if self.0.lock().as_ref().is_none_or(Vec::is_empty) {
            return if stuck.is_empty() { Ok(()) } else { Err(ShutdownError::Deadline(stuck)) };
        }
        self.add(UndoneKind::NotStopped, GAVE_UP, &stuck);
        Err(ShutdownError::Incomplete(self.0.lock().clone().unwrap_or_default()))
    }
}
