//! What cannot cross fails with a typed error, and the actor goes on where it was.

use crate::support::*;
use std::sync::mpsc;
use waypost::Outcome;
use waypost::cluster::{Portable, Schema};

const LIMIT: usize = 128 << 10;

/// Fails to move an actor from node 1 to `to`, with calls queued behind the move.
#[track_caller]
fn failed_move(change: impl FnMut(&mut Node), state: Probe, to: Place) -> Error {
    let [one, two] = nodes_with(change);
    let actor = one.spawn(7, || state).wait().unwrap();
    let moved = actor.migrate(to);
    let behind: Vec<_> = (0..10).map(|n| actor.call(Note(n))).collect();
    let error = moved.wait().unwrap_err();
    for (n, call) in (1..).zip(behind) {
        assert_eq!(call.wait(), Ok(n));
    }
    assert_eq!(probe(&two, 7).call(Note(10)).wait(), Ok(11));
    assert_eq!((node_of(actor), tables(&two).actors), (1, 0));
    assert_eq!(inside(actor, |probe, _| probe.failed_moves.clone()), [(error.clone(), 0)]);
    error
}

fn only_notes_on(number: u32) -> impl FnMut(&mut Node) {
    move |node| {
        if node.cluster.node == number {
            node.cluster.schema = Schema::new().message::<Probe, Note, _>();
        }
    }
}

#[test]
fn a_state_that_the_source_has_not_registered() {
    let error = failed_move(only_notes_on(1), Probe::default(), Place::node(2));
    assert_eq!(error, Error::NotPortable(std::any::type_name::<Probe>()));
}

#[test]
fn a_state_that_the_destination_has_not_registered() {
    let error = failed_move(only_notes_on(2), Probe::default(), Place::node(2));
    assert_eq!(unknown_type(error), format!("{} v1", Probe::NAME));
}

#[test]
fn a_state_that_will_not_decode() {
    let state = Probe { brittle: Brittle(Fuse(true)), ..Probe::default() };
    let error = failed_move(|_| (), state, Place::node(2));
    assert!(matches!(error, Error::Encoding(_)), "{error:?}");
}

#[test]
fn a_state_past_the_size_limit() {
    let state = Probe { ballast: vec![0; LIMIT].into(), ..Probe::default() };
    let error = failed_move(|node| node.config.max_transfer_bytes = LIMIT, state, Place::node(2));
    assert_eq!(error, Error::Overloaded("max_transfer_bytes"));
}

#[test]
fn a_place_that_cannot_take_the_actor() {
    let gate_only = |node: &mut Node| node.cluster.hosts_actors = node.cluster.node == 1;
    for error in [
        failed_move(|_| (), Probe::default(), Place::node(9)),
        failed_move(|_| (), Probe::default(), Place::node(2).with_shard(2)),
        failed_move(gate_only, Probe::default(), Place::node(2)),
    ] {
        assert!(matches!(error, Error::MoveFailed(_)), "{error:?}");
    }
}

#[test]
fn a_local_message_in_the_mailbox_keeps_the_actor_here() {
    let [one, _two] = nodes();
    let actor = spawn(&one, 7);
    let held = hold(actor);
    let (moved, local) = (actor.migrate(Place::node(2)), actor.call(Local));
    until(|| tables(&one).queued >= 2);
    drop(held);
    assert_eq!(moved.wait(), Err(Error::NotPortable(std::any::type_name::<Local>())));
    assert_eq!(local.wait(), Ok(()));
    assert_eq!(actor.migrate(Place::node(2)).wait(), Ok(()));
}

#[test]
fn a_timer_a_watch_or_a_group_that_is_not_registered_keeps_the_actor_here_until_it_ends() {
    let [one, _two] = nodes_with(|node| {
        node.cluster.schema =
            Schema::new().actor::<Probe>().message::<Probe, RunJob, _>().local_group::<Note>();
    });
    let (actor, friend) = (spawn(&one, 7), spawn(&one, 8));
    let assert_stays = || {
        let moved = actor.migrate(Place::node(2)).wait();
        assert!(matches!(moved, Err(Error::NotPortable(_))), "{moved:?}");
    };
    let timer = inside(actor, |_, ctx| ctx.after(10 * PATIENCE, Local).unwrap());
    assert_stays();
    assert!(inside(actor, move |_, ctx| ctx.cancel(timer)));
    inside(actor, move |_, ctx| ctx.watch(friend).unwrap());
    assert_stays();
    inside(actor, move |_, ctx| ctx.unwatch(friend));
    request_inside(actor, |ctx| ctx.join(ctx.group::<Note>(5)));
    let named = Error::NotPortable(std::any::type_name::<waypost::Broadcast<Note>>());
    assert_eq!(actor.migrate(Place::node(2)).wait(), Err(named));
    request_inside(actor, |ctx| ctx.leave(ctx.group::<Note>(5)));
    assert_eq!(actor.migrate(Place::node(2)).wait(), Ok(()));
}

