//! A session has one alarm, no later than its first deadline. Traffic only notes the time, and
//! the alarm finds out whether a deadline has really passed.

use super::Sessions;
use super::limits::Pace;
use super::session::{SessionStage, SessionState, Transport};
use crate::protocol::data::{Time, after};
use crate::protocol::env::{Alarm, Env, Event, Phase};
use crate::protocol::store::{AlarmKey, Key};
use crate::{Config, GateLimit};

pub(super) struct Clocks {
    /// When a byte last passed, in either direction.
    pub active_at: Time,
    /// When the unfinished frame began.
    pub frame_at: Time,
    /// When the socket last took any output.
    pub wrote_at: Time,
    /// The end of the linger, or of the wait for a resume.
    pub ends_at: Time,
    pub alarm: Option<(Time, AlarmKey)>,
}

impl Clocks {
    pub fn new(now: Time) -> Self {
        Self { active_at: now, frame_at: now, wrote_at: now, ends_at: Time::MAX, alarm: None }
    }

    /// The gate itself has kept the client waiting until now.
    #[inline]
    pub fn excuse(&mut self, now: Time) {
        (self.active_at, self.frame_at) = (now, now);
    }
}

enum Due {
    End,
    Throttle,
    Decision,
    Limit(GateLimit),
}

impl SessionState {
    fn first_deadline(&self, config: &Config) -> (Time, Due) {
        let clocks = &self.clocks;
        if self.stage != SessionStage::Open {
            return (clocks.ends_at, Due::End);
        } else if self.transport != Transport::Up {
            return (clocks.ends_at, Due::Limit(GateLimit::ResumeTime));
        }
        let idle = after(clocks.active_at, config.session_idle_timeout);
        let login = self.anonymous.as_ref().and_then(|anonymous| anonymous.deadline);
        let frame =
            (!self.partial.is_empty()).then(|| after(clocks.frame_at, config.frame_timeout));
        let output = self.stuck.then(|| after(clocks.wrote_at, config.output_timeout));
        let mut first = (idle, Due::Limit(GateLimit::IdleTime));
        for (at, due) in [
            (login, Due::Limit(GateLimit::LoginTime)),
            (frame, Due::Limit(GateLimit::FrameTime)),
            (output, Due::Limit(GateLimit::OutputTime)),
            (self.throttled_until(), Due::Throttle),
            (self.decision_due(), Due::Decision),
        ] {
            if let Some(at) = at.filter(|&at| at < first.0) {
                first = (at, due);
            }
        }
        first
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
            (_, Due::End) if session.transport == Transport::Down => {
                return self.remove_session(env, key);
            }
            (_, Due::End) => return self.end_linger(key),
            (_, Due::Throttle) => {
                self.continue_input(env, key);
                env.emit(Event::InputResumed(key));
            }
            (_, Due::Decision) => self.time_out_login(env, key),
            (_, Due::Limit(GateLimit::LoginTime)) => {
                session.anonymous.iter_mut().for_each(|anonymous| anonymous.deadline = None);
                self.review_login(env, key);
            }
            // A silent connection may be a phone in a tunnel, which is what a resume is for.
            (_, Due::Limit(limit))
                if session.resume.is_some() && session.transport == Transport::Up =>
            {
                let cause = self.refusal(env, limit);
                self.cut_connection(env, key, Some(cause));
            }
            (_, Due::Limit(limit)) => self.close_at(env, key, limit),
        }
        self.set_session_alarm(env, key);
    }
}
