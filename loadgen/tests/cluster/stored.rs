//! Nodes that share a store.

use crate::support::{Client, Fleet, Node, Op, Status, wait_until};
use bytes::Buf;

/// The counts of its own tally, of its moves, and of its tally for player 8.
fn counts(client: &mut Client) -> [u64; 3] {
    let stats = client.call(Op::Stats).expect(Status::Ok);
    let heard = client.call(Op::Heard { source: 8 }).expect(Status::Ok);
    [stats.clone(), stats.slice(24..), heard].map(|mut bytes| bytes.get_u64_le())
}

#[test]
fn a_move_and_a_drain_keep_all_of_a_stored_player_and_a_quit_its_tally_and_timers() {
    let (fleet, folder) = (Fleet::embedded(), tempfile::tempdir().unwrap());
    let store = format!("--store={}/world.db", folder.path().display());
    let [first, mut second] = [1, 2].map(|number| fleet.start(number, &[&store]));
    Node::introduce(&[&first, &second]);
    let mut client = first.login(7);
    assert_eq!((client.step(), client.node()), (1, 1));
    second.login(8).call(Op::Relay { target: 7 }).expect(Status::Ok);
    wait_until("the player has heard", || counts(&mut client) == [1, 0, 1]);

    client.move_to(2);
    assert_eq!(counts(&mut client), [1, 1, 1]);
    second.shut_down();
    assert_eq!((counts(&mut client), client.node()), ([1, 2, 1], 1));

    client.call(Op::Timer { millis: 200 }).expect(Status::Ok);
    client.call(Op::Quit).expect(Status::Ok);
    wait_until("the timer has fired", || counts(&mut client) == [2, 0, 0]);
}
