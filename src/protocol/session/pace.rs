//! How many frames a session may bring in: in one turn, and in one second.

use super::table::Session;
use crate::GateLimit;
use crate::protocol::{Core, Key, Phase, Time};

const SECOND: Time = 1_000_000_000;
/// A burst after a bad stretch of network has passed by then, and a flood has not.
const MAX_THROTTLED_SECONDS: u32 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Free,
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

impl Session {
    pub fn throttled_until(&self) -> Option<Time> {
        self.rate.as_ref().filter(|_| self.pace == Pace::Throttled).map(|rate| rate.ends_at)
    }
}

impl Core {
    /// The session's count of frames at which it must pause.
    #[inline]
    pub(super) fn last_frame_allowed(&mut self, key: Key) -> u64 {
        let (session, config) = (&mut self.sessions.table[key.index], &self.setup.config);
        let in_turn = session.frames + u64::from(config.frames_per_turn);
        let Some(per_second) = config.max_frames_per_second else { return in_turn };
        let rate = session.rate.get_or_insert_default();
        // A shutdown answers what has been read, and cannot wait for that.
        if self.now >= rate.ends_at || self.shutdown.stage.phase != Phase::Running {
            **rate = Rate {
                ends_at: self.now + SECOND,
                last_frame: session.frames + u64::from(per_second),
                throttled: false,
                streak: if rate.throttled { rate.streak } else { 0 },
            };
        }
        in_turn.min(rate.last_frame)
    }

    /// The session has taken all the frames that it may, and has more.
    pub(super) fn pause_input(&mut self, key: Key) {
        let session = &mut self.sessions.table[key.index];
        let used_up = |rate: &&mut Box<Rate>| {
            rate.last_frame == session.frames && self.shutdown.stage.phase == Phase::Running
        };
        let Some(rate) = session.rate.as_mut().filter(used_up) else {
            session.dense = true;
            return self.yield_input(key);
        };
        (rate.throttled, rate.streak) = (true, rate.streak + 1);
        if rate.streak > MAX_THROTTLED_SECONDS {
            return self.close_at(key, GateLimit::FrameRate);
        }
        session.pace = Pace::Throttled;
        self.counters.throttles += 1;
        self.set_session_alarm(key);
    }

    pub(super) fn yield_input(&mut self, key: Key) {
        self.sessions.table[key.index].pace = Pace::Yielded;
        self.sessions.yielded.push_back(key);
    }

    /// Whether [`Core::continue_sessions`] has anything to do.
    #[inline]
    pub fn has_yielded_sessions(&self) -> bool {
        !self.sessions.yielded.is_empty()
    }

    /// Takes the next frames of each session that had more than one turn allows. Call it once a turn.
    #[inline]
    pub fn continue_sessions(&mut self) {
        for _ in 0..self.sessions.yielded.len() {
            let key = self.sessions.yielded.pop_front().expect("counted above");
            if self.sessions.open(key).is_some_and(|session| session.pace == Pace::Yielded) {
                self.continue_input(key);
            }
        }
    }

    pub(super) fn continue_input(&mut self, key: Key) {
        let session = &mut self.sessions.table[key.index];
        session.pace = Pace::Free;
        session.clocks.excuse(self.now);
        self.take_frames(key);
        self.sessions.mark_dirty(key);
    }
}
