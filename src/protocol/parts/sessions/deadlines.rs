//! A session has one alarm, no later than its first deadline. Traffic only notes the time, and
//! the alarm finds out whether a deadline has really passed.

use super::session::{Attachment, SessionStage, SessionState};
use crate::protocol::data::{Time, after};

use crate::protocol::store::AlarmKey;
use crate::{Config, GateLimit};

/// 100 kB a second. The system's buffer may hold megabytes, and says nothing as it empties.
const SLOW_NS_PER_BYTE: Time = 10_000;

pub(super) struct Clocks {
    /// When a byte last passed, in either direction.
    pub active_at: Time,
    /// When the unfinished frame began.
    pub frame_at: Time,
    /// When the socket last took any output.
    pub wrote_at: Time,
    /// When a slow client will have read all that the socket has taken.
    pub read_by: Time,
    /// The end of the linger, or of the wait for a resume.
    pub ends_at: Time,
    pub alarm: Option<(Time, AlarmKey)>,
}

impl Clocks {
    pub fn new(now: Time) -> Self {
        Self {
            active_at: now,
            frame_at: now,
            wrote_at: now,
            read_by: 0,
            ends_at: Time::MAX,
            alarm: None,
        }
    }

    #[inline]
    pub fn on_written(&mut self, now: Time, len: usize, config: &Config) {
        let read_by = self.read_by.max(now) + len as Time * SLOW_NS_PER_BYTE;
        (self.active_at, self.read_by) = (now, read_by.min(after(now, config.output_timeout)));
    }

    /// The gate itself has kept the client waiting until now.
    #[inline]
    pub fn excuse(&mut self, now: Time) {
        (self.active_at, self.frame_at) = (now, now);
    }
}

pub(super) enum Due {
    End,
    Throttle,
    Decision,
    Ping,
    Limit(GateLimit),
}

impl SessionState {
    pub fn first_deadline(&self, config: &Config) -> (Time, Due) {
        let clocks = &self.clocks;
        if self.stage != SessionStage::Open {
            let is_reading = self.attachment == Attachment::Up && !self.broke_limit;
            let read_by = if is_reading { clocks.read_by } else { 0 };
            return (clocks.ends_at.max(read_by), Due::End);
        } else if self.attachment == Attachment::Away {
            return (Time::MAX, Due::End);
        } else if self.attachment != Attachment::Up {
            return (clocks.ends_at, Due::Limit(GateLimit::ResumeTime));
        }
        let idle = after(clocks.active_at, config.session_idle_timeout);
        let login = self.anonymous.as_ref().and_then(|anonymous| anonymous.deadline);
        let frame = self.is_within_frame().then(|| after(clocks.frame_at, config.frame_timeout));
        let output = self.stuck.then(|| after(clocks.wrote_at, config.output_timeout));
        let layers = self.layers_deadline(config).filter(|(at, _)| *at < idle);
        let mut first = layers.unwrap_or((idle, Due::Limit(GateLimit::IdleTime)));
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
