//! An actor that is busy when its node stops is still saved, and so are the replies that it owes.

use super::stage::*;
use futures_util::FutureExt;
use std::ops::Range;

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
