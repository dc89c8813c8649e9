//! The upgrade, and what RFC 6455 asks of a server.

use crate::support::*;
use std::net::SocketAddr;
use waypost::gate::{Bytes, Codec, Decoded, Gate, Header, Login, MessageType, Native, Outgoing};
use waypost::simulation::{Connection, VirtualGate};
use waypost::{GateLimit, StartError};

fn answer_to(gate: SocketAddr, request: &str) -> String {
    let mut client = LayeredClient::over(gate, ClientLayers::silent(Stack::WS, None));
    client.send_raw(request.as_bytes());
    let Some(Carried::Http(answer)) = client.next() else { panic!("no answer to {request:?}") };
    answer
}

#[test]
fn a_request_that_is_no_upgrade_gets_a_4xx_with_its_cause() {
    let engine = engine(1);
    let gate = listen_over(&engine, Stack::WS);
    let with = |from: &str, to: &str| UPGRADE.replace(from, to) + "\r\n";
    let accepted = answer_to(gate, &with("Connection: Upgrade", "connection: keep-alive, upgrade"));
    assert!(accepted.contains(": s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"), "{accepted}");
    let offer = format!("{UPGRADE}Sec-WebSocket-Protocol: binary, base64\r\n\r\n");
    assert!(answer_to(gate, &offer).contains("sec-websocket-protocol: binary\r\n"));

    for request in ["GET / HTTP/1.1\r\nHost: a\r\n\r\n", "HEAD / HTTP/1.0\r\n\r\n"] {
        assert!(answer_to(gate, request).starts_with("HTTP/1.1 426 "));
    }
    assert_eq!(engine.stats().unwrap().counters.transport_errors, 0, "those are health checks");
    let refused = [
        (with("Version: 13", "Version: 8"), "426", "Version: 13"),
        (with("dGhlIHNhbXBsZSBub25jZQ==", "short"), "400", "Key"),
        (with("Host: game.example\r\n", ""), "400", "Host"),
        ("\x08\0\0\0\x01\0\0\0\x01\0\0\0".into(), "400", "no HTTP"),
        (format!("{UPGRADE}Cookie: {}", "c".repeat(70_000)), "431", "64 KiB"),
        (format!("{UPGRADE}{}\r\n", "A: b\r\n".repeat(200)), "431", "headers"),
    ];
    for (request, status, cause) in &refused {
        let answer = answer_to(gate, request);
        assert!(answer[9..].starts_with(status) && answer.contains(cause), "{answer}");
    }
    assert_eq!(engine.stats().unwrap().counters.transport_errors, refused.len() as u64);
}

#[test]
fn a_foreign_page_cannot_use_its_visitors_cookies_unless_it_is_listed() {
    let engine = engine(1);
    let gate = gate().websocket().allow_origin("https://www.game.example");
    let gate = engine.listen("127.0.0.1:0", gate).unwrap();
    let status =
        |headers: &str| answer_to(gate, &format!("{UPGRADE}{headers}\r\n"))[9..12].to_owned();
    for origin in ["https://game.example", "http://GAME.example", "https://www.game.example"] {
        assert_eq!(status(&format!("Origin: {origin}\r\nCookie: a=b\r\n")), "101", "{origin}");
    }
    let foreign = [
        "https://evil.example",
        "https://game.example.evil.example",
        "https://game.example:8443",
        "http://www.game.example",
        "https://game.example\r\nOrigin: https://evil.example",
        "null",
    ];
    for origin in foreign {
        assert_eq!(status(&format!("Origin: {origin}\r\nCookie: a=b\r\n")), "403", "{origin}");
        assert_eq!(status(&format!("Origin: {origin}\r\nAuthorization: Basic YTpi\r\n")), "403");
        assert_eq!(status(&format!("Origin: {origin}\r\n")), "101");
    }
    assert_eq!(status("Cookie: a=b\r\n"), "101", "no browser leaves the origin out");

    for origin in ["game.example", "https://game.example/", "*", "null", "https://a:443", "wss://a"]
    {
        let error = engine.listen("127.0.0.1:0", self::gate().websocket().allow_origin(origin));
        assert!(matches!(error, Err(StartError::Setting { key: "allow_origin", .. })), "{origin}");
    }
}

