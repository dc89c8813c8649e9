//! The client's side of ET 5's wire and demo. Like the native one, it shares no code with the server.

use anyhow::{Context, ensure};
use prost::Message;

/// The Error of a transfer that gave up.
pub const RPC_FAILED: i32 = 102_001;

/// A response's opcode is its request's plus one.
pub mod opcode {
    pub const TEST: u16 = 101;
    pub const TRANSFER: u16 = 103;
    pub const ENTER_MAP: u16 = 105;
    pub const CREATE_UNITS: u16 = 108;
    pub const CLICK: u16 = 109;
    pub const PATH: u16 = 110;
    pub const REALM_LOGIN: u16 = 10001;
    pub const GATE_LOGIN: u16 = 10003;
    pub const GREETING: u16 = 10005;
    pub const TEST_ACTOR: u16 = 10006;
}

/// The fields that all requests and responses have.
#[derive(Message)]
pub struct Envelope {
    #[prost(int32, tag = "90")]
    pub rpc_id: i32,
    #[prost(int32, tag = "91")]
    pub error: i32,
    #[prost(string, tag = "92")]
    pub message: String,
}

#[derive(Message)]
pub struct Text {
    #[prost(string, tag = "1")]
    pub text: String,
}

/// A key, or a map's index.
#[derive(Message)]
pub struct Number {
    #[prost(int64, tag = "1")]
    pub number: i64,
}

#[derive(Message)]
pub struct Ticket {
    #[prost(int64, tag = "2")]
    pub key: i64,
}

#[derive(Message)]
pub struct Click {
    #[prost(float, tag = "1")]
    pub x: f32,
    #[prost(float, tag = "3")]
    pub z: f32,
}

/// From `x` and `z`, along `xs` and `zs`.
#[derive(Message)]
pub struct Walk {
    #[prost(float, tag = "2")]
    pub x: f32,
    #[prost(float, tag = "4")]
    pub z: f32,
    #[prost(float, repeated, tag = "5")]
    pub xs: Vec<f32>,
    #[prost(float, repeated, tag = "7")]
    pub zs: Vec<f32>,
}

pub fn put_frame(output: &mut Vec<u8>, opcode: u16, rpc_id: u32, body: &impl Message) {
    let envelope = Envelope { rpc_id: rpc_id.cast_signed(), ..Envelope::default() };
    let length = 2 + body.encoded_len() + envelope.encoded_len();
    output.extend_from_slice(&(length as u16).to_le_bytes());
    output.extend_from_slice(&opcode.to_le_bytes());
    body.encode(output).and_then(|()| envelope.encode(output)).expect("a Vec grows");
}

/// Takes an opcode and a body off the front of `bytes`, if the whole frame is there.
pub fn take_frame<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<Option<(u16, &'a [u8])>> {
    let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let length = usize::from(u16::from_le_bytes(*length));
    ensure!(length >= 2, "the server sent a frame of impossible length {length}");
    let Some((frame, rest)) = rest.split_at_checked(length) else { return Ok(None) };
    *bytes = rest;
    Ok(Some((u16::from_le_bytes([frame[0], frame[1]]), &frame[2..])))
}

pub fn decode<M: Message + Default>(body: &[u8]) -> anyhow::Result<M> {
    M::decode(body).context("the server sent a body that is not ET's")
}
