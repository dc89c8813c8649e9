//! A game's own messages, and the error numbers that its clients know.

use super::repair::repair;
use crate::gate::{Bytes, Decode, Encode, Refusal, Response, Session, Status};

/// A prost message with an opcode. This makes it [`Decode`] and [`Encode`].
///
/// The field numbers default to those of ET's demo. The type need not declare these fields. If a
/// response declares RpcId, the gate overwrites it.
pub trait Packet: prost::Message + Default + 'static {
    /// ET's client takes opcodes up to 10000 and those above in separate layers, so keep a response
    /// on its request's side.
    const OPCODE: u16;
    /// The number of the field `int32 RpcId`, in a request or a response.
    const RPC_ID: u32 = 90;
    /// The number of the field `int32 Error`, in a response.
    const ERROR: u32 = 91;
    /// The number of the field `string Message`, in a response.
    const MESSAGE: u32 = 92;

    /// The Error of this response for a refusal that has no [code](Refusal::with_code) of its own.
    fn error_code(status: Status) -> i32 {
        error_code(status)
    }
}

/// The nearest of ET's error numbers. Each makes the call throw in ET's client.
pub fn error_code(status: Status) -> i32 {
    const NO_SUCH_ACTOR: i32 = 100_002;
    const NO_MAILBOX: i32 = 100_003;
    const UNDECODABLE: i32 = 100_005;
    const RPC_FAILED: i32 = 102_001;
    const ACTOR_OFFLINE: i32 = 102_005;
    match status {
        Status::NotFound => NO_SUCH_ACTOR,
        Status::NoMailbox => NO_MAILBOX,
        Status::BadPayload => UNDECODABLE,
        Status::NotLoggedIn => ACTOR_OFFLINE,
        _ => RPC_FAILED,
    }
}

/// What answers a request: a [`Packet`], or a `Result` of one and a [`Refusal`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot answer an ET request",
    note = "answer with a `Packet`, or a `Result` of one and a `Refusal`"
)]
pub trait Answer: Response {
    /// The response's type, in which a refusal travels too.
    type Packet: Packet;
}

impl<P: Packet> Answer for P {
    type Packet = P;
}

impl<P: Packet> Answer for Result<P, Refusal> {
    type Packet = P;
}

/// [`Session::push`] under the packet's own opcode. One that is too large for a frame is dropped and
/// counted.
#[inline]
pub fn push<P: Packet>(session: Session, packet: P) {
    session.push(P::OPCODE, packet);
}

#[diagnostic::do_not_recommend]
impl<P: Packet> Decode for P {
    #[inline]
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let read = |body| <P as prost::Message>::decode(body);
        read(payload.clone()).or_else(|error| {
            repair(&payload, |body| <P as prost::Message>::decode(body).is_ok())
                .ok()
                .and_then(|repaired| read(repaired.into()).ok())
                .ok_or_else(|| Refusal::bad_payload(error.to_string()))
        })
    }
}

#[diagnostic::do_not_recommend]
impl<P: Packet> Encode for P {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        prost::Message::encode(self, out).expect("a Vec grows");
    }
}
