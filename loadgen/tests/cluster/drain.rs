//! Nodes that are asked to stop hand their players on.

use crate::support::{Fleet, Load, Node, Op};

with_each_directory! {
    a_rolling_restart_fails_no_request_and_loses_no_state,
    a_rolling_restart_loses_nothing_while_players_also_move,
    a_second_signal_ends_a_drain_and_the_exit_names_what_was_left,
}

fn restart_in_turn(fleet: &Fleet, start_load: fn(&Node, &[u32]) -> Load) {
    let gate = fleet.start(1, &["--gate-only"]);
    let mut hosts = [fleet.start(2, &[]), fleet.start(3, &[])];
    Node::introduce(&[&gate, &hosts[0], &hosts[1]]);
    let load = start_load(&gate, &[2, 3]);
    // These have no session and get no message until the end.
    let idle = 100..120;
    idle.clone().for_each(|id| assert_eq!(gate.login(id).step(), 1));
    for turn in [0, 1] {
        hosts[turn].shut_down();
        load.wait_for_progress();
        hosts[turn] = fleet.restart(&hosts[turn]);
        Node::introduce(&[&gate, &hosts[0], &hosts[1]]);
        load.wait_for_progress();
    }
    load.finish_without_failure();
    for id in idle {
        let mut client = gate.login(id);
        assert_eq!((client.step(), client.node()), (2, 2), "player {id}");
    }
}

fn a_rolling_restart_fails_no_request_and_loses_no_state(fleet: &Fleet) {
    restart_in_turn(fleet, Load::staying);
}

fn a_rolling_restart_loses_nothing_while_players_also_move(fleet: &Fleet) {
    restart_in_turn(fleet, Load::moving);
}

fn a_second_signal_ends_a_drain_and_the_exit_names_what_was_left(fleet: &Fleet) {
    let [first, mut second] = fleet.nodes();
    let mut client = first.login(7);
    client.move_to(2);
    client.send([Op::Stall { millis: 600_000 }]);
    first.login(8).move_to(2);
    second.terminate();
    second.wait_for_log("the shutdown moves actors to other nodes actors=1");
    second.terminate();
    assert_eq!(second.exit_code(), Some(2));
    assert!(second.log().contains("1 actors were stopped here and not moved (ids 7)"));
    assert_eq!(first.login(8).node(), 1);
}

#[test]
fn a_guest_whose_host_was_killed_holds_its_players_and_stops_them_cleanly() {
    let fleet = Fleet::embedded();
    let [mut host, mut guest] = fleet.with_short_lease().nodes();
    assert_eq!(guest.login(7).step(), 1);
    host.kill();
    guest.wait_for_log("it holds its actors");
    guest.shut_down();
    assert!(guest.log().contains("the engine is shutting down actors=1"));
}
