//! From a client's frames to prefixed messages (`messages.rs`), in place. Only a message that comes in
//! fragments is copied.

use super::utf8::Utf8Check;
use crate::protocol::transport::InputEnd;
use crate::protocol::transport::backlog::ByteBacklog;
use crate::protocol::transport::messages::{MAX_PREFIX, MIN_PREFIX, prefix, put_control};
use smallvec::SmallVec;
use std::io::Cursor;
use std::mem::take;
use std::ops::Range;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

const MAX_CONTROL_BYTES: u64 = 125;

#[derive(Default)]
pub struct FrameReader {
    /// The start of a header that a read has cut.
    header: SmallVec<[u8; MAX_PREFIX]>,
    payload: Option<FramePayload>,
    /// The fragments so far, behind room for their prefix.
    joined: Vec<u8>,
    control: Vec<u8>,
    /// While the message is a text.
    text: Option<Utf8Check>,
    /// Messages that had no room in the read, and all that came behind them.
    spilled: ByteBacklog,
    /// With the code to answer it.
    end: Option<(CloseCode, InputEnd)>,
}

#[derive(Clone, Copy)]
struct FramePayload {
    left: usize,
    /// Turned so that it starts at the next byte.
    mask: u32,
    role: FrameRole,
}

#[derive(Clone, Copy, PartialEq)]
enum FrameRole {
    Whole,
    Fragment { is_last: bool },
    Control(Control),
}

/// A read, which is taken up to `at`. Its first `kept` bytes are for the session.
struct InPlace<'a> {
    bytes: &'a mut [u8],
    at: usize,
    kept: usize,
}

type Ending = (CloseCode, InputEnd);

#[cold]
fn violation(reason: &'static str) -> Ending {
    (CloseCode::Protocol, InputEnd::broken(reason))
}

#[cold]
fn not_utf8() -> Ending {
    (CloseCode::Invalid, InputEnd::broken("a WebSocket text must be UTF-8"))
}

impl FrameReader {
    pub fn has_backlog(&self) -> bool {
        !self.spilled.is_empty() || self.end.is_some()
    }

    pub fn take_backlog(&mut self, into: &mut [u8]) -> usize {
        self.spilled.copy_to(into)
    }

    pub fn input_end(&self) -> Option<&InputEnd> {
        self.end.as_ref().filter(|_| self.spilled.is_empty()).map(|end| &end.1)
    }

    pub fn close_code(&self) -> Option<CloseCode> {
        self.end.as_ref().map(|end| end.0)
    }

    pub fn is_within_message(&self) -> bool {
        !self.header.is_empty()
            || !self.joined.is_empty()
            || self.payload.is_some_and(|payload| payload.role != FrameRole::Whole)
    }

    pub fn buffer_bytes(&self) -> usize {
        self.joined.capacity() + self.control.capacity() + self.spilled.capacity()
    }

    pub fn discard_input(&mut self) {
        *self = Self { end: self.end.take(), ..Self::default() };
    }

    /// Returns how many bytes at the start of `bytes` are for the session. Pongs go to `answers`.
    pub fn unmask(&mut self, bytes: &mut [u8], limit: usize, answers: &mut Vec<u8>) -> usize {
        let mut read = InPlace { bytes, at: 0, kept: 0 };
        if self.payload.is_none() && !self.is_within_message() && self.spilled.is_empty() {
            read.at = unmask_short_messages(read.bytes, limit);
            read.kept = read.at;
        }
        while read.at < read.bytes.len() {
            if let Err(end) = self.next_frame(&mut read, limit, answers) {
                self.end = Some(end);
                break;
            }
        }
        read.kept
    }

    #[inline(always)]
    fn next_frame(
        &mut self,
        read: &mut InPlace<'_>,
        limit: usize,
        answers: &mut Vec<u8>,
    ) -> Result<(), Ending> {
        let payload = match self.payload.take() {
            Some(payload) => payload,
            None => {
                let Some((header, len)) = self.parse_header(read)? else { return Ok(()) };
                self.begin_frame(read, &header, len, limit)?
            }
        };
        let FramePayload { left, mask, role } = payload;
        let piece = read.at..read.bytes.len().min(read.at + left);
        let (bytes, left) = (&mut read.bytes[piece.clone()], left - piece.len());
        apply_mask(bytes, mask);
        read.at = piece.end;
        if left > 0 {
            let mask = mask.rotate_right(8 * (piece.len() % 4) as u32);
            self.payload = Some(FramePayload { left, mask, role });
        }
        if let FrameRole::Control(control) = role {
            self.control.extend_from_slice(bytes);
            return if left > 0 { Ok(()) } else { self.obey(control, answers) };
        }
        let is_last = left == 0 && role != FrameRole::Fragment { is_last: false };
        if self.text.as_mut().is_some_and(|text| !text.accepts(bytes, is_last)) {
            return Err(not_utf8());
        } else if role == FrameRole::Whole {
            self.keep(read, piece);
        } else {
            self.join(bytes, is_last);
        }
        Ok(())
    }

    /// Gives the header with its payload's size, once it is whole.
    #[inline(always)]
    fn parse_header(&mut self, read: &mut InPlace) -> Result<Option<(FrameHeader, u64)>, Ending> {
        let (rest, before) = (&read.bytes[read.at..], self.header.len());
        let rest = &rest[..rest.len().min(MAX_PREFIX - before)];
        if before > 0 {
            self.header.extend_from_slice(rest);
        }
        let mut cursor = Cursor::new(if before > 0 { &self.header[..] } else { rest });
        let parsed = FrameHeader::parse(&mut cursor)
            .map_err(|_| violation("a WebSocket frame has an unknown opcode"))?;
        if parsed.is_some() {
            read.at += cursor.position() as usize - before;
            self.header.clear();
        } else {
            self.header.extend_from_slice(if before > 0 { &[] } else { rest });
            read.at += rest.len();
        }
        Ok(parsed)
    }

