//! One connection's bytes: the handshake, and then every kind of frame.

use super::*;
use crate::Place;
use crate::fixture::{check, every_variant};
use crate::protocol::data::*;
use crate::protocol::link::handshake::{self, *};
use crate::protocol::link::{ShortHeader, Stream};
use crate::wire::Status;

const ID: ActorId = ActorId::new(300);
const PAYLOAD: &[u8] = b"payload";

fn credentials(node: u32) -> Credentials {
    Credentials::new(b"the fixture's secret", (node, 23), true)
}

fn errors() -> impl IntoIterator<Item = Error> {
    every_variant([
        Error::NotFound(ID),
        Error::NoMailbox(ID),
        Error::Overloaded("window"),
        Error::Timeout,
        Error::HandlerFailed("panic".into()),
        Error::CallCycle([ID].into()),
        Error::MoveFailed("late"),
        Error::StartFailed("hook".into()),
        Error::WrongType { id: ID, actual: "other" },
        Error::AlreadyExists(ID),
        Error::NoSuchShard(9),
        Error::OtherEngine,
        Error::SessionClosed,
        Error::ShuttingDown,
        Error::OutcomeUnknown,
        Error::BlockingOnShard,
        Error::NotPortable("local"),
        Error::UnknownType { name: Some("deposit v2".into()), hash: 11 },
        Error::Encoding("short".into()),
        Error::Unavailable("no lease"),
        Error::NotDurable("expire"),
        Error::BadName(0),
        Error::NameClash(ID),
    ])
}

fn orders(session: SessionRef, token: Token) -> impl Iterator<Item = Order> {
    use StopReason::{Idle, NotFound, Panicked, Requested, Shutdown, StartFailed};
    let reasons = every_variant([Requested, Idle, Panicked, Shutdown, StartFailed, NotFound]);
    let binding = Binding { session, serial: 3, peer: ([192, 0, 2, 7], 5000).into() };
    let orders = every_variant([
        Order::Move(Place::node(2).with_shard(1)),
        Order::Moved,
        Order::Stop(Requested),
        Order::CloseMailbox,
        Order::Marker(session.port, 512),
        Order::Tick(token),
        Order::Watch(ID, token),
        Order::Unwatch(token),
        Order::Notice(ID, token, Idle),
        Order::SessionOpened(binding.into()),
        Order::SessionClosed(session),
        Order::ConfirmWatch(ID, token),
        Order::SessionRemains(binding.into()),
        Order::SessionReaddressed(Box::new((session, binding.peer))),
        Order::DurableTick,
        Order::Ping,
        Order::Follow(ID),
        Order::Unfollow(ID),
        Order::Lead(ID, Some(session.port)),
    ]);
    orders.into_iter().chain(reasons.map(Order::Stop))
}

macro_rules! bytes {
($($frame:expr),* $(,)?) => { [$({ let mut out = Vec::new(); $frame.write(&mut out).unwrap(); out }),*] };
}

fn relay_steps() -> impl Iterator<Item = RelayStep> {
    use RelayStep::*;
    let (digest, wire) = (TokenDigest([5; 32]), WireId { routes: 22, has_messages: true });
    let (peer, asked_at) = (([192, 0, 2, 7], 5000).into(), Some(24));
    let claim =
        RemoteClaim { digest, wire, opcode: 16, rpc: 1, received: 9, peer, age: 23, asked_at };
    let (cause, data) = (Refusal::new(Status::Replaced, "why"), Data { ends_frame: true });
    let steps = [
        Claim(claim),
        Again(24),
        Refused(cause.clone()),
        Accepted,
        data,
        Answers,
        Credit(25),
        InputEnded,
        End(Some(cause)),
    ];
    every_variant(steps).into_iter()
}

