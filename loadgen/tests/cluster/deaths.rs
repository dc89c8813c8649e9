//! What the end of a lease does, to the node and to those who wrote to it.

use crate::support::{Client, Fleet, Node, Op, Status};

with_each_directory! {
    calls_to_a_killed_node_end_with_outcome_unknown,
    a_node_restarted_on_its_address_is_a_new_incarnation,
    a_node_paused_past_its_lease_keeps_only_the_ids_that_nobody_took,
}

const STEP: Op = Op::Step { value: 1 };
const FOR_EVER: Op = Op::Stall { millis: 600_000 };

/// Returns a client whose calls went to node 2 inside its player's mailbox, and wait there.
fn ship_calls(gate: &Node, source: u32) -> (Client, [u32; 2]) {
    // A move that misses its deadline leaves that player stalled, so the next try takes another.
    for id in (u64::from(source) * 100..).take(20) {
        let mut client = gate.login(id);
        client.move_to(source);
        // The first stall lets the rest reach the mailbox before the move begins.
        let [_, moved, calls @ ..] =
            client.send([Op::Stall { millis: 200 }, Op::Move { node: 2 }, FOR_EVER, STEP]);
        if client.reply(moved).is(Status::Ok) {
            return (client, calls);
        }
    }
    panic!("no player could move from node {source}");
}

fn calls_to_a_killed_node_end_with_outcome_unknown(fleet: &Fleet) {
    let [gate, mut victim, _third] = fleet.with_short_lease().nodes();
    let (mut direct, mut asker, mut bystander) = (gate.login(1), gate.login(2), gate.login(3));
    direct.move_to(2);
    // Sent together, so the answer to the first shows that the others have left the gate.
    let [first, calls @ ..] = direct.send([Op::Stall { millis: 200 }, FOR_EVER, STEP]);
    direct.reply(first).expect(Status::Ok);
    let mut waiting = vec![ship_calls(&gate, 1), ship_calls(&gate, 3), (direct, calls)];
    asker.move_to(3);
    asker.call(Op::Ask { id: 3 }).expect(Status::Ok);
    victim.kill();
    assert_eq!(bystander.step(), 1);
    for (client, calls) in &mut waiting {
        for &call in &*calls {
            client.reply(call).expect(Status::OutcomeUnknown);
        }
        client.call(STEP).expect(Status::NotFound);
    }
    asker.call(Op::Ask { id: 1 }).expect(Status::NotFound);
    bystander.call(Op::Move { node: 2 }).expect(Status::MoveFailed);
    assert_eq!(gate.login(1).node(), 1);
}

fn a_node_restarted_on_its_address_is_a_new_incarnation(fleet: &Fleet) {
    let [gate, mut old] = fleet.with_short_lease().nodes();
    let mut client = gate.login(7);
    client.move_to(2);
    assert_eq!(client.step(), 1);
    old.kill();
    // The gate keeps dialling the old address with this, while the new process listens there.
    let [unsure] = client.send([STEP]);
    let new = fleet.restart(&old);
    assert!(new.incarnation() > old.incarnation());
    Node::introduce(&[&gate, &new]);

    // It takes the slot that the old address names.
    let mut newcomer = new.login(8);
    let reply = client.reply(unsure);
    assert!(reply.is(Status::OutcomeUnknown) || reply.is(Status::NotFound), "{reply:?}");
    client.call(STEP).expect(Status::NotFound);
    assert_eq!(newcomer.step(), 1);
    let mut client = gate.login(7);
    client.move_to(2);
    assert_eq!(client.step(), 1);
}

fn a_node_paused_past_its_lease_keeps_only_the_ids_that_nobody_took(fleet: &Fleet) {
    let [other, sleeper] = fleet.with_short_lease().nodes();
    let (mut local, mut remote) = (sleeper.login(7), other.login(8));
    remote.move_to(2);
    assert_eq!((local.step(), remote.step()), (1, 1));
    sleeper.pause();
    let ([at_its_gate], [on_its_link]) = (local.send([STEP]), remote.send([STEP]));
    remote.reply(on_its_link).expect(Status::OutcomeUnknown);

    assert_eq!(other.login(7).step(), 1);
    sleeper.resume_and_rejoin();
    let reply = local.reply_or_close(at_its_gate);
    assert!(!reply.as_ref().is_some_and(|reply| reply.is(Status::Ok)), "{reply:?}");
    sleeper.wait_for_log("this node has lost its lease");
    sleeper.wait_for_log("actors were dropped without their `stopped` hooks");
    Node::introduce(&[&other, &sleeper]);
    assert_eq!((remote.step(), remote.node()), (2, 2), "nobody took its id");
    let mut client = sleeper.login(7);
    assert_eq!((client.step(), client.node()), (2, 1));
}
