//! What happens at a time happens at that time: no sooner, and no later.

use super::stage::*;
use std::time::Duration;
use waypost::simulation::Simulation;
use waypost::{OnPanic, Place, Restart};

/// Checks that nothing is logged until `wait` has passed, and then `line`.
#[track_caller]
fn expect_after(sim: &mut Simulation, wait: Duration, line: &str) {
    const MOMENT: Duration = Duration::from_micros(1);
    sim.pass(wait - MOMENT);
    assert_eq!(logged(), [""; 0], "too early");
    sim.pass(MOMENT);
    assert_eq!(logged(), [line]);
}

#[test]
fn a_missing_id_is_looked_up_again_with_doubling_waits() {
    let mut sim = simulate(|config| (config.retries, config.retry_backoff) = (3, MS));
    sim.handle().addr::<Extra>(1).send(Say(0));
    expect_after(&mut sim, (1 + 2 + 4) * MS, "dead: NotFound(ActorId(1))");
    assert_eq!(sim.counters().retries, 3);
}

#[test]
fn a_message_reaches_an_actor_that_is_spawned_between_lookups() {
    let mut sim = simulate(|config| config.retry_backoff = MS);
    sim.handle().addr::<Extra>(1).send(Say(7));
    sim.pass(2 * MS);
    spawn(&mut sim, 1, 0, Extra::default());
    expect_after(&mut sim, MS, "7");
}

#[test]
fn a_watch_of_a_missing_id_ends_at_once_and_starts_nothing() {
    let mut sim = start(builder(|_| ()).activate(2..=2, |_| Extra::default()));
    let watcher = spawn(&mut sim, 1, 0, Extra::default());
    within(&mut sim, watcher, |ctx| ctx.watch(2).unwrap());
    assert_eq!(logged(), ["2 has stopped: NotFound"]);
}

#[test]
fn a_shutdown_does_not_wait_for_a_missing_id() {
    let mut sim = simulate(|_| ());
    spawn(&mut sim, 1, 0, Extra { calls_when_stopped: Some(2), ..Extra::default() });
    for phase in 0..Simulation::SHUTDOWN_PHASES {
        let entered = sim.begin_shutdown_phase(phase).remove(0);
        assert_eq!(outcome(&mut sim, entered), Ok(()));
    }
    assert_eq!(logged(), ["Err(ShuttingDown)", "stopped: Shutdown"]);
}

#[test]
fn a_failed_activation_is_remembered_for_one_backoff() {
    let factory = |_| {
        log("made");
        fail_on_purpose();
        Extra::default()
    };
    let mut sim = start(builder(|config| config.retry_backoff = MS).activate(1..=1, factory));
    let actor = sim.handle().addr::<Extra>(1);
    for (wait, attempts) in [(0, 1), (0, 0), (1, 1)] {
        sim.pass(wait * MS);
        let failure = waypost::Error::StartFailed("on purpose".into());
        assert_eq!(outcome(&mut sim, actor.call(Say(0))), Err(failure));
        assert_eq!((logged().len(), sim.tables(0).waits), (attempts, 1));
    }
}

#[test]
fn a_call_times_out_by_the_default_or_by_its_own_deadline() {
    for (default, own) in [(5, None), (250, None), (250, Some(3)), (5, Some(250))] {
        let mut sim = simulate(|config| config.call_timeout = default * MS);
        let mut call = spawn(&mut sim, 1, 0, Extra::default()).call(Nap(1000 * MS));
        if let Some(own) = own {
            call = call.timeout(own * MS);
        }
        call.then(|result| log(format!("{result:?}")));
        expect_after(&mut sim, own.unwrap_or(default) * MS, "Err(Timeout)");
    }
}

#[test]
fn a_move_gives_up_at_its_deadline_and_the_actor_goes_on() {
    let mut sim = simulate(|config| (config.shards, config.move_timeout) = (2, 5 * MS));
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    actor.send(act(|ctx| {
        // It stays in the sender through all the retries.
        ctx.addr::<Extra>(2).send(Say(0));
        ctx.migrate(Place::shard(1));
    }));
    actor.send(act(|ctx| log(ctx.shard())));
    expect_after(&mut sim, 5 * MS, "0");
    assert_eq!((sim.counters().failed_moves, sim.counters().moves), (1, 0));
}

