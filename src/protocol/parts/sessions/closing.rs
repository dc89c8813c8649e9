//! The ends of a session: the client leaves, the gate closes it, a deadline passes, or the engine stops.

use super::deadlines::Due;
use super::limits::Pace;
use super::session::{Attachment, SessionStage};
use super::{Sessions, relay};
use crate::protocol::data::{AfterFlush, GroupMember, Packet, SessionOrder, Time, after};
use crate::protocol::env::{Alarm, Env, Event, Phase};
use crate::protocol::store::Key;
use crate::wire::Refusal;
use crate::{Error, GateLimit};

impl Sessions {
    /// Takes no more frames and no more output, except a last frame with the cause.
    pub(super) fn close_session(&mut self, env: &mut Env, key: Key, cause: Option<Refusal>) {
        if let Some(away) = self.away(key) {
            // The visitor closes behind its last output, and then says so.
            let cause = cause.unwrap_or_else(|| Error::SessionClosed.into());
            return away.pass_on(env, SessionOrder::Close(cause));
        }
        let Some(session) = self.open(key) else { return };
        session.stage = SessionStage::Closing;
        session.discard_input();
        let attachment = session.attachment;
        let (bound, groups) = (session.bound, std::mem::take(&mut session.groups));
        self.revoke_token(env, key);
        if attachment == Attachment::Up {
            self.end_output(env, key, cause);
        }
        self.release_blocked(env, key);

        let session = env.session_ref(key);
        match (bound, &self.table[key.index].visit) {
            (None, _) => {}
            (Some(id), None) => env.post(env.home(id.get()), Packet::Unbind(id, session)),
            // The actor must have its last frames before it hears of its end.
            (Some(id), Some(visit)) => {
                env.emit(Event::FlushSession(id, AfterFlush::EndVisit(visit.anchor)))
            }
        }
        for group in groups.into_keys() {
            env.announce(group, GroupMember::Session(session, None), None);
        }
        // With no socket for the driver to drop, the alarm removes the session.
        let ends_at = if attachment == Attachment::Up {
            after(env.now, env.config().linger)
        } else {
            env.now
        };
        self.table[key.index].clocks.ends_at = ends_at;
        self.reset_session_alarm(env, key);
        self.mark_dirty(key);
    }

    /// Closes a session that will get no more input, once all that it read is answered and sent.
    #[inline(always)]
    pub(super) fn close_if_done(&mut self, env: &mut Env, key: Key) {
        if self.table[key.index].input_ended || env.phase() != Phase::Running {
            self.close_if_answered(env, key);
        }
    }

    #[inline(never)]
    fn close_if_answered(&mut self, env: &mut Env, key: Key) {
        let draining = env.phase() != Phase::Running;
        let session = &self.table[key.index];
        if !session.is_flushed() || session.away.is_some() {
            return;
        }
        let answered = session.open_calls == 0 && session.blocked.is_none() && !session.has_input();
        if session.stage == SessionStage::Open && (answered || session.attachment != Attachment::Up)
        {
            // A client's close may be the network's doing, so a resumable session waits.
            if session.resume.is_some() && !draining {
                return self.cut_connection(env, key, None);
            }
            self.close_session(env, key, draining.then(|| Error::ShuttingDown.into()));
        }
        let session = &self.table[key.index];
        if session.stage == SessionStage::Closing && session.input_ended && session.is_flushed() {
            self.end_linger(key);
        }
    }

    pub(super) fn end_linger(&mut self, key: Key) {
        let session = &mut self.table[key.index];
        session.stage = SessionStage::Closed;
        if session.attachment != Attachment::Down {
            session.clocks.ends_at = Time::MAX;
            self.mark_dirty(key);
        }
    }

    /// The socket is gone. A resumable session waits for another.
    pub fn drop_session(&mut self, env: &mut Env, key: Key) {
        let running = env.phase() == Phase::Running;
        self.table.get_mut(key).into_iter().for_each(|session| relay::end(env, key, session));
        if running && self.open(key).is_some_and(|session| session.resume.is_some()) {
            self.cut_connection(env, key, None);
            let session = &mut self.table[key.index];
            (session.attachment, session.layered, session.stuck) = (Attachment::Down, None, false);
            self.spares.take_from(&mut session.output);
            session.discard_unsent();
            if let Some(waiting) = session.resume.as_mut().and_then(|resume| resume.waiting.take())
            {
                relay::relayed::decide(self, env, key, waiting.0, waiting.1);
            }
            return self.account(env, key);
        }
        self.close_session(env, key, None);
        if self.table.get(key).is_some() {
            self.remove_session(env, key);
        }
    }