    #[inline(always)]
    fn begin_frame(
        &mut self,
        read: &mut InPlace<'_>,
        header: &FrameHeader,
        len: u64,
        limit: usize,
    ) -> Result<FramePayload, Ending> {
        let Some(mask) = header.mask.map(u32::from_le_bytes) else {
            return Err(violation("a client's WebSocket frames must be masked"));
        };
        let role = match header.opcode {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => {
                return Err(violation("no WebSocket extension has been agreed"));
            }
            OpCode::Control(control) if header.is_final && len <= MAX_CONTROL_BYTES => {
                return Ok(FramePayload {
                    left: len as usize,
                    mask,
                    role: FrameRole::Control(control),
                });
            }
            OpCode::Control(_) => {
                return Err(violation("a WebSocket control frame is whole, and at most 125 bytes"));
            }
            OpCode::Data(data) if (data == Data::Continue) == self.joined.is_empty() => {
                return Err(violation("the fragments of a WebSocket message are out of order"));
            }
            OpCode::Data(Data::Continue) => FrameRole::Fragment { is_last: header.is_final },
            OpCode::Data(data) => {
                self.text = (data == Data::Text).then(Utf8Check::default);
                if header.is_final {
                    FrameRole::Whole
                } else {
                    FrameRole::Fragment { is_last: false }
                }
            }
        };
        if len > limit.saturating_sub(self.joined.len().saturating_sub(MIN_PREFIX)) as u64 {
            // The session refuses it in its turn, as it would on any transport.
            self.keep_prefix(read, u32::MAX);
            return Err((CloseCode::Size, InputEnd::Orderly));
        } else if role == FrameRole::Whole {
            self.keep_prefix(read, len as u32);
        } else if self.joined.is_empty() {
            self.joined.resize(MIN_PREFIX, 0);
        }
        Ok(FramePayload { left: len as usize, mask, role })
    }

    /// The prefix covers what has been taken since the last message, so that the payload need not move.
    #[inline(always)]
    fn keep_prefix(&mut self, read: &mut InPlace<'_>, len: u32) {
        let (is_text, room) = (self.text.is_some(), read.at - read.kept);
        if room >= MIN_PREFIX && self.spilled.is_empty() {
            let size = if room <= MAX_PREFIX { room } else { MIN_PREFIX };
            read.bytes[read.kept..][..MIN_PREFIX].copy_from_slice(&prefix(is_text, size, len));
            read.kept += size;
        } else {
            self.spilled.append(&prefix(is_text, MIN_PREFIX, len));
        }
    }

    #[inline(always)]
    fn keep(&mut self, read: &mut InPlace<'_>, piece: Range<usize>) {
        if !self.spilled.is_empty() {
            return self.spilled.append(&read.bytes[piece]);
        } else if read.kept != piece.start {
            read.bytes.copy_within(piece.clone(), read.kept);
        }
        read.kept += piece.len();
    }

    #[inline(never)]
    fn join(&mut self, piece: &[u8], is_last: bool) {
        self.joined.extend_from_slice(piece);
        if is_last {
            let mut message = take(&mut self.joined);
            let len = (message.len() - MIN_PREFIX) as u32;
            message[..MIN_PREFIX].copy_from_slice(&prefix(self.text.is_some(), MIN_PREFIX, len));
            self.spilled.append_owned(message);
        }
    }

    #[inline(never)]
    fn obey(&mut self, control: Control, answers: &mut Vec<u8>) -> Result<(), Ending> {
        let payload = take(&mut self.control);
        match (control, &payload[..]) {
            (Control::Ping, _) => {
                put_control(OpCode::Control(Control::Pong).into(), &[&payload], answers);
                Ok(())
            }
            (Control::Pong | Control::Reserved(_), _) => Ok(()),
            (Control::Close, []) => Err((CloseCode::Normal, InputEnd::Orderly)),
            (Control::Close, [high, low, reason @ ..]) => {
                Err(match CloseCode::from(u16::from_be_bytes([*high, *low])) {
                    code if !code.is_allowed() => violation("that is no WebSocket close code"),
                    _ if str::from_utf8(reason).is_err() => not_utf8(),
                    code => (code, InputEnd::Orderly),
                })
            }
            (Control::Close, [_]) => Err(violation("a WebSocket close code has two bytes")),
        }
    }
}

/// Takes the usual start of a read: whole binary messages with the shortest header. Returns their size.
#[inline(never)]
fn unmask_short_messages(bytes: &mut [u8], limit: usize) -> usize {
    const FINAL_BINARY: u8 = 0x82;
    const MASKED: u8 = 0x80;
    let mut at = 0;
    while let Some((header, rest)) = bytes[at..].split_first_chunk_mut::<MIN_PREFIX>()
        && let [FINAL_BINARY, second, mask @ ..] = *header
        && let len @ ..126 = usize::from(second ^ MASKED)
        && let Some(payload) = rest.get_mut(..len).filter(|_| len <= limit)
    {
        apply_mask(payload, u32::from_le_bytes(mask));
        *header = prefix(false, MIN_PREFIX, len as u32);
        at += MIN_PREFIX + len;
    }
    at
}

#[inline(always)]
fn apply_mask(bytes: &mut [u8], mask: u32) {
    let (words, tail) = bytes.as_chunks_mut::<4>();
    words.iter_mut().for_each(|word| *word = (u32::from_le_bytes(*word) ^ mask).to_le_bytes());
    tail.iter_mut().zip(mask.to_le_bytes()).for_each(|(byte, mask)| *byte ^= mask);
}
