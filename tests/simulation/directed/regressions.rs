//! One test for each bug that has been fixed.

use super::stage::*;
use futures_util::FutureExt;
use std::panic::resume_unwind;
use waypost::{Error, OnPanic, Restart};

#[test]
fn a_session_that_fills_the_window_again_keeps_its_place_behind_other_waiters() {
    let mut sim = simulate(|config| config.window = 2);
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let client = log_in(&mut sim, 1, 0);
    actor.send(Nap(MS));
    sim.settle();
    write(&mut sim, client, SAY, &[(2, 0), (3, 0), (4, 0), (5, 0)]);
    (0..8).for_each(|_| drop(actor.send(Say(1))));
    sim.pass(MS);
    let answered: Vec<_> = read(&mut sim, client).iter().map(|frame| frame.rpc).collect();
    assert_eq!(answered, [2, 3, 4, 5]);
}

#[test]
fn a_cycle_through_a_stopped_hook_is_broken() {
    let mut sim = simulate(|_| ());
    let stopper = spawn(&mut sim, 1, 0, Extra::default());
    spawn(&mut sim, 2, 0, Extra { calls_when_stopped: Some(1), ..Extra::default() });
    stopper.send(Await(|ctx| ctx.addr::<Extra>(2).stop()));
    sim.pass(300 * MS);
    let log = logged();
    assert_eq!(log.iter().filter(|line| line.contains("CallCycle")).count(), 1, "{log:?}");
    assert_eq!(sim.tables(0).actors, 1);
}

#[test]
fn an_actor_that_stops_itself_and_then_panics_is_not_rebuilt() {
    let mut sim = simulate(|_| ());
    let on_panic = || OnPanic::Restart(Restart::new(|old| Extra { started: false, ..*old }));
    let actor = spawn(&mut sim, 1, 0, Extra { on_panic: Some(on_panic), ..Extra::default() });
    actor.send(act(|ctx| {
        ctx.stop();
        fail_on_purpose();
    }));
    sim.settle();
    assert_eq!(logged(), ["stopped: Panicked"]);
}

#[test]
fn a_frame_that_waits_for_the_window_when_the_shard_ends_is_a_dead_letter() {
    let mut sim = simulate(|config| config.window = 1);
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let client = log_in(&mut sim, 1, 0);
    actor.send(Nap(MS));
    sim.settle();
    write(&mut sim, client, SAY, &[(0, 7)]);
    sim.finish().unwrap_err();
    assert_eq!(logged(), ["dead: ShuttingDown"]);
}

#[test]
fn a_successor_gets_the_session_that_its_predecessor_was_about_to_get() {
    let fragile = Extra {
        on_panic: Some(|| OnPanic::Stop),
        panics_when_session_closes: true,
        ..Extra::default()
    };
    let mut sim = start(builder(|_| ()).activate(1..=1, move |_| fragile));
    let actor = sim.handle().addr::<Extra>(1);
    log_in(&mut sim, 1, 0);
    actor.send(Nap(MS));
    log_in(&mut sim, 1, 0);
    actor.send(act(|ctx| log(ctx.session().is_some())));
    sim.pass(MS);
    assert_eq!(logged(), ["stopped: Panicked", "true"]);
}

#[test]
fn packets_for_the_own_shard_are_not_taken_for_a_full_link() {
    let mut sim = simulate(|config| config.link_backlog = 1);
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let post_to_own_shard = || act(|ctx| (0..4).for_each(|key| drop(ctx.lock(key))));
    actor.send(post_to_own_shard());
    sim.take_commands(0, 1);
    sim.run(0, 1);
    // The runtime reviews its links only when one is or was full, so this may be the last time.
    sim.flush(0, usize::MAX);
    for message in [post_to_own_shard(), act(|_| log("goes on"))] {
        actor.send(message);
        sim.take_commands(0, 64);
        sim.run(0, 100);
    }
    assert_eq!(logged(), ["goes on"]);
}

/// Panics when dropped, with a payload that does the same so many more times.
struct Bomb(u32);

impl Drop for Bomb {
    fn drop(&mut self) {
        if let Some(left) = self.0.checked_sub(1) {
            resume_unwind(Box::new(Bomb(left)));
        }
    }
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_goes_no_further() {
    let mut sim = simulate(|_| ());
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let call = actor.call(act(|_| resume_unwind(Box::new(Bomb(2)))));
    assert_eq!(outcome(&mut sim, call), Err(Error::HandlerFailed("it panicked".into())));

    drop(sim.handle().blocking(|| Bomb(3)));
    assert_eq!(outcome(&mut sim, actor.call(Say(7))), Ok(()));
    assert_eq!(outcome(&mut sim, actor.call(Say(8))), Ok(()));
}

#[test]
fn a_call_that_outlives_its_shard_does_not_claim_that_it_never_ran() {
    let mut sim = simulate(|_| ());
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let (hand_over, handed) = std::sync::mpsc::channel();
    within(&mut sim, actor, move |ctx| hand_over.send(ctx.me().call(Say(7))).unwrap());
    sim.finish().unwrap_err();
    assert_eq!(logged(), ["7"]);
    assert_eq!(handed.recv().unwrap().now_or_never(), Some(Err(Error::OutcomeUnknown)));
}
