//! Nodes that are asked to stop hand their players on.

use crate::support::{Fleet, Load, Node};

with_each_directory! {
    a_rolling_restart_fails_no_request_and_loses_no_state,
    a_rolling_restart_loses_nothing_while_players_also_move,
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