fn frames() -> Vec<Vec<u8>> {
    let (id, key, call, port, group) =
        (ID, crate::fixture::key(), crate::fixture::key(), Port::of(2, 1), (6, 12));
    let (session, token) =
        (SessionRef { port, key, identity: Identity::from_bits(19) }, Token { serial: 8, port });
    let caller = Caller { port, call, retried: true.into(), client: false.into(), hops: 2 };
    let (address, cause) = (Address { port, key }, Refusal::new(Status::Replaced, "why"));
    let data =
        |content| LinkFrame::Data { id, key, source: 4, head: Head { content, caller: None } };
    let reply = |outcome| LinkFrame::Reply { call, retried: true, outcome };
    let relay = |step| LinkFrame::Relay { session, from: session, step };
    let located = |result| Signal::Located { id, result };
    let wait =
        Wait { started: 70, port, call, waiter: id, target: id, for_window: true, member: 2 };
    let probe = Probe { token, path: vec![wait], checking: Some(0), at: Some(key) };

    let kinds = bytes![
        data(Content::Message(11)),
        LinkFrame::Bounce {
            id,
            source: 4,
            head: Head { content: Content::Message(11), caller: Some(caller) },
        },
        reply(ReplyOutcome::Failed(Error::Timeout)),
        Signal::Fence { asker: FenceFor::Sender(id) },
        Signal::Fenced { asker: FenceFor::Barrier(key) },
        Signal::Marked { id, total: 512 },
        Signal::Lookup {
            id,
            refused: Some(address),
            activate: Activate::Here(ActorName::new(24, "Ada").ok())
        },
        located(Located::Again),
        LinkFrame::Push { session, opcode: 13 },
        LinkFrame::Close { session, cause: cause.clone() },
        LinkFrame::SessionJoin { session, group, opcode: Some(13), caller },
        LinkFrame::ActorMember { group, id, joins: Some((11, 2)) },
        LinkFrame::SessionMember { group, session, opcode: Some(13) },
        LinkFrame::Fanout {
            message: 12,
            source: 4,
            actors: vec![(id, key, 11)],
            sessions: vec![(key, 13)],
        },
        Signal::Probe { probe: Box::new(probe) },
        LinkFrame::Shipment { id, epoch: 14, attempt: 15, shard: Some(1) },
        Signal::Verdict { id, attempt: 15, result: Ok(()) },
        Signal::Relocated { call, hops: 3, member: 2, incarnation: 20 },
        LinkFrame::Piece { last: true },
        Signal::Draining,
        Signal::Goodbye,
        Signal::Farewell,
        Signal::Gone,
        LinkFrame::Rehosted { group, id, to: (2, 20) },
        Signal::WantLock { key: 21 },
        Signal::LockFree { key: 21 },
        Signal::AwaitActor { id },
        Signal::Started { id },
        LinkFrame::Withdraw { id, attempt: 15 },
        LinkFrame::ConfirmSession { session, id },
        relay(RelayStep::Accepted),
        Signal::Load { load: Load { busy: 26, actors: 27, is_closed: true } },
        Signal::Left { id, new_home: port },
    ];
    let mut tags = [LinkFrame::TAGS, Signal::TAGS].concat();
    tags.sort_unstable();
    assert_eq!(
        kinds.each_ref().map(|frame| frame[0]),
        *tags,
        "each tag has one frame, and a sample"
    );
    let (refused, failed) = (ReplyOutcome::Refused(cause), ReplyOutcome::Failed(Error::Timeout));
    let outcomes = every_variant([refused, failed]);
    let absent = Located::Failed(Error::NotFound(id));
    let answers = every_variant([
        Located::At(address),
        Located::Ask(port),
        Located::Again,
        absent,
        Located::StartAt(port),
    ]);
    let frames =
        kinds.into_iter().chain(answers.into_iter().flat_map(|answer| bytes![located(answer)]));
    let outcomes = outcomes.into_iter().chain(errors().into_iter().map(ReplyOutcome::Failed));
    let orders = orders(session, token).map(Content::Order);
    let rest = outcomes.map(reply).chain(orders.map(data)).chain(relay_steps().map(relay));
    frames.chain(rest.flat_map(|frame| bytes![frame])).collect()
}

