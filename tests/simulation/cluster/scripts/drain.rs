//! A drain gets every actor out, at the speed of its link.

use super::stage::*;
use futures_util::FutureExt;
use waypost::{ShutdownError, UndoneKind};

/// A megabyte a second.
const SLOW: Conditions = Conditions { link_rate: 1000, ..Conditions::FAIR };

#[test]
fn a_drain_takes_as_long_as_its_link_needs_and_no_longer() {
    // 4 MB: in small states, and in one that needs four times `move_timeout`.
    for (actors, entries) in [(80, 10_000), (1, 800_000)] {
        play_once(DEFAULTS, |stage, [heir, host]| {
            stage.populate(host, 100..100 + actors, entries);
            stage.0.set_conditions(SLOW);
            let began = stage.0.now();
            stage.0.shut_down(host);
            assert_eq!((stage.exit(|_| ()), stage.actors(heir)), (Ok(()), actors + 1));
            assert!((4 * SECOND..ms(4400)).contains(&(stage.0.now() - began)));
        });
    }
}

#[test]
fn a_drain_that_goes_on_completing_is_not_cut_off_unless_a_limit_is_set() {
    let limited: Settings = |c| (c.lease, c.drain_timeout) = (5 * SECOND, 20 * SECOND);
    for (settings, moves) in [(DEFAULTS, true), (limited, false)] {
        play_once(settings, |stage, [_, host]| {
            stage.with_diary(host, |diary| (0..50).for_each(|_| drop(diary.send(Nap(SECOND)))));
            stage.0.shut_down(host);
            let cause = match stage.exit(|_| ()) {
                Err(ShutdownError::Incomplete(all)) if all[0].kind == UndoneKind::NotMoved => {
                    Some(all[0].cause.clone())
                }
                result => result.map(|()| None).unwrap(),
            };
            assert_eq!(cause.as_deref(), (!moves).then_some("the drain reached `drain_timeout`"));
            assert_eq!(EVENTS.take().contains(&"saved"), !moves);
        });
    }
}

#[test]
fn messages_that_fill_the_link_starve_no_move() {
    play_once(DEFAULTS, |stage, [heir, host]| {
        stage.populate(heir, 1..2, 0);
        stage.populate(host, 100..104, 50_000);
        stage.0.set_conditions(SLOW);
        let flood = |stage: &mut Stage| {
            let bulk = || Bulk(vec![0; 20_000].into());
            stage.0.outside(host, |engine| drop(engine.addr::<Diary>(1).try_send(bulk())));
        };
        stage.0.shut_down(host);
        // A megabyte of states at half of the link's speed, with twice its speed offered beside them.
        for _ in 0..300 {
            flood(stage);
            stage.pass(ms(10));
        }
        assert_eq!(stage.actors(heir), 6);
        assert_eq!(stage.exit(|_| ()), Ok(()));
    });
}

#[test]
fn no_actor_waits_behind_a_crowd_of_stuck_ones() {
    play_once(DEFAULTS, |stage, [heir, host]| {
        stage.populate(host, 100..1100, 0);
        let stall =
            |engine: waypost::Handle, id| drop(engine.addr::<Diary>(id).send(Nap(20 * SECOND)));
        stage.0.outside(host, |engine| (100..1000).for_each(|id| stall(engine, id)));
        stage.0.shut_down(host);
        stage.pass(2 * SECOND);
        assert_eq!(stage.actors(heir), 101);
        assert_eq!((stage.exit(|_| ()), stage.actors(heir)), (Ok(()), 1001));
    });
}

#[test]
fn actors_that_once_wrote_to_a_peer_that_is_now_out_of_reach_all_go_to_the_other() {
    play_once(DEFAULTS, |stage, [heir, far, host]| {
        stage.populate(far, 1..2, 0);
        stage.populate(host, 100..200, 0);
        stage
            .0
            .outside(host, |e| (100..200).for_each(|id| drop(e.addr::<Diary>(id).send(Tell(1)))));
        stage.pass(ms(100));
        stage.0.partition(Site::Node(3), Site::Node(2), 100 * SECOND);
        stage.0.shut_down(host);
        stage.pass(5 * SECOND);
        assert_eq!(stage.actors(heir), 101);
        assert_eq!(stage.exit(|_| ()), Ok(()));
    });
}

