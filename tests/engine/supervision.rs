//! Hooks, and what each policy does after a panic.

use crate::support::*;
use waypost::{OnPanic, Restart};

fn restarting() -> OnPanic<Probe> {
    let fresh = |old: &Probe| Probe { policy: old.policy, ..Probe::writing(&old.events) };
    OnPanic::Restart(Restart::new(fresh).limit(2, secs(10)).backoff(ms(10)))
}

fn failed<T>() -> Result<T, Error> {
    Err(Error::HandlerFailed("boom".into()))
}

#[test]
fn a_panic_between_good_requests_fails_only_its_own_call() {
    let engine = engine(2);
    let actor = spawn(&engine, 1, 1);
    let suspended = task::<()>(async |_, ctx| {
        ctx.sleep(ms(1)).await;
        panic!("boom");
    });
    let (first, plain, second) = (actor.call(Note(0)), actor.call(boom()), actor.call(Note(0)));
    let (later, third) = (actor.call(suspended), actor.call(Note(0)));
    assert_eq!([first, second, third].map(|call| call.wait()), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!([plain.wait(), later.wait()], [failed(), failed()]);
    assert_eq!(engine.stats().unwrap().counters.panics, 2);
}

#[test]
fn a_restart_replaces_the_state_and_keeps_the_mailbox_but_not_the_timers() {
    let mut sim = Sim::new(2);
    let (actor, events) = sim.start(1, 0, Probe { policy: Some(restarting), ..Probe::default() });
    actor.send(run(|_, ctx| ctx.after(ms(50), Note(9))));
    actor.send(Note(1));
    let (panicked, next) = (actor.call(boom()), actor.call(Note(2)));
    assert_eq!((sim.get(panicked), sim.wait(next), sim.now()), (failed(), Ok(1), ms(10)));
    sim.pass(secs(1));
    assert_eq!(events.take(), [Event::Noted(1), Event::Started, Event::Noted(2)]);
}

#[test]
fn restarts_back_off_and_run_out_across_moves_and_a_watcher_hears_once() {
    let mut sim = Sim::new(2);
    let (actor, _) = sim.start(1, 0, Probe { policy: Some(restarting), ..Probe::default() });
    let (watcher, heard) = sim.start(2, 1, Probe::default());
    sim.ok(watcher.call(run(move |_, ctx| ctx.watch(actor).unwrap())));
    for (shard, time) in [(1, 10), (0, 30)] {
        actor.send(boom());
        assert_eq!((sim.wait(actor.migrate(Place::shard(shard))), sim.now()), (Ok(()), ms(time)));
    }
    assert_eq!(heard.take(), []);
    assert_eq!(sim.get(actor.call(boom())), failed());
    sim.pass(secs(1));
    assert_eq!(heard.take(), [Event::Heard(1, StopReason::Panicked)]);
    assert_eq!(sim.counters().restarts, 2);
}

#[test]
fn the_count_of_restarts_starts_again_after_a_quiet_period() {
    let mut sim = Sim::new(1);
    let (actor, _) = sim.start(1, 0, Probe { policy: Some(restarting), ..Probe::default() });
    for _ in 0..5 {
        actor.send(boom());
        sim.pass(secs(11));
    }
    assert_eq!((sim.get(actor.call(Note(0))), sim.counters().restarts), (Ok(1), 5));
}

#[test]
fn the_stop_policy_runs_the_hook_and_fails_the_mailbox() {
    let mut sim = Sim::new(2);
    let probe = Probe { policy: Some(|| OnPanic::Stop), ..Probe::default() };
    let (actor, events) = sim.start(1, 0, probe);
    sim.shift(actor, 1);
    let (panicked, behind) = (actor.call(boom()), actor.call(Note(0)));
    assert_eq!((sim.get(panicked), sim.wait(behind)), (failed(), Err(Error::NotFound(1.into()))));
    assert_eq!(events.take(), [Event::Moved(1), Event::Stopped(StopReason::Panicked)]);
}

#[test]
fn a_failed_start_fails_the_spawn_and_its_mailbox_and_frees_the_id() {
    let mut sim = Sim::new(2);
    let (engine, events) = (sim.handle(), Events::default());
    let (loaded, loading) = tokio::sync::oneshot::channel();
    let probe = Probe { fails_to_load: true, loading: Some(loading), ..Probe::writing(&events) };
    let (spawned, waiting) = (engine.spawn(1, || probe), engine.addr::<Probe>(1).call(Note(0)));
    sim.settle();
    drop(loaded);
    let error = Error::StartFailed("cannot load".into());
    assert_eq!((sim.get(spawned), sim.get(waiting)), (Err(error.clone()), Err(error)));
    assert_eq!(events.take(), [Event::Started]);
    let panicking = engine.spawn::<Probe>(1, || panic!("boom"));
    assert_eq!(sim.get(panicking), Err(Error::StartFailed("boom".into())));
    assert_eq!(sim.get(engine.spawn(1, Probe::default)), Ok(engine.addr(1)));
}

#[test]
fn an_id_is_free_only_once_the_stopped_hook_has_ended() {
    let mut sim = Sim::new(2);
    let (saved, saving) = tokio::sync::oneshot::channel();
    let (actor, _) = sim.start(1, 0, Probe { saving: Some(saving), ..Probe::default() });
    let mut stopped = actor.stop();
    let again = sim.handle().spawn(1, Probe::default);
    assert_eq!((sim.get(again), peek(&mut stopped)), (Err(Error::AlreadyExists(actor.id())), None));
    drop(saved);
    assert_eq!(sim.get(stopped), Ok(()));
    assert_eq!(sim.get(sim.handle().spawn(1, Probe::default)), Ok(actor));
}
