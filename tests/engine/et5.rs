//! A game with opcodes and field numbers of its own, on ET 5's wire.

#[path = "support/et5.rs"]
mod peer;

use crate::support::{ActorId, Engine, Refusal, Status, engine, until};
use peer::{Peer, assert_error, bytes, frame, int};
use std::net::SocketAddr;
use waypost::gate::et5::{self, Packet, Routes};
use waypost::{Actor, Context, Handler, Message};

const LOGIN: u16 = 7;
const WELCOME: u16 = 3;
const SAY: u16 = 20_000;
const SAID: u16 = 20_900;
const SHOUT: u16 = 40;
const HEARD: u16 = 41;
const WRONG_PASSWORD: i32 = 200_102;

#[derive(prost::Message)]
struct Login {
    #[prost(int64, tag = "1")]
    id: i64,
}

impl Packet for Login {
    const OPCODE: u16 = LOGIN;
}

/// As generated from a schema of ET's, with the three fields declared.
#[derive(prost::Message)]
struct Welcome {
    #[prost(int32, tag = "90")]
    rpc_id: i32,
    #[prost(int32, tag = "91")]
    error: i32,
    #[prost(string, tag = "92")]
    message: String,
}

impl Packet for Welcome {
    const OPCODE: u16 = WELCOME;
}

#[derive(prost::Message)]
struct Say {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(uint32, tag = "2")]
    times: u32,
    #[prost(message, optional, boxed, tag = "3")]
    quoted: Option<Box<Say>>,
    #[prost(int32, repeated, tag = "4")]
    numbers: Vec<i32>,
    #[prost(bool, tag = "6")]
    refuse: bool,
}

impl Packet for Say {
    const OPCODE: u16 = SAY;
    const RPC_ID: u32 = 5;
}

impl Message for Say {
    type Reply = Result<Said, Refusal>;
}

#[derive(prost::Message)]
struct Said {
    #[prost(string, tag = "9")]
    text: String,
}

impl Packet for Said {
    const OPCODE: u16 = SAID;
    const RPC_ID: u32 = 2;
    const ERROR: u32 = 1;
    const MESSAGE: u32 = 3;
}

#[derive(prost::Message)]
struct Shout {
    #[prost(uint32, tag = "1")]
    size: u32,
}

impl Packet for Shout {
    const OPCODE: u16 = SHOUT;
}

impl Message for Shout {
    type Reply = ();
}

#[derive(prost::Message)]
struct Heard {
    #[prost(string, tag = "1")]
    text: String,
}

impl Packet for Heard {
    const OPCODE: u16 = HEARD;
}

struct Parrot;

impl Actor for Parrot {}

impl Handler<Say> for Parrot {
    fn handle(&mut self, say: Say, _: &mut Context<Self>) -> Result<Said, Refusal> {
        let quoted = say.quoted.map_or_else(String::new, |quoted| quoted.text);
        let text = say.text.repeat(say.times.max(1) as usize) + &quoted;
        if say.refuse { Err(Refusal::new(Status::Denied, text)) } else { Ok(Said { text }) }
    }
}

impl Handler<Shout> for Parrot {
    fn handle(&mut self, shout: Shout, ctx: &mut Context<Self>) {
        et5::push(ctx.session().unwrap(), Heard { text: "!".repeat(shout.size as usize) });
    }
}

async fn log_in(
    Login { id }: Login,
    _: waypost::gate::Login,
) -> Result<(ActorId, Welcome), Refusal> {
    let welcome = match id {
        0 => return Err(Refusal::new(Status::Denied, "who?").with_code(WRONG_PASSWORD)),
        2 => Welcome { rpc_id: -555, error: 200_001, message: "late".into() },
        _ => Welcome::default(),
    };
    Ok((ActorId::new(id.cast_unsigned()), welcome))
}

fn routes() -> Routes {
    Routes::new()
        .login(log_in)
        .call::<Parrot, Say, _>()
        .send::<Parrot, Shout, _>()
        .ignore::<Heard>()
}

fn serve() -> (Engine, SocketAddr) {
    let engine = engine(1);
    engine.spawn(1, || Parrot).wait().unwrap();
    let gate = engine.listen(SocketAddr::from(([127, 0, 0, 1], 0)), routes().into_gate()).unwrap();
    (engine, gate)
}

