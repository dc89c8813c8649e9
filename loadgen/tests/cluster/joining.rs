//! One node for each number, and one player for each id.

use crate::support::{Client, Fleet, Node, Op, SECRET, Status};

with_each_directory! {
    two_gates_that_log_in_one_id_at_once_start_one_player,
    a_node_number_in_use_is_refused,
}

fn two_gates_that_log_in_one_id_at_once_start_one_player(fleet: &Fleet) {
    let [third, gates @ ..] = fleet.nodes::<3>();
    for id in 1..=20 {
        let mut clients = gates.each_ref().map(|gate| Client::connect(gate.gate));
        let rpcs = clients.each_mut().map(|client| client.send([Op::Login { id }, Op::Stats]));
        // Either session may be replaced by the other before it is answered, but not both.
        let replies =
            clients.iter_mut().zip(rpcs).filter_map(|(c, [_, rpc])| c.reply_or_close(rpc));
        let stats: Vec<_> = replies.map(|reply| reply.expect(Status::Ok)).collect();
        assert!(!stats.is_empty() && stats.first() == stats.last(), "{stats:?}");
        for (gate, steps) in gates.iter().chain([&third]).zip(1..) {
            assert_eq!(gate.login(id).step(), steps, "player {id}");
        }
    }
}

fn a_node_number_in_use_is_refused(fleet: &Fleet) {
    let [first, second] = fleet.nodes();
    let mut client = first.login(7);
    client.move_to(2);
    let cause = format!("node number 2 is in use by the node at {}", second.link);
    assert_eq!(fleet.refusal(2), format!("loadgen: cannot join the cluster: {cause}"));
    assert_eq!((client.step(), client.node()), (1, 2));
}

#[test]
fn a_secret_file_may_have_a_byte_order_mark_and_line_ends() {
    let fleet = Fleet::embedded();
    let [host] = fleet.nodes();
    let dressings = [("", "\n"), ("", "\r\n"), ("\u{feff}", ""), ("\u{feff}", "\r\n\r\n")];
    for ((before, after), number) in dressings.into_iter().zip(2..) {
        fleet.write_secret(format!("{before}{SECRET}{after}"));
        let node = fleet.start(number, &[]);
        Node::introduce(&[&host, &node]);
        host.login(number.into()).move_to(number);
    }
}