    pub(super) fn remove_session(&mut self, env: &mut Env, key: Key) {
        self.clear_session_alarm(env, key);
        self.end_anonymity(key);
        let mut session = self.table.remove(key).expect("the caller has found it");
        self.bytes -= session.charged;
        self.detached -=
            usize::from(matches!(session.attachment, Attachment::Cut | Attachment::Down));
        self.forget_visitor(key, &session);
        self.spares.take_from(&mut session.output);
    }

    pub fn drain_sessions(&mut self, env: &mut Env) {
        for key in self.table.keys() {
            relay::entry::end_input(env, key, &mut self.table[key.index]);
            self.close_if_done(env, key);
        }
    }

    /// What was made under a lease that has ended must not leave the node.
    pub fn discard_output(&mut self, env: &mut Env) {
        for key in self.table.keys() {
            let session = &mut self.table[key.index];
            // Nothing may follow the gap that this leaves.
            if session.unsent() > session.cleared {
                session.discard_unsent();
                self.close_session(env, key, None);
            }
        }
    }

    /// The node may act again, so the output that was held back can leave.
    pub fn release_output(&mut self) {
        for key in self.table.keys() {
            if self.table[key.index].unsent() > 0 {
                self.mark_dirty(key);
            }
        }
    }

    /// Closes every session with no linger, since the shard is about to forget its alarms.
    pub fn cut_sessions(&mut self, env: &mut Env, cause: &Error) {
        (self.logins, self.orphans, self.tokens) = Default::default();
        self.end_anchors(env);
        for key in self.table.keys() {
            self.close_session(env, key, Some(cause.clone().into()));
            self.clear_session_alarm(env, key);
            match self.table[key.index].attachment {
                Attachment::Down | Attachment::Away => self.remove_session(env, key),
                Attachment::Up | Attachment::Cut => self.end_linger(key),
            }
        }
    }

    /// Every shard does this, so an anchor need not tell its visitor.
    pub fn close_all_sessions(&mut self, env: &mut Env, cause: Error) {
        self.end_anchors(env);
        for key in self.table.keys() {
            self.close_session(env, key, Some(cause.clone().into()));
        }
    }
}

impl Sessions {
    /// Brings the alarm forward, if a deadline now comes before it.
    pub(super) fn set_session_alarm(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        let (at, _) = session.first_deadline(&env.setup.config);
        if at < session.clocks.alarm.map_or(Time::MAX, |(set_for, _)| set_for) {
            let alarm = env.alarms.set(at, Alarm::Session(key));
            env.alarms.cancel(session.clocks.alarm.replace((at, alarm)).map(|(_, old)| old));
        }
    }

    /// Also puts the alarm back, so that a deadline which is gone wakes nobody.
    pub(super) fn reset_session_alarm(&mut self, env: &mut Env, key: Key) {
        self.clear_session_alarm(env, key);
        self.set_session_alarm(env, key);
    }

    pub(super) fn clear_session_alarm(&mut self, env: &mut Env, key: Key) {
        let alarm = self.table[key.index].clocks.alarm.take();
        env.alarms.cancel(alarm.map(|(_, alarm)| alarm));
    }

    pub fn on_session_alarm(&mut self, env: &mut Env, key: Key) {
        let (now, config) = (env.now, &env.setup.config);
        let session = &mut self.table[key.index];
        session.clocks.alarm = None;
        let draining = env.shutdown.stage.phase != Phase::Running;
        if session.blocked.is_some() || session.pace != Pace::Free || draining {
            session.clocks.excuse(now);
        }
        if session.input_ended || session.unsent() >= config.output_pause_bytes {
            session.clocks.frame_at = now;
        }
        if session.holds_output() {
            session.clocks.wrote_at = now;
        }
        if session.open_calls > 0 {
            session.clocks.active_at = now;
        }
        match session.first_deadline(config) {
            (at, _) if at > now => {}
            (_, Due::End) if session.attachment == Attachment::Down => {
                return self.remove_session(env, key);
            }
            (_, Due::End) => return self.end_linger(key),
            (_, Due::Throttle) => {
                self.continue_input(env, key);
                env.emit(Event::InputResumed(key));
            }
            (_, Due::Ping) => self.layered(key).into_iter().for_each(|mut it| it.ping(env)),
            (_, Due::Decision) => self.time_out_login(env, key),
            (_, Due::Limit(GateLimit::LoginTime)) => {
                session.anonymous.iter_mut().for_each(|anonymous| anonymous.deadline = None);
                self.review_login(env, key);
            }
            // A silent connection may be a phone in a tunnel, which is what a resume is for.
            (_, Due::Limit(limit))
                if session.resume.is_some() && session.attachment == Attachment::Up =>
            {
                let cause = self.refusal(env, limit);
                self.cut_connection(env, key, Some(cause));
            }
            (_, Due::Limit(limit)) => self.close_at(env, key, limit),
        }
        self.set_session_alarm(env, key);
    }
}
