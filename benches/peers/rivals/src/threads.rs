//! The runtimes under the libraries. They have no I/O or timer driver, which no workload here needs.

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
        let pinned = |core| start(Some(core), Builder::new_current_thread().build().unwrap());
        Self(match layout {
            Layout::Pinned(threads) => (0..threads).map(pinned).collect(),
            Layout::Stealing(threads) => {
                let runtime = Builder::new_multi_thread().worker_threads(threads).build();
                vec![start(None, runtime.unwrap())]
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
