//! The state of each session.

use super::Gate;
use super::buffers::{Chunks, Spares};
use super::login::Login;
use super::routing::Forward;
use crate::ActorId;
use crate::protocol::alarms::AlarmKey;
use crate::protocol::store::Slots;
use crate::protocol::{Core, GroupKey, Key, SessionRef, Time};
use crate::wire::{Refusal, Status};
use bytes::Bytes;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::rc::Rc;

/// What the driver should do with the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Read and write.
    Open,
    /// Write what is left and shut the writing side. Keep reading, since closing a socket with
    /// unread input would reset the connection and could lose the last frames.
    Closing,
    /// Close it, and call `drop_session`.
    Closed,
}

/// Why frames wait.
pub(super) enum Blocked {
    Login(Login),
    /// This one found the window full.
    Window(Forward),
}

/// Replies in the output whose requests were read at the same time and took the same path.
pub(super) struct Sample {
    pub read_at: Time,
    pub retried: bool,
    pub count: u32,
}

pub(super) struct Session {
    pub gate: Rc<Gate>,
    pub stage: Stage,
    pub bound: Option<ActorId>,
    pub blocked: Option<Box<Blocked>>,
    pub open_calls: u32,
    pub groups: BTreeMap<GroupKey, (u16, super::SharedView)>,

    /// Input that waits while the session is blocked, and the serial of its chunk.
    pub unread: Bytes,
    pub chunk: u64,
    pub charged_chunk: u64,
    pub read_at: Time,
    /// The start of a frame; how much of it the codec has seen, and how much it asks for.
    pub partial: Vec<u8>,
    pub scanned: usize,
    pub need: usize,
    pub input_ended: bool,

    /// The first `sent` bytes have been written.
    pub output: Vec<u8>,
    pub sent: usize,
    pub samples: SmallVec<[Sample; 2]>,
    pub dirty: bool,
    pub linger: Option<AlarmKey>,
}

impl Session {
    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.len() - self.sent
    }
}

#[derive(Default)]
pub struct Sessions {
    pub(super) table: Slots<Session>,
    /// Sessions that the driver should look at.
    pub(super) dirty: Vec<Key>,
    pub(super) chunks: Chunks,
    pub(super) spares: Spares,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The session, unless it is closing or gone.
    #[inline]
    pub(super) fn open(&mut self, key: Key) -> Option<&mut Session> {
        self.table.get_mut(key).filter(|session| session.stage == Stage::Open)
    }

    #[inline]
    pub(super) fn mark_dirty(&mut self, key: Key) {
        if !std::mem::replace(&mut self.table[key.index].dirty, true) {
            self.dirty.push(key);
        }
    }
}

impl Core {
    pub fn open_session(&mut self, gate: Rc<Gate>) -> Key {
        self.counters.sessions += 1;
        let key = self.sessions.table.insert(Session {
            gate,
            stage: Stage::Open,
            bound: None,
            blocked: None,
            open_calls: 0,
            groups: BTreeMap::new(),
            unread: Bytes::new(),
            chunk: 0,
            charged_chunk: 0,
            read_at: 0,
            partial: Vec::new(),
            scanned: 0,
            need: 0,
            input_ended: false,
            output: Vec::new(),
            sent: 0,
            samples: SmallVec::new(),
            dirty: false,
            linger: None,
        });
        if self.sessions.len() > self.config().max_sessions {
            self.close_session(key, Some(Refusal::new(Status::Overloaded, "too many sessions")));
            // It must not linger, or the limit would bound nothing.
            self.end_linger(key);
        }
        self.close_if_done(key);
        key
    }

    /// Swaps the list of sessions that need the driver for the empty `into`.
    #[inline]
    pub fn take_dirty_sessions(&mut self, into: &mut Vec<Key>) {
        std::mem::swap(&mut self.sessions.dirty, into);
        into.retain(|&key| self.sessions.table.get_mut(key).map(|s| s.dirty = false).is_some());
    }

    #[inline]
    pub fn has_dirty_sessions(&self) -> bool {
        !self.sessions.dirty.is_empty()
    }

    #[inline]
    pub fn session_stage(&self, key: Key) -> Stage {
        self.sessions.table.get(key).map_or(Stage::Closed, |session| session.stage)
    }

    pub(super) fn session_ref(&self, key: Key) -> SessionRef {
        SessionRef { port: self.port, key }
    }
}
