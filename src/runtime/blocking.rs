//! The threads that run blocking jobs, or TLS handshakes.
//!
//! A worker is started by another worker, never by a shard, whose pinning it would inherit.

use crate::hub::Job;
use crossbeam::channel::{Receiver, Sender};
use parking_lot::Mutex;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

#[derive(Default)]
struct PoolThreads {
    threads: Vec<JoinHandle<()>>,
    idle: usize,
}

#[derive(Clone)]
struct PoolThread {
    jobs: (Sender<Job>, Receiver<Job>),
    all: Arc<Mutex<PoolThreads>>,
    name: &'static str,
    max_threads: usize,
    /// Each thread calls it first.
    setup: fn(),
    /// Disconnects when the last worker ends.
    _alive: Sender<()>,
}

pub struct Pool {
    pub jobs: Sender<Job>,
    all: Arc<Mutex<PoolThreads>>,
    alive: Receiver<()>,
}

impl Pool {
    pub fn start(name: &'static str, max_threads: usize, setup: fn()) -> io::Result<Self> {
        let (jobs, all) = (crossbeam::channel::unbounded(), Arc::<Mutex<PoolThreads>>::default());
        let (_alive, alive) = crossbeam::channel::bounded(0);
        let pool = Self { jobs: jobs.0.clone(), all: all.clone(), alive };
        PoolThread { jobs, all, name, max_threads, setup, _alive }.spawn(&mut pool.all.lock())?;
        Ok(pool)
    }

    /// Lets the queued jobs finish. The channel disconnects when they have.
    pub fn close(&self) -> &Receiver<()> {
        self.jobs.send(None).ok();
        &self.alive
    }

    pub fn join(&self) {
        let threads = std::mem::take(&mut self.all.lock().threads);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.jobs.send(None).ok();
    }
}

impl PoolThread {
    fn spawn(self, all: &mut PoolThreads) -> io::Result<()> {
        all.threads.push(super::owned_thread::spawn(self.name, || self.work())?);
        all.idle += 1;
        Ok(())
    }

    fn work(self) {
        super::panics::limit_on_this_thread();
        (self.setup)();
        while let Ok(Some(job)) = self.jobs.1.recv() {
            let mut all = self.all.lock();
            all.idle -= 1;
            if all.idle == 0
                && all.threads.len() < self.max_threads
                && let Err(error) = self.clone().spawn(&mut all)
            {
                tracing::warn!(%error, "cannot start another {} thread", self.name);
            }
            drop(all);
            job();
            self.all.lock().idle += 1;
        }
        // Passes the stop on to the next worker.
        self.jobs.0.send(None).ok();
    }
}
