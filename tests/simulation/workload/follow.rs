//! The ways to take a request's result: await it, `then`, hand it to the outside thread, or drop it.

use super::actions::Agent;
use super::stage;
use crate::checks::{self, Request};
use crate::dice::{below, delay, one_in};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use waypost::{Error, Pending};

pub type Wait = Pin<Box<dyn Future<Output = ()>>>;

/// A future on the outside thread. It is polled only when woken, so a lost wake is a hang.
pub struct Task(Wait, Arc<Woken>);

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Returns false if no task had been woken.
pub fn poll_outside() -> bool {
    let is_woken = |task: &mut Task| task.1.0.swap(false, Relaxed);
    let woken: Vec<_> = stage(|stage| stage.outside.extract_if(.., is_woken).collect());
    let progress = !woken.is_empty();
    for mut task in woken {
        let waker = Waker::from(task.1.clone());
        if task.0.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            stage(|stage| stage.outside.push(task));
        }
    }
    progress
}

impl Agent {
    /// Has `check` see the result. Returns the wait, if the agent is to await it.
    pub(super) fn follow<T: Send + 'static>(
        self,
        mut request: Request,
        mut pending: Pending<T>,
        check: impl FnOnce(Result<T, Error>) + Send + 'static,
    ) -> Option<Wait> {
        if super::fuel() > 0 && one_in(12) {
            trace!("#{} is dropped", request.stamp);
            return None;
        } else if super::fuel() > 0 && one_in(10) {
            let timeout = delay();
            (request.timeout, pending) = (Some(timeout), pending.timeout(timeout));
        }
        let awaited = self.can_await && !one_in(4);
        checks::with(|ledger| ledger.expect_answer(request, awaited));
        let conclude = move |result: Result<T, Error>| {
            checks::with(|ledger| ledger.answered(request, result.as_ref().err()));
            check(result);
        };
        if awaited {
            trace!("#{} is awaited", request.stamp);
            return Some(Box::pin(async { conclude(pending.await) }));
        }
        match below(2) {
            0 => pending.then(|result| {
                conclude(result);
                if one_in(4) {
                    Agent::callback().act(None);
                }
            }),
            _ => {
                let wait = Box::pin(async { conclude(pending.await) });
                stage(|stage| stage.outside.push(Task(wait, Arc::new(Woken(true.into())))));
            }
        }
        None
    }
}
