//! The runtimes under the libraries. They have no I/O or timer driver, unless the library needs one.

use crate::libraries::Library;
use kit::cores;
use std::pin::Pin;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

pub type Job = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone, Copy)]
pub enum Layout {
    /// This many current-thread runtimes, each on a core of its own.
    Pinned(usize),
    /// One work-stealing runtime with this many threads.
    Stealing(usize),
}

/// They run until the process ends.
pub struct Threads(Vec<mpsc::UnboundedSender<Job>>);

impl Threads {
    pub fn start<L: Library>(layout: Layout) -> Self {
        let start = |core: Option<usize>, runtime: Runtime| {
            let (jobs, inbox) = mpsc::unbounded_channel();
            std::thread::spawn(move || {
                core.into_iter().for_each(cores::pin);
                L::serve(runtime, inbox);
            });
            jobs
        };
        let build = |builder: &mut Builder| {
            if L::NEEDS_DRIVERS { builder.enable_all() } else { builder }.build().unwrap()
        };
        let pinned = |core| start(Some(core), build(&mut Builder::new_current_thread()));
        Self(match layout {
            Layout::Pinned(threads) => (0..threads).map(pinned).collect(),
            Layout::Stealing(threads) => {
                vec![start(None, build(Builder::new_multi_thread().worker_threads(threads)))]
            }
        })
    }

    pub fn runtimes(&self) -> usize {
        self.0.len()
    }

    /// Runs `job` as a task of one runtime, and waits for it.
    pub fn run<T: Send + 'static>(
        &self,
        runtime: usize,
        job: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (done, result) = oneshot::channel();
        let job = Box::pin(async { drop(done.send(job.await)) });
        assert!(self.0[runtime].send(job).is_ok());
        result.blocking_recv().expect("the job ends")
    }
}
