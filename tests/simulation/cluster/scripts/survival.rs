//! Losing the directory pauses a node. Only losing an id to another owner drops an actor.

use super::sessions::{CLOSE, PUSH, log_in, receive};
use super::stage::*;
use futures_util::FutureExt;
use waypost::gate::{Bytes, Status};

fn cut_off(stage: &mut Stage, node: u32, length: Duration) {
    stage.0.partition(Site::Node(node), Site::Directory, length);
    stage.0.partition(Site::Directory, Site::Node(node), length);
}

#[test]
fn an_actor_outlives_each_kind_of_pause_and_restart() {
    let faults: [fn(&mut Stage, [Process; 2]); 6] = [
        |stage, _| stage.0.pause_directory(50 * LEASE),
        |stage, [_, host]| stage.0.pause(host, None, 50 * LEASE),
        |stage, nodes| nodes.into_iter().for_each(|node| stage.0.pause(node, None, 50 * LEASE)),
        |stage, _| (1..=2).for_each(|node| cut_off(stage, node, 50 * LEASE)),
        |stage, _| stage.0.restart_directory(true, 50 * LEASE, LEASE),
        |stage, _| stage.0.restart_directory(false, 50 * LEASE, LEASE),
    ];
    for fault in faults {
        play(USUAL, |stage, nodes @ [caller, _]| {
            fault(stage, nodes);
            stage.pass(52 * LEASE);
            assert_eq!((stage.write(caller, 1), EVENTS.take()), (Ok(vec![0, 1]), vec![]));
        });
    }
}

#[test]
fn the_first_node_back_from_an_outage_leaves_the_others_their_ids() {
    // In the shorter outage, only the later node's lease ends.
    for first_back in [LEASE * 3 / 5, 5 * LEASE] {
        play(USUAL, |stage, [first, _]| {
            cut_off(stage, 1, first_back);
            cut_off(stage, 2, first_back + LEASE * 3 / 4);
            stage.pass(first_back + LEASE / 2);
            let spawn = stage.0.outside(first, |engine| engine.spawn(DIARY, Diary::default));
            assert_eq!(stage.wait(spawn).err(), Some(Error::AlreadyExists(DIARY.into())));
        });
    }
}

#[test]
fn a_copy_whose_id_has_lived_elsewhere_is_dropped_and_saves_nothing() {
    play(USUAL, |stage, [other, sleeper]| {
        stage.0.pause(sleeper, None, 10 * LEASE);
        stage.pass(2 * LEASE);
        stage.populate(other, DIARY..DIARY + 1, 0);
        let stopped = stage.with_diary(other, |diary| diary.stop());
        stage.wait(stopped).unwrap();
        stage.pass(10 * LEASE);
        assert_eq!((stage.actors(sleeper), EVENTS.take()), (0, vec!["saved", "lost"]));
        assert_eq!(stage.write(sleeper, 1), Err(Error::NotFound(DIARY.into())));
    });
}

#[test]
fn a_node_that_sleeps_through_a_whole_run_of_the_directory_saves_nothing() {
    play(USUAL, |stage, [_, sleeper]| {
        stage.0.restart_directory(true, LEASE, LEASE);
        stage.pass(ms(5));
        stage.0.pause(sleeper, None, 5 * LEASE);
        stage.pass(4 * LEASE);
        stage.0.stop_directory(false);
        stage.0.partition(Site::Directory, Site::Node(2), 1000 * LEASE);
        stage.pass(2 * LEASE);
        stage.0.shut_down(sleeper);
        assert!(stage.exit(|_| ()).is_err() && !EVENTS.take().contains(&"saved"));
    });
}

