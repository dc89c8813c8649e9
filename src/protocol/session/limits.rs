//! Who may open a session, how long it may stay without a login, and what a limit says.

use super::Stage;
use super::resume::Claim;
use crate::GateLimit;
use crate::protocol::{Core, Key, Time, after};
use crate::wire::{Refusal, Status};
use std::net::SocketAddr;

/// Where a connection comes from.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// Greater for a connection that was accepted later.
    pub order: u64,
}

/// What a session has only until its login.
pub(super) struct Anonymous {
    pub peer: Peer,
    /// `None` once it has passed during a login, which then decides.
    pub deadline: Option<Time>,
    /// The size of the last login's payload.
    pub login_bytes: usize,
    pub claim: Option<Box<Claim>>,
}

impl Core {
    /// Puts a new session under the limits, and closes it if there is no room.
    pub(super) fn admit_session(&mut self, key: Key, peer: Peer) {
        let deadline = Some(after(self.now, self.config().login_timeout));
        let session = &mut self.sessions.table[key.index];
        if session.gate.has_login {
            session.anonymous =
                Some(Box::new(Anonymous { peer, deadline, login_bytes: 0, claim: None }));
            self.sessions.anonymous += 1;
        }
        let limit = if self.sessions.len() > self.config().max_sessions {
            GateLimit::Sessions
        } else if self.sessions.anonymous > self.config().max_anonymous_sessions
            && self.sessions.table[key.index].anonymous.is_some()
        {
            GateLimit::AnonymousSessions
        } else {
            return self.set_session_alarm(key);
        };
        self.close_at(key, limit);
        // It must not linger, or the limit would bound nothing.
        self.end_linger(key);
    }

    /// The client's address, until its login has ended.
    pub fn peer_address(&self, key: Key) -> Option<SocketAddr> {
        Some(self.sessions.table.get(key)?.anonymous.as_ref()?.peer.address)
    }

    /// Acts on a login that has ended.
    #[cold]
    pub(super) fn review_login(&mut self, key: Key) {
        let session = &mut self.sessions.table[key.index];
        if session.stage != Stage::Open || session.blocked.is_some() {
        } else if session.bound.is_some() {
            self.end_anonymity(key);
            self.reset_session_alarm(key);
        } else if session.anonymous.as_ref().is_some_and(|anonymous| anonymous.deadline.is_none()) {
            self.close_at(key, GateLimit::LoginTime);
        }
    }

    pub(super) fn end_anonymity(&mut self, key: Key) -> Option<Box<Anonymous>> {
        let session = &mut self.sessions.table[key.index];
        let anonymous = session.anonymous.take()?;
        self.sessions.anonymous -= 1;
        self.sessions.anonymous_bytes -= session.charged;
        Some(anonymous)
    }

    #[cold]
    pub(super) fn close_at(&mut self, key: Key, limit: GateLimit) {
        let cause = self.refusal(limit);
        self.close_session(key, Some(cause));
    }

    /// Counts a refusal, and words it.
    #[cold]
    pub(super) fn refusal(&mut self, limit: GateLimit) -> Refusal {
        use GateLimit::*;
        self.counters.refusals.count(limit);
        let (status, reason) = match limit {
            Sessions => (Status::Overloaded, "too many sessions"),
            AnonymousSessions => (Status::Overloaded, "too many sessions have not logged in"),
            AnonymousBytes => (Status::Overloaded, "too much is buffered before logins"),
            BufferBytes => (Status::Overloaded, "the gate's buffers are full"),
            FrameBytes => (Status::BadFrame, "the frame is too large"),
            FrameRate => (Status::Overloaded, "the client keeps sending too many frames"),
            OutputBytes | OutputTime => (Status::Overloaded, "the client does not read its output"),
            ResumeBytes => (Status::Overloaded, "the client has missed too much"),
            LoginTime => (Status::Timeout, "the client did not log in"),
            FrameTime => (Status::Timeout, "the client did not finish its frame"),
            IdleTime => (Status::Timeout, "the session was idle"),
            ResumeTime => (Status::Timeout, "the client did not return"),
        };
        Refusal::new(status, format!("{reason} (`{}`)", limit.setting()))
    }
}