fn logged_in(gate: SocketAddr, id: i64) -> Peer {
    let mut peer = Peer::connect(gate);
    assert_eq!(peer.ask(LOGIN, &[int(1, id), int(90, 1)]), frame(WELCOME, &[int(90, 1)]));
    peer
}

fn said(rpc_id: i64, text: &str) -> Vec<u8> {
    frame(SAID, &[int(2, rpc_id), bytes(9, text)])
}

#[test]
fn a_websocket_message_is_a_frame_without_its_length() {
    use crate::support::{Carried, LayeredClient, Stack};
    let (engine, _) = serve();
    let gate = engine.listen("127.0.0.1:0", routes().into_gate().websocket()).unwrap();
    let (mut client, message) =
        (LayeredClient::connect(gate, Stack::WS), |it: Vec<u8>| it[2..].to_vec());
    let say = frame(SAY, &[bytes(1, "hi"), int(2, 100), int(5, 9)]);
    client.send([frame(LOGIN, &[int(1, 1), int(90, 1)]), say].map(message));
    let answers = [frame(WELCOME, &[int(90, 1)]), said(9, &"hi".repeat(100))];
    assert!(matches!(client.next(), Some(Carried::Http(_))));
    assert_eq!([client.next(), client.next()], answers.map(|it| Some(Carried::Bytes(message(it)))));
    client.send([[&SAY.to_le_bytes()[..], &bytes(1, [b'x'; 65_531])].concat()]);
    assert_eq!(client.rest(), [Carried::Close(1007)]);
}

#[test]
fn an_rpc_id_may_be_negative_absent_anywhere_or_given_twice() {
    let (_engine, gate) = serve();
    let mut peer = logged_in(gate, 1);
    let (text, unknown) = (bytes(1, "hi"), bytes(77, int(5, 666)));
    for rpc_id in [1, 128, -1, i32::MAX.into(), i32::MIN.into()] {
        for at in 0..3 {
            let mut fields = vec![text.clone(), unknown.clone()];
            fields.insert(at, int(5, rpc_id));
            assert_eq!(peer.ask(SAY, &fields), said(rpc_id, "hi"));
        }
    }
    assert_eq!(peer.ask(SAY, &[int(5, 1), text.clone(), int(5, 2)]), said(2, "hi"));
    assert_eq!(peer.ask(SAY, &[text, int(90, 4)]), frame(SAID, &[bytes(9, "hi")]));
    assert_eq!(peer.ask(SAY, &[]), frame(SAID, &[]));
}

#[test]
fn requests_in_flight_may_share_an_rpc_id_and_come_a_byte_at_a_time() {
    let (_engine, gate) = serve();
    let stream = [
        frame(LOGIN, &[int(1, 1), int(90, 3)]),
        frame(SAY, &[bytes(1, "a"), int(5, 3)]),
        frame(SAY, &[bytes(1, "b"), int(5, 3)]),
    ];
    for piece in [usize::MAX, 1] {
        let mut peer = Peer::connect(gate);
        stream.concat().chunks(piece).for_each(|piece| peer.write(piece));
        let answers = [frame(WELCOME, &[int(90, 3)]), said(3, "a"), said(3, "b")];
        assert_eq!([peer.read(), peer.read(), peer.read()], answers);
    }
}

#[test]
fn a_game_sets_its_own_errors_in_a_refusal_or_in_the_response() {
    let (_engine, gate) = serve();
    let mut peer = Peer::connect(gate);
    let denied = [int(90, 8), int(91, WRONG_PASSWORD.into()), bytes(92, "who?")];
    assert_eq!(peer.ask(LOGIN, &[int(90, 8)]), frame(WELCOME, &denied));
    let late = [int(90, 9), int(91, 200_001), bytes(92, "late")];
    assert_eq!(peer.ask(LOGIN, &[int(1, 2), int(90, 9)]), frame(WELCOME, &late));
}

#[test]
fn a_request_that_reaches_no_handler_fails_in_its_own_response_type() {
    let (engine, gate) = serve();
    let fails = |peer: &mut Peer, code| {
        assert_error(&peer.ask(SAY, &[int(5, 4)]), SAID, &[int(1, code), int(2, 4)], 3);
    };
    fails(&mut Peer::connect(gate), 102_005);
    fails(&mut logged_in(gate, 404), 100_002);
    let mut peer = logged_in(gate, 1);
    engine.addr::<Parrot>(1).close_mailbox().wait().unwrap();
    fails(&mut peer, 100_003);
    let again = peer.ask(LOGIN, &[int(1, 1), int(90, 2)]);
    assert_error(&again, WELCOME, &[int(90, 2), int(91, 102_001)], 92);
}

