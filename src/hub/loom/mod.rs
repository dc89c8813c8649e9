//! Loom models of the code that threads share. A lost wake shows as a deadlock.

mod bell;
mod credits;
mod inbox;
mod task_waker;

use super::{Bell, Clock, Hub};
use loom::sync::Notify;
use std::sync::Arc;

/// Stands in for a shard's `poll`: a wake ends the present sleep, or else the next one.
pub struct Bed(Arc<Notify>);

impl Bed {
    pub fn new() -> (Self, Bell) {
        let notify = Arc::new(Notify::new());
        (Self(notify.clone()), Bell::new(move || notify.notify()))
    }

    /// The steps of a worker that has found nothing to do.
    pub fn park(&self, bell: &Bell, has_work: impl FnOnce() -> bool) {
        if bell.prepare_to_sleep(has_work) {
            self.0.wait();
        }
        bell.woken();
    }
}

pub fn hub<const SHARDS: usize>() -> (Arc<Hub>, [Bed; SHARDS]) {
    let setup = crate::Engine::builder().shards(SHARDS).into_setup(0).unwrap();
    let mut bells = Vec::new();
    let beds = std::array::from_fn(|_| {
        let (bed, bell) = Bed::new();
        bells.push(bell);
        bed
    });
    let clock = Clock::Real(std::time::Instant::now());
    (Hub::new(setup, clock, bells, crossbeam::channel::unbounded().0), beds)
}

/// Explores the schedules with at most this many preemptions, where all would take too long.
pub fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(model);
}
