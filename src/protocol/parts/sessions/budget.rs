//! The memory in sessions' buffers. It is counted at each read and write, not at each frame.

use super::Sessions;
use super::buffers::CHUNK_BYTES;
use super::input::OWN_BUFFER;
use super::session::{Blocked, SessionStage, SessionState, Transport};
use crate::GateLimit;
use crate::protocol::env::Env;
use crate::protocol::store::Key;

/// How far a session's output may grow before it is counted without waiting for a write.
pub(super) const UNCOUNTED_BYTES: usize = 16 << 10;

impl SessionState {
    #[inline]
    fn buffer_bytes(&self) -> usize {
        let pins_chunk = !self.unread.is_empty() && self.chunk != OWN_BUFFER;
        let unread = if pins_chunk { CHUNK_BYTES } else { self.unread.len() };
        let waiting = match self.blocked.as_deref() {
            None => 0,
            Some(Blocked::Window(request, _)) => request.bytes,
            Some(Blocked::Login(_)) => self.anonymous.as_ref().map_or(0, |a| a.login_bytes),
        };
        self.partial.capacity() + self.output.capacity() + unread + waiting + self.held_bytes()
    }
}

impl Sessions {
    /// May close any session, this one included.
    #[inline]
    pub(super) fn account(&mut self, env: &mut Env, key: Key) {
        if self.recount(key) {
            if self.anonymous_bytes > env.config().max_anonymous_bytes {
                self.shed(env, GateLimit::AnonymousBytes, env.config().max_anonymous_bytes);
            }
            if self.bytes > env.config().max_buffer_bytes {
                self.shed(env, GateLimit::BufferBytes, env.config().max_buffer_bytes);
            }
        }
    }

    /// Returns whether the session's buffers have grown.
    #[inline]
    fn recount(&mut self, key: Key) -> bool {
        let session = &mut self.table[key.index];
        let bytes = session.buffer_bytes();
        let before = std::mem::replace(&mut session.charged, bytes);
        self.bytes = self.bytes - before + bytes;
        if session.anonymous.is_some() {
            self.anonymous_bytes = self.anonymous_bytes - before + bytes;
        }
        bytes > before
    }

    /// Frees the largest buffers, and an eighth more than it must, so that the search is rare.
    #[cold]
    fn shed(&mut self, env: &mut Env, limit: GateLimit, max_bytes: usize) {
        let (everyone, table) = (limit == GateLimit::BufferBytes, &self.table);
        let mut keys = table.keys();
        keys.retain(|key| everyone || table[key.index].anonymous.is_some());
        keys.sort_by_key(|key| std::cmp::Reverse(table[key.index].charged));
        for key in keys {
            let used = if everyone { self.bytes } else { self.anonymous_bytes };
            if used <= max_bytes - max_bytes / 8 || self.table[key.index].charged == 0 {
                break;
            }
            self.free_buffers(env, key, limit);
            self.recount(key);
        }
    }

    fn free_buffers(&mut self, env: &mut Env, key: Key, limit: GateLimit) {
        let session = &mut self.table[key.index];
        // A connected client has most likely had what is held for it.
        if session.transport == Transport::Up && 2 * session.held_bytes() >= session.charged {
            return session.forget_held();
        }
        let mut torn = false;
        if session.unsent() > UNCOUNTED_BYTES || session.stage != SessionStage::Open {
            torn = session.stuck;
            session.discard_unsent();
        }
        if session.stage == SessionStage::Open {
            // No frame may follow one that was written only in part.
            let cause = Some(self.refusal(env, limit)).filter(|_| !torn);
            self.close_session(env, key, cause);
        }
        self.table[key.index].output.shrink_to_fit();
        self.mark_dirty(key);
    }
}
