//! The traits and plain data through which a gate understands its clients.

mod hidden;

use crate::{ActorId, Error};
use bytes::Bytes;
use std::borrow::Cow;
use std::num::NonZeroI32;
use std::ops::Range;

/// Turns a byte stream into frames, and frames into bytes. One value serves every session.
pub trait Codec: Send + Sync + 'static {
    /// Looks for a frame at the start of `input`. An earlier call has already seen the first
    /// `scanned` bytes and found the frame incomplete, so a search for a delimiter can skip them.
    ///
    /// An error closes the session at once, with that cause. Requests that were already forwarded
    /// still run, but get no reply.
    fn decode(&self, input: &[u8], scanned: usize) -> Result<Decoded, Refusal>;

    /// Appends one frame to `out`, or nothing if this wire cannot say such a thing.
    ///
    /// On an error the gate takes back what was appended. It then sends the error in place of a
    /// reply, and drops any other frame.
    fn encode(&self, frame: Outgoing<'_>, out: &mut Vec<u8>) -> Result<(), Refusal>;

    /// Appends only what comes before the payload of a reply or a push, whose size is `payload_len`, and
    /// returns true. The gate then writes a large [shared](Encode::shared) payload without copying it.
    ///
    /// The default appends nothing and returns false, as a wire must that changes or follows a payload.
    #[allow(unused_variables)]
    fn encode_head(&self, frame: Outgoing<'_>, payload_len: usize, out: &mut Vec<u8>) -> bool {
        false
    }

    /// Takes the place of `decode` over WebSocket, where each message is one frame. Anything but a
    /// frame of the message's whole size closes the session. A text is valid UTF-8.
    ///
    /// The default expects the same bytes as in a stream.
    #[allow(unused_variables)]
    #[inline]
    fn decode_message(&self, message: &[u8], kind: MessageType) -> Result<Decoded, Refusal> {
        if message.is_empty() { Ok(Decoded::incomplete(1)) } else { self.decode(message, 0) }
    }

    /// Takes the place of `encode` over WebSocket. What it appends is sent as one message of that type,
    /// even if it is empty. With `None`, nothing is sent.
    ///
    /// The default sends what `encode` writes as a binary message.
    #[inline]
    fn encode_message(
        &self,
        frame: Outgoing<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<MessageType>, Refusal> {
        let start = out.len();
        self.encode(frame, out)?;
        Ok((out.len() > start).then_some(MessageType::Binary))
    }

    /// Takes the place of `encode_head` over WebSocket. The head and the payload are sent as one binary
    /// message.
    ///
    /// The default appends nothing and returns false.
    #[allow(unused_variables)]
    fn encode_message_head(
        &self,
        frame: Outgoing<'_>,
        payload_len: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        false
    }
}

/// The two types of WebSocket message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessageType {
    /// Any bytes.
    Binary,
    /// UTF-8, which a browser gets as a string.
    Text,
}

/// What a [`Codec`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decoded {
    /// The first `len` bytes are a frame. Make it with [`Decoded::frame`].
    #[non_exhaustive]
    Frame {
        /// Its opcode and rpc id.
        header: Header,
        /// Where its payload lies in the input.
        payload: Range<usize>,
        /// Its whole size.
        len: usize,
    },
    /// The frame has at least `need` bytes in all. Past the engine's
    /// [`max_frame_bytes`](crate::Config::max_frame_bytes), the session closes at once. Make it
    /// with [`Decoded::incomplete`].
    #[non_exhaustive]
    Incomplete {
        /// The size of the frame if it is known, and otherwise a lower bound.
        need: usize,
    },
}

impl Decoded {
    /// The first `len` bytes of the input are a frame, with its payload at `payload`.
    #[inline]
    pub fn frame(header: Header, payload: Range<usize>, len: usize) -> Self {
        Self::Frame { header, payload, len }
    }

    /// The frame has at least `need` bytes in all.
    #[inline]
    pub fn incomplete(need: usize) -> Self {
        Self::Incomplete { need }
    }
}

/// What routes a request, and what its reply must repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// Selects the route.
    pub opcode: u16,
    /// The client's own name for the request. `None` asks for no answer, not even an error.
    pub rpc: Option<u64>,
}

impl Header {
    /// Without an `rpc`, the request wants no answer.
    #[inline]
    pub fn new(opcode: u16, rpc: Option<u64>) -> Self {
        Self { opcode, rpc }
    }

    /// For a wire whose requests all want an answer, and have no ids.
    pub fn unnumbered(opcode: u16) -> Self {
        Self { opcode, rpc: Some(0) }
    }
}

