//! From bytes to frames. A payload is a slice of the chunk it was read into, unless its frame came
//! in pieces.

use super::Sessions;
use super::buffers::{CHUNK_BYTES, MAX_REJOINED};
use super::limits::Pace;
use super::reads::FRAME_START_BYTES;
use super::routes::GateTable;
use super::session::{SessionStage, SessionState};
use crate::GateLimit;
use crate::protocol::data::guarded;
use crate::protocol::env::{Env, Phase};
use crate::protocol::store::Key;
use crate::protocol::transport::{Transport, messages};
use crate::wire::{Decoded, Header, Refusal, Status};
use bytes::{Buf, Bytes};
use std::ops::Range;
use std::rc::Rc;

/// In place of a chunk's serial: the unread input has been copied out of its chunk.
pub(super) const OWN_BUFFER: u64 = 0;

/// The least that an unfinished frame grows by before the codec looks at it again.
const MIN_PIECE: usize = 64;

/// What a session has read, while the shard takes frames from it.
pub struct Input {
    key: Key,
    bytes: Bytes,
    /// How many of them are in frames that have been taken.
    taken: usize,
    /// The last frame that came in pieces.
    joined: Bytes,
    /// The session's count of frames at which it must pause.
    last: u64,
    /// The frames that have gone to the actor's mailbox.
    pub forwarded: u32,
}

#[derive(Clone)]
pub struct ClientFrame {
    pub header: Header,
    /// In [`Input::buffer`].
    pub payload: Range<usize>,
    buffer: FrameBuffer,
    /// The size of the buffer that the payload keeps alive, and its serial if it is a chunk.
    pub(super) pinned: usize,
    pub(super) chunk: Option<u64>,
}

/// A whole word, since a copy of a frame with padding stalls the processor.
#[derive(Clone, Copy)]
#[repr(usize)]
enum FrameBuffer {
    Read,
    Joined,
}

impl Input {
    #[inline(always)]
    pub fn buffer(&self, frame: &ClientFrame) -> &Bytes {
        match frame.buffer {
            FrameBuffer::Read => &self.bytes,
            FrameBuffer::Joined => &self.joined,
        }
    }
}

enum BadInput {
    TooLarge,
    Malformed(Refusal),
}

impl SessionState {
    /// A session that cannot take frames is not read, so a flood waits in its own socket.
    #[inline]
    pub fn takes_frames(&self, pause_bytes: usize) -> bool {
        self.stage == SessionStage::Open
            && self.pace == Pace::Free
            && self.blocked.is_none()
            && self.unsent() < pause_bytes
    }

    /// Whether it has read anything that the codec has not seen.
    #[inline]
    pub fn has_input(&self) -> bool {
        !self.unread.is_empty() || self.partial.len() >= self.need.max(1)
    }

    #[inline]
    fn take_input(&mut self, key: Key, last: u64) -> Input {
        let bytes = std::mem::take(&mut self.unread);
        Input { key, bytes, taken: 0, joined: Bytes::new(), last, forwarded: 0 }
    }

    pub fn discard_input(&mut self) {
        (self.unread, self.partial, self.scanned, self.need) = Default::default();
        self.pace = Pace::Free;
        self.transport_mut().into_iter().for_each(Transport::discard_input);
    }
}

impl Sessions {
    #[inline]
    pub fn wants_input(&self, env: &Env, key: Key) -> bool {
        self.table.get(key).is_some_and(|session| {
            let open = session.takes_frames(env.config().output_pause_bytes)
                && session.unread.is_empty()
                && env.phase() == Phase::Running;
            !session.input_ended && (open || session.stage == SessionStage::Closing)
        })
    }

    /// Whether a read would find something, even if the socket has nothing.
    #[inline]
    pub fn has_backlog(&self, key: Key) -> bool {
        self.table.get(key).is_some_and(|session| {
            session.transport().is_some_and(Transport::has_backlog)
                && session.stage == SessionStage::Open
        })
    }

    /// Whether its input is read by [`LayeredSession::read`](super::LayeredSession::read). That of a
    /// closing session is only thrown away.
    #[inline]
    pub fn reads_through_layers(&self, key: Key) -> bool {
        let session = &self.table[key.index];
        session.layered.is_some() && session.stage == SessionStage::Open
    }

    #[inline]
    pub fn input_buffers(&mut self, env: &Env, key: Key) -> [&mut [u8]; 2] {
        self.reads.buffers(env, &mut self.table[key.index])
    }

    /// Takes the first `len` bytes of the input buffers. Zero means that the client sends no more.
    pub fn on_input(&mut self, env: &Env, key: Key, len: usize) {
        let session = &mut self.table[key.index];
        session.input_ended |= len == 0;
        if session.stage == SessionStage::Open {
            self.reads.on_read(env, session, len);
            if session.resume.is_some() && len > 0 {
                self.forget_delivered(env, key);
            }
        }
    }

