//! The steps of TLS handshakes that wait for a thread.
//!
//! In the order of arrival, a crowd's last steps would wait behind all its first ones. If those took longer
//! than `handshake_timeout`, every signature would be made and no client would get in.

use super::Job;
use crate::protocol::Time;
use crossbeam::channel::Sender;
use crossbeam::queue::SegQueue;
use std::sync::Arc;

/// The sessions' own limits are reached first, unless clients leave as fast as they come.
const MAX_WAITING: usize = 1 << 18;

/// Gets false if it is to be turned away.
type WaitingStep = Box<dyn FnOnce(bool) + Send>;

pub struct HandshakeQueue {
    /// Has one job for each step, which takes whichever is most urgent by then.
    threads: Sender<Job>,
    steps: Arc<WaitingSteps>,
}

#[derive(Default)]
struct WaitingSteps {
    /// Each with the time from which it could no longer end its handshake.
    first: SegQueue<(Time, WaitingStep)>,
    later: SegQueue<WaitingStep>,
}

impl HandshakeQueue {
    pub fn new(threads: Sender<Job>) -> Self {
        Self { threads, steps: Arc::default() }
    }

    /// Only a step that begins a handshake has `too_late`. Returns false if too many wait.
    pub fn submit(
        &self,
        step: WaitingStep,
        too_late: Option<Time>,
        now: impl FnOnce() -> Time + Send + 'static,
    ) -> bool {
        if self.threads.len() >= MAX_WAITING {
            return false;
        }
        match too_late {
            Some(time) => self.steps.first.push((time, step)),
            None => self.steps.later.push(step),
        }
        let steps = self.steps.clone();
        let run_one = move || {
            // Another thread may take the step that this one has not yet looked for, and leave one behind it.
            let next = || steps.later.pop().map(|it| (Time::MAX, it)).or_else(|| steps.first.pop());
            let (too_late, step) =
                std::iter::repeat_with(next).flatten().next().expect("it is endless");
            step(now() < too_late);
        };
        self.threads.send(Some(Box::new(run_one))).is_ok()
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;
    use crossbeam::channel::unbounded;

    #[test]
    fn handshakes_that_have_begun_go_first_and_one_that_cannot_end_in_time_is_not_begun() {
        let ((threads, jobs), (tell, told)) = (unbounded(), unbounded());
        let queue = HandshakeQueue::new(threads);
        for (name, too_late) in [("stale", Some(5)), ("fresh", Some(6)), ("begun", None)] {
            let tell = tell.clone();
            assert!(queue.submit(
                Box::new(move |runs| tell.send((name, runs)).unwrap()),
                too_late,
                || 5
            ));
        }
        jobs.try_iter().flatten().for_each(|job| job());
        assert!(told.try_iter().eq([("begun", true), ("stale", false), ("fresh", true)]));
    }
}
