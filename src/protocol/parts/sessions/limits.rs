//! Who may open a session, how long it may stay without a login, and how many frames it may bring in:
//! in one turn, and in one second. The memory in its buffers is counted at each read and write.

use super::Sessions;
use super::reads::DIRECT_FRAMES_AS_ONE;
use super::resume::Claim;
use super::session::{Attachment, SessionStage, SessionState};
use crate::protocol::data::{Time, after};
use crate::protocol::env::{Env, Phase};
use crate::protocol::store::Key;
use crate::protocol::transport::Transport;
use crate::wire::{Refusal, Status};
use crate::{ActorId, GateLimit};
use std::net::SocketAddr;

/// How far a session's output may grow before it is counted without waiting for a write.
pub(super) const UNCOUNTED_BYTES: usize = 16 << 10;

/// Where a connection comes from.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: SocketAddr,
    /// Greater for a connection that was accepted later.
    pub order: u64,
}

/// What a session has only until its login.
pub(super) struct Anonymous {
    /// That of its [`Peer`].
    pub order: u64,
    /// `None` once it has passed during a login, which then decides.
    pub deadline: Option<Time>,
    /// The size of the last login's payload.
    pub login_bytes: usize,
    pub claim: Option<Box<Claim>>,
}

const SECOND: Time = 1_000_000_000;
/// A burst after a bad stretch of network has passed by then, and a flood has not.
const MAX_THROTTLED_SECONDS: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Free,
    /// It is in the ready queue.
    Queued,
    /// Its frames wait for the next turn.
    Yielded,
    /// Its frames wait for the next second.
    Throttled,
}

/// The present second of a session under `max_frames_per_second`.
#[derive(Default)]
pub(super) struct Rate {
    ends_at: Time,
    /// The session's count of frames at which this second is used up.
    last_frame: u64,
    throttled: bool,
    /// Seconds on end that were used up.
    streak: u32,
}

impl SessionState {
    /// The session's count of frames at which it must pause, if so many count as one in a turn.
    #[inline]
    pub(super) fn last_frame_allowed(&mut self, env: &Env, as_one: u64) -> u64 {
        let config = env.config();
        let in_turn = self.frames + as_one * u64::from(config.frames_per_turn);
        let Some(per_second) = config.max_frames_per_second else { return in_turn };
        let rate = self.rate.get_or_insert_default();
        // A shutdown answers what has been read, and cannot wait for that.
        if env.now >= rate.ends_at || env.phase() != Phase::Running {
            let streak = if rate.throttled { rate.streak } else { 0 };
            let last_frame = self.frames + u64::from(per_second);
            **rate = Rate { ends_at: env.now + SECOND, last_frame, throttled: false, streak };
        }
        in_turn.min(rate.last_frame)
    }

    pub fn throttled_until(&self) -> Option<Time> {
        self.rate.as_ref().filter(|_| self.pace == Pace::Throttled).map(|rate| rate.ends_at)
    }
}

impl Sessions {
    /// Puts a new session under the limits, and closes it if there is no room.
    pub(super) fn admit_session(&mut self, env: &mut Env, key: Key, order: u64) {
        let deadline = Some(after(env.now, env.config().login_timeout));
        let session = &mut self.table[key.index];
        if session.gate.has_login {
            session.anonymous =
                Some(Box::new(Anonymous { order, deadline, login_bytes: 0, claim: None }));
            self.anonymous += 1;
        }
        let limit = if self.anchored() > env.config().max_sessions {
            GateLimit::Sessions
        } else if self.anonymous > env.config().max_anonymous_sessions
            && self.table[key.index].anonymous.is_some()
        {
            GateLimit::AnonymousSessions
        } else {
            return self.set_session_alarm(env, key);
        };
        self.close_at(env, key, limit);
        // It must not linger, or the limit would bound nothing.
        self.end_linger(key);
    }

    /// Acts on a login that has ended.
    #[cold]
    pub(super) fn review_login(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        if session.stage != SessionStage::Open || session.blocked.is_some() {
        } else if session.bound.is_some() {
            session.transport_mut().into_iter().for_each(Transport::forget_upgrade);
            self.end_anonymity(key);
            self.reset_session_alarm(env, key);
        } else if session.anonymous.as_ref().is_some_and(|anonymous| anonymous.deadline.is_none()) {
            self.close_at(env, key, GateLimit::LoginTime);
        }
    }

    pub(super) fn end_anonymity(&mut self, key: Key) -> Option<Box<Anonymous>> {
        let session = &mut self.table[key.index];
        let anonymous = session.anonymous.take()?;
        self.anonymous -= 1;
        self.anonymous_bytes -= session.charged;
        Some(anonymous)
    }

    #[cold]
    pub(super) fn close_at(&mut self, env: &mut Env, key: Key, limit: GateLimit) {
        let cause = self.refusal(env, limit);
        self.table[key.index].broke_limit = true;
        self.close_session(env, key, Some(cause));
    }

