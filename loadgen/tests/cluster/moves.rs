//! Moves between nodes, while one end dies or stalls.
//!
//! The players go back and forth between nodes 2 and 3, so node 3 is the source of some moves and
//! the destination of others, each at whatever step it has reached.

use crate::support::{Fleet, History, Load, Node, Op, Status};

with_each_directory! {
    an_end_is_killed_under_load,
    an_end_is_paused_past_its_lease_under_load,
    short_pauses_of_either_end_lose_nothing,
    a_move_to_a_paused_node_fails_and_the_player_goes_on,
}

/// Every gate must reach the same player, which is the old one unless its client was told otherwise.
fn assert_one_owner_each(histories: Vec<History>, gates: &[&Node]) {
    for history in histories {
        assert!(history.lost || history.unsure == 0, "{history:?}");
        let before = if history.lost { 0 } else { history.count };
        for (gate, steps) in gates.iter().zip(1..) {
            assert_eq!(gate.login(history.id).step(), before + steps, "{history:?}");
        }
    }
}

fn an_end_is_killed_under_load(fleet: &Fleet) {
    let [gate, survivor, mut victim] = fleet.with_short_lease().nodes();
    let load = Load::moving(&gate, &[2, 3]);
    victim.kill();
    gate.wait_for_end_of(&victim);
    assert_one_owner_each(load.finish(), &[&survivor, &gate]);
}

fn an_end_is_paused_past_its_lease_under_load(fleet: &Fleet) {
    let [gate, survivor, sleeper] = fleet.with_short_lease().nodes();
    let load = Load::moving(&gate, &[2, 3]);
    sleeper.pause();
    gate.wait_for_end_of(&sleeper);
    load.wait_for_progress();
    sleeper.resume_and_rejoin();
    Node::introduce(&[&gate, &survivor, &sleeper]);
    sleeper.login(100).step();
    let histories = load.finish();
    assert!(histories.iter().all(|history| !history.lost), "{histories:?}");
    assert_one_owner_each(histories, &[&sleeper, &survivor, &gate]);
}

fn short_pauses_of_either_end_lose_nothing(fleet: &Fleet) {
    let [gate, second, third] = fleet.nodes();
    let (load, mut bystander) = (Load::moving(&gate, &[2, 3]), gate.login(100));
    for (sleeper, steps) in [&second, &third, &second, &third].into_iter().zip(1..) {
        sleeper.pause();
        assert_eq!(bystander.step(), steps, "a paused node delays only those who wrote to it");
        sleeper.resume();
        load.wait_for_progress();
    }
    assert!(load.finish_without_failure().iter().all(|history| history.moves > 0));
}

fn a_move_to_a_paused_node_fails_and_the_player_goes_on(fleet: &Fleet) {
    let [source, destination] = fleet.nodes();
    let mut client = source.login(7);
    // Opens the link, so that the whole shipment waits in the paused node's socket.
    client.move_to(2);
    client.move_to(1);
    destination.pause();
    let [moved, _] = client.send([Op::Move { node: 2 }, Op::Step { value: 1 }]);
    client.reply(moved).expect(Status::MoveFailed);
    destination.resume();
    assert_eq!((client.step(), client.node()), (2, 1));
    let mut client = destination.login(7);
    assert_eq!((client.step(), client.node()), (3, 1));
    client.move_to(2);
    assert_eq!(client.step(), 4);
}