#[test]
fn a_try_that_has_failed_is_never_sent_late() {
    play(DEFAULTS, |stage, [_, far, host]| {
        stage.populate(host, 100..101, 100_000);
        stage.0.partition(Site::Node(3), Site::Node(2), 3 * SECOND);
        let moved = stage.0.outside(host, |e| e.addr::<Diary>(100).migrate(Place::node(2)));
        assert!(matches!(stage.wait(moved), Err(Error::MoveFailed(_))));
        assert!(stage.0.links_are_idle(), "the link still has the actor");
        stage.pass(3 * SECOND);
        assert_eq!(stage.actors(far), 0);
    });
}

#[test]
fn a_large_state_that_is_taken_back_in_the_middle_spoils_no_later_one() {
    play_once(DEFAULTS, |stage, [heir, host]| {
        stage.populate(host, 100..101, 200_000);
        let go = |stage: &mut Stage| {
            stage.0.outside(host, |engine| engine.addr::<Diary>(100).migrate(Place::node(1)))
        };
        stage.0.partition(Site::Node(2), Site::Node(1), ms(1500));
        let first = go(stage);
        assert!(matches!(stage.wait(first), Err(Error::MoveFailed(_))));
        let second = go(stage);
        assert_eq!((stage.wait(second), stage.actors(heir)), (Ok(()), 1));
    });
}

#[test]
fn requests_that_always_leave_a_reply_owed_starve_no_move_and_are_all_answered() {
    play_once(DEFAULTS, |stage, [caller, host]| {
        let (began, mut calls) = (stage.0.now(), Vec::new());
        let mut call = |stage: &mut Stage| {
            stage.keep_promises(if stage.actors(caller) == 0 { host } else { caller });
            calls.push(stage.with_diary(caller, |diary| diary.call(Promise(ms(200)))));
        };
        call(stage);
        stage.pass(ms(10));
        stage.0.shut_down(host);
        assert_eq!(stage.exit(call), Ok(()));
        assert!(stage.0.now() < began + 2 * SECOND);
        stage.pass(SECOND);
        stage.keep_promises(caller);
        stage.pass(SECOND);
        assert!(calls.into_iter().all(|call| call.now_or_never() == Some(Ok(()))));
    });
}

#[test]
fn a_node_that_stops_gets_the_replies_to_its_own_calls() {
    play(DEFAULTS, |stage, [caller, _]| {
        let call = stage.with_diary(caller, |diary| diary.call(Nap(2 * SECOND)));
        stage.0.shut_down(caller);
        assert_eq!((stage.exit(|_| ()), call.now_or_never()), (Ok(()), Some(Ok(()))));
    });
}

#[test]
fn a_node_stays_until_another_thread_has_dropped_the_responders_of_a_state_that_left() {
    let two_shards: Settings = |c| (c.shards, c.lease, c.move_timeout) = (2, 5 * SECOND, SECOND);
    play(two_shards, |stage, [caller, host]| {
        let large = || Debtor(vec![0; 1 << 20].into(), Vec::new());
        let spawned = stage.0.outside(host, |engine| engine.spawn(8, large));
        stage.wait(spawned).unwrap();
        stage.0.job_time = ms(200);
        let (call, _moved) = stage.0.outside(caller, |engine| {
            let debtor = engine.addr::<Debtor>(8);
            (debtor.call(Promise(SECOND)), debtor.migrate(Place::node(1)))
        });
        stage.pass(ms(10));
        stage.0.shut_down(host);
        assert_eq!(stage.exit(|_| ()), Ok(()));
        assert_eq!(stage.wait(call), Err(Error::HandlerFailed("it dropped its Responder".into())));
    });
}
