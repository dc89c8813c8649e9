//! An actor that is busy when its node stops is still saved, and so are the replies that it owes.

use super::stage::*;
use futures_util::FutureExt;
use std::ops::Range;
use waypost::{Actor, Context, HookResult, StopReason};

/// Shuts `node` down, which must be clean and take so many seconds. Gives the number of saves.
#[track_caller]
fn saves(stage: &mut Stage, node: Process, seconds: Range<u64>) -> usize {
    stage.pass(ms(10));
    let began = stage.0.now();
    stage.0.shut_down(node);
    assert_eq!(stage.exit(|_| ()), Ok(()));
    let took = stage.0.now() - began;
    assert!(seconds.contains(&took.as_secs()), "{took:?}");
    EVENTS.take().into_iter().filter(|event| *event == "saved").count()
}

#[test]
fn a_slow_handler_is_waited_for_and_a_sleep_without_end_is_cut_short() {
    for (nap, seconds) in [(7, 7..8), (3600, 30..31)] {
        play_once(DEFAULTS, |stage, [node]| {
            stage.with_diary(node, |diary| drop(diary.send(Nap(nap * SECOND))));
            assert_eq!(saves(stage, node, seconds.clone()), 1);
        });
    }
}

#[test]
fn an_actor_that_awaits_a_reply_which_never_comes_is_saved() {
    let limited: Settings = |config| config.shutdown_timeout = 4 * SECOND;
    for (settings, hurried, seconds) in
        [(DEFAULTS, false, 9..10), (DEFAULTS, true, 0..1), (limited, false, 3..4)]
    {
        play_once(settings, |stage, [node]| {
            stage.populate(node, 8..9, 0);
            stage.with_diary(node, |diary| drop(diary.send(Await(8))));
            if hurried {
                stage.0.outside(node, |engine| engine.hurry_shutdown());
            }
            assert_eq!(saves(stage, node, seconds.clone()), 2);
        });
    }
}

fn answers_for_25_seconds(stage: &mut Stage, caller: Process, host: Process, debtors: u64) {
    stage.populate(host, 100..100 + debtors, 0);
    stage.keep_promises(host);
    let ask = |engine: waypost::Handle, n: u64| {
        engine.addr::<Diary>(100 + n % debtors).call(Promise(ms(1000 * n)))
    };
    let calls: Vec<_> = stage.0.outside(caller, |e| (1..=25).map(|n| ask(e, n)).collect());
    stage.pass(ms(10));
    stage.0.shut_down(host);
    assert_eq!(stage.exit(|stage| stage.keep_promises(host)), Ok(()));
    assert!(calls.into_iter().all(|call| call.now_or_never() == Some(Ok(()))));
}

#[test]
fn replies_that_go_on_coming_are_all_waited_for() {
    for debtors in [1, 25] {
        play_once(DEFAULTS, |stage, [node]| answers_for_25_seconds(stage, node, node, debtors));
        play_once(DEFAULTS, |stage, [heir, host]| {
            answers_for_25_seconds(stage, heir, host, debtors)
        });
    }
}

/// It cannot move, and writes 1 in the diary when it stops.
struct Mourner;

impl Actor for Mourner {
    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        ctx.addr::<Diary>(DIARY).send(Write(1));
        Ok(())
    }
}

/// Shuts `node` down with a mourner on it. Gives the number of dead letters.
fn mourn(stage: &mut Stage, node: Process, meanwhile: impl FnOnce(&mut Stage)) -> usize {
    let spawned = stage.0.outside(node, |engine| engine.spawn(8, || Mourner));
    stage.wait(spawned).unwrap();
    meanwhile(stage);
    stage.0.shut_down(node);
    assert_eq!(stage.exit(|_| ()), Ok(()));
    EVENTS.take().into_iter().filter(|event| *event == "dead letter").count()
}

#[test]
fn what_a_hook_sends_at_a_shutdown_is_handled_or_is_a_dead_letter() {
    play(DEFAULTS, |stage, [node, host]| {
        assert_eq!(mourn(stage, node, |_| ()), 0);
        assert_eq!(stage.write(host, 2), Ok(vec![0, 1, 2]));
    });
    // The diary stops at the same time.
    play(DEFAULTS, |stage, [node]| assert_eq!(mourn(stage, node, |_| ()), 1));
}

#[test]
fn what_a_hook_has_written_to_a_silent_peer_is_a_dead_letter() {
    // The connection is still up when the hook runs.
    let hasty: Settings = |c| (c.lease, c.drain_timeout) = (5 * SECOND, ms(100));
    play(hasty, |stage, [node, _]| {
        let cut = |stage: &mut Stage| stage.0.partition(Site::Node(1), Site::Node(2), 100 * SECOND);
        assert_eq!(mourn(stage, node, cut), 1);
    });
}
