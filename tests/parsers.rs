//! The fuzz targets' checks on seeded input, so that they run without a fuzzer.

#[path = "fuzz/checks/mod.rs"]
mod checks;

use checks::frame::Frame;
use checks::server::{ASK, LOGIN, MOVE, PANIC, PING, TELL};
use checks::session::Case;
use fastrand::Rng;

fn for_seeds(count: u64, check: fn(&mut Rng)) {
    for seed in 0..count {
        let result = std::panic::catch_unwind(|| check(&mut Rng::with_seed(seed)));
        assert!(result.is_ok(), "seed {seed} fails");
    }
}

fn request(rng: &mut Rng) -> Frame {
    let opcodes = [LOGIN, PING, ASK, ASK, ASK, TELL, TELL, rng.u16(..)];
    let size = if rng.u8(..100) == 0 { rng.usize(..12_500) } else { rng.usize(..40) };
    let mut payload: Vec<_> = (0..size).map(|_| rng.u8(..128)).collect();
    if let Some(first) = payload.first_mut() {
        *first = [0, 0xff, PANIC, MOVE, *first, *first][rng.usize(..6)];
    }
    let rpc = if rng.u8(..5) == 0 { 0 } else { rng.u32(..) };
    Frame { opcode: opcodes[rng.usize(..opcodes.len())], status: rng.u16(..), rpc, payload }
}

fn stream(rng: &mut Rng) -> Vec<u8> {
    let stream = (0..rng.u8(1..80)).flat_map(|_| request(rng).to_bytes()).collect();
    damaged(rng, stream)
}

/// Random bytes would fail at the first length, so this damages a valid stream.
fn damaged(rng: &mut Rng, mut stream: Vec<u8>) -> Vec<u8> {
    let at = rng.usize(..stream.len());
    match rng.u8(..6) {
        0 => stream.truncate(at),
        1 => stream[at] = rng.u8(..),
        2 => drop(stream.splice(at..at, [0; 16])),
        _ => {}
    }
    stream
}

#[test]
fn the_native_codec_reads_and_writes_the_documented_wire() {
    for_seeds(1000, |rng| checks::codec::check(&stream(rng)));
}

/// Protobuf fields of every wire type, whatever a schema may say of their numbers.
fn fields(rng: &mut Rng, depth: u8) -> Vec<u8> {
    let mut body = Vec::new();
    for _ in 0..rng.u8(..6) {
        let key = if rng.bool() { checks::et5::RPC_ID as u8 } else { rng.u8(1..9) } << 3;
        let content = match rng.u8(..3) {
            0 if depth > 0 => fields(rng, depth - 1),
            1 => (0..rng.u8(..9)).map(|_| rng.u8(..)).collect(),
            _ => b"text".into(),
        };
        match rng.u8(..12) {
            0..3 => body.extend([key, rng.u8(..128)]),
            3 => body.extend([&[key][..], &[rng.u8(128..); 9], &[rng.u8(..3)]].concat()),
            4 => body.extend([[key | 1; 9].as_slice(), &[key | 5; 5]].concat()),
            5 => body.extend([&[key | 3], &content[..], &[key | 4]].concat()),
            _ => {
                body.push(key | 2);
                prost::encode_length_delimiter(content.len(), &mut body).unwrap();
                body.extend(content);
            }
        }
    }
    body
}

#[test]
fn the_et5_codec_reads_and_writes_as_prost_does() {
    for_seeds(1000, |rng| {
        use checks::et5::{REQUEST, RESPONSE};
        let mut stream = Vec::new();
        for _ in 0..rng.u8(1..8) {
            let (body, opcode) = (fields(rng, 3), [REQUEST, REQUEST, RESPONSE][rng.usize(..3)]);
            stream.extend([(2 + body.len() as u16).to_le_bytes(), opcode.to_le_bytes()].concat());
            stream.extend(body);
        }
        checks::et5::check(&damaged(rng, stream));
    });
}

#[test]
fn a_session_answers_the_same_however_its_bytes_are_cut() {
    for_seeds(500, |rng| {
        let habits: Vec<_> = (0..rng.u8(1..16)).map(|_| rng.u8(..)).collect();
        checks::session::check(&Case {
            settings: rng.u8(..),
            habits: &habits,
            stream: &stream(rng),
        });
    });
}

#[test]
fn a_node_survives_whatever_comes_down_its_link() {
    checks::link::check(&[]);
    for_seeds(1500, |rng| {
        // Small bytes are the tags and lengths that get past the first check.
        let (len, top) = (rng.usize(1..60), [3, 24, 255][rng.usize(..3)]);
        checks::link::check(&(0..len).map(|_| rng.u8(..=top)).collect::<Vec<_>>());
    });
}

fn websocket_frames(rng: &mut Rng) -> Vec<u8> {
    use checks::layers::*;
    let mut frames = Vec::new();
    for _ in 0..rng.u8(1..12) {
        let text: String = (0..rng.u8(..50)).map(|_| rng.char(..)).collect();
        let (start, end) = text.as_bytes().split_at(rng.usize(..=text.len()));
        let (kind, ping) =
            ([TEXT, BINARY][rng.usize(..2)], masked(FINAL | WS_PING, &end[..end.len() / 2]));
        frames.extend(match rng.u8(..20) {
            0 => masked(
                FINAL | CLOSE,
                &[&rng.u16(990..1020).to_be_bytes(), &start[..start.len() / 2]].concat(),
            ),
            1 => masked(rng.u8(..), start),
            2..8 => [masked(kind, start), ping, masked(FINAL | CONTINUE, end)].concat(),
            8 => masked(FINAL | kind, text.repeat(3).as_bytes()),
            _ => masked(FINAL | kind, text.as_bytes()),
        });
    }
    damaged(rng, frames)
}

#[test]
fn a_websocket_answers_by_the_rules_however_its_bytes_are_cut() {
    for_seeds(600, |rng| {
        let (tls, cuts) = (rng.u8(..10) == 0, [rng.u8(..), rng.u8(..), rng.u8(..)]);
        checks::transport::check_frames(tls, &cuts, &websocket_frames(rng));
    });
}

#[test]
fn no_damage_to_a_handshake_harms_the_gate() {
    use checks::layers::{ClientLayers, Stack};
    for_seeds(400, |rng| {
        let (number, cuts) = (rng.u8(1..8), [rng.u8(..), rng.u8(..)]);
        let stack = Stack::all().nth(number.into()).unwrap();
        let opening = ClientLayers::new(stack, ([192, 0, 2, 1], 80).into()).take_output();
        let bytes = [opening, websocket_frames(rng)].concat();
        checks::transport::check_opening(number, &cuts, &damaged(rng, bytes));
    });
}