#[test]
fn a_login_sees_the_path_query_headers_and_cookies() {
    let describe = async |_: Bytes, login: Login| {
        let upgrade = login.upgrade().unwrap();
        let seen = (upgrade.query("name"), upgrade.header("x-realm"), upgrade.cookie("sid"));
        let missing = (upgrade.query("nam"), upgrade.header("no such"), upgrade.cookie("id"));
        assert!(missing == (None, None, None) && !format!("{login:?}{upgrade:?}").contains("s3cr"));
        Ok((ActorId::new(1), format!("{} {seen:?}", upgrade.path())))
    };
    let engine = engine(1);
    let gate = engine.listen("127.0.0.1:0", Gate::new(Native).login(LOGIN, describe).websocket());
    let mut client = LayeredClient::over(gate.unwrap(), ClientLayers::silent(Stack::WS, None));
    let start = UPGRADE.replace("GET /", "GET /play/2?x=1&name=Zo%C3%AB+B%26");
    let headers = "X-Realm: north\r\nCookie: a=é\r\nCookie: xsid=1; sid=s3cr=t\r\n";
    client.send_raw(format!("{start}{headers}\r\n").as_bytes());
    let seen = r#"/play/2 (Some("Zoë B&"), Some("north"), Some("s3cr=t"))"#;
    assert_eq!(client.ask(LOGIN, 1, b""), Frame::reply(LOGIN, 1, seen.as_bytes()));
}

/// Each message is a request, and its answer has its type.
struct Mirror;

impl Codec for Mirror {
    fn decode(&self, _: &[u8], _: usize) -> Result<Decoded, Refusal> {
        Err(Refusal::new(Status::BadFrame, "this wire has only messages"))
    }

    fn encode(&self, _: Outgoing<'_>, _: &mut Vec<u8>) -> Result<(), Refusal> {
        Ok(())
    }

    fn decode_message(&self, message: &[u8], kind: MessageType) -> Result<Decoded, Refusal> {
        let header = Header::unnumbered((kind == MessageType::Text).into());
        Ok(Decoded::frame(header, 0..message.len(), message.len()))
    }

    fn encode_message(
        &self,
        frame: Outgoing<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<MessageType>, Refusal> {
        match frame {
            Outgoing::Reply(header, body) => {
                body.encode(out);
                Ok(Some([MessageType::Binary, MessageType::Text][usize::from(header.opcode)]))
            }
            Outgoing::Error(_, why) => {
                out.extend(why.reason().bytes());
                Ok(Some(MessageType::Text))
            }
            _ => Ok(None),
        }
    }
}

/// A client of a [`Mirror`], under the virtual clock.
struct Mirrored {
    sim: Sim,
    socket: Connection,
    layers: ClientLayers,
}

impl Mirrored {
    fn new(change: impl FnOnce(&mut waypost::Config)) -> Self {
        let spoil = |text: Bytes| if text == "spoil" { Bytes::from_static(b"\xff") } else { text };
        let gate = Gate::new(Mirror).answer(0, |bytes: Bytes| bytes).answer(1, spoil).websocket();
        let mut sim = Sim::of(settings(1, change));
        let socket = sim.connect(&VirtualGate::new(gate).unwrap(), 0);
        let mut this = Self { sim, socket, layers: ClientLayers::silent(Stack::WS, None) };
        assert!(matches!(this.ask(format!("{UPGRADE}\r\n").as_bytes())[..], [Carried::Http(_)]));
        this
    }