fn short_headers() -> Vec<ShortHeader> {
    let (key, port) = (crate::fixture::key(), Port::of(2, 1));
    let message = |caller| ShortHeader::Message { id: ID, key, source: 4, wire: 11, caller };
    let of_call = |(retried, client): (bool, bool)| {
        let caller =
            Caller { port, call: key, retried: retried.into(), client: client.into(), hops: 2 };
        [message(Some(caller)), ShortHeader::Reply { call: key, retried, client }]
    };
    [(true, false), (false, true)].into_iter().flat_map(of_call).chain([message(None)]).collect()
}

fn write(short_headers: Vec<ShortHeader>, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut stream = Stream::default();
    let shorts = short_headers.into_iter().map(|header| {
        let mut out = Vec::new();
        header.write(&mut out);
        out
    });
    for head in shorts.chain(frames.iter().cloned()) {
        let write = |out: &mut Vec<u8>| {
            out.extend([&head, PAYLOAD].concat());
            Ok(())
        };
        stream.push(usize::MAX, write).unwrap();
    }
    stream.output().to_vec()
}

#[test]
fn a_link_is_read_whole() {
    let end = |member, identity| LinkEnd {
        port: Port::of(member, 1),
        identity: Identity::from_bits(identity),
    };
    let (purpose, greeting) =
        (Purpose::Link { from: end(2, 19), to: end(1, 22) }, handshake::greeting([1; 32]));
    let (dialling, hello) = handshake::hello(&credentials(2), &greeting, purpose).unwrap();
    let (accepted, answer) =
        welcome(&credentials(1), &greeting, hello[..].try_into().unwrap()).unwrap();
    let (mut records, mut chunks) = (Vec::new(), Vec::new());
    accepted.cipher.unwrap().sealer.seal(&write(short_headers(), &frames()), &mut records);
    let stored =
        check(&format!("link-{LINK_VERSION}.bin"), &[greeting, hello, answer, records].concat());

    let (answer, records) = stored[GREETING_BYTES + HELLO_BYTES..].split_at(WELCOME_BYTES);
    let dialled = dialling.on_welcome(answer).unwrap();
    assert_eq!((accepted.purpose, dialled.node), (purpose, 1));
    let len = dialled.cipher.unwrap().opener.open(records, &mut chunks).unwrap();
    let chunks = &chunks[..len];
    let (mut stream, mut short_headers, mut read) = (Stream::default(), Vec::new(), Vec::new());
    stream.on_input(chunks).unwrap();
    while let Some(mut bytes) = stream.next_frame(usize::MAX).unwrap() {
        if let Some(header) = ShortHeader::read(&mut bytes) {
            assert_eq!(bytes, PAYLOAD);
            short_headers.push(header);
            continue;
        }
        let as_frame = LinkFrame::read(&bytes).map(|(frame, rest)| (bytes![frame], rest));
        let as_signal = Signal::read(&bytes).map(|(signal, rest)| (bytes![signal], rest));
        let ([frame], payload) = as_frame.xor(as_signal).unwrap();
        assert_eq!(payload, PAYLOAD);
        read.push(frame);
    }
    assert_eq!(write(short_headers, &read), chunks);
}

#[test]
fn a_released_node_of_version_1_is_refused_by_name_at_both_ends() {
    let old = include_bytes!("../../../../tests/fixtures/link-1.bin");
    let as_dialler =
        hello(&credentials(1), &old[..GREETING_BYTES], Purpose::Directory).err().unwrap();
    let its_hello = old[10 + 32..].first_chunk().unwrap();
    assert_eq!(welcome(&credentials(1), &greeting([1; 32]), its_hello).err(), Some(as_dialler));
    assert_eq!(
        as_dialler.to_string(),
        "the peer speaks link protocol version 1, and this node version 2"
    );
}

#[test]
fn a_newer_node_is_answered_in_this_version_if_its_range_has_that() {
    let answer = |newest: u8, oldest: u8| {
        let mut offer = greeting([1; 32]);
        (offer[8], offer[10]) = (newest, oldest);
        hello(&credentials(1), &offer, Purpose::Directory).map(|(_, hello)| hello[8])
    };
    assert_eq!([answer(4, 2), answer(4, 3)], [Ok(2), Err(Rejection::Version(3))]);
}
