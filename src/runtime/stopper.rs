//! The thread that shuts an engine down, when its owner asks or a shard dies. So a shutdown needs
//! nothing of the thread that wants it.

use super::owned_thread::{OwnedThread, spawn};
use super::threads::{DeathHook, Threads};
use crate::ShutdownError;
use crossbeam::channel::{Sender, bounded, unbounded};
use futures_channel::oneshot;
use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;

#[derive(PartialEq)]
enum Cause {
    Owner,
    Death,
}

pub struct Stopper {
    causes: Sender<Cause>,
    stopping: StopHandle,
}

pub struct StopHandle {
    thread: JoinHandle<()>,
    result: oneshot::Receiver<Result<(), ShutdownError>>,
}

impl Stopper {
    /// It starts before the shards, so that nothing can fail once they need stopping. Send it the
    /// threads afterwards.
    pub fn start(monitor: OwnedThread) -> io::Result<(Self, Sender<Threads>)> {
        let ((causes, heard), (handover, handed)) = (unbounded(), bounded::<Threads>(1));
        let (report, result) = oneshot::channel();
        let stop = move || {
            let Ok(threads) = handed.recv() else { return };
            let cause = heard.recv();
            let result = threads.stop();
            if cause == Ok(Cause::Death) {
                // Snapshots go on telling of the death for as long as the owner keeps the engine.
                heard.iter().find(|cause| *cause == Cause::Owner);
            }
            drop(monitor);
            report.send(result).ok();
        };
        let thread = spawn("stopper", stop)?;
        Ok((Self { causes, stopping: StopHandle { thread, result } }, handover))
    }

    /// What a shard that dies must call. It begins the shutdown, and then tells the user's `hook`.
    pub fn on_death(&self, hook: Option<DeathHook>) -> DeathHook {
        let causes = self.causes.clone();
        Arc::new(move |shard, cause| {
            causes.send(Cause::Death).ok();
            hook.iter().for_each(|hook| hook(shard, cause));
        })
    }

    pub fn stop(self) -> StopHandle {
        self.causes.send(Cause::Owner).ok();
        self.stopping
    }
}

impl StopHandle {
    pub async fn result(self) -> Result<(), ShutdownError> {
        self.result.await.expect("the shutdown panicked")
    }

    /// Also waits for the thread itself to end.
    pub fn join(self) -> Result<(), ShutdownError> {
        self.thread.join().ok();
        pollster::block_on(self.result).expect("the shutdown panicked")
    }
}
