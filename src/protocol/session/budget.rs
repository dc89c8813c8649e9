//! The memory in sessions' buffers. It is counted at each read and write, not at each frame.

use super::Stage;
use super::buffers::CHUNK_BYTES;
use super::input::OWN_BUFFER;
use super::table::{Blocked, Line, Session};
use crate::GateLimit;
use crate::protocol::{Core, Key};

/// How far a session's output may grow before it is counted without waiting for a write.
pub(super) const UNRECKONED_BYTES: usize = 16 << 10;

impl Session {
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

impl Core {
    /// May close any session, this one included.
    #[inline]
    pub(super) fn account(&mut self, key: Key) {
        let sessions = &mut self.sessions;
        let session = &mut sessions.table[key.index];
        let bytes = session.buffer_bytes();
        let before = std::mem::replace(&mut session.charged, bytes);
        sessions.bytes = sessions.bytes - before + bytes;
        if session.anonymous.is_some() {
            sessions.anonymous_bytes = sessions.anonymous_bytes - before + bytes;
        }
        if bytes > before {
            if self.sessions.anonymous_bytes > self.config().max_anonymous_bytes {
                self.shed(GateLimit::AnonymousBytes, self.config().max_anonymous_bytes);
            }
            if self.sessions.bytes > self.config().max_buffer_bytes {
                self.shed(GateLimit::BufferBytes, self.config().max_buffer_bytes);
            }
        }
    }

    /// Frees the largest buffers, and an eighth more than it must, so that the search is rare.
    #[cold]
    fn shed(&mut self, limit: GateLimit, max_bytes: usize) {
        if std::mem::replace(&mut self.sessions.shedding, true) {
            return;
        }
        let (everyone, table) = (limit == GateLimit::BufferBytes, &self.sessions.table);
        let mut keys = table.keys();
        keys.retain(|key| everyone || table[key.index].anonymous.is_some());
        keys.sort_by_key(|key| std::cmp::Reverse(table[key.index].charged));
        for key in keys {
            let used = if everyone { self.sessions.bytes } else { self.sessions.anonymous_bytes };
            if used <= max_bytes - max_bytes / 8 || self.sessions.table[key.index].charged == 0 {
                break;
            }
            self.free_buffers(key, limit);
            self.account(key);
        }
        self.sessions.shedding = false;
    }

    fn free_buffers(&mut self, key: Key, limit: GateLimit) {
        let session = &mut self.sessions.table[key.index];
        // A connected client has most likely had what is held for it.
        if session.line == Line::Up && 2 * session.held_bytes() >= session.charged {
            return session.forget_held();
        }
        let mut torn = false;
        if session.unsent() > UNRECKONED_BYTES || session.stage != Stage::Open {
            torn = session.stuck;
            session.discard_unsent();
        }
        if session.stage == Stage::Open {
            // No frame may follow one that was written only in part.
            let cause = Some(self.refusal(limit)).filter(|_| !torn);
            self.close_session(key, cause);
        }
        self.sessions.table[key.index].output.shrink_to_fit();
        self.sessions.mark_dirty(key);
    }
}
