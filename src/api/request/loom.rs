//! Loom models of an answer on its way to another thread. A lost wake shows as a deadlock.

use super::{AnswerSender, AnswerSlot};
use crate::Error;
use loom::sync::Notify;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

struct Waiter(Notify);

impl Wake for Waiter {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

fn waiter_hears(error: Error, fly: fn(AnswerSender)) {
    loom::model(move || {
        let ((slot, sender), waiter) = (AnswerSlot::new(None), Arc::new(Waiter(Notify::new())));
        loom::thread::spawn(move || fly(sender));
        loop {
            match slot.poll(&Waker::from(waiter.clone())) {
                Poll::Ready(answer) => break assert_eq!(answer.err().as_ref(), Some(&error)),
                Poll::Pending => waiter.0.wait(),
            }
        }
    });
}

#[test]
fn an_answer_wakes_its_waiter() {
    waiter_hears(Error::Timeout, |sender| sender.fill(Err(Error::Timeout)));
}

#[test]
fn a_dropped_sender_wakes_its_waiter() {
    waiter_hears(Error::ShuttingDown, drop);
}
