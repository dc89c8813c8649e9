//! A watcher hears exactly once that an actor has stopped.

use crate::support::*;

fn watch(id: u64) -> Run<()> {
    run(move |_, ctx| ctx.watch(id).unwrap())
}

#[test]
fn a_watcher_hears_once_after_the_last_message_wherever_both_have_moved() {
    let mut sim = Sim::new(3);
    let target = sim.spawn(1, 0);
    let (watcher, events) = sim.start(2, 1, Probe::default());
    watcher.send(watch(1));
    watcher.send(watch(1));
    sim.shift(watcher, 2);
    sim.shift(target, 1);
    target.send(run(move |_, ctx| drop((watcher.send(Note(7)), ctx.stop()))));
    sim.pass(secs(5));
    let heard = Event::Heard(1, StopReason::Requested);
    assert_eq!(events.take(), [Event::Moved(2), Event::Noted(7), heard]);
    assert_eq!(sim.sizes().watches, 0);
}

#[test]
fn watching_a_missing_id_is_answered_at_once() {
    let mut sim = Sim::new(2);
    let (watcher, events) = sim.start(2, 1, Probe::default());
    sim.ok(watcher.call(watch(1)));
    assert_eq!(events.take(), [Event::Heard(1, StopReason::NotFound)]);
}

#[test]
fn nothing_is_heard_after_unwatch_even_if_the_notice_was_queued() {
    let mut sim = Sim::new(2);
    let target = sim.spawn(1, 0);
    let (watcher, events) = sim.start(2, 1, Probe::default());
    sim.ok(watcher.call(watch(1)));
    let held = hold(watcher);
    watcher.send(run(|_, ctx| ctx.unwatch(1)));
    sim.ok(target.stop());
    drop(held);
    sim.pass(secs(1));
    assert_eq!((events.take(), sim.sizes().watches), (vec![], 0));
}

#[test]
fn a_watch_ends_with_its_watcher() {
    let mut sim = Sim::new(2);
    let (target, first) = (sim.spawn(1, 0), sim.spawn(2, 1));
    sim.ok(first.call(watch(1)));
    assert_eq!(sim.sizes().watches, 2);
    sim.ok(first.stop());
    assert_eq!(sim.sizes().watches, 0);
    let (_, successor) = sim.start(2, 1, Probe::default());
    sim.ok(target.stop());
    assert_eq!(successor.take(), []);
}

#[test]
fn watches_that_race_moves_and_the_stop_are_each_answered_once() {
    let engine = engine(3);
    let watchers = [0, 1, 2].map(|id| spawn(&engine, id, id as usize));
    for id in 100..200 {
        let target = spawn(&engine, id, id as usize % 3);
        for watcher in watchers {
            watcher.send(watch(id));
            watcher.migrate(Place::shard((id + watcher.id().get()) as usize % 3));
        }
        target.migrate(Place::shard(0));
        target.stop();
    }
    for watcher in watchers {
        let events = watcher.call(run(|probe, _| probe.events.clone())).wait().unwrap();
        let mut heard = Vec::new();
        until(|| {
            heard.extend(events.take().into_iter().filter_map(|event| match event {
                Event::Heard(id, _) => Some(id),
                _ => None,
            }));
            heard.len() >= 100
        });
        heard.sort_unstable();
        assert!(heard.into_iter().eq(100..200));
    }
}
