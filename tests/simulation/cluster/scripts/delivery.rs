//! Bugs that need several things to go wrong in one order.

use super::stage::*;

#[test]
fn a_node_that_joins_again_does_not_overtake_its_own_earlier_messages() {
    play(USUAL, |stage, [sender, host]| {
        stage.0.stall_connections(sender, 3 * LEASE);
        stage.0.delay_views(host, 4 * LEASE);
        stage.with_diary(sender, |diary| diary.send(Write(1)));
        stage.pass(ms(1));
        stage.0.pause(sender, None, LEASE * 3 / 2);
        stage.pass(2 * LEASE);
        assert_eq!(stage.write(sender, 2), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn a_window_opens_again_when_its_marker_has_died_with_a_node() {
    play(NARROW_WINDOW, |stage, [sender, host]| {
        stage.0.pause(host, None, 100 * LEASE);
        let [_, beyond_window] = [1, 2].map(|n| stage.with_diary(sender, |d| d.send(Write(n))));
        let began = stage.0.now();
        assert_eq!(stage.wait(beyond_window), Ok(()));
        assert!(stage.0.now() > began + LEASE / 2, "it waited for the lease to end");
    });
}

#[test]
fn two_members_that_end_in_one_view_leave_no_sender_paused() {
    play(NARROW_WINDOW, |stage, [sender, other, host]| {
        // Asked for elsewhere, so that the sender keeps the old address.
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(1)));
        stage.wait(moved).unwrap();
        stage.0.delay_views(sender, 2 * LEASE);
        stage.0.kill(other);
        stage.0.pause(host, None, 100 * LEASE);
        assert_eq!(stage.write(sender, 1), Err(Error::OutcomeUnknown));
        stage.pass(LEASE);
        assert_eq!(stage.write(sender, 2), Ok(vec![0, 2]));
    });
}

#[test]
fn a_shutdown_stops_an_actor_that_comes_back_from_a_failed_move() {
    play(
        |config| config.drain_timeout = Duration::ZERO,
        |stage, [_, host]| {
            // Its flush must have nothing to fence, or it would never be sealed.
            let fresh = stage.0.outside(host, |engine| engine.spawn(DIARY + 1, Diary::default));
            let fresh = stage.wait(fresh).unwrap();
            let stopped = stage.with_diary(host, |diary| diary.stop());
            stage.wait(stopped).unwrap();
            EVENTS.take();

            stage.0.partition(Site::Node(2), Site::Node(1), LEASE * 3 / 5);
            stage.0.outside(host, |_| fresh.migrate(Place::node(1)));
            stage.pass(ms(1));
            stage.0.shut_down(host);
            stage.pass(10 * LEASE);
            let events = EVENTS.take();
            assert!(events.ends_with(&["saved", "exited"]), "{events:?}");
        },
    );
}

#[test]
fn two_nodes_that_leave_together_part_from_each_other() {
    play(USUAL, |stage, [first, second]| {
        let stopped = stage.with_diary(second, |diary| diary.stop());
        stage.wait(stopped).unwrap();
        [first, second].into_iter().for_each(|node| stage.0.shut_down(node));
        stage.pass(LEASE);
        assert_eq!(EVENTS.take(), ["saved", "exited", "exited"]);
    });
}

#[test]
fn an_actor_leaves_its_group_also_for_a_member_that_its_new_node_has_yet_to_hear_of() {
    play(USUAL, |stage, [behind, host]| {
        stage.0.delay_views(behind, LEASE / 4);
        let newcomer = stage.start(3, USUAL);
        stage.with_diary(host, |diary| diary.send(Subscribe(true)));
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(1)));
        stage.wait(moved).unwrap();
        stage.write(behind, 1).unwrap();
        let left = stage.with_diary(behind, |diary| diary.call(Subscribe(false)));
        stage.wait(left).unwrap();
        stage.pass(LEASE);
        stage.0.outside(newcomer, |engine| engine.group(0).broadcast(Write(9)));
        stage.pass(LEASE);
        assert_eq!(stage.write(newcomer, 2), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn two_nodes_that_leave_together_lose_no_bounce() {
    play(USUAL, |stage, [sender, stays, host]| {
        let moved = stage.with_diary(host, |diary| diary.migrate(Place::node(2)));
        stage.wait(moved).unwrap();
        stage.0.set_conditions(Conditions { socket_bytes: 30, ..Conditions::FAIR });
        // Each says goodbye before it hears the other's, and the bounces come behind that.
        stage.0.partition(Site::Node(3), Site::Node(1), ms(20));
        stage.0.shut_down(host);
        stage.pass(ms(5));
        stage.with_diary(sender, |diary| (1..=20).for_each(|n| drop(diary.send(Write(n)))));
        stage.0.shut_down(sender);
        stage.pass(10 * LEASE);
        let written = stage.write(stays, 21).unwrap().len() - 2;
        let refused = EVENTS.take().into_iter().filter(|&event| event == "dead letter").count();
        assert_eq!(written + refused, 20);
    });
}