#[test]
fn pushes_to_an_unreachable_gate_pause_no_actor_and_close_their_session() {
    let settings: Settings = |config| {
        (config.link_backlog, config.max_output_bytes) = (4, 64 << 10);
        (config.max_frame_bytes, config.output_pause_bytes) = (32 << 10, 1);
    };
    play_once(settings, |stage, [host]| {
        // Its own limits are the defaults, so only the actor's node can close the session.
        let gate = stage.start(2, USUAL);
        let (client, _) = log_in(stage, gate);
        stage.0.partition(Site::Node(1), Site::Node(2), 5 * LEASE);
        for nth in 0..200 {
            let pushed = stage.with_diary(host, |diary| diary.call(Push(vec![0; 1000].into())));
            stage.wait(pushed).unwrap();
            // The silent connection is dropped, and then nothing more is written.
            stage.pass(if nth == 0 { LEASE } else { ms(0) });
        }
        assert!(stage.0.now() < 4 * LEASE, "the actor waited for the link");
        stage.pass(20 * LEASE);
        let (frames, open) = receive(stage, client);
        assert!(frames.len() < 70 && frames.ends_with(&[(PUSH, 0), CLOSE]), "{frames:?}");
        assert!(!open && stage.write(gate, 1).is_ok());
    });
}

#[test]
fn a_session_closes_if_its_pushes_may_have_been_lost_with_a_lease() {
    play(USUAL, |stage, [gate, host]| {
        let (client, _) = log_in(stage, gate);
        stage.0.partition(Site::Node(2), Site::Node(1), LEASE * 5 / 4);
        cut_off(stage, 2, LEASE * 5 / 4);
        stage.with_diary(host, |diary| diary.send(Push(Bytes::new())));
        stage.pass(10 * LEASE);
        assert_eq!(receive(stage, client), (vec![(0, Status::OutcomeUnknown as u16)], false));
    });
}

/// Node 2 loses its lease, and `heir` starts another diary before it is back.
fn lose_the_diary(stage: &mut Stage, heir: Process) {
    cut_off(stage, 2, 2 * LEASE);
    stage.pass(LEASE * 5 / 4);
    stage.populate(heir, DIARY..DIARY + 1, 0);
    stage.pass(4 * LEASE);
}

#[test]
fn what_a_stale_copy_has_sent_does_not_leave_with_the_next_lease() {
    play(USUAL, |stage, [other, host]| {
        stage.populate(other, 8..9, 0);
        stage.with_diary(host, |diary| diary.send(Tell(8)));
        lose_the_diary(stage, other);
        assert_eq!(EVENTS.take(), ["dead letter", "lost"]);
    });
}

#[test]
fn the_mail_of_a_move_that_was_cut_off_is_reported() {
    play(USUAL, |stage, [other, host]| {
        stage.0.partition(Site::Node(2), Site::Node(1), 2 * LEASE);
        stage.with_diary(host, |diary| diary.send(Nap(ms(5))));
        let (moved, _) =
            stage.with_diary(host, |diary| (diary.migrate(Place::node(1)), diary.send(Write(1))));
        lose_the_diary(stage, other);
        assert_eq!(stage.wait(moved), Err(Error::OutcomeUnknown));
        assert_eq!(EVENTS.take().iter().filter(|&&event| event == "dead letter").count(), 1);
    });
}

#[test]
fn a_stale_copy_does_not_move_to_the_node_that_has_taken_its_id() {
    play(
        |config| config.move_timeout = SECOND,
        |stage, [other, host]| {
            stage.populate(other, 8..9, 0);
            stage.with_diary(host, |diary| diary.send(Tell(8)));
            stage.pass(ms(20));
            // The move waits for this message, until the lease ends.
            stage.0.partition(Site::Node(2), Site::Node(1), 2 * LEASE);
            let (_, moved) = stage
                .with_diary(host, |diary| (diary.send(Tell(8)), diary.migrate(Place::node(1))));
            lose_the_diary(stage, other);
            assert_eq!(stage.wait(moved), Err(Error::MoveFailed("that node has taken the id")));
            assert_eq!(stage.write(host, 1), Ok(vec![1]));
        },
    );
}

