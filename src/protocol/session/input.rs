//! From bytes to frames. A payload is a slice of the chunk it was read into, unless its frame came
//! in pieces.

use super::buffers::{CHUNK_BYTES, MAX_REJOINED};
use super::pace::Pace;
use super::routing::Frame;
use super::table::Session;
use super::{Gate, Stage};
use crate::GateLimit;
use crate::protocol::{Core, Key, Phase, guarded};
use crate::wire::{Decoded, Refusal, Status};
use bytes::{Buf, Bytes};

/// In place of a chunk's serial: the unread input has been copied out of its chunk.
pub(super) const OWN_BUFFER: u64 = 0;
/// A read of many small frames need not be large to be cheap, and a large one holds up the others.
/// So it takes this much for each of `frames_per_turn`.
const DENSE_READ_BYTES: usize = 256;
/// The least that an unfinished frame grows by before the codec looks at it again.
const MIN_PIECE: usize = 64;

enum BadInput {
    TooLarge,
    Malformed(Refusal),
}

impl Session {
    /// A session that cannot take frames is not read, so a flood waits in its own socket.
    #[inline]
    fn takes_frames(&self, pause_bytes: usize) -> bool {
        self.stage == Stage::Open
            && self.pace == Pace::Free
            && self.blocked.is_none()
            && self.unsent() < pause_bytes
    }

    /// Whether it has read anything that the codec has not seen.
    #[inline]
    pub fn has_input(&self) -> bool {
        !self.unread.is_empty() || self.partial.len() >= self.need.max(1)
    }

    pub fn discard_input(&mut self) {
        (self.unread, self.partial, self.scanned, self.need) = Default::default();
        self.pace = Pace::Free;
    }
}

impl Core {
    #[inline]
    pub fn wants_input(&self, key: Key) -> bool {
        self.sessions.table.get(key).is_some_and(|session| {
            let open = session.takes_frames(self.config().output_pause_bytes)
                && session.unread.is_empty()
                && self.phase() == Phase::Running;
            !session.input_ended && (open || session.stage == Stage::Closing)
        })
    }

    /// Where the session's next read goes.
    #[inline]
    pub fn input_buffer(&mut self, key: Key) -> &mut [u8] {
        let dense_bytes = DENSE_READ_BYTES.saturating_mul(self.config().frames_per_turn as usize);
        let most = if self.sessions.table[key.index].dense { dense_bytes } else { usize::MAX };
        let room = self.sessions.chunks.room();
        let len = room.len().min(most);
        &mut room[..len]
    }

    /// Takes the first `len` bytes of the input buffer. Zero means that the client sends no more.
    pub fn on_input(&mut self, key: Key, len: usize) {
        let session = &mut self.sessions.table[key.index];
        session.input_ended |= len == 0;
        if session.stage == Stage::Open {
            session.unread = self.sessions.chunks.take(len);
            (session.chunk, session.read_at) = (self.sessions.chunks.serial, self.now);
            (session.clocks.active_at, session.dense) = (self.now, false);
            if session.resume.is_some() && len > 0 {
                self.forget_delivered(key);
            }
        }
        self.take_frames(key);
    }

    /// Routes frames until the input runs out or the session must wait. Every read and write ends
    /// here, so this also looks at the session's limits.
    pub(super) fn take_frames(&mut self, key: Key) {
        if self.sessions.table[key.index].anonymous.is_some() {
            self.review_login(key);
        }
        let session = &self.sessions.table[key.index];
        if session.has_input() && session.takes_frames(self.config().output_pause_bytes) {
            self.route_input(key);
        }
        self.close_if_done(key);
        self.account(key);
        let session = &self.sessions.table[key.index];
        if session.stuck || !session.partial.is_empty() {
            self.set_session_alarm(key);
        }
    }

    #[inline(never)]
    fn route_input(&mut self, key: Key) {
        let (pause_bytes, last) = (self.config().output_pause_bytes, self.last_frame_allowed(key));
        let session = &mut self.sessions.table[key.index];
        let (gate, mut input) = (session.gate.clone(), std::mem::take(&mut session.unread));
        let may_go_on =
            |session: &Session| session.frames < last && session.takes_frames(pause_bytes);
        while may_go_on(&self.sessions.table[key.index]) {
            match self.route_next(key, &gate, &mut input) {
                Ok(true) => {}
                Ok(false) => break,
                Err(BadInput::TooLarge) => self.close_at(key, GateLimit::FrameBytes),
                Err(BadInput::Malformed(cause)) => self.close_session(key, Some(cause)),
            }
        }
        let session = &mut self.sessions.table[key.index];
        // An empty slice would still pin its chunk.
        if !input.is_empty() && matches!(session.stage, Stage::Open | Stage::Leaving) {
            // So would the few bytes behind a slow login, and anyone can send those.
            if session.anonymous.is_some() && session.chunk != OWN_BUFFER {
                (input, session.chunk) = (Bytes::copy_from_slice(&input), OWN_BUFFER);
            }
            session.unread = input;
        }
        if session.has_input() && session.takes_frames(pause_bytes) {
            self.pause_input(key);
        }
    }