#[test]
fn frames_reach_the_wires_limit_and_a_larger_answer_becomes_an_error() {
    let (engine, gate) = serve();
    let mut peer = logged_in(gate, 1);
    let longest = "x".repeat(65_527);
    let answer = peer.ask(SAY, &[bytes(1, &longest), int(5, 1)]);
    assert!(answer.len() == 2 + 65_535 && answer == said(1, &longest));

    let one_more = peer.ask(SAY, &[bytes(1, "x"), int(2, 65_528), int(5, 1)]);
    assert_error(&one_more, SAID, &[int(1, 102_001), int(2, 1)], 3);

    let long_reason = peer.ask(SAY, &[bytes(1, "验"), int(2, 30_000), int(5, -1), int(6, 1)]);
    let cut = [int(1, 102_001), int(2, -1), bytes(3, "验".repeat(21_831))];
    assert!(long_reason == frame(SAID, &cut));

    peer.write(&frame(SHOUT, &[int(1, 65_530)]));
    assert_eq!(peer.ask(SHOUT, &[int(1, 2)]), frame(HEARD, &[bytes(1, "!!")]));
    assert_eq!(engine.stats().unwrap().counters.dropped_pushes, 1);
}

#[test]
fn what_is_no_frame_closes_the_session_in_silence() {
    let (engine, gate) = serve();
    let cut = |field: Vec<u8>, keep| frame(SAY, &[field[..keep].to_vec()]);
    for input in [
        vec![0, 0],
        vec![1, 0],
        frame(0, &[]),
        frame(9999, &[int(90, 1)]),
        frame(u16::MAX, &[]),
        cut(bytes(1, "hello"), 4),
        cut(int(5, -1), 4),
        cut(int(5, 1), 1),
        frame(HEARD, &[vec![8]]),
    ] {
        let mut peer = Peer::connect(gate);
        peer.write(&input);
        assert_eq!(peer.read(), [0_u8; 0], "{input:02x?}");
    }
    until(|| engine.stats().unwrap().tables.sessions == 0);
}

#[test]
fn a_response_a_push_and_a_message_before_login_are_dropped() {
    let (_engine, gate) = serve();
    let mut peer = Peer::connect(gate);
    for opcode in [WELCOME, SAID, HEARD, SHOUT] {
        peer.write(&frame(opcode, &[int(90, 6)]));
    }
    assert_eq!(peer.ask(LOGIN, &[int(1, 1)]), frame(WELCOME, &[]));
    peer.write(&frame(SHOUT, &[int(1, 1), int(90, 6)]));
    assert_eq!(peer.ask(SAY, &[bytes(1, "a"), int(5, 1)]), frame(HEARD, &[bytes(1, "!")]));
    assert_eq!(peer.read(), said(1, "a"));
}

#[test]
fn invalid_utf8_is_replaced_and_a_field_of_another_type_is_skipped() {
    let (_engine, gate) = serve();
    let mut peer = logged_in(gate, 1);
    let mut ask = |fields: &[Vec<u8>]| peer.ask(SAY, &[fields, &[int(5, 1)]].concat());
    assert_eq!(ask(&[bytes(1, b"a\xff"), int(2, 2)]), said(1, "a\u{fffd}a\u{fffd}"));
    assert_eq!(ask(&[bytes(1, "a"), bytes(3, bytes(1, b"\xc3"))]), said(1, "a\u{fffd}"));
    assert_eq!(ask(&[bytes(1, "a"), int(1, 9), bytes(2, "two")]), said(1, "a"));

    let too_deep = (0..9).fold(bytes(1, b"\xff"), |inner, _| bytes(3, inner));
    let too_many = [int(2, 1).repeat(4096), bytes(1, b"\xff")].concat();
    for broken in [bytes(3, [0x0a, 5]), bytes(4, [0x0a, 1, 0x80]), too_deep, too_many] {
        assert_error(&ask(&[broken]), SAID, &[int(1, 100_005), int(2, 1)], 3);
    }
}

#[test]
fn an_opcode_with_two_routes_is_refused() {
    let gate = routes().answer(|_: Say| Said::default()).into_gate();
    let error = engine(1).listen(SocketAddr::from(([127, 0, 0, 1], 0)), gate).unwrap_err();
    assert!(error.to_string().contains("opcode 20000 has two routes"), "{error}");
}
