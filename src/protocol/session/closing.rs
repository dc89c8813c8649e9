//! The ends of a session: the client leaves, the gate closes it, or the engine stops.

use super::Stage;
use super::table::Line;
use crate::Error;
use crate::protocol::groups::GroupMember;
use crate::protocol::{Core, Key, Packet, Phase, Time, after};
use crate::wire::{Outgoing, Refusal};

impl Core {
    /// Takes no more frames and no more output, except a last frame with the cause.
    pub(super) fn close_session(&mut self, key: Key, cause: Option<Refusal>) {
        let Some(session) = self.sessions.open(key) else { return };
        session.stage = Stage::Closing;
        session.discard_input();
        let line = session.line;
        let (bound, groups) = (session.bound, std::mem::take(&mut session.groups));
        self.revoke_token(key);
        if let Some(cause) = cause.filter(|_| line == Line::Up) {
            self.write_own(key, |core| drop(core.append(key, Outgoing::Close(&cause))));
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
            self.announce(group, GroupMember::Session(session, None), None);
        }
        // With no socket for the driver to drop, the alarm removes the session.
        let ends_at =
            if line == Line::Up { after(self.now, self.config().linger) } else { self.now };
        self.sessions.table[key.index].clocks.ends_at = ends_at;
        self.reset_session_alarm(key);
        self.sessions.mark_dirty(key);
    }

    /// Closes a session that will get no more input, once all that it read is answered and sent.
    #[inline]
    pub(super) fn close_if_done(&mut self, key: Key) {
        let draining = self.phase() != Phase::Running;
        let session = &self.sessions.table[key.index];
        if !(session.input_ended || draining) || session.unsent() > 0 {
            return;
        }
        let answered = session.open_calls == 0 && session.blocked.is_none() && !session.has_input();
        if session.stage == Stage::Open && (answered || session.line != Line::Up) {
            // A client's close may be the network's doing, so a resumable session waits.
            if session.resume.is_some() && !draining {
                return self.cut_line(key, None);
            }
            self.close_session(key, draining.then(|| Error::ShuttingDown.into()));
        }
        let session = &self.sessions.table[key.index];
        if session.stage == Stage::Closing && session.input_ended && session.unsent() == 0 {
            self.end_linger(key);
        }
    }

    pub(super) fn end_linger(&mut self, key: Key) {
        let session = &mut self.sessions.table[key.index];
        session.stage = Stage::Closed;
        if session.line != Line::Down {
            session.clocks.ends_at = Time::MAX;
            self.sessions.mark_dirty(key);
        }
    }

    /// The socket is gone. A resumable session waits for another.
    pub fn drop_session(&mut self, key: Key) {
        let running = self.phase() == Phase::Running;
        if running && self.sessions.open(key).is_some_and(|session| session.resume.is_some()) {
            self.cut_line(key, None);
            let session = &mut self.sessions.table[key.index];
            (session.line, session.stuck) = (Line::Down, false);
            (session.sent, session.cleared) = (0, 0);
            self.sessions.spares.take_from(&mut session.output);
            return self.account(key);
        }
        self.close_session(key, None);
        if self.sessions.table.get(key).is_some() {
            self.remove_session(key);
        }
    }

    pub(super) fn remove_session(&mut self, key: Key) {
        self.clear_session_alarm(key);
        self.end_anonymity(key);
        let mut session = self.sessions.table.remove(key).expect("the caller has found it");
        self.sessions.bytes -= session.charged;
        self.sessions.detached -= usize::from(session.line != Line::Up);
        self.sessions.spares.take_from(&mut session.output);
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
            if session.unsent() > session.cleared {
                session.discard_unsent();
                self.close_session(key, None);
            }
        }
    }

    /// The node may act again, so the output that was held back can leave.
    pub(in crate::protocol) fn release_output(&mut self) {
        for key in self.sessions.table.keys() {
            if self.sessions.table[key.index].unsent() > 0 {
                self.sessions.mark_dirty(key);
            }
        }
    }

    /// Closes every session with no linger, since the shard is about to forget its alarms.
    pub(in crate::protocol) fn cut_sessions(&mut self, cause: &Error) {
        for key in self.sessions.table.keys() {
            self.close_session(key, Some(cause.clone().into()));
            self.clear_session_alarm(key);
            match self.sessions.table[key.index].line {
                Line::Down => self.remove_session(key),
                Line::Up | Line::Cut => self.end_linger(key),
            }
        }
    }

    pub(in crate::protocol) fn close_all_sessions(&mut self, cause: Error) {
        for key in self.sessions.table.keys() {
            self.close_session(key, Some(cause.clone().into()));
        }
    }
}