    /// Returns false if the input holds no whole frame.
    #[inline(always)]
    fn route_next(&mut self, key: Key, gate: &Gate, input: &mut Bytes) -> Result<bool, BadInput> {
        let limit = self.config().max_frame_bytes;
        let session = &mut self.sessions.table[key.index];
        if !session.partial.is_empty() {
            return self.join_pieces(key, gate, input);
        } else if input.is_empty() {
            return Ok(false);
        }
        match decode(gate, input, 0, limit)? {
            Decoded::Frame { header, payload, len } => {
                session.frames += 1;
                let (pinned, chunk) = (CHUNK_BYTES, Some(session.chunk));
                self.route(key, gate, Frame { header, buffer: input, payload, pinned, chunk });
                input.advance(len);
                Ok(true)
            }
            Decoded::Incomplete { need } => {
                self.sessions.spares.lend_to(&mut session.partial);
                session.partial.extend_from_slice(&std::mem::take(input));
                (session.scanned, session.need) = (session.partial.len(), need);
                session.clocks.frame_at = self.now;
                Ok(false)
            }
        }
    }

    /// The buffer grows as bytes arrive, never by what a length claims.
    #[inline(never)]
    fn join_pieces(&mut self, key: Key, gate: &Gate, input: &mut Bytes) -> Result<bool, BadInput> {
        let limit = self.config().max_frame_bytes;
        let session = &mut self.sessions.table[key.index];
        let (before, mut copied) = (session.partial.len(), 0);
        let (header, payload, len) = loop {
            // A delimiter's codec needs only "one more", so the pieces double.
            let missing = session.need.saturating_sub(session.partial.len());
            let end = input.len().min(copied + missing.max(copied).max(MIN_PIECE));
            session.partial.extend_from_slice(&input[copied..end]);
            copied = end;
            if session.partial.len() < session.need {
                input.advance(copied);
                return Ok(false);
            }
            match decode(gate, &session.partial, session.scanned, limit)? {
                Decoded::Frame { header, payload, len } => break (header, payload, len),
                Decoded::Incomplete { need } => {
                    (session.scanned, session.need) = (session.partial.len(), need)
                }
            }
        };
        session.partial.truncate(len.max(before));
        input.advance(len.saturating_sub(before));
        (session.scanned, session.need, session.clocks.frame_at) = (0, 0, self.now);
        session.frames += 1;
        let (buffer, payload, pinned, chunk) = if len > MAX_REJOINED {
            let rest = session.partial.split_off(len);
            let whole = std::mem::replace(&mut session.partial, rest);
            let pinned = whole.capacity();
            (Bytes::from(whole), payload, pinned, None)
        } else {
            let chunks = &mut self.sessions.chunks;
            chunks.room()[..payload.len()].copy_from_slice(&session.partial[payload.clone()]);
            session.partial.drain(..len);
            if session.partial.is_empty() {
                self.sessions.spares.take_from(&mut session.partial);
            }
            (chunks.take(payload.len()), 0..payload.len(), CHUNK_BYTES, Some(chunks.serial))
        };
        self.route(key, gate, Frame { header, buffer: &buffer, payload, pinned, chunk });
        Ok(true)
    }
}

/// Asks the codec, and trusts neither it nor the client.
#[inline(always)]
fn decode(gate: &Gate, input: &[u8], scanned: usize, limit: usize) -> Result<Decoded, BadInput> {
    let broken =
        || BadInput::Malformed(Refusal::new(Status::BadFrame, "the codec failed on this frame"));
    let decoded = guarded(|| gate.codec.decode(input, scanned)).map_err(|_| broken())?;
    match decoded.map_err(BadInput::Malformed)? {
        Decoded::Frame { len: size, .. } | Decoded::Incomplete { need: size } if size > limit => {
            Err(BadInput::TooLarge)
        }
        Decoded::Frame { payload, len, .. }
            if len == 0
                || len > input.len()
                || payload.end > len
                || payload.start > payload.end =>
        {
            Err(broken())
        }
        Decoded::Incomplete { need } if need <= input.len() => Err(broken()),
        decoded => Ok(decoded),
    }
}
