//! Clients whose actors are on another node than their gate.

use crate::support::*;

fn assert_step(client: &mut Client, n: u64) {
    client.write(&step(n));
    assert_eq!([client.read(), client.read()], stepped(n));
}

#[test]
fn pushes_and_replies_keep_their_order_while_the_actor_moves() {
    let [one, two, _three] = nodes();
    let actor = spawn(&one, 7);
    let mut client = Client::login(listen(&two), 7);
    for round in 0..24 {
        let steps = round * 40..(round + 1) * 40;
        let moved = actor.migrate(Place::node([3, 2, 1][round as usize % 3]));
        steps.clone().for_each(|n| client.write(&step(n)));
        steps.for_each(|n| assert_eq!([client.read(), client.read()], stepped(n)));
        moved.wait().unwrap();
    }
}

#[test]
fn a_payload_is_decoded_once_and_its_reply_encoded_once() {
    let [one, two, _three] = nodes();
    let actor = spawn(&two, 7);
    let mut client = Client::login(listen(&one), 7);
    assert_eq!(client.ask(TRACE, 1, b"sent "), Frame::reply(TRACE, 1, b"sent de"));

    let held = hold(actor);
    let moved = actor.migrate(Place::node(3));
    until(|| tables(&two).queued >= 1);
    client.write(&request(TRACE, 2, b"moved "));
    until(|| tables(&two).queued >= 2);
    drop(held);
    assert_eq!(client.read(), Some(Frame::reply(TRACE, 2, b"moved de")));
    moved.wait().unwrap();
}

#[test]
fn errors_from_another_node_reach_the_client_as_statuses() {
    let [one, two] = nodes();
    let actor = spawn(&two, 7);
    let mut client = Client::login(listen(&one), 7);
    assert_eq!(client.ask(STEP, 1, b"short"), Frame::error(STEP, 1, Status::BadPayload));
    assert_step(&mut client, 0);
    actor.close_mailbox().wait().unwrap();
    assert_eq!(client.ask(TRACE, 2, b""), Frame::error(TRACE, 2, Status::NoMailbox));
    actor.stop().wait().unwrap();
    assert_eq!(client.ask(TRACE, 3, b""), Frame::error(TRACE, 3, Status::NotFound));
}

#[test]
fn the_largest_frame_crosses_both_ways() {
    let [one, two] = nodes();
    spawn(&two, 7);
    let (mut client, payload) = (Client::login(listen(&one), 7), vec![9; (1 << 20) - 2]);
    let reply = client.ask(TRACE, 1, &payload);
    assert!(reply == Frame::reply(TRACE, 1, &[&payload[..], b"de"].concat()));
}

#[test]
fn a_gate_holds_back_what_a_remote_actor_has_no_room_for() {
    let [one, two] = nodes_with(|node| node.config.window = 8);
    let (actor, mut client) = (spawn(&two, 7), Client::login(listen(&one), 7));
    assert_step(&mut client, 0);
    let held = hold(actor);
    client.write(&(1..300).flat_map(step).collect::<Vec<_>>());
    until(|| tables(&two).queued >= 7);
    // A round trip on the same link, behind whatever the gate would have sent.
    assert_eq!(node_of(probe(&one, spawn(&two, 8).id().get())), 2);
    assert!(tables(&two).queued <= 16);
    drop(held);
    (1..300).for_each(|n| assert_eq!([client.read(), client.read()], stepped(n)));
}

#[test]
fn a_login_at_another_gate_replaces_the_earlier_session() {
    let [one, two, three] = nodes();
    let (actor, gates) = (spawn(&three, 7), [&one, &two, &three].map(listen));
    let mut earlier = Client::login(gates[0], 7);
    assert_step(&mut earlier, 0);
    for n in 1..=6 {
        let mut later = Client::login(gates[n as usize % 3], 7);
        assert_step(&mut later, n);
        assert_eq!([earlier.read(), earlier.read()], [Some(Frame::close(Status::Replaced)), None]);
        actor.migrate(Place::node(1 + n as u32 / 2 % 3)).wait().unwrap();
        earlier = later;
    }
    drop(earlier);
    until(|| inside(actor, |_, ctx| ctx.session().is_none()));
    assert_eq!(inside(actor, |probe, _| probe.sessions_closed), 7);
}

#[test]
fn an_actor_that_starts_on_another_node_finds_the_session_that_waits_for_it() {
    let [one, two, three] = nodes();
    let mut client = Client::login(listen(&one), 7);
    for node in [&two, &three] {
        let actor = spawn(node, 7);
        assert_step(&mut client, 0);
        actor.stop().wait().unwrap();
    }
}

#[test]
fn logins_at_two_gates_count_in_the_order_of_their_answers_and_wait_for_no_busy_actor() {
    let [one, two, three] = nodes();
    let (actor, gates) = (spawn(&three, 7), [&one, &two].map(listen));
    let held = hold(actor);
    let mut clients: Vec<_> = (0..8).map(|n| Client::login(gates[n % 2], 7)).collect();
    drop(held);
    assert_step(&mut clients.pop().unwrap(), 0);
    for mut earlier in clients {
        assert_eq!(earlier.read(), Some(Frame::close(Status::Replaced)));
    }
}

#[test]
fn an_actor_hears_that_its_session_ended_with_its_gate() {
    let [one, two] = nodes();
    let actor = spawn(&one, 7);
    let mut client = Client::login(listen(&two), 7);
    assert_step(&mut client, 0);
    two.shutdown().unwrap();
    assert_eq!(client.read(), Some(Frame::close(Status::ShuttingDown)));
    until(|| inside(actor, |probe, ctx| probe.sessions_closed == 1 && ctx.session().is_none()));
}

#[test]
fn a_decoder_that_panics_does_not_count_against_the_actor() {
    use waypost::gate::{Bytes, Decode, Refusal};
    use waypost::{Actor, Context, Handler, Message, OnPanic};

    struct Touchy;
    impl Actor for Touchy {
        fn on_panic(&self) -> OnPanic<Self> {
            OnPanic::Stop
        }
    }
    struct First(u8);
    impl Message for First {
        type Reply = u8;
    }
    impl Decode for First {
        fn decode(payload: Bytes) -> Result<Self, Refusal> {
            Ok(Self(payload[0]))
        }
    }
    impl Handler<First> for Touchy {
        fn handle(&mut self, First(byte): First, _: &mut Context<Self>) -> u8 {
            byte
        }
    }

    let gate = gate().call::<Touchy, First, _>(9);
    let [one] = nodes_with(|node| node.cluster.schema = schema().gate("touchy", &gate));
    one.spawn(7, || Touchy).wait().unwrap();
    let mut client = Client::login(one.listen("127.0.0.1:0", gate).unwrap(), 7);
    assert_eq!(client.ask(9, 1, b""), Frame::error(9, 1, Status::HandlerFailed));
    assert_eq!(client.ask(9, 2, b"xy"), Frame::reply(9, 2, b"x"));
}

#[test]
fn a_one_way_payload_that_does_not_decode_on_another_node_is_counted_and_not_handled() {
    let [one, two] = nodes();
    spawn(&two, 7);
    let mut client = Client::login(listen(&one), 7);
    client.write(&[request(STEP, 0, b"short"), request(SLOW_STEP, 0, b"short"), step(0)].concat());
    assert_eq!([client.read(), client.read()], stepped(0));
    let counters = two.stats().unwrap().counters;
    assert_eq!((counters.bad_frames, counters.handled), (2, 1));
}
