//! What becomes of the requests that race an actor's stop, a move or the end of the engine.

use super::stage::*;
use futures_util::FutureExt;
use waypost::{OnPanic, Place, Restart};

#[test]
fn stops_and_watches_that_lie_behind_a_stop_hear_of_that_stop() {
    let mut sim = simulate(|_| ());
    let [watcher, target] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    target.send(Nap(MS));
    let stops = [target.stop(), target.stop()];
    within(&mut sim, watcher, move |ctx| ctx.watch(target).unwrap());
    sim.pass(MS);
    assert_eq!(stops.map(FutureExt::now_or_never), [Some(Ok(())), Some(Ok(()))]);
    assert_eq!(logged(), ["stopped: Requested", "2 has stopped: Requested"]);
}

#[test]
fn the_notice_of_an_earlier_watch_does_not_end_a_later_one() {
    let mut sim = simulate(|_| ());
    let [watcher, target] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    within(&mut sim, watcher, move |ctx| ctx.watch(target).unwrap());
    watcher.send(Nap(MS));
    watcher.send(act(move |ctx| {
        ctx.unwatch(target);
        ctx.watch(target).unwrap();
    }));
    assert_eq!(outcome(&mut sim, target.stop()), Ok(()));
    spawn(&mut sim, 2, 0, Extra::default());
    sim.pass(MS);
    assert_eq!((logged(), sim.tables(0).watches), (vec!["stopped: Requested".into()], 2));
}

#[test]
fn a_move_or_a_login_activates_its_target() {
    let mut sim = start(builder(|config| config.shards = 2).activate(1..=2, |_| Extra::default()));
    let moving = sim.handle().addr::<Extra>(1).migrate(Place::shard(1));
    assert_eq!(outcome(&mut sim, moving), Ok(()));
    log_in(&mut sim, 2, 0);
    assert_eq!(sim.stats().tables.actors, 2);
}

#[test]
fn a_move_does_not_forget_earlier_restarts() {
    let mut sim = simulate(|config| config.shards = 2);
    let on_panic = || OnPanic::Restart(Restart::new(|old| *old).limit(1, 1000 * MS));
    let actor = spawn(&mut sim, 1, 0, Extra { on_panic: Some(on_panic), ..Extra::default() });
    actor.send(act(|_| fail_on_purpose()));
    actor.migrate(Place::shard(1));
    actor.send(act(|_| fail_on_purpose()));
    sim.pass(100 * MS);
    assert_eq!(logged(), ["stopped: Panicked"]);
}

#[test]
fn messages_between_shards_when_the_engine_ends_are_dead_letters() {
    let mut sim = simulate(|config| config.shards = 2);
    let [near, far] = [0, 1].map(|id| spawn(&mut sim, id, id as usize, Extra::default()));
    let room = sim.handle().group::<Say>(1);
    within(&mut sim, far, move |ctx| drop(ctx.join(room)));
    let write = move |_: &mut _| drop((far.send(Say(1)), room.broadcast(Say(2))));
    within(&mut sim, near, write);
    assert_eq!(logged(), ["1", "2"]);
    within(&mut sim, near, move |ctx| assert!(ctx.after(MS, act(write)).is_ok()));
    sim.advance(MS);
    sim.fire_alarms(0);
    sim.run(0, 100);
    sim.flush(0, usize::MAX);
    sim.finish().unwrap_err();
    assert_eq!(logged(), ["dead: ShuttingDown"; 2]);
}

#[test]
fn a_closing_session_that_does_not_read_is_dropped_after_the_linger() {
    let mut sim = simulate(|config| config.linger = 5 * MS);
    let replaced = log_in(&mut sim, 1, 0);
    log_in(&mut sim, 1, 0);
    sim.pass(4 * MS);
    assert!(sim.read(replaced, 0, &mut Vec::new()));
    sim.pass(MS);
    assert!(!sim.read(replaced, 0, &mut Vec::new()));
}
