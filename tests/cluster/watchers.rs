//! Watches between nodes.

use crate::support::*;

fn watch(watcher: Addr<Probe>, target: u64) {
    inside(watcher, move |_, ctx| ctx.watch(target).unwrap());
}

#[track_caller]
fn assert_hears(watcher: Addr<Probe>, target: u64, reason: StopReason) {
    let stops = || inside(watcher, |probe, _| probe.stops.clone());
    until(|| !stops().is_empty());
    assert_eq!(stops(), [(ActorId::new(target), reason)]);
}

#[test]
fn a_remote_stop_is_heard_after_all_that_the_target_sent() {
    let [one, two] = nodes();
    let (watcher, target) = (spawn(&one, 1), spawn(&two, 2));
    watch(watcher, 2);
    // Behind the watch, so the target has it by the reply.
    assert_eq!(watcher.call(Ask(vec![2])).wait(), Ok(Ok(1)));
    target.send(run_job(|_, ctx| {
        (0..200).for_each(|n| drop(ctx.addr::<Probe>(1).send(Note(n))));
        ctx.stop();
    }));
    until(|| inside(watcher, |probe, _| !probe.stops.is_empty()));
    assert_eq!(notes(watcher), upto(200));
    assert_hears(watcher, 2, StopReason::Requested);
}

#[test]
fn a_watch_survives_the_moves_of_both_ends_and_leaves_nothing_behind() {
    let [one, two, three] = nodes();
    let (watcher, target) = (spawn(&one, 1), spawn(&two, 2));
    watch(watcher, 2);
    for (actor, node) in [(watcher, 3), (target, 1), (watcher, 2), (target, 3)] {
        actor.migrate(Place::node(node)).wait().unwrap();
    }
    assert_eq!(inside(watcher, |probe, _| probe.stops.len()), 0);
    target.stop().wait().unwrap();
    assert_hears(watcher, 2, StopReason::Requested);
    until(|| [&one, &two, &three].iter().all(|node| tables(node).watches == 0));
}

#[test]
fn a_watcher_that_is_moving_when_the_target_stops_still_hears() {
    let [one, two, _three] = nodes();
    for id in (0..40).step_by(2) {
        let (watcher, target) = (spawn(&one, id), spawn(&two, id + 1));
        watch(watcher, id + 1);
        assert_eq!(watcher.call(Ask(vec![id + 1])).wait(), Ok(Ok(1)));
        let moves = [3, 2, 1].map(|node| watcher.migrate(Place::node(node)));
        target.stop().wait().unwrap();
        moves.into_iter().for_each(|moved| moved.wait().unwrap());
        assert_hears(watcher, id + 1, StopReason::Requested);
    }
}

#[test]
fn an_id_that_no_node_has_is_reported() {
    let [_one, two] = nodes();
    let watcher = spawn(&two, 1);
    watch(watcher, 404);
    assert_hears(watcher, 404, StopReason::NotFound);
}