    fn ask(&mut self, mut bytes: &[u8]) -> Vec<Carried> {
        // What comes behind a close is not read.
        while let taken @ 1.. =
            if bytes.is_empty() { 0 } else { self.sim.write(self.socket, bytes) }
        {
            bytes = &bytes[taken..];
            self.sim.settle();
        }
        let mut received = Vec::new();
        let mut before = None;
        while before.replace(received.len()) != Some(received.len()) {
            self.sim.read(self.socket, usize::MAX, &mut received);
            self.sim.settle();
        }
        self.layers.receive(&received);
        self.layers.carried.drain(..).collect()
    }
}

#[test]
fn fragments_and_control_frames_may_be_cut_anywhere() {
    let text = "añ€😀".as_bytes();
    let bytes = [
        masked(FINAL | BINARY, b"first"),
        masked(TEXT, &text[..2]),
        masked(FINAL | WS_PING, b"there?"),
        masked(CONTINUE, b""),
        masked(CONTINUE, &text[2..7]),
        masked(FINAL | WS_PONG, b"unasked"),
        masked(FINAL | CONTINUE, &text[7..]),
        masked(FINAL | BINARY, b""),
        masked(FINAL | WS_PONG, b""),
        masked(FINAL | BINARY, &[7; 130]),
        masked(FINAL | TEXT, text),
        masked(FINAL | CLOSE, b"\x0f\xa0bye"),
        masked(FINAL | BINARY, b"too late"),
    ];
    let (bytes, text) = (bytes.concat(), Carried::Text("añ€😀".into()));
    let [first, empty, long] = [&b"first"[..], b"", &[7; 130]].map(|it| Carried::Bytes(it.into()));
    let expected = [first, text.clone(), empty, long, text, Carried::Close(4000)];
    let cuts = (1..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    for pieces in cuts.chain((1..20).map(|size| bytes.chunks(size).collect())) {
        let mut client = Mirrored::new(|_| ());
        let mut carried: Vec<_> = pieces.iter().flat_map(|piece| client.ask(piece)).collect();
        let pongs: Vec<_> = carried.extract_if(.., |it| matches!(it, Carried::Pong(_))).collect();
        assert_eq!((&carried[..], pongs), (&expected[..], vec![Carried::Pong(b"there?".into())]));
    }
}

#[test]
fn a_violation_is_closed_with_its_code_behind_the_earlier_answers() {
    let huge = [&[FINAL | BINARY, 0xff][..], &[0xff; 8], &[0; 4]].concat();
    let violations = [
        (vec![FINAL | BINARY, 0], 1002),
        (masked(FINAL | 0x40 | BINARY, b""), 1002),
        (masked(FINAL | 3, b""), 1002),
        (masked(WS_PING, b""), 1002),
        (masked(FINAL | WS_PING, &[0; 126]), 1002),
        (masked(FINAL | CONTINUE, b""), 1002),
        ([masked(BINARY, b""), masked(FINAL | BINARY, b"")].concat(), 1002),
        (masked(FINAL | CLOSE, &[3]), 1002),
        (masked(FINAL | CLOSE, &1005u16.to_be_bytes()), 1002),
        (masked(FINAL | CLOSE, b"\x03\xe8\xff"), 1007),
        (masked(FINAL | TEXT, b"\xe2\x82"), 1007),
        (masked(TEXT, b"\xed\xa0\x80"), 1007),
        (huge, 1009),
        (masked(FINAL | BINARY, &[0; 1001])[..8].to_vec(), 1009),
        ([masked(BINARY, &[0; 1000]), masked(CONTINUE, b"x")].concat(), 1009),
    ];
    for (bytes, code) in violations {
        let mut client = Mirrored::new(|config| config.max_frame_bytes = 1000);
        let carried = client.ask(&[masked(FINAL | BINARY, &[1; 1000]), bytes.clone()].concat());
        assert_eq!(carried, [Carried::Bytes(vec![1; 1000]), Carried::Close(code)], "{bytes:x?}");
    }
}

#[test]
fn a_text_that_is_not_utf8_is_never_sent() {
    let carried = Mirrored::new(|_| ()).ask(&masked(FINAL | TEXT, b"spoil"));
    assert_eq!(carried, [Carried::Text("the answer is not UTF-8".into())]);
}

#[test]
fn a_message_must_hold_one_whole_frame() {
    let engine = engine(1);
    let (gate, ping) = (listen_over(&engine, Stack::WS), request(PING, 1, b"ping"));
    for message in [vec![], ping[..14].to_vec(), ping.repeat(2)] {
        let mut client = LayeredClient::connect(gate, Stack::WS);
        client.send([message]);
        assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::BadFrame)), None]);
        assert_eq!(client.aside, [Carried::Close(1007)]);
    }
}

#[test]
fn a_silent_client_is_pinged_and_that_does_not_keep_it_from_being_idle() {
    let mut client = Mirrored::new(|config| config.session_idle_timeout = secs(70));
    client.sim.pass(secs(19));
    assert_eq!(client.ask(b""), []);
    for _ in 0..3 {
        client.sim.pass(secs(2));
        assert_eq!(client.ask(b""), [Carried::Ping]);
        client.ask(&masked(FINAL | WS_PONG, b""));
        client.sim.pass(secs(19));
    }
    assert_eq!(client.ask(b""), [Carried::Close(1008)]);
    assert_eq!(client.sim.stats().counters.refusals.get(GateLimit::IdleTime), 1);
}

#[test]
fn fragments_count_as_buffers_and_must_end_within_the_time_of_a_frame() {
    let mut client = Mirrored::new(|config| config.ping_interval = secs(1000));
    client.ask(&masked(BINARY, &[0; 50_000]));
    assert!(client.sim.sizes().buffer_bytes >= 50_000);
    for _ in 0..5 {
        client.sim.pass(secs(11));
        assert_eq!(client.ask(&masked(CONTINUE, b"more")), []);
    }
    client.sim.pass(secs(6));
    assert_eq!(client.ask(b""), [Carried::Close(1008)]);
    assert_eq!(client.sim.stats().counters.refusals.get(GateLimit::FrameTime), 1);

    let mut client = Mirrored::new(|config| config.max_buffer_bytes = 40_000);
    assert_eq!(client.ask(&masked(BINARY, &[0; 50_000])), [Carried::Close(1013)]);
    assert!(client.sim.sizes().buffer_bytes < 1000);
}