#[test]
fn a_call_that_moved_with_its_actor_ends_if_its_reply_went_with_the_lease() {
    play(USUAL, |stage, [other, host]| {
        stage.0.partition(Site::Node(1), Site::Node(2), 2 * LEASE);
        cut_off(stage, 2, 2 * LEASE);
        stage.with_diary(host, |diary| diary.send(Nap(ms(5))));
        let (_moved, call) =
            stage.with_diary(host, |diary| (diary.migrate(Place::node(1)), diary.call(Write(1))));
        assert_eq!(stage.wait(call), Err(Error::OutcomeUnknown));
        assert_eq!(stage.write(other, 2), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn a_restarted_directory_does_not_revive_the_source_of_a_finished_move() {
    play(USUAL, |stage, [other, host]| {
        stage.0.partition(Site::Node(1), Site::Node(2), 10 * LEASE);
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(1)));
        stage.pass(ms(10));
        assert_eq!(stage.actors(other), 1);
        stage.0.restart_directory(false, ms(10), LEASE);
        stage.0.kill(other);
        assert_eq!(stage.wait(moved), Err(Error::OutcomeUnknown));
        assert_eq!(stage.write(host, 1), Err(Error::NotFound(DIARY.into())));
    });
}

#[test]
fn unacknowledged_messages_are_reported_by_a_shard_that_slept_until_the_node_joined_anew() {
    play(
        |config| config.shards = 2,
        |stage, [first, _]| {
            stage.0.partition(Site::Node(1), Site::Node(2), 10 * LEASE);
            stage.with_diary(first, |diary| diary.send(Write(1)));
            stage.pass(ms(2));
            for shard in 0..2 {
                stage.0.pause(first, Some(shard), (7 - shard as u32) * LEASE);
            }
            cut_off(stage, 1, 4 * LEASE);
            stage.0.restart_directory(false, LEASE, LEASE);
            stage.pass(10 * LEASE);
            assert_eq!(EVENTS.take(), ["dead letter"]);
        },
    );
}

#[test]
fn a_lost_lease_forgets_a_group_member_on_a_node_that_no_view_has_shown() {
    play(USUAL, |stage, [observer, host]| {
        let subscribe = |stage: &mut Stage, on, joins| {
            stage.with_diary(on, |diary| diary.send(Subscribe(joins)));
            stage.pass(ms(20));
        };
        subscribe(stage, host, true);
        stage.0.delay_views(observer, 3 * LEASE);
        let newcomer = stage.start(3, USUAL);
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(3)));
        stage.wait(moved).unwrap();
        cut_off(stage, 1, 2 * LEASE);
        subscribe(stage, newcomer, false);
        stage.pass(6 * LEASE);
        assert_eq!(stage.0.tables(observer).map(|tables| tables.members).sum::<u64>(), 0);
    });
}

#[test]
fn a_lock_keeps_its_holder_through_a_restart_of_the_directory() {
    play(USUAL, |stage, [other, host]| {
        stage.with_diary(host, |diary| diary.send(Guard(6 * LEASE)));
        stage.pass(ms(10));
        stage.0.restart_directory(true, LEASE, LEASE);
        stage.pass(3 * LEASE);
        let rival = stage.0.outside(other, |engine| engine.lock(1));
        let _guard = stage.wait(rival).unwrap();
        assert_eq!(EVENTS.take(), ["went on"]);
    });
}

#[test]
fn a_handler_whose_lock_was_taken_does_not_go_on() {
    play(USUAL, |stage, [other, host]| {
        let call = stage.with_diary(host, |diary| diary.call(Guard(LEASE)));
        stage.pass(ms(10));
        cut_off(stage, 2, 2 * LEASE);
        let rival = stage.0.outside(other, |engine| engine.lock(1));
        let _guard = stage.wait(rival).unwrap();
        assert_eq!((stage.wait(call), EVENTS.take()), (Err(Error::OutcomeUnknown), vec![]));
        assert_eq!(stage.write(host, 1), Ok(vec![0, 1]));
    });
}

