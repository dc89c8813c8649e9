//! From bytes to frames. A payload is a slice of the chunk it was read into, unless its frame came
//! in pieces.

use super::buffers::{CHUNK_BYTES, MAX_REJOINED};
use super::routing::Frame;
use super::table::Session;
use super::{Gate, Stage};
use crate::protocol::{Core, Key, Phase, guarded};
use crate::wire::{Decoded, Refusal, Status};
use bytes::{Buf, Bytes};

impl Session {
    /// A session that cannot take frames is not read, so a flood waits in its own socket.
    #[inline]
    fn takes_frames(&self, pause_bytes: usize) -> bool {
        self.stage == Stage::Open && self.blocked.is_none() && self.unsent() < pause_bytes
    }
}

impl Core {
    #[inline]
    pub fn wants_input(&self, key: Key) -> bool {
        self.sessions.table.get(key).is_some_and(|session| {
            let open = session.takes_frames(self.config().output_pause_bytes)
                && session.unread.is_empty()
                && self.shutdown.phase == Phase::Running;
            !session.input_ended && (open || session.stage == Stage::Closing)
        })
    }

    /// Where the next read of any session goes.
    #[inline]
    pub fn input_buffer(&mut self) -> &mut [u8] {
        self.sessions.chunks.room()
    }

    /// Takes the first `len` bytes of the input buffer. Zero means that the client sends no more.
    pub fn on_input(&mut self, key: Key, len: usize) {
        let session = &mut self.sessions.table[key.index];
        session.input_ended |= len == 0;
        if session.stage == Stage::Open {
            session.unread = self.sessions.chunks.take(len);
            (session.chunk, session.read_at) = (self.sessions.chunks.serial, self.now);
        }
        self.take_frames(key);
    }

    /// Routes frames until the input runs out or the session must wait.
    pub(super) fn take_frames(&mut self, key: Key) {
        let pause_bytes = self.config().output_pause_bytes;
        let session = &mut self.sessions.table[key.index];
        if !session.unread.is_empty() || session.partial.len() >= session.need.max(1) {
            let (gate, mut input) = (session.gate.clone(), std::mem::take(&mut session.unread));
            while self.sessions.table[key.index].takes_frames(pause_bytes) {
                match self.next_frame(key, &gate, &mut input) {
                    Ok(Some(frame)) => self.route(key, &gate, frame),
                    Ok(None) => break,
                    Err(refusal) => self.close_session(key, Some(refusal)),
                }
            }
            // An empty slice would still pin its chunk.
            if let Some(session) = self.sessions.open(key).filter(|_| !input.is_empty()) {
                session.unread = input;
            }
        }
        self.close_if_done(key);
    }

    #[inline]
    fn next_frame(
        &mut self,
        key: Key,
        gate: &Gate,
        input: &mut Bytes,
    ) -> Result<Option<Frame>, Refusal> {
        let limit = self.config().max_frame_bytes;
        let session = &mut self.sessions.table[key.index];
        if !session.partial.is_empty() {
            return self.join_pieces(key, gate, input);
        } else if input.is_empty() {
            return Ok(None);
        }
        match decode(gate, input, 0, limit)? {
            Decoded::Frame { header, payload, len } => {
                let payload = input.slice(payload);
                input.advance(len);
                let (pinned, chunk) = (CHUNK_BYTES, Some(session.chunk));
                Ok(Some(Frame { header, payload, pinned, chunk }))
            }
            Decoded::Incomplete { need } => {
                self.sessions.spares.lend_to(&mut session.partial);
                session.partial.extend_from_slice(&std::mem::take(input));
                (session.scanned, session.need) = (session.partial.len(), need);
                Ok(None)
            }
        }
    }

    /// The buffer grows as bytes arrive, never by what a length claims.
    fn join_pieces(
        &mut self,
        key: Key,
        gate: &Gate,
        input: &mut Bytes,
    ) -> Result<Option<Frame>, Refusal> {
        let limit = self.config().max_frame_bytes;
        let session = &mut self.sessions.table[key.index];
        let (header, payload, len) = loop {
            let take = session.need.saturating_sub(session.partial.len()).min(input.len());
            session.partial.extend_from_slice(&input[..take]);
            input.advance(take);
            if session.partial.len() < session.need {
                return Ok(None);
            }
            match decode(gate, &session.partial, session.scanned, limit)? {
                Decoded::Frame { header, payload, len } => break (header, payload, len),
                Decoded::Incomplete { need } => {
                    (session.scanned, session.need) = (session.partial.len(), need)
                }
            }
        };
        (session.scanned, session.need) = (0, 0);
        if len > MAX_REJOINED {
            let rest = session.partial.split_off(len);
            let whole = std::mem::replace(&mut session.partial, rest);
            let pinned = whole.capacity();
            return Ok(Some(Frame {
                header,
                payload: Bytes::from(whole).slice(payload),
                pinned,
                chunk: None,
            }));
        }
        let chunks = &mut self.sessions.chunks;
        chunks.room()[..payload.len()].copy_from_slice(&session.partial[payload.clone()]);
        session.partial.drain(..len);
        if session.partial.is_empty() {
            self.sessions.spares.take_from(&mut session.partial);
        }
        let (pinned, chunk) = (CHUNK_BYTES, Some(chunks.serial));
        Ok(Some(Frame { header, payload: chunks.take(payload.len()), pinned, chunk }))
    }
}

/// Asks the codec, and trusts neither it nor the client.
#[inline]
fn decode(gate: &Gate, input: &[u8], scanned: usize, limit: usize) -> Result<Decoded, Refusal> {
    let broken = || Refusal::new(Status::BadFrame, "the codec failed on this frame");
    match guarded(|| gate.codec.decode(input, scanned)).map_err(|_| broken())?? {
        Decoded::Frame { len: size, .. } | Decoded::Incomplete { need: size } if size > limit => {
            Err(Refusal::new(
                Status::BadFrame,
                format!("a frame of {size} bytes is past the limit of {limit}"),
            ))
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