    /// Counts a refusal, and words it.
    #[cold]
    pub(super) fn refusal(&mut self, env: &mut Env, limit: GateLimit) -> Refusal {
        use GateLimit::*;
        env.counters.refusals.count(limit);
        let (status, reason) = match limit {
            Sessions => (Status::Overloaded, "too many sessions"),
            AnonymousSessions => (Status::Overloaded, "too many sessions have not logged in"),
            AnonymousBytes => (Status::Overloaded, "too much is buffered before logins"),
            BufferBytes => (Status::Overloaded, "the gate's buffers are full"),
            FrameBytes => (Status::BadFrame, "the frame is too large"),
            FrameRate => (Status::Overloaded, "the client keeps sending too many frames"),
            OutputBytes | OutputTime => (Status::Overloaded, "the client does not read its output"),
            ResumeBytes => (Status::Overloaded, "the client has missed too much"),
            HandshakeTime => (Status::Timeout, "the client did not finish its handshake"),
            LoginTime => (Status::Timeout, "the client did not log in"),
            FrameTime => (Status::Timeout, "the client did not finish its frame"),
            IdleTime => (Status::Timeout, "the session was idle"),
            ResumeTime => (Status::Timeout, "the client did not return"),
        };
        Refusal::new(status, format!("{reason} (`{}`)", limit.setting()))
    }

    /// The session has taken all the frames that it may, and has more.
    pub(super) fn pause_input(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        let used_up = |rate: &&mut Box<Rate>| {
            rate.last_frame == session.frames && env.shutdown.stage.phase == Phase::Running
        };
        let Some(rate) = session.rate.as_mut().filter(used_up) else {
            session.mark_dense(env);
            return self.yield_input(key);
        };
        (rate.throttled, rate.streak) = (true, rate.streak + 1);
        if rate.streak > MAX_THROTTLED_SECONDS {
            return self.close_at(env, key, GateLimit::FrameRate);
        }
        session.pace = Pace::Throttled;
        env.counters.throttles += 1;
        self.set_session_alarm(env, key);
    }

    /// Its frames wait for [`Sessions::begin_direct`] or [`Sessions::unqueue_input`].
    #[inline]
    pub fn queue_input(&mut self, env: &Env, key: Key) {
        let session = &mut self.table[key.index];
        session.pace = Pace::Queued;
        let as_one = if session.dense { self.reads.dense_share(env) } else { DIRECT_FRAMES_AS_ONE };
        session.last_direct_frame = session.last_frame_allowed(env, as_one);
    }

    /// The session at `index` and its actor, if its frames still wait.
    #[inline]
    pub fn queued(&self, index: u32) -> Option<(Key, ActorId)> {
        let session = self.table.peek(index).filter(|session| session.pace == Pace::Queued)?;
        self.table.key_at(index).zip(session.bound)
    }

    pub fn unqueue_input(&mut self, key: Key) {
        self.table[key.index].pace = Pace::Free;
        // So that the driver reads it again.
        self.mark_dirty(key);
    }

    pub(super) fn yield_input(&mut self, key: Key) {
        self.table[key.index].pace = Pace::Yielded;
        self.yielded.push_back(key);
    }

    /// How many sessions had more frames than one turn allows.
    #[inline]
    pub fn yielded(&self) -> usize {
        self.yielded.len()
    }

    /// Lets the first of them go on, unless it has closed.
    #[inline]
    pub fn next_yielded(&mut self, env: &Env) -> Option<Key> {
        let key = self.yielded.pop_front()?;
        self.open(key).filter(|session| session.pace == Pace::Yielded)?;
        self.continue_input(env, key);
        Some(key)
    }

    pub(super) fn continue_input(&mut self, env: &Env, key: Key) {
        let session = &mut self.table[key.index];
        session.pace = Pace::Free;
        session.clocks.excuse(env.now);
        self.mark_dirty(key);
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
        if session.attachment == Attachment::Up && 2 * session.held_bytes() >= session.charged {
            return session.forget_held();
        }
        let mut torn = false;
        if session.unsent() > UNCOUNTED_BYTES || session.stage != SessionStage::Open {
            torn = session.stuck;
            session.discard_unsent();
        }
        let is_ending = session.stage != SessionStage::Open;
        if let Some(transport) = session.transport_mut().filter(|it| is_ending || it.unsent() > 0) {
            transport.abandon();
            session.discard_unsent();
        }
        if session.stage == SessionStage::Open {
            session.broke_limit = true;
            // No frame may follow one that was written only in part.
            let cause = Some(self.refusal(env, limit)).filter(|_| !torn);
            self.close_session(env, key, cause);
        }
        self.table[key.index].output.shrink_to_fit();
        self.mark_dirty(key);
    }
}