#[test]
fn a_listening_client_gets_a_new_actor_or_a_close_when_its_actor_dies() {
    for is_replaced in [true, false] {
        play(USUAL, |stage, [gate, heir, host]| {
            let (client, _) = log_in(stage, gate);
            stage.0.kill(host);
            stage.pass(LEASE * 5 / 4);
            if is_replaced {
                stage.populate(heir, DIARY..DIARY + 1, 0);
                stage.with_diary(heir, |diary| diary.send(Push(Bytes::new())));
            }
            stage.pass(2 * LEASE);
            let last = if is_replaced { (PUSH, 0) } else { (0, Status::NotFound as u16) };
            assert_eq!(receive(stage, client), (vec![last], is_replaced));
        });
    }
}

/// Replaces node 1 with a process that has its member number, in a cluster that has begun anew.
fn begin_anew(stage: &mut Stage, first: Process) -> Process {
    stage.0.kill(first);
    cut_off(stage, 2, 4 * LEASE);
    stage.0.restart_directory(false, LEASE, LEASE);
    let stranger = stage.start(1, USUAL);
    stage.pass(6 * LEASE);
    stage.populate(stranger, DIARY..DIARY + 1, 0);
    stranger
}

#[test]
fn a_responder_from_an_earlier_cluster_answers_no_stranger() {
    play(USUAL, |stage, [first, second]| {
        stage.with_diary(first, |diary| diary.call(Promise(ms(1))));
        stage.pass(ms(10));
        let stranger = begin_anew(stage, first);
        let call = stage.with_diary(stranger, |diary| diary.call(Promise(1000 * SECOND)));
        stage.pass(ms(10));
        stage.keep_promises(second);
        stage.pass(LEASE);
        assert_eq!(call.now_or_never(), None);
    });
}

#[test]
fn a_session_from_an_earlier_cluster_reaches_no_stranger() {
    play(USUAL, |stage, [first, second]| {
        log_in(stage, first);
        stage.with_diary(second, |diary| diary.send(Push(Bytes::new())));
        stage.pass(ms(10));
        let stranger = begin_anew(stage, first);
        let (client, _) = log_in(stage, stranger);
        stage.write(second, 1).unwrap();
        stage.0.outside(second, |_| SESSION.get().unwrap().push(PUSH, ()));
        stage.pass(LEASE);
        assert_eq!(receive(stage, client), (vec![], true));
    });
}

fn is_saved_by(stage: &mut Stage, node: Process) -> bool {
    stage.pass(4 * LEASE);
    stage.0.shut_down(node);
    stage.exit(|_| ()).ok();
    EVENTS.take().contains(&"saved")
}

#[test]
fn a_goodbye_refuses_an_actor_that_waits_behind_an_unanswered_claim() {
    for wait in [Duration::ZERO, ms(5)] {
        play(USUAL, |stage, [other, host]| {
            stage.0.partition(Site::Node(1), Site::Directory, ms(20));
            stage.0.outside(other, |engine| drop(engine.spawn(DIARY, Diary::default)));
            stage.0.partition(Site::Node(2), Site::Node(1), ms(8) - wait);
            stage.with_diary(host, |diary| drop(diary.migrate(Place::node(1))));
            stage.pass(ms(6));
            stage.0.stop_directory(true);
            assert!(is_saved_by(stage, host));
        });
    }
}

#[test]
fn a_node_that_shuts_down_before_any_goodbye_refuses_the_actor_that_is_arriving() {
    play(
        |config| config.move_timeout = SECOND,
        |stage, [other, host]| {
            stage.0.partition(Site::Node(1), Site::Directory, ms(6));
            stage.with_diary(host, |diary| drop(diary.migrate(Place::node(1))));
            stage.pass(ms(5));
            stage.0.stop_directory(false);
            stage.pass(ms(10));
            stage.0.shut_down(other);
            assert_eq!(stage.exit(|_| ()), Ok(()));
            assert!(is_saved_by(stage, host));
        },
    );
}