/// A frame for a client.
#[derive(Clone, Copy, derive_more::Debug)]
#[non_exhaustive]
pub enum Outgoing<'a> {
    /// The answer to the request with this header.
    Reply(Header, #[debug(skip)] &'a dyn Encode),
    /// The failure of the request with this header.
    Error(Header, &'a Refusal),
    /// A message with this opcode that the client did not ask for.
    Push(u16, #[debug(skip)] &'a dyn Encode),
    /// The last frame of a session that the gate closes.
    Close(&'a Refusal),
}

/// A message that can be made from a frame's payload.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a client's payload",
    note = "implement `Decode`, or derive `Json` beside `Deserialize`, or `Proto` beside prost's `Message`"
)]
pub trait Decode: Sized {
    /// `payload` is a slice of the gate's read buffer. It pins that whole buffer, so copy what an
    /// actor keeps. Report a malformed payload with [`Refusal::bad_payload`].
    fn decode(payload: Bytes) -> Result<Self, Refusal>;
}

/// A reply or push that can be written as a frame's payload.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be written as a payload",
    note = "implement `Encode`, or derive `Json` beside `Serialize`, or `Proto` beside prost's `Message`"
)]
pub trait Encode {
    /// Appends the payload to `out`, which is the session's output buffer.
    ///
    /// If it unwinds, the gate takes the frame back. A reply then becomes `HandlerFailed`, and a push
    /// is dropped and counted.
    fn encode(&self, out: &mut Vec<u8>);

    /// The same payload, if it is all in one [`Bytes`] already. A large one then goes to the socket
    /// without a copy.
    #[inline]
    fn shared(&self) -> Option<&Bytes> {
        None
    }
}

/// What a handler may answer to a client: any [`Encode`], or a `Result` of one and a [`Refusal`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to a client",
    note = "reply with a `T` or a `Result<T, Refusal>`, where `T` implements `Encode`"
)]
pub trait Response: Send + 'static {
    /// The payload, or the error to send in its place.
    fn body(&self) -> Result<&dyn Encode, &Refusal>;
}

#[diagnostic::do_not_recommend]
impl<T: Encode + Send + 'static> Response for T {
    fn body(&self) -> Result<&dyn Encode, &Refusal> {
        Ok(self)
    }
}

impl<T: Encode + Send + 'static> Response for Result<T, Refusal> {
    fn body(&self) -> Result<&dyn Encode, &Refusal> {
        self.as_ref().map(|body| body as &dyn Encode)
    }
}

impl Decode for Bytes {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(payload)
    }
}

impl Decode for String {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        let text = str::from_utf8(&payload).map_err(|_| Refusal::bad_payload("not UTF-8"))?;
        Ok(text.to_owned())
    }
}

impl Decode for Vec<u8> {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(payload.to_vec())
    }
}

/// Takes only an empty payload.
impl Decode for () {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        exactly(&payload).map(|[]| ())
    }
}

impl Encode for () {
    fn encode(&self, _: &mut Vec<u8>) {}
}

#[inline]
fn exactly<const SIZE: usize>(payload: &[u8]) -> Result<[u8; SIZE], Refusal> {
    payload.try_into().map_err(|_| {
        Refusal::bad_payload(format!("the payload must be {SIZE} bytes, not {}", payload.len()))
    })
}

macro_rules! little_endian {
    ($($type:ty),*) => {$(
        /// The whole payload, little-endian.
        impl Decode for $type {
            #[inline]
            fn decode(payload: Bytes) -> Result<Self, Refusal> {
                exactly(&payload).map(Self::from_le_bytes)
            }
        }

        /// Little-endian.
        impl Encode for $type {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

little_endian!(u8, u16, u32, u64, i8, i16, i32, i64, f32, f64);

/// One byte, 0 or 1.
impl Decode for bool {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        match exactly(&payload)? {
            [byte @ (0 | 1)] => Ok(byte == 1),
            _ => Err(Refusal::bad_payload("the payload must be 0 or 1")),
        }
    }
}

/// One byte, 0 or 1.
impl Encode for bool {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

/// The whole payload.
impl<const N: usize> Decode for [u8; N] {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        exactly(&payload)
    }
}

impl<const N: usize> Encode for [u8; N] {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }
}

/// As a `u64`.
impl Decode for ActorId {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        u64::decode(payload).map(Self::new)
    }
}

/// As a `u64`.
impl Encode for ActorId {
    fn encode(&self, out: &mut Vec<u8>) {
        self.get().encode(out);
    }
}

macro_rules! encode_as_bytes {
    ($($type:ty),*) => {$(
        impl Encode for $type {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(self.as_ref());
            }
        }
    )*};
}

encode_as_bytes!(Vec<u8>, String, &str);

impl Encode for Bytes {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    #[inline]
    fn shared(&self) -> Option<&Bytes> {
        Some(self)
    }
}

