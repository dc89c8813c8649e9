//! The ET 5 codec against prost's own reading and writing of the same bytes.

use prost::Message;
use waypost::gate::et5::{Packet, Routes};
use waypost::gate::{self, Bytes, Codec, Decoded, Header, Outgoing, Refusal, Status};

pub const REQUEST: u16 = 1;
pub const RESPONSE: u16 = 2;
pub const RPC_ID: u32 = 4;

/// RpcId lies among the game's own fields, and the response has it elsewhere.
#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(string, tag = "1")]
    text: String,
    #[prost(message, repeated, tag = "2")]
    nested: Vec<Request>,
    #[prost(sint64, repeated, tag = "3")]
    numbers: Vec<i64>,
    #[prost(int32, tag = "4")]
    rpc_id: i32,
    #[prost(bytes = "vec", tag = "5")]
    bytes: Vec<u8>,
    #[prost(fixed32, repeated, tag = "6")]
    fixed: Vec<u32>,
}

impl Packet for Request {
    const OPCODE: u16 = REQUEST;
    const RPC_ID: u32 = RPC_ID;
}

#[derive(Clone, Message)]
struct Response {
    #[prost(string, tag = "1")]
    message: String,
    #[prost(message, optional, tag = "2")]
    echo: Option<Request>,
    #[prost(int32, tag = "3")]
    rpc_id: i32,
    #[prost(int32, tag = "91")]
    error: i32,
}

impl Packet for Response {
    const OPCODE: u16 = RESPONSE;
    const RPC_ID: u32 = 3;
    const MESSAGE: u32 = 1;
}

pub fn check(mut input: &[u8]) {
    let codec = Routes::new().answer(|_: Request| Response::default()).codec();
    loop {
        let found = codec.decode(input, 0).map_err(|refusal| refusal.status());
        let len = match *input {
            [0 | 1, 0, ..] => return assert_eq!(found, Err(Status::BadFrame)),
            [low, high, ..] => 2 + usize::from(low) + 256 * usize::from(high),
            _ => 2,
        };
        let Some((frame, rest)) = input.split_at_checked(len) else {
            return assert_eq!(found, Ok(Decoded::incomplete(len)));
        };
        let (opcode, body) = (u16::from_le_bytes([frame[2], frame[3]]), &frame[4..]);
        // A message with no fields skips all, and so judges only the structure.
        if ![REQUEST, RESPONSE].contains(&opcode) || <()>::decode(body).is_err() {
            assert_eq!(found, Err(Status::BadFrame));
        } else if let Ok(Decoded::Frame { header, payload, len: size, .. }) = found {
            assert_eq!((header.opcode, payload, size), (opcode, 4..len, len));
            assert_eq!(header.rpc.is_some(), opcode == REQUEST);
            if opcode == REQUEST {
                check_request(&codec, header, body);
            }
        } else {
            panic!("found {found:?} in a sound frame");
        }
        input = rest;
    }
}

fn check_request(codec: &impl Codec, header: Header, body: &[u8]) {
    let read = <Request as gate::Decode>::decode(Bytes::copy_from_slice(body));
    if let Ok(strictly) = Request::decode(body) {
        assert_eq!(read, Ok(strictly));
    }
    let Ok(request) = read else { return };
    let rpc_id = request.rpc_id;

    let reply = Response {
        message: request.text.clone(),
        rpc_id: request.numbers.len() as i32,
        error: request.fixed.first().map_or(0, |&code| code.cast_signed()),
        echo: Some(request),
    };
    let expected = Response { rpc_id, ..reply.clone() };
    check_written(codec, Outgoing::Reply(header, &reply), &expected);

    if reply.message.len() < 65_000 {
        let refusal = Refusal::new(Status::Denied, reply.message).with_code(reply.error);
        let error = if reply.error == 0 { 102_001 } else { reply.error };
        let expected = Response { error, echo: None, ..expected };
        check_written(codec, Outgoing::Error(header, &refusal), &expected);
    }
}

fn check_written(codec: &impl Codec, frame: Outgoing<'_>, expected: &Response) {
    // Output is appended to a buffer that already holds other frames.
    let (earlier, body) = (b"earlier", expected.encode_to_vec());
    let mut written = earlier.to_vec();
    let outcome = codec.encode(frame, &mut written);
    match u16::try_from(2 + body.len()) {
        Ok(length) => {
            let head = [length.to_le_bytes(), RESPONSE.to_le_bytes()].concat();
            assert_eq!((outcome, written), (Ok(()), [&earlier[..], &head, &body].concat()));
        }
        Err(_) => assert!(outcome.is_err(), "{} bytes fit no frame", body.len()),
    }
}
