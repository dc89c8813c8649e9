//! Blocking work goes off the shard, and its result comes back.

use crate::support::*;
use std::sync::{Arc, Barrier, mpsc};

#[test]
fn a_job_blocks_neither_the_shard_nor_a_move() {
    let engine = engine(2);
    let actor = spawn(&engine, 1, 0);
    let (finish, finished) = mpsc::channel();
    let job = actor.call(run(|_, ctx| ctx.blocking(move || finished.recv().unwrap())));
    let job = job.wait().unwrap();
    actor.migrate(Place::shard(1)).wait().unwrap();
    let result = actor.call(task(async |_, _| job.await));
    finish.send(7).unwrap();
    assert_eq!(result.wait(), Ok(Ok(7)));
}

#[test]
fn jobs_run_side_by_side() {
    let engine = engine(1);
    let barrier = Arc::new(Barrier::new(8));
    let jobs = [(); 8].map(|()| {
        let barrier = barrier.clone();
        engine.blocking(move || u32::from(barrier.wait().is_leader()))
    });
    assert_eq!(jobs.map(|job| job.wait().unwrap()).iter().sum::<u32>(), 1);
}

#[test]
fn a_job_that_panics_fails_alone() {
    let engine = patient(1, |config| config.blocking_threads = 1).start().unwrap();
    let failed = engine.blocking::<()>(|| panic!("boom"));
    assert_eq!(failed.wait(), Err(Error::HandlerFailed("boom".into())));
    assert_eq!(engine.blocking(|| 7).wait(), Ok(7));
}

#[test]
fn a_job_may_wait_for_an_actor() {
    let engine = engine(1);
    let actor = spawn(&engine, 1, 0);
    assert_eq!(engine.blocking(move || actor.call(Note(0)).wait()).wait(), Ok(Ok(1)));
}

#[test]
fn the_queue_of_jobs_is_bounded_for_a_burst_from_outside() {
    let mut sim = Sim::of(settings(1, |config| config.blocking_queue = 2));
    let jobs = [0, 1, 2].map(|n| sim.handle().blocking(move || n));
    sim.take_commands(0, 3);
    let full = Err(Error::Overloaded("blocking_queue"));
    assert_eq!(jobs.map(|job| sim.get(job)), [Ok(0), Ok(1), full]);
}
