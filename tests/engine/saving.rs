//! A shutdown saves every actor, or says what it left.

use crate::support::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, RwLock, mpsc};
use waypost::{Actor, Config, Context, HookResult};

/// Its saves wait while the lock is held for writing.
#[derive(Default)]
struct Database {
    lock: RwLock<()>,
    asked: AtomicU64,
    saved: AtomicU64,
}

struct Saver(Arc<Database>);

impl Actor for Saver {
    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let database = self.0.clone();
        let save = ctx.blocking(move || {
            let _ready = database.lock.read();
            database.saved.fetch_add(1, Relaxed);
        });
        self.0.asked.fetch_add(1, Relaxed);
        Ok(save.await?)
    }
}

#[test]
fn more_actors_than_the_blocking_queue_holds_are_all_saved_under_default_settings() {
    const ACTORS: u64 = 100_000;
    assert!(ACTORS as usize > Config::default().blocking_queue);
    let (engine, database) = (Engine::builder().start().unwrap(), Arc::<Database>::default());
    let spawn = |id| {
        engine.spawn(id, {
            let database = database.clone();
            || Saver(database)
        })
    };
    let spawns: Vec<_> = (0..ACTORS).map(spawn).collect();
    spawns.into_iter().for_each(|spawn| _ = spawn.wait().unwrap());
    let slow = database.lock.write();
    let shutdown = std::thread::spawn(|| engine.shutdown());
    until(|| database.asked.load(Relaxed) == ACTORS);
    drop(slow);
    assert_eq!((shutdown.join().unwrap(), database.saved.load(Relaxed)), (Ok(()), ACTORS));
}

struct Idler(Arc<Database>);

impl Actor for Idler {
    fn idle_timeout(&self) -> Option<Duration> {
        Some(secs(1))
    }

    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let database = self.0.clone();
        Ok(ctx.blocking(move || _ = database.saved.fetch_add(1, Relaxed)).await?)
    }
}

#[test]
fn a_wave_of_idle_stops_leaves_room_for_other_jobs() {
    let mut sim = Sim::of(settings(1, |config| config.blocking_queue = 64));
    let database = Arc::<Database>::default();
    for id in 0..200 {
        let database = database.clone();
        sim.ok(sim.handle().spawn(id, || Idler(database)));
    }
    sim.advance(secs(1));
    for _ in 0..100 {
        sim.fire_alarms(0);
        sim.run(0, 64);
    }
    let job = sim.handle().blocking(|| 7);
    assert_eq!((sim.get(job), database.saved.load(Relaxed)), (Ok(7), 200));
}

#[test]
fn no_limit_refuses_a_hooks_job_and_its_deadline_begins_when_it_runs() {
    let mut sim =
        Sim::of(settings(1, |config| (config.blocking_queue, config.max_calls) = (1, 12)));
    let database = Arc::<Database>::default();
    let actors = (0..10).map(|id| {
        let database = database.clone();
        sim.ok(sim.handle().spawn(id, || Saver(database)))
    });
    let stops: Vec<_> =
        actors.collect::<Vec<_>>().iter().map(|a| a.stop().timeout(secs(999))).collect();
    for _ in 0..100 {
        sim.take_commands(0, 64);
        sim.run(0, 64);
        sim.advance(secs(1));
        sim.fire_alarms(0);
    }
    assert_eq!((database.asked.load(Relaxed), database.saved.load(Relaxed)), (10, 0));
    stops.into_iter().for_each(|stop| sim.ok(stop));
    assert_eq!(database.saved.load(Relaxed), 10);
}

#[test]
fn failed_hooks_are_counted_and_some_are_named() {
    let engine = engine(2);
    for id in 0..300 {
        let probe = Probe { failing_saves: (id >= 50).into(), ..Probe::default() };
        engine.spawn(id, || probe).wait().unwrap();
    }
    let error = engine.shutdown().unwrap_err();
    let text = error.to_string();
    assert!(text.contains("250 `stopped` hooks failed (ids ") && text.ends_with("cannot save"));
    let [(UndoneKind::HookFailed, 250, ids)] = &undone(Err(error))[..] else { panic!("{text}") };
    assert!(ids.len() == 100 && ids.iter().all(|id| id.get() >= 50), "{ids:?}");
}

#[test]
fn a_stop_whose_hook_fails_says_so_and_frees_the_id() {
    let mut sim = Sim::new(1);
    let (actor, _) = sim.start(1, 0, Probe { failing_saves: 1, ..Probe::default() });
    let failed = Error::HandlerFailed("its `stopped` hook failed: cannot save".into());
    assert_eq!(sim.get(actor.stop()), Err(failed));
    assert_eq!((sim.sizes().directory, sim.finish()), (0, Ok(())));
}

#[test]
fn every_accepted_job_runs_before_the_shutdown_ends() {
    let engine = patient(1, |config| config.blocking_threads = 1).start().unwrap();
    let (database, handle) = (Arc::<Database>::default(), engine.handle());
    let slow = database.lock.write();
    for database in std::iter::repeat_n(database.clone(), 100) {
        engine.blocking(move || {
            database.lock.read().map(|_| database.saved.fetch_add(1, Relaxed)).ok()
        });
    }
    engine.stats().unwrap();
    let shutdown = std::thread::spawn(|| engine.shutdown());
    until(|| handle.group(1).broadcast(0u64).wait().is_err());
    drop(slow);
    assert_eq!((shutdown.join().unwrap(), database.saved.load(Relaxed)), (Ok(()), 100));
}

#[test]
fn jobs_that_outlast_a_set_limit_are_counted() {
    let change = |c: &mut Config| (c.blocking_threads, c.shutdown_timeout) = (1, ms(50));
    let (engine, (_release, released)) =
        (patient(1, change).start().unwrap(), mpsc::channel::<()>());
    let _jobs = (engine.blocking(move || released.recv()), engine.blocking(|| ()));
    engine.stats().unwrap();
    assert_eq!(undone(engine.shutdown()), [(UndoneKind::BlockingJobs, 2, vec![])]);
}

#[test]
fn a_shutdown_is_unhealthy_and_a_hurry_ends_its_wait_for_clients_and_replies() {
    let change = |c: &mut Config| (c.linger, c.shutdown_timeout) = (10 * PATIENCE, 20 * PATIENCE);
    let (engine, events) = (patient(1, change).start().unwrap(), Events::default());
    let probe = Probe::writing(&events);
    let (handle, owed) = (engine.handle(), engine.spawn(1, || probe).wait().unwrap().call(Promise));
    let _client = Client::login(listen(&engine), 1);
    assert_eq!(handle.snapshot().wait().unwrap().health(), Ok(()));
    let shutdown = std::thread::spawn(|| engine.shutdown());
    until(|| {
        handle.snapshot().wait().unwrap().health() == Err("the engine is shutting down".into())
    });
    handle.hurry_shutdown();
    until(|| shutdown.is_finished());
    assert_eq!(shutdown.join().unwrap(), Ok(()));
    assert_eq!(events.take().pop(), Some(Event::Stopped(StopReason::Shutdown)));
    assert!(matches!(owed.wait(), Err(Error::HandlerFailed(_))));
}
