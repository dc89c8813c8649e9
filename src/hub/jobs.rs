//! The queue of blocking jobs, and how many of them have ended.

use crossbeam::channel::Sender;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Blocking work. `None` tells the workers to end.
pub type Job = Option<Box<dyn FnOnce() + Send>>;

pub struct Jobs {
    queue: Sender<Job>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    unfinished: AtomicU64,
    awaited: AtomicU64,
}

impl Jobs {
    pub fn new(queue: Sender<Job>) -> Self {
        Self { queue, counts: Arc::default() }
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    /// `job` gives the step that tells of its end, which comes after it has been counted. The end of
    /// an `awaited` one is progress for a shutdown.
    pub fn submit<F: FnOnce()>(&self, job: impl FnOnce() -> F + Send + 'static, awaited: bool) {
        let counts = self.counts.clone();
        counts.unfinished.fetch_add(1, Relaxed);
        let run = move || {
            let tell = job();
            counts.awaited.fetch_add(awaited.into(), Relaxed);
            counts.unfinished.fetch_sub(1, Relaxed);
            tell();
        };
        // If the workers have gone, dropping the job ends its call.
        self.queue.send(Some(Box::new(run))).ok();
    }

    pub fn unfinished(&self) -> u64 {
        self.counts.unfinished.load(Relaxed)
    }

    pub fn awaited(&self) -> u64 {
        self.counts.awaited.load(Relaxed)
    }
}