#[test]
fn a_reply_that_cannot_cross_does_not_claim_that_the_handler_never_ran() {
    let [one, two] = nodes_with(|node| node.config.max_transfer_bytes = LIMIT);
    let brittle = Probe { brittle: Brittle(Fuse(true)), ..Probe::default() };
    let huge = Probe { ballast: vec![0; 2 * LIMIT].into(), ..Probe::default() };
    for (id, state) in [(1, brittle), (2, huge)] {
        two.spawn(id, || state).wait().unwrap();
        let error = probe(&one, id).call(Snapshot()).wait().map(drop).unwrap_err();
        assert_eq!(error.outcome(), Outcome::Ran, "{error:?}");
        assert_eq!(probe(&one, id).call(Note(0)).wait(), Ok(1));
    }
}

#[test]
fn a_message_that_cannot_cross_fails_alone() {
    let [one, two] = nodes_with(|node| node.config.max_transfer_bytes = LIMIT);
    let (actor, remote) = (spawn(&two, 7), probe(&one, 7));
    remote.send(Note(0));
    let local = remote.call(Local);
    let brittle = remote.call(Brittle(Fuse(true)));
    let huge = remote.call(Bulk(vec![0; 2 * LIMIT].into()));
    assert_eq!(remote.call(Note(1)).wait(), Ok(2));
    assert_eq!(local.wait(), Err(Error::NotPortable(std::any::type_name::<Local>())));
    assert!(matches!(brittle.wait(), Err(Error::Encoding(_))));
    assert_eq!(huge.wait(), Err(Error::Overloaded("max_transfer_bytes")));
    assert_eq!(notes(actor), [0, 1]);
}

#[test]
fn a_message_that_the_other_node_has_not_registered() {
    let [one, two] = nodes_with(only_notes_on(2));
    spawn(&two, 7);
    let error = probe(&one, 7).call(Ask(Vec::new())).wait().unwrap_err();
    assert_eq!(unknown_type(error), format!("{} v1", Ask::NAME));
    assert_eq!(probe(&one, 7).call(Note(0)).wait(), Ok(1));
}

#[test]
fn a_message_fails_only_while_its_actor_is_on_a_node_that_lacks_it() {
    let (report, letters) = mpsc::channel();
    let [one, two] = nodes_with(|node| {
        let report = report.clone();
        node.builder = Engine::builder().on_dead_letter(move |letter| report.send(letter).unwrap());
        if node.cluster.node == 2 {
            node.cluster.schema = Schema::new().actor::<Probe>();
        }
    });
    let (there, here) = (spawn(&two, 7), probe(&one, 7));
    here.send(Note(1));
    let letter = letters.recv_timeout(PATIENCE).unwrap();
    assert_eq!(unknown_type(letter.cause().clone()), format!("{} v1", Note::NAME));
    assert!(matches!(letter.into_message(), Ok(Note(1))));

    there.migrate(Place::node(1)).wait().unwrap();
    assert_eq!(here.call(Note(2)).wait(), Ok(1));
}

#[test]
fn one_way_messages_that_cannot_cross_are_dead_letters_and_free_the_window() {
    let (report, causes) = mpsc::channel();
    let [one, two] = nodes_with(|node| {
        let report = report.clone();
        node.config.window = 4;
        node.builder = Engine::builder()
            .on_dead_letter(move |letter| report.send(letter.cause().clone()).unwrap());
    });
    spawn(&two, 7);
    for _ in 0..20 {
        probe(&one, 7).send(Local).wait().unwrap();
        assert!(matches!(causes.recv_timeout(PATIENCE), Ok(Error::NotPortable(_))));
        probe(&one, 7).send(Brittle(Fuse(true))).wait().unwrap();
        assert!(matches!(causes.recv_timeout(PATIENCE), Ok(Error::Encoding(_))));
    }
    assert_eq!(probe(&one, 7).call(Note(0)).wait(), Ok(1));
}

#[test]
fn what_is_too_large_for_the_other_node_fails_alone() {
    let small_on_two = |node: &mut Node| {
        if node.cluster.node == 2 {
            node.config.max_transfer_bytes = LIMIT
        }
    };
    let state = Probe { ballast: vec![0; 2 * LIMIT].into(), ..Probe::default() };
    let error = failed_move(small_on_two, state, Place::node(2));
    assert!(error.to_string().contains("that node's `max_transfer_bytes`"), "{error}");
    let [one, two] = nodes_with(small_on_two);
    spawn(&two, 7);
    let huge = probe(&one, 7).call(Bulk(vec![0; 2 * LIMIT].into()));
    assert_eq!(probe(&one, 7).call(Note(0)).wait(), Ok(1));
    assert_eq!(huge.wait(), Err(Error::Overloaded("max_transfer_bytes")));
}
