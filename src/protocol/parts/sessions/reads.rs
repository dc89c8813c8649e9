//! Where a read from a session's socket goes, and how much it may take.

use super::buffers::{CHUNK_BYTES, MAX_REJOINED, ReadChunks};
use super::partial::LargeBuffers;
use super::session::SessionState;
use crate::protocol::data::Time;
use crate::protocol::env::Env;

/// A read of many small frames need not be large to be cheap, and a large one holds up the others.
/// So it takes this much for each frame that it may bring in.
const DENSE_READ_BYTES: usize = 256;
/// So many frames on the direct path count as one of `frames_per_turn`.
pub(super) const DIRECT_FRAMES_AS_ONE: u64 = 16;
/// With this much of a large frame in hand, the rest is read into its own buffer.
pub(super) const FRAME_START_BYTES: usize = 4 << 10;
const MAX_DIRECT_READ: usize = 256 << 10;
/// What one read or write may carry beside a neighbour whose reads are small.
const BYTE_SHARE: usize = 32 << 10;
/// How long a read counts as that of a neighbour.
const NEIGHBOUR_NS: Time = 20_000_000;

#[derive(Default)]
pub(super) struct Reads {
    pub chunks: ReadChunks,
    pub large_buffers: LargeBuffers,
    /// For bytes that are still encrypted.
    pub scratch: Vec<u8>,
    /// The sizes of the two buffers that were last given out.
    offered: [usize; 2],
    /// When the largest recent read of a session that is not dense came, and its size.
    neighbour: Option<(Time, usize)>,
}

impl Reads {
    /// How many times `frames_per_turn` a dense session may take: about twice what its neighbours do.
    #[inline]
    pub fn dense_share(&self, env: &Env) -> u64 {
        match self.neighbour.filter(|(at, _)| env.now - at < NEIGHBOUR_NS) {
            Some((_, len)) => ((8 * len / dense_bytes(env)) as u64).clamp(1, DIRECT_FRAMES_AS_ONE),
            None => DIRECT_FRAMES_AS_ONE,
        }
    }

    #[inline]
    pub fn byte_share(&self, env: &Env) -> usize {
        let is_light = |(at, len)| env.now - at < NEIGHBOUR_NS && len < FRAME_START_BYTES;
        if self.neighbour.is_some_and(is_light) { BYTE_SHARE } else { usize::MAX }
    }

    #[inline]
    fn note_neighbour(&mut self, now: Time, len: usize) {
        if self.neighbour.is_none_or(|(at, most)| len >= most || now - at > NEIGHBOUR_NS / 16) {
            self.neighbour = Some((now, len));
        }
    }
}

impl Reads {
    /// Where the session's next read goes. The first is empty, unless a large frame is arriving.
    #[inline]
    pub fn buffers<'a>(
        &'a mut self,
        env: &Env,
        session: &'a mut SessionState,
    ) -> [&'a mut [u8]; 2] {
        let (need, partial) = (session.need, &mut session.partial);
        let mut own: &mut [u8] = &mut [];
        let share = self.byte_share(env);
        // Behind a large frame another is likely, of which all that is read into a chunk is copied.
        let mut most = if session.had_large_frame { FRAME_START_BYTES } else { share };
        if session.dense {
            most = dense_bytes(env).saturating_mul(self.dense_share(env) as usize);
        }
        if partial.len() >= FRAME_START_BYTES && need > MAX_REJOINED.max(partial.len() + 1024) {
            if session.anonymous.is_none() {
                self.large_buffers.lend_to(partial, need);
            }
            let missing = need - partial.len();
            own = partial.room(need, MAX_DIRECT_READ.min(share));
            most = match need >= CHUNK_BYTES / 2 {
                _ if own.len() < missing => 0,
                true => FRAME_START_BYTES,
                false => most,
            };
        }
        let room = self.chunks.room();
        self.offered = [own.len(), room.len().min(most)];
        [own, &mut room[..self.offered[1]]]
    }

    /// The first of those that is not empty.
    pub fn one_buffer<'a>(&'a mut self, env: &Env, session: &'a mut SessionState) -> &'a mut [u8] {
        let [own, shared] = self.buffers(env, session);
        if own.is_empty() { shared } else { own }
    }

    /// The socket has filled the first `len` bytes of those.
    #[inline]
    pub fn on_read(&mut self, env: &Env, session: &mut SessionState, len: usize) {
        let [own, shared] = self.offered;
        session.partial.advance(len.min(own));
        session.unread = self.chunks.take(len.saturating_sub(own));
        (session.chunk, session.read_at) = (self.chunks.serial, env.now);
        (session.clocks.active_at, session.had_large_frame) = (env.now, false);
        if session.dense {
            // It stays so while more waits in its socket.
            session.dense = len == own + shared;
        } else if own > 0 || len > 4 * dense_bytes(env) {
            // The start and the end of a large frame make small reads too.
            session.is_neighbour_from = env.now + NEIGHBOUR_NS;
        } else if env.now >= session.is_neighbour_from {
            self.note_neighbour(env.now, len);
        }
    }
}

impl SessionState {
    /// Its next reads are small because its replies were cut up. If they counted as a neighbour's, dense
    /// sessions would keep each other's share down.
    pub fn mark_dense(&mut self, env: &Env) {
        (self.dense, self.is_neighbour_from) = (true, env.now + NEIGHBOUR_NS);
    }
}

#[inline]
fn dense_bytes(env: &Env) -> usize {
    DENSE_READ_BYTES.saturating_mul(env.config().frames_per_turn as usize)
}
