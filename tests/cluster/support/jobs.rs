//! Runs a test's own code inside a probe on any node. The nodes share a process, so the code stays
//! in a table and only its number crosses.

use super::{PATIENCE, Probe, portable};
use std::sync::{Mutex, mpsc};
use tokio::sync::oneshot;
use waypost::{Addr, AsyncHandler, Context, Handler, Pending};

type Job = Box<dyn FnOnce(&mut Probe, &mut Context<Probe>) + Send>;

static JOBS: Shelf<Job> = Shelf(Mutex::new(Vec::new()));
static HOLDS: Shelf<(mpsc::Sender<()>, oneshot::Receiver<()>)> = Shelf(Mutex::new(Vec::new()));

struct Shelf<T>(Mutex<Vec<Option<T>>>);

impl<T> Shelf<T> {
    fn put(&self, item: T) -> usize {
        let mut items = self.0.lock().unwrap();
        items.push(Some(item));
        items.len() - 1
    }

    fn take(&self, number: usize) -> T {
        let item = self.0.lock().unwrap()[number].take();
        item.expect("a message is handled once")
    }
}

portable! {
    RunJob(usize) -> ();
    Hold(usize) -> ();
}

impl Handler<RunJob> for Probe {
    fn handle(&mut self, RunJob(number): RunJob, ctx: &mut Context<Self>) {
        JOBS.take(number)(self, ctx);
    }
}

impl AsyncHandler<Hold> for Probe {
    async fn handle(&mut self, Hold(number): Hold, _: &mut Context<Self>) {
        let (enter, released) = HOLDS.take(number);
        enter.send(()).unwrap();
        released.await.ok();
    }
}

pub fn run_job(job: impl FnOnce(&mut Probe, &mut Context<Probe>) + Send + 'static) -> RunJob {
    RunJob(JOBS.put(Box::new(job)))
}

#[track_caller]
pub fn inside<T: Send + 'static>(
    actor: Addr<Probe>,
    job: impl FnOnce(&mut Probe, &mut Context<Probe>) -> T + Send + 'static,
) -> T {
    let (give, result) = mpsc::channel();
    actor.call(run_job(move |probe, ctx| give.send(job(probe, ctx)).unwrap())).wait().unwrap();
    result.recv().unwrap()
}

/// Like `inside`, and also waits for the request that the job makes.
#[track_caller]
pub fn request_inside(
    actor: Addr<Probe>,
    job: impl FnOnce(&mut Context<Probe>) -> Pending<()> + Send + 'static,
) {
    inside(actor, |_, ctx| job(ctx)).wait().unwrap();
}

#[track_caller]
pub fn notes(actor: Addr<Probe>) -> Vec<u64> {
    inside(actor, |probe, _| probe.notes.clone())
}

#[track_caller]
pub fn node_of(actor: Addr<Probe>) -> u32 {
    inside(actor, |_, ctx| ctx.node())
}

/// Suspends the actor in a handler until the result is dropped.
#[must_use]
pub fn hold(actor: Addr<Probe>) -> impl Sized {
    let ((enter, entered), (release, released)) = (mpsc::channel(), oneshot::channel());
    actor.send(Hold(HOLDS.put((enter, released))));
    entered.recv_timeout(PATIENCE).unwrap();
    release
}