#[test]
fn the_idle_period_runs_from_the_last_use_and_survives_a_move() {
    let mut sim = simulate(|config| config.shards = 2);
    let actor = spawn(&mut sim, 1, 0, Extra { idle_timeout: Some(10 * MS), ..Extra::default() });
    sim.pass(4 * MS);
    actor.send(Nap(3 * MS));
    sim.pass(5 * MS);
    assert_eq!(outcome(&mut sim, actor.migrate(Place::shard(1))), Ok(()));
    expect_after(&mut sim, 8 * MS, "stopped: Idle");
}

#[test]
fn a_repeating_timer_keeps_its_beat_and_merges_missed_ticks() {
    let mut sim = simulate(|_| ());
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    sim.pass(3 * MS);
    within(&mut sim, actor, |ctx| assert!(ctx.every(10 * MS, Say(7)).is_ok()));
    expect_after(&mut sim, 10 * MS, "7");
    sim.advance(44 * MS);
    sim.settle();
    assert_eq!(logged(), ["7"]);
    expect_after(&mut sim, 6 * MS, "7");
}

#[test]
fn restarts_wait_twice_as_long_each_time_until_their_period_ends() {
    let mut sim = simulate(|_| ());
    let on_panic = || OnPanic::Restart(Restart::new(|old| *old).limit(3, 50 * MS).backoff(MS));
    let actor = spawn(&mut sim, 1, 0, Extra { on_panic: Some(on_panic), ..Extra::default() });
    for (quiet, backoff) in [(0, 1), (0, 2), (49, 4), (1, 1)] {
        sim.pass(quiet * MS);
        actor.send(act(|_| fail_on_purpose()));
        actor.send(Say(7));
        expect_after(&mut sim, backoff * MS, "7");
    }
}

#[test]
fn a_sender_is_kept_while_in_use_and_reclaimed_when_idle() {
    let mut sim = simulate(|config| (config.shards, config.sender_idle) = (2, 10 * MS));
    let [far, near] = [1, 0].map(|shard| spawn(&mut sim, shard as u64, shard, Extra::default()));
    for _ in 0..4 {
        near.send(act(move |_| drop(far.send(Say(0)))));
        sim.pass(9 * MS);
        assert_eq!((sim.tables(0).senders, sim.tables(0).timers), (1, 1));
    }
    sim.pass(7 * MS);
    assert_eq!((sim.tables(0).senders, sim.tables(0).timers), (0, 0));
}

/// An alarm allocates, and a busy shard always has young calls open.
#[test]
fn only_a_call_that_has_lasted_gets_an_alarm() {
    let mut sim = simulate(|config| (config.shards, config.cycle_check) = (1, 100 * MS));
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    assert_eq!(outcome(&mut sim, actor.call(Say(0))), Ok(()));
    sim.pass(45 * MS);
    let (alarms, _open) = (sim.tables(0).timers, actor.call(Say(1)));
    sim.take_commands(0, 1);
    for (wait, more) in [(10 * MS, 0), (50 * MS, 1)] {
        sim.advance(wait);
        sim.fire_alarms(0);
        assert_eq!(sim.tables(0).timers, alarms + more);
    }
}

#[test]
fn an_actor_whose_mail_waits_has_no_idle_alarm_until_it_runs() {
    let mut sim = simulate(|_| ());
    let actor = spawn(&mut sim, 1, 0, Extra { idle_timeout: Some(MS), ..Extra::default() });
    actor.send(Say(0));
    sim.take_commands(0, 1);
    sim.advance(MS);
    sim.fire_alarms(0);
    assert_eq!(sim.tables(0).timers, 0);
    sim.pass(MS / 2);
    assert_eq!(logged(), ["0"]);
    sim.pass(MS / 2);
    assert_eq!(logged(), ["stopped: Idle"]);
}
