//! The longest that a call waits while its shard's tables grow.

use crate::actors::{Step, batches, census, populate, post};
use crate::rig::Rig;
use kit::{Entry, Reading, Trial, cores};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use waypost::Pending;

pub fn entry() -> Entry {
    Entry::new("stall", "waypost", "defaults", measure)
}

fn measure(trial: &Trial) -> Reading {
    let (rig, actors) = (Rig::new(1), trial.size as u32);
    let engine = rig.engine.handle();
    cores::pin(1);
    rig.run(populate(engine, actors..actors + 1, None));
    let (bystander, mut calls) = (post(engine, actors), 0);
    // The bystander's caller spins, so that no wake-up of its own is counted.
    let mut longest_call = |done: &mut dyn FnMut() -> bool| {
        let mut longest = Duration::ZERO;
        while !done() {
            let (sent, mut call) = (Instant::now(), bystander.call(Step(calls)));
            calls += 1;
            let seen = std::iter::repeat_with(|| ready(&mut call)).flatten().next();
            longest = longest.max(sent.elapsed());
            assert_eq!(seen, Some(calls as u32));
        }
        longest.as_nanos() as f64
    };

    let began = Instant::now();
    let mut growth = rig.begin(async move {
        for batch in batches(0..actors) {
            populate(engine, batch.clone(), None).await;
            assert_eq!(census(engine, batch).await, 0);
        }
    });
    let growing = longest_call(&mut || ready(&mut growth).is_some());
    let until = Instant::now() + began.elapsed();
    let quiet = longest_call(&mut || Instant::now() >= until);
    // With the bystander and the driver.
    assert_eq!(rig.engine.stats().unwrap().tables.actors, trial.size + 2);
    Reading::new(growing).and("quiet_ns", quiet)
}

fn ready<T: Send + 'static>(pending: &mut Pending<T>) -> Option<T> {
    match Pin::new(pending).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result.unwrap()),
        Poll::Pending => None,
    }
}
