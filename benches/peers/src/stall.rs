//! The longest that a call waits while its shard's tables grow.
//!
//! The machine stalls too, at random. A table's stall comes at the same size in every run, so each
//! stretch of the growth counts with the least of several runs.

use crate::actors::{Step, batches, census, populate, post};
use crate::rig::Rig;
use kit::far_side::{self, FarSide};
use kit::{Entry, Reading, Trial, cores};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Instant;
use waypost::Pending;

const RUNS: usize = 4;
const STRETCHES: usize = 128;

pub fn entry() -> Entry {
    Entry::new("stall", "waypost", "defaults", measure)
}

fn measure(trial: &Trial) -> Reading {
    if trial.far_side {
        far_side::serve(|_| serde_json::to_string(&grow(trial.size as u32)).unwrap());
    }
    let run = |_| serde_json::from_str(&FarSide::start().ask::<String>("grow")).unwrap();
    let runs: [Vec<u64>; RUNS] = std::array::from_fn(run);
    let recurring = (0..STRETCHES).filter_map(|at| runs.iter().map(|run| run[at]).min()).max();
    let any = runs.iter().flatten().max();
    Reading::new(recurring.unwrap() as f64).and("any_ns", *any.unwrap() as f64)
}

/// The longest call that was open in each stretch, in nanoseconds.
fn grow(actors: u32) -> Vec<u64> {
    static STRETCH: AtomicUsize = AtomicUsize::new(0);
    let rig = Rig::new(1);
    let engine = rig.engine.handle();
    cores::pin(1);
    rig.run(populate(engine, actors..actors + 1, None));
    let mut growth = rig.begin(async move {
        for batch in batches(0..actors) {
            STRETCH.store(batch.start as usize * STRETCHES / actors as usize, Relaxed);
            populate(engine, batch.clone(), None).await;
            assert_eq!(census(engine, batch).await, 0);
        }
    });
    let (bystander, mut calls, mut longest) = (post(engine, actors), 0, vec![0; STRETCHES]);
    // The bystander's caller spins, so that no wake-up of its own is counted.
    while ready(&mut growth).is_none() {
        let (sent, first, mut call) =
            (Instant::now(), STRETCH.load(Relaxed), bystander.call(Step(calls)));
        calls += 1;
        let seen = std::iter::repeat_with(|| ready(&mut call)).flatten().next();
        let took = sent.elapsed().as_nanos() as u64;
        longest[first..=STRETCH.load(Relaxed)].iter_mut().for_each(|most| *most = took.max(*most));
        assert_eq!(seen, Some(calls as u32));
    }
    // With the bystander and the driver.
    assert_eq!(rig.engine.stats().unwrap().tables.actors, u64::from(actors) + 2);
    longest
}

fn ready<T: Send + 'static>(pending: &mut Pending<T>) -> Option<T> {
    match Pin::new(pending).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result.unwrap()),
        Poll::Pending => None,
    }
}