    /// Whether the shard should take frames now. Every read and write goes on with this, and ends with
    /// [`Sessions::review`].
    #[inline]
    pub fn has_frames(&mut self, env: &mut Env, key: Key) -> bool {
        if self.table[key.index].anonymous.is_some() {
            self.review_login(env, key);
        }
        let session = &self.table[key.index];
        session.has_input() && session.takes_frames(env.config().output_pause_bytes)
    }

    /// Looks at the session's limits.
    #[inline]
    pub fn review(&mut self, env: &mut Env, key: Key) {
        self.close_if_done(env, key);
        self.account(env, key);
        let session = &self.table[key.index];
        if session.stuck || session.is_within_frame() {
            self.set_session_alarm(env, key);
        }
        if self.table[key.index].strays >= env.setup.follow_after {
            self.flush_for_move(env, key);
        }
    }

    #[inline]
    pub fn begin_input(&mut self, env: &mut Env, key: Key) -> (Rc<GateTable>, Input) {
        let session = &mut self.table[key.index];
        let last = session.last_frame_allowed(env, 1);
        (session.gate.clone(), session.take_input(key, last))
    }

    /// Gives none if the input holds no whole frame, or the session must wait.
    #[inline(always)]
    pub fn next_frame(&mut self, env: &mut Env, input: &mut Input) -> Option<ClientFrame> {
        let key = input.key;
        let (session, limit) = (&mut self.table[key.index], env.config().max_frame_bytes);
        if session.frames >= input.last || !session.takes_frames(env.config().output_pause_bytes) {
            return None;
        }
        let (start, rest) = (input.taken, &input.bytes[input.taken..]);
        if !session.partial.is_empty() {
            return self.rejoin(env, input).unwrap_or_else(|bad| self.refuse_input(env, key, bad));
        } else if rest.is_empty() {
            return None;
        }
        match decode(&session.gate, rest, 0, limit) {
            Ok(Scanned::Frame { opcode, rpc, payload, len }) => {
                (session.frames, input.taken) = (session.frames + 1, start + len);
                let (payload, chunk) =
                    (start + payload.start..start + payload.end, Some(session.chunk));
                let header = Header::new(opcode as u16, rpc);
                Some(ClientFrame {
                    header,
                    payload,
                    buffer: FrameBuffer::Read,
                    pinned: CHUNK_BYTES,
                    chunk,
                })
            }
            Ok(Scanned::Incomplete { need }) => {
                self.keep_partial(env, input, need);
                None
            }
            Err(bad) => self.refuse_input(env, key, bad),
        }
    }

    /// The rest of the input is the start of a frame of at least `need` bytes.
    #[inline(never)]
    fn keep_partial(&mut self, env: &Env, input: &mut Input, need: usize) {
        let (session, rest) = (&mut self.table[input.key.index], &input.bytes[input.taken..]);
        if need <= MAX_REJOINED {
            self.spares.lend_to(session.partial.unused_buffer());
        } else if rest.len() >= FRAME_START_BYTES && session.anonymous.is_none() {
            self.reads.large_buffers.lend_to(&mut session.partial, need);
        }
        session.partial.append(rest, need);
        (session.scanned, session.need, input.taken) = (rest.len(), need, input.bytes.len());
        session.clocks.frame_at = env.now;
    }

    #[cold]
    fn refuse_input(&mut self, env: &mut Env, key: Key, bad: BadInput) -> Option<ClientFrame> {
        match bad {
            BadInput::TooLarge => self.close_at(env, key, GateLimit::FrameBytes),
            BadInput::Malformed(cause) => self.close_session(env, key, Some(cause)),
        }
        None
    }

    #[inline]
    pub fn end_input(&mut self, env: &mut Env, input: Input) {
        let key = input.key;
        if self.keep_input(env, input) {
            self.pause_input(env, key);
        }
    }

    /// Until [`Sessions::end_direct`] it counts as an open call, which keeps the session open.
    #[inline]
    pub fn begin_direct(&mut self, key: Key) -> (Rc<GateTable>, Input) {
        let session = &mut self.table[key.index];
        (session.pace, session.open_calls) = (Pace::Free, session.open_calls + 1);
        (session.gate.clone(), session.take_input(key, session.last_direct_frame))
    }

    /// The last frame could not take the direct path, and the rest go its way. Each counts in full.
    pub fn end_direct_quota(&mut self, env: &Env, input: &mut Input) {
        let session = &mut self.table[input.key.index];
        input.last = input.last.min(session.frames - 1 + u64::from(env.config().frames_per_turn));
    }

    /// Returns true if the session must be in the ready queue again.
    #[inline]
    pub fn end_direct(&mut self, env: &mut Env, input: Input) -> bool {
        let (key, last) = (input.key, input.last);
        let has_more = self.keep_input(env, input);
        let session = &mut self.table[key.index];
        session.open_calls -= 1;
        if has_more && session.frames < last {
            session.pace = Pace::Queued;
            return true;
        } else if has_more {
            self.pause_input(env, key);
        } else if session.open_calls == 0 {
            self.answered.push(key);
        }
        self.mark_dirty(key);
        false
    }

