//! ET's frames. Nothing in one marks a request or names its response, so a table of opcodes does.

use super::Packet;
use super::fields::{self, Field, Malformed, Value};
use crate::wire::{Codec, Decoded, Header, MessageType, Outgoing, Refusal, Status};

const LENGTH_BYTES: usize = 2;
const HEADER_BYTES: usize = 4;
/// Leaves room in a frame for the opcode, RpcId, Error and the key and length of Message.
const MAX_REASON_BYTES: usize = u16::MAX as usize - 40;

#[derive(Clone, Copy, Default)]
enum FrameKind {
    #[default]
    Unknown,
    Unanswered,
    /// With the number of its `RpcId` field, and its response.
    Request(u32, Layout),
}

#[derive(Clone, Copy)]
struct Layout {
    opcode: u16,
    rpc_id: u32,
    error: u32,
    message: u32,
    error_code: fn(Status) -> i32,
}

#[derive(Clone, Default)]
pub struct Et5 {
    kinds: Vec<FrameKind>,
}

impl Et5 {
    /// Lets a client send this opcode without being closed for it.
    pub fn allow(&mut self, opcode: u16) {
        if let kind @ FrameKind::Unknown = self.kind_mut(opcode) {
            *kind = FrameKind::Unanswered;
        }
    }

    pub fn pair<Request: Packet, Response: Packet>(&mut self) {
        const {
            let (rpc_id, error, message) = (Response::RPC_ID, Response::ERROR, Response::MESSAGE);
            assert!(
                is_number(Request::RPC_ID)
                    && is_number(rpc_id)
                    && is_number(error)
                    && is_number(message),
                "a field number is from 1 to 536870911"
            );
            assert!(
                rpc_id != error && rpc_id != message && error != message,
                "a response's RPC_ID, ERROR and MESSAGE must differ"
            );
        }
        let response = Layout {
            opcode: Response::OPCODE,
            rpc_id: Response::RPC_ID,
            error: Response::ERROR,
            message: Response::MESSAGE,
            error_code: Response::error_code,
        };
        *self.kind_mut(Request::OPCODE) = FrameKind::Request(Request::RPC_ID, response);
        self.allow(Response::OPCODE);
    }

    fn kind_mut(&mut self, opcode: u16) -> &mut FrameKind {
        self.kinds.resize(self.kinds.len().max(usize::from(opcode) + 1), FrameKind::Unknown);
        &mut self.kinds[usize::from(opcode)]
    }

    #[inline]
    fn kind(&self, opcode: u16) -> &FrameKind {
        self.kinds.get(usize::from(opcode)).unwrap_or(&FrameKind::Unknown)
    }

    /// `packet` is an opcode and a body.
    #[inline(always)]
    fn header(&self, packet: &[u8]) -> Result<Header, Refusal> {
        let Some((&opcode, body)) = packet.split_first_chunk() else {
            return Err(bad_frame("a frame's length must be at least 2"));
        };
        let opcode = u16::from_le_bytes(opcode);
        let rpc_id = match self.kind(opcode) {
            FrameKind::Unknown => return Err(bad_frame("no message has this opcode")),
            FrameKind::Unanswered => None,
            FrameKind::Request(rpc_id, _) => Some(*rpc_id),
        };
        // A request without the field has RpcId 0, and is answered like any other.
        let mut rpc = rpc_id.map(|_| 0);
        for field in fields::of(body) {
            let Field { number, value, .. } =
                field.map_err(|Malformed| bad_frame("the body is not protobuf"))?;
            if let (true, Value::Varint(value)) = (Some(number) == rpc_id, value) {
                rpc = Some(u64::from(value as u32));
            }
        }
        Ok(Header { opcode, rpc })
    }

    #[inline]
    fn respond(
        &self,
        request: Header,
        out: &mut Vec<u8>,
        put_body: impl FnOnce(&mut Vec<u8>, &Layout),
    ) -> Result<(), Refusal> {
        let (FrameKind::Request(_, response), Some(rpc)) = (self.kind(request.opcode), request.rpc)
        else {
            return Ok(());
        };
        put_frame(out, response.opcode, |out| {
            let body = out.len();
            put_body(out, response);
            fields::set_int32(out, body, response.rpc_id, rpc as i32);
        })
    }
}

const fn is_number(number: u32) -> bool {
    matches!(number, 1..=fields::MAX_NUMBER)
}

impl Codec for Et5 {
    #[inline]
    fn decode(&self, input: &[u8], _: usize) -> Result<Decoded, Refusal> {
        let Some(&length) = input.first_chunk() else {
            return Ok(Decoded::Incomplete { need: LENGTH_BYTES });
        };
        let len = LENGTH_BYTES + usize::from(u16::from_le_bytes(length));
        match input.get(LENGTH_BYTES..len) {
            None if len >= HEADER_BYTES => Ok(Decoded::Incomplete { need: len }),
            packet => {
                Ok(Decoded::frame(self.header(packet.unwrap_or(&[]))?, HEADER_BYTES..len, len))
            }
        }
    }

    #[inline]
    fn decode_message(&self, message: &[u8], _: MessageType) -> Result<Decoded, Refusal> {
        if message.len() > u16::MAX.into() {
            return Err(bad_frame("a message is past the wire's limit of 65535 bytes"));
        }
        let payload = HEADER_BYTES - LENGTH_BYTES..message.len();
        Ok(Decoded::frame(self.header(message)?, payload, message.len()))
    }

    /// A message has no length field.
    fn encode_message(
        &self,
        frame: Outgoing<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<MessageType>, Refusal> {
        let start = out.len();
        self.encode(frame, out)?;
        let is_frame = out.len() > start;
        Ok(is_frame.then(|| out.drain(start..start + LENGTH_BYTES)).map(|_| MessageType::Binary))
    }

    #[inline]
    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal> {
        match frame {
            Outgoing::Reply(request, body) => self.respond(request, out, |out, _| body.encode(out)),
            Outgoing::Error(request, refusal) => self.respond(request, out, |out, layout| {
                let code = refusal.code().unwrap_or_else(|| (layout.error_code)(refusal.status()));
                let (body, reason) = (out.len(), refusal.reason());
                let reason = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
                fields::set_int32(out, body, layout.error, code);
                fields::set_string(out, body, layout.message, reason);
            }),
            Outgoing::Push(opcode, body) => put_frame(out, opcode, |out| body.encode(out)),
            // ET's client closes on a frame that it does not know, and has none for a cause.
            Outgoing::Close(_) => Ok(()),
        }
    }
}

#[inline]
fn put_frame(
    out: &mut Vec<u8>,
    opcode: u16,
    put_body: impl FnOnce(&mut Vec<u8>),
) -> Result<(), Refusal> {
    let (start, [low, high]) = (out.len(), opcode.to_le_bytes());
    out.extend_from_slice(&[0, 0, low, high]);
    put_body(out);
    let length = out.len() - start - LENGTH_BYTES;
    let length = u16::try_from(length).map_err(|_| {
        let reason = format!("an answer of {length} bytes is past the wire's limit of 65535");
        Refusal::new(Status::Overloaded, reason)
    })?;
    out[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

fn bad_frame(reason: &'static str) -> Refusal {
    Refusal::new(Status::BadFrame, reason)
}
