//! Loom models of the code that threads share. A lost wake shows as a deadlock.

mod credits;
mod inbox;
mod parker;
mod task_waker;

use super::{Clock, Hub, Parker};
use loom::sync::Notify;
use std::sync::Arc;

/// Stands in for a shard's `poll`: a wake ends the present sleep, or else the next one.
pub struct Bed(Arc<Notify>);

impl Bed {
    pub fn new() -> (Self, Parker) {
        let notify = Arc::new(Notify::new());
        (Self(notify.clone()), Parker::new(move || notify.notify()))
    }

    /// The steps of a worker that has found nothing to do.
    pub fn park(&self, parker: &Parker, has_work: impl FnOnce() -> bool) {
        if parker.prepare_to_sleep(has_work) {
            self.0.wait();
        }
        parker.woken();
    }
}

pub fn hub<const SHARDS: usize>() -> (Arc<Hub>, [Bed; SHARDS]) {
    let setup = crate::Engine::builder().shards(SHARDS).into_setup(0).unwrap();
    let mut parkers = Vec::new();
    let beds = std::array::from_fn(|_| {
        let (bed, parker) = Bed::new();
        parkers.push(parker);
        bed
    });
    let clock = Clock::start();
    (Hub::new(setup, clock, parkers, crossbeam::channel::unbounded().0), beds)
}

/// Explores the schedules with at most this many preemptions, where all would take too long.
pub fn bounded(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    let model = Arc::new(model);
    builder.check(move || {
        let model = model.clone();
        spawn(move || model())
    });
}

/// Loom's own stacks are too small to build a shard on.
pub fn spawn(thread: impl FnOnce() + Send + 'static) {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(thread).unwrap();
}