    /// Keeps what is left of the input, and says whether the session could go on with that.
    #[inline]
    fn keep_input(&mut self, env: &Env, Input { key, mut bytes, taken, .. }: Input) -> bool {
        let session = &mut self.table[key.index];
        // An empty slice would still pin its chunk.
        if taken < bytes.len()
            && matches!(session.stage, SessionStage::Open | SessionStage::Leaving)
        {
            bytes.advance(taken);
            // So would the few bytes behind a slow login, and anyone can send those.
            if session.anonymous.is_some() && session.chunk != OWN_BUFFER {
                (bytes, session.chunk) = (Bytes::copy_from_slice(&bytes), OWN_BUFFER);
            }
            session.unread = bytes;
        }
        session.has_input() && session.takes_frames(env.config().output_pause_bytes)
    }

    #[inline(never)]
    fn rejoin(&mut self, env: &Env, input: &mut Input) -> Result<Option<ClientFrame>, BadInput> {
        let (session, limit) = (&mut self.table[input.key.index], env.config().max_frame_bytes);
        let (rest, before, mut copied) = (&input.bytes[input.taken..], session.partial.len(), 0);
        let (header, payload, len) = loop {
            // A delimiter's codec needs only "one more", so the pieces double.
            let missing = session.need.saturating_sub(session.partial.len());
            let piece = if missing == 0 || missing > MIN_PIECE { missing } else { MIN_PIECE };
            let end = rest.len().min(copied + piece.max(copied));
            session.partial.append(&rest[copied..end], session.need);
            copied = end;
            if session.partial.len() < session.need {
                input.taken += copied;
                return Ok(None);
            }
            match decode(&session.gate, &session.partial, session.scanned, limit)? {
                Scanned::Frame { opcode, rpc, payload, len } => {
                    break (Header::new(opcode as u16, rpc), payload, len);
                }
                Scanned::Incomplete { need } => {
                    (session.scanned, session.need) = (session.partial.len(), need)
                }
            }
        };
        session.partial.truncate(len.max(before));
        input.taken += len.saturating_sub(before);
        (session.scanned, session.need, session.clocks.frame_at) = (0, 0, env.now);
        session.frames += 1;
        let (buffer, payload, pinned, chunk) = if len > MAX_REJOINED {
            session.had_large_frame = len >= CHUNK_BYTES / 2;
            let (whole, pinned) = self.reads.large_buffers.take_frame(&mut session.partial, len);
            (whole, payload, pinned, None)
        } else {
            let chunks = &mut self.reads.chunks;
            chunks.room()[..payload.len()].copy_from_slice(&session.partial[payload.clone()]);
            session.partial.drop_front(len);
            if session.partial.is_empty() {
                self.spares.take_from(session.partial.unused_buffer());
            }
            (chunks.take(payload.len()), 0..payload.len(), CHUNK_BYTES, Some(chunks.serial))
        };
        input.joined = buffer;
        Ok(Some(ClientFrame { header, payload, buffer: FrameBuffer::Joined, pinned, chunk }))
    }
}

/// [`Decoded`] in whole words. A copy that reads the narrow opcode with its padding stalls the processor.
enum Scanned {
    Frame { opcode: usize, rpc: Option<u64>, payload: Range<usize>, len: usize },
    Incomplete { need: usize },
}

/// Asks the codec, and trusts neither it nor the client.
#[inline(always)]
fn decode(gate: &GateTable, input: &[u8], seen: usize, limit: usize) -> Result<Scanned, BadInput> {
    let broken =
        || BadInput::Malformed(Refusal::new(Status::BadFrame, "the codec failed on this frame"));
    let found = guarded(
        #[inline(always)]
        || match gate.codec.decode(input, seen) {
            Err(cause) => Err(BadInput::Malformed(cause)),
            Ok(Decoded::Frame { len: size, .. } | Decoded::Incomplete { need: size })
                // The transport has judged a message without its prefix.
                if size > limit && !(gate.layers.has_messages() && size <= limit + messages::MAX_PREFIX) =>
            {
                Err(BadInput::TooLarge)
            }
            Ok(Decoded::Frame {
                header: Header { opcode, rpc },
                payload: Range { start, end },
                len,
            }) if (1..=input.len()).contains(&len) && start <= end && end <= len => {
                Ok(Scanned::Frame { opcode: opcode.into(), rpc, payload: start..end, len })
            }
            Ok(Decoded::Incomplete { need }) if need > input.len() => {
                Ok(Scanned::Incomplete { need })
            }
            Ok(_) => Err(broken()),
        },
    );
    found.unwrap_or_else(|_| Err(broken()))
}