/// Why a request failed or a session closed. The numbers are those of the native wire, and stay
/// below 1024: the rest are for games' own [codes](Refusal::with_code).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
#[repr(u16)]
pub enum Status {
    /// The request needs a login.
    NotLoggedIn = 1,
    /// No route has this opcode.
    UnknownOpcode = 2,
    /// The payload is malformed.
    BadPayload = 3,
    /// No actor has the session's id.
    NotFound = 4,
    /// The actor has closed its mailbox.
    NoMailbox = 5,
    /// A limit was reached.
    Overloaded = 6,
    /// The deadline passed.
    Timeout = 7,
    /// The handler panicked, or could not be run.
    HandlerFailed = 8,
    /// The handler may or may not have run.
    OutcomeUnknown = 9,
    /// Actors were waiting for each other.
    CallCycle = 10,
    /// The actor stays where it was.
    MoveFailed = 11,
    /// The server's own code said no.
    Denied = 12,
    /// The server is stopping.
    ShuttingDown = 13,
    /// The bytes are not a frame.
    BadFrame = 14,
    /// Another session has logged in under the same id.
    Replaced = 15,
    /// The token is unknown or has expired, or the missed frames are no longer held.
    ResumeFailed = 16,
}

/// Hands back a number that is no status, such as 0 or a game's own code.
impl TryFrom<u16> for Status {
    type Error = u16;

    fn try_from(number: u16) -> Result<Self, u16> {
        use serde::de::value::{Error, U32Deserializer};
        // The numbers follow the variants' positions, which serde's derive knows.
        let position = number.checked_sub(1).ok_or(number)?;
        serde::Deserialize::deserialize(U32Deserializer::<Error>::new(position.into()))
            .map_err(|_| number)
    }
}

/// An error for a client: a status, and a reason that a person can read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{status:?}: {reason}")]
pub struct Refusal {
    status: Status,
    reason: Cow<'static, str>,
    code: Option<NonZeroI32>,
}

impl Refusal {
    /// The client sees both.
    pub fn new(status: Status, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { status, reason: reason.into(), code: None }
    }

    pub(crate) const fn constant(status: Status, reason: &'static str) -> Self {
        Self { status, reason: Cow::Borrowed(reason), code: None }
    }

    /// For [`Decode::decode`].
    pub fn bad_payload(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Status::BadPayload, reason)
    }

    /// Adds the game's own error number. Zero takes the number away.
    ///
    /// The native wire sends a code from 1024 to 65,535 in place of the status. It has no room for
    /// any other, and sends the status then.
    #[must_use]
    pub fn with_code(self, code: i32) -> Self {
        Self { code: NonZeroI32::new(code), ..self }
    }

    /// The number from [`with_code`](Self::with_code).
    pub fn code(&self) -> Option<i32> {
        self.code.map(NonZeroI32::get)
    }

    /// The kind of failure.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The text for the client.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

/// Keeps the server's own affairs, such as the text of a panic, from the client. An error that
/// points to a mistake in the server is logged instead, at most once a minute for each kind.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        const FAILED: (Status, &str) = (Status::HandlerFailed, "the handler failed");
        let (status, reason) = match error {
            Error::NotFound(_) => (Status::NotFound, "no actor has this id"),
            Error::NoMailbox(_) => (Status::NoMailbox, "the actor has closed its mailbox"),
            Error::Overloaded(limit) => {
                return Self::new(Status::Overloaded, format!("the limit `{limit}` is reached"));
            }
            Error::Timeout => (Status::Timeout, "no answer came before the deadline"),
            Error::CallCycle(_) => (Status::CallCycle, "actors were waiting for each other"),
            Error::MoveFailed(reason) => (Status::MoveFailed, reason),
            Error::ShuttingDown => (Status::ShuttingDown, "the server is shutting down"),
            Error::Unavailable(reason) => (Status::Overloaded, reason),
            Error::OutcomeUnknown => (Status::OutcomeUnknown, "the request was cut off"),
            Error::StartFailed(_) => (Status::HandlerFailed, "the actor failed to start"),
            Error::BadName(_) => (Status::BadPayload, "a name has 1 to 1,024 bytes"),
            Error::NameClash(_) => (Status::Denied, "this name cannot be used"),
            Error::HandlerFailed(_) | Error::SessionClosed => FAILED,
            Error::WrongType { .. }
            | Error::AlreadyExists(_)
            | Error::NoSuchShard(_)
            | Error::OtherEngine
            | Error::NotPortable(_)
            | Error::NotDurable(_)
            | Error::UnknownType { .. }
            | Error::Encoding(_)
            | Error::BlockingOnShard => {
                hidden::log(&error);
                FAILED
            }
        };
        Self::new(status, reason)
    }
}
