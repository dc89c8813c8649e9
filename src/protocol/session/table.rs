//! The state of each session.

use super::buffers::{CHUNK_BYTES, ReadChunks, Spares};
use super::deadlines::Clocks;
use super::limits::Anonymous;
use super::login::Login;
use super::pace::{Pace, Rate};
use super::resume::{Resumable, TokenDigest};
use super::routing::ClientRequest;
use super::{Gate, Peer};
use crate::ActorId;
use crate::protocol::cluster::NO_LEASE;
use crate::protocol::store::Slots;
use crate::protocol::{Core, GroupKey, Key, Parcel, SessionRef, Time};
use bytes::Bytes;
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};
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
    /// Call `take_handover`, and carry the socket to the shard that this names.
    Leaving,
}

/// A session's connection. Only a resumable session is open without one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Line {
    Up,
    /// The driver has yet to close it.
    Cut,
    Down,
}

/// Why frames wait.
pub(super) enum Blocked {
    Login(Login),
    /// This one found the window full.
    Window(ClientRequest, Parcel),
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
    pub line: Line,
    pub clocks: Clocks,
    /// Its share of [`Sessions::bytes`].
    pub charged: usize,
    pub anonymous: Option<Box<Anonymous>>,
    pub resume: Option<Box<Resumable>>,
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
    /// Frames routed so far.
    pub frames: u64,
    pub pace: Pace,
    pub rate: Option<Box<Rate>>,
    /// The last read held more frames than one turn allows.
    pub dense: bool,

    /// The first `sent` bytes have been written.
    pub output: Vec<u8>,
    pub sent: usize,
    /// The unsent bytes at the front that may leave without a lease, since no actor has made them.
    pub cleared: usize,
    pub samples: SmallVec<[Sample; 2]>,
    pub dirty: bool,
    /// The socket did not take all that it was last offered.
    pub stuck: bool,
}

impl Session {
    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.len() - self.sent
    }

    pub fn discard_unsent(&mut self) {
        (self.output, self.sent, self.cleared) = (Vec::new(), 0, 0);
    }
}

#[derive(Default)]
pub struct Sessions {
    pub(super) table: Slots<Session>,
    /// Sessions that the driver should look at.
    pub(super) dirty: Vec<Key>,
    /// Sessions whose last open call has ended in this turn. Some may have closed since.
    pub(super) answered: Vec<Key>,
    pub(super) chunks: ReadChunks,
    pub(super) spares: Spares,
    pub(super) yielded: VecDeque<Key>,
    pub(super) tokens: BTreeMap<TokenDigest, Key>,

    pub(in crate::protocol) anonymous: usize,
    pub(in crate::protocol) detached: usize,
    /// In the buffers of all sessions, and of the anonymous ones.
    pub(in crate::protocol) bytes: usize,
    pub(super) anonymous_bytes: usize,
    pub(super) shedding: bool,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Falls as the requests that have been read are answered and the sessions end.
    pub fn work_left(&self) -> usize {
        let sessions = self.table.keys().into_iter().map(|key| &self.table[key.index]);
        sessions.map(|session| 1 + session.open_calls as usize + session.unread.len()).sum()
    }

    /// The session, unless it is closing or gone.
    #[inline(always)]
    pub(super) fn open(&mut self, key: Key) -> Option<&mut Session> {
        self.table.get_mut(key).filter(|session| session.stage == Stage::Open)
    }

    #[inline(always)]
    pub(super) fn mark_dirty(&mut self, key: Key) {
        if !std::mem::replace(&mut self.table[key.index].dirty, true) {
            self.dirty.push(key);
        }
    }
}

impl Core {
    pub fn open_session(&mut self, gate: Rc<Gate>, peer: Peer) -> Key {
        self.counters.sessions += 1;
        self.insert_session(gate, peer)
    }

    pub(super) fn insert_session(&mut self, gate: Rc<Gate>, peer: Peer) -> Key {
        let key = self.sessions.table.insert(Session {
            gate,
            stage: Stage::Open,
            line: Line::Up,
            clocks: Clocks::new(self.now),
            charged: 0,
            anonymous: None,
            resume: None,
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
            frames: 0,
            pace: Pace::Free,
            rate: None,
            dense: false,
            output: Vec::new(),
            sent: 0,
            cleared: 0,
            samples: SmallVec::new(),
            dirty: false,
            stuck: false,
        });
        self.admit_session(key, peer);
        if self.refuses_calls {
            self.close_session(key, Some(NO_LEASE.into()));
        }
        self.close_if_done(key);
        key
    }

    /// Swaps the list of sessions that need the driver for the empty `into`.
    #[inline]
    pub fn take_dirty_sessions(&mut self, into: &mut Vec<Key>) {
        self.sessions.answered.clear();
        std::mem::swap(&mut self.sessions.dirty, into);
        into.retain(|&key| {
            self.sessions.table.get_mut(key).is_some_and(|session| {
                session.dirty = false;
                // One write serves a whole read, however many turns its frames take.
                let unfinished = session.pace == Pace::Yielded && session.unsent() < CHUNK_BYTES;
                session.line != Line::Down && !unfinished
            })
        });
    }

    /// A session that waits for nothing more, so that its output need not wait for the turn's end.
    #[inline]
    pub fn take_answered_session(&mut self) -> Option<Key> {
        let Sessions { table, answered, dirty, .. } = &mut self.sessions;
        while let Some(key) = answered.pop() {
            let Some(session) = table.get_mut(key) else { continue };
            if session.line == Line::Up && session.pace == Pace::Free && session.unsent() > 0 {
                session.dirty &= dirty.pop_if(|last| *last == key).is_none();
                return Some(key);
            }
        }
        None
    }

    /// Whether any session needs another turn of the driver.
    #[inline]
    pub fn sessions_need_turn(&self) -> bool {
        !self.sessions.dirty.is_empty() || self.has_yielded_sessions()
    }

    #[inline]
    pub fn session_stage(&self, key: Key) -> Stage {
        let connected = self.sessions.table.get(key).filter(|session| session.line == Line::Up);
        connected.map_or(Stage::Closed, |session| session.stage)
    }

    pub(super) fn session_ref(&self, key: Key) -> SessionRef {
        SessionRef { port: self.port, key }
    }
}
