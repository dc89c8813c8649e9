//! Arbitrary bytes at each layer. A WebSocket must answer as a plain reading of RFC 6455 says, however
//! its bytes are cut, and no layer may panic or keep anything.

use super::layers::{Carried, ClientLayers, Stack};
use std::time::Duration;
use waypost::gate::{Bytes, Codec, Decoded, Gate, Header, MessageType, Outgoing, Refusal};
use waypost::simulation::{Connection, Simulation, VirtualGate};
use waypost::{Config, Engine, Tables};

const LIMIT: usize = 300;

/// Each message, or each byte of a stream, is answered with itself.
struct Mirror;

impl Codec for Mirror {
    fn decode(&self, _: &[u8], _: usize) -> Result<Decoded, Refusal> {
        Ok(Decoded::frame(Header::unnumbered(0), 0..1, 1))
    }

    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        self.encode_message(frame, out).map(drop)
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
        let Outgoing::Reply(header, body) = frame else { return Ok(None) };
        body.encode(out);
        Ok(Some([MessageType::Binary, MessageType::Text][usize::from(header.opcode)]))
    }
}

struct Bench {
    engine: Simulation,
    socket: Connection,
    received: Vec<u8>,
}

impl Bench {
    fn new(stack: Stack) -> Self {
        let mut config = Config::default();
        (config.shards, config.max_frame_bytes) = (1, LIMIT);
        let mut engine =
            Simulation::new(Engine::builder().config(config), 0).expect("valid limits");
        let gate = Gate::new(Mirror).answer(0, |it: Bytes| it).answer(1, |it: Bytes| it);
        let socket = engine.connect(&VirtualGate::new(stack.apply(gate)).expect("valid routes"), 0);
        Self { engine, socket, received: Vec::new() }
    }

    fn catch_up(&mut self) {
        let mut quiet = 0;
        while quiet < 2 {
            let before = self.received.len();
            self.engine.settle();
            self.engine.read(self.socket, usize::MAX, &mut self.received);
            quiet = if self.received.len() == before { quiet + 1 } else { 0 };
        }
    }

    /// Each cut gives the size of one piece.
    fn write(&mut self, mut bytes: &[u8], cuts: &[u8]) {
        let mut cuts =
            cuts.iter().map(|&cut| if cut < 200 { 1 + usize::from(cut) % 20 } else { !0 }).cycle();
        while !bytes.is_empty() && self.engine.is_reading(self.socket) {
            let len = bytes.len().min(cuts.next().unwrap_or(!0));
            bytes = &bytes[self.engine.write(self.socket, &bytes[..len])..];
            self.catch_up();
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.engine.write(self.socket, &[]);
        self.catch_up();
        self.engine.pass(Duration::from_secs(100));
        self.catch_up();
        assert_eq!(self.engine.tables(0), Tables::default());
        self.received
    }
}

/// `bytes` come first on the connection, where the stack's first handshake is due.
pub fn check_opening(stack: u8, cuts: &[u8], bytes: &[u8]) {
    let stack = Stack::all().nth(usize::from(stack % 8)).expect("there are eight");
    let [whole, cut] = [&[], cuts].map(|cuts| {
        let mut bench = Bench::new(stack);
        bench.write(bytes, cuts);
        bench.finish()
    });
    // A handshake's answer is random, and a fault may be found before or after the end of the input.
    let is_served = |answer: &[u8]| answer.starts_with(b"HTTP/1.1 101");
    if stack.websocket && !stack.tls {
        assert!(whole.is_empty() || whole.starts_with(b"HTTP/1.1 4") || is_served(&whole));
        assert_eq!(is_served(&whole), is_served(&cut));
    } else if !stack.tls {
        assert!(whole == cut && bytes.ends_with(&whole));
    }
}

/// `frames` come behind an upgrade, and within TLS if `tls` is set.
pub fn check_frames(tls: bool, cuts: &[u8], frames: &[u8]) {
    let stack = Stack { tls, ..Stack::WS };
    let (mut bench, mut client) = (Bench::new(stack), ClientLayers::new(stack, ([0; 4], 0).into()));
    client.send_raw(frames);
    while let bytes @ [_, ..] = &client.take_output()[..] {
        bench.write(bytes, cuts);
        client.receive(&std::mem::take(&mut bench.received));
    }
    client.receive(&bench.finish());
    let is_pong = |it: &Carried| matches!(it, Carried::Pong(_));
    let split = |all: Vec<Carried>| all.into_iter().partition::<Vec<_>, _>(is_pong);
    let mut carried = Vec::from(client.carried).split_off(1);
    assert!(!tls || carried.pop() == Some(Carried::CloseNotify));
    assert_eq!(split(carried), split(answers_to(frames)));
}

fn answers_to(mut input: &[u8]) -> Vec<Carried> {
    let (mut answers, mut message) = (Vec::new(), None::<(bool, Vec<u8>)>);
    let code = loop {
        let [first, second, ref rest @ ..] = *input else { break 1000 };
        let width = [0, 2, 8][usize::from(second & 127).saturating_sub(125)];
        let mask_len = if second > 127 { 4 } else { 0 };
        let Some((head, rest)) = rest.split_at_checked(width + mask_len) else { break 1000 };
        let long = head[..width].iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let len = if width == 0 { u64::from(second & 127) } else { long };
        let (is_final, opcode, so_far) =
            (first > 127, first & 127, message.as_ref().map(|it| it.1.len()));
        match opcode {
            _ if mask_len == 0 => break 1002,
            8..=10 if is_final && len <= 125 => {}
            0..=2 if (opcode == 0) != so_far.is_some() => break 1002,
            0..=2 if len > (LIMIT - so_far.unwrap_or(0)) as u64 => break 1009,
            0..=2 => {}
            _ => break 1002,
        }
        let (payload, is_whole) =
            (&rest[..rest.len().min(len as usize)], rest.len() >= len as usize);
        input = &rest[payload.len()..];
        let payload: Vec<u8> =
            payload.iter().zip(head[width..].iter().cycle()).map(|(a, b)| a ^ b).collect();
        if opcode < 8 {
            let (is_text, bytes) = message.get_or_insert((opcode == 1, Vec::new()));
            bytes.extend(payload);
            match (String::from_utf8(bytes.clone()), is_final && is_whole) {
                (Err(bad), is_last)
                    if *is_text && (is_last || bad.utf8_error().error_len().is_some()) =>
                {
                    break 1007;
                }
                (_, false) => continue,
                (Ok(text), _) if *is_text => answers.push(Carried::Text(text)),
                _ => answers.push(Carried::Bytes(bytes.clone())),
            }
            message = None;
            continue;
        }
        match (opcode, &payload[..]) {
            _ if !is_whole => break 1000,
            (9, _) => answers.push(Carried::Pong(payload)),
            (10, _) => {}
            (_, []) => break 1000,
            (_, [high, low, reason @ ..]) => match u16::from_be_bytes([*high, *low]) {
                code @ (1000..=1003 | 1007..=1013 | 3000..=4999) => {
                    break if str::from_utf8(reason).is_ok() { code } else { 1007 };
                }
                _ => break 1002,
            },
            _ => break 1002,
        }
    };
    answers.push(Carried::Close(code));
    answers
}
