//! One connection's bytes: the handshake, and then every kind of frame.

use super::*;
use crate::Place;
use crate::fixture::{check, every_variant};
use crate::protocol::data::*;
use crate::protocol::link::handshake::{self, *};
use crate::protocol::link::{ShortHeader, Stream};
use crate::wire::Status;

const SECRET: &[u8] = b"the fixture's secret";
const ID: ActorId = ActorId::new(300);
const PAYLOAD: &[u8] = b"payload";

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
    ])
}

fn orders(session: SessionRef, token: Token) -> impl Iterator<Item = Order> {
    use StopReason::{Idle, NotFound, Panicked, Requested, Shutdown, StartFailed};
    let reasons = every_variant([Requested, Idle, Panicked, Shutdown, StartFailed, NotFound]);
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
        Order::SessionOpened(session, 3),
        Order::SessionClosed(session),
        Order::ConfirmWatch(ID, token),
        Order::SessionRemains(session, 3),
    ]);
    orders.into_iter().chain(reasons.map(Order::Stop))
}

macro_rules! bytes {
($($frame:expr),* $(,)?) => { [$({ let mut out = Vec::new(); $frame.write(&mut out).unwrap(); out }),*] };
}

fn frames() -> Vec<Vec<u8>> {
    let (id, key, call, port, group) =
        (ID, crate::fixture::key(), crate::fixture::key(), Port::of(2, 1), (6, 12));
    let (session, token) = (SessionRef { port, key }, Token { serial: 8, port });
    let caller = Caller { port, call, retried: true.into(), client: false.into(), hops: 2 };
    let (address, cause) = (Address { port, key }, Refusal::new(Status::Replaced, "why"));
    let data =
        |content| LinkFrame::Data { id, key, source: 4, head: Head { content, caller: None } };
    let reply = |outcome| LinkFrame::Reply { call, retried: true, outcome };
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
        Signal::Lookup { id, refused: Some(address), activate: true },
        located(Located::Again),
        LinkFrame::Push { key, opcode: 13 },
        LinkFrame::Close { key, cause: cause.clone() },
        LinkFrame::SessionJoin { key, group, opcode: Some(13), caller },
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
        Signal::Relocated { call, hops: 3, member: 2 },
        LinkFrame::Piece { last: true },
        Signal::Draining,
        Signal::Goodbye,
        Signal::Farewell,
        Signal::Gone,
        LinkFrame::Rehosted { group, id, member: 2 },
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
    let answers = every_variant([Located::At(address), Located::Ask(port), Located::Again, absent]);
    let frames =
        kinds.into_iter().chain(answers.into_iter().flat_map(|answer| bytes![located(answer)]));
    let outcomes = outcomes.into_iter().chain(errors().into_iter().map(ReplyOutcome::Failed));
    let orders = orders(session, token).map(Content::Order);
    let rest = outcomes.map(reply).chain(orders.map(data));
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
    let purpose = Purpose::Link { from: Port::of(2, 1), to: Port::of(1, 0) };
    let greeting = handshake::greeting([1; 32]);
    let hello = handshake::hello(SECRET, &greeting, [2; 32], purpose).unwrap();
    let (_, proof) = welcome(SECRET, &greeting, hello[..].try_into().unwrap()).unwrap();
    let written = [greeting, hello, proof, write(short_headers(), &frames())].concat();
    let stored = check(&format!("link-{LINK_VERSION}.bin"), &written);

    let (greeting, rest) = stored.split_at(GREETING_BYTES);
    let (hello, rest) = rest.split_first_chunk::<HELLO_BYTES>().unwrap();
    let (proof, chunks) = rest.split_at(PROOF_BYTES);
    assert_eq!(welcome(SECRET, greeting, hello).unwrap().0, purpose);
    assert_eq!(check_welcome(SECRET, greeting, hello, proof), Ok(()));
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
fn a_newer_link_is_refused_by_name_at_both_ends() {
    let ours = greeting([1; 32]);
    let mut theirs = hello(SECRET, &ours, [2; 32], Purpose::Directory).unwrap();
    theirs[8] += 1;
    let as_acceptor = welcome(SECRET, &ours, theirs[..].try_into().unwrap()).unwrap_err();
    let as_dialler = hello(SECRET, &theirs[..GREETING_BYTES], [2; 32], Purpose::Directory);
    assert_eq!(as_dialler, Err(as_acceptor));
    let text = "the peer speaks link protocol version 2, and this node version 1";
    assert_eq!(as_acceptor.to_string(), text);
}
