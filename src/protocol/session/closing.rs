//! The ends of a session: the client leaves, the gate closes it, or the engine stops.

use super::Stage;
use crate::Error;
use crate::protocol::alarms::Alarm;
use crate::protocol::groups::Member;
use crate::protocol::{Core, Key, Packet, Phase, after};
use crate::wire::{Outgoing, Refusal};

impl Core {
    /// Takes no more frames and no more output, except a last frame with the cause.
    pub(super) fn close_session(&mut self, key: Key, cause: Option<Refusal>) {
        let Some(session) = self.sessions.open(key) else { return };
        session.stage = Stage::Closing;
        (session.unread, session.partial) = Default::default();
        let (bound, groups) = (session.bound, std::mem::take(&mut session.groups));
        if let Some(cause) = cause {
            self.append(key, Outgoing::Close(&cause)).ok();
        }
        // The frame is the session's own, whichever actor's push has closed it.
        let running = std::mem::replace(&mut self.current, crate::protocol::core::NOBODY);
        self.release_blocked(key);
        self.current = running;

        let session = self.session_ref(key);
        if let Some(id) = bound {
            self.post(self.home(id.get()), Packet::Unbind { id, session });
        }
        for group in groups.into_keys() {
            self.announce(group, Member::Session(session, None), None);
        }
        let linger = self.alarms.set(after(self.now, self.config().linger), Alarm::Linger(key));
        self.sessions.table[key.index].linger = Some(linger);
        self.sessions.mark_dirty(key);
    }

    /// Closes a session that will get no more input, once all that it read is answered and sent.
    #[inline]
    pub(super) fn close_if_done(&mut self, key: Key) {
        let draining = self.shutdown.phase != Phase::Running;
        let session = &self.sessions.table[key.index];
        if !(session.input_ended || draining) || session.unsent() > 0 {
            return;
        }
        let answered =
            session.open_calls == 0 && session.blocked.is_none() && session.unread.is_empty();
        if session.stage == Stage::Open && answered {
            self.close_session(key, draining.then(|| Error::ShuttingDown.into()));
        }
        let session = &self.sessions.table[key.index];
        if session.stage == Stage::Closing && session.input_ended && session.unsent() == 0 {
            self.end_linger(key);
        }
    }

    pub(in crate::protocol) fn end_linger(&mut self, key: Key) {
        self.sessions.table[key.index].stage = Stage::Closed;
        self.sessions.mark_dirty(key);
    }

    /// The socket is gone.
    pub fn drop_session(&mut self, key: Key) {
        self.close_session(key, None);
        if let Some(mut session) = self.sessions.table.remove(key) {
            self.alarms.cancel(session.linger);
            self.sessions.spares.take_from(&mut session.output);
        }
        self.check_phase();
    }

    pub(in crate::protocol) fn drain_sessions(&mut self) {
        for key in self.sessions.table.keys() {
            self.close_if_done(key);
        }
    }

    /// What was made under a lease that has ended must not leave the node.
    pub(in crate::protocol) fn discard_output(&mut self) {
        for key in self.sessions.table.keys() {
            let session = &mut self.sessions.table[key.index];
            // Nothing may follow the gap that this leaves.
            if !std::mem::take(&mut session.output).is_empty() {
                session.sent = 0;
                self.close_session(key, None);
            }
        }
    }

    /// Closes every session with no linger, since the shard is about to forget its alarms.
    pub(in crate::protocol) fn cut_sessions(&mut self, cause: &Error) {
        for key in self.sessions.table.keys() {
            self.close_session(key, Some(cause.clone().into()));
            self.sessions.table[key.index].linger = None;
            self.end_linger(key);
        }
    }

    pub(in crate::protocol) fn close_all_sessions(&mut self) {
        for key in self.sessions.table.keys() {
            self.close_session(key, Some(Error::ShuttingDown.into()));
        }
    }
}
