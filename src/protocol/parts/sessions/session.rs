//! The state of each session.

use super::buffers::CHUNK_BYTES;
use super::deadlines::Clocks;
use super::input::OWN_BUFFER;
use super::limits::{Anonymous, Pace, Rate};
use super::login::LoginState;
use super::resume::Resumable;
use super::routes::GateTable;
use crate::ActorId;
use crate::protocol::data::{ClientRequest, GroupKey, GroupPush, Parcel, Time};
use bytes::Bytes;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::rc::Rc;

/// What the driver should do with the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionStage {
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
pub(super) enum Transport {
    Up,
    /// The driver has yet to close it.
    Cut,
    Down,
}

/// Why frames wait.
pub(super) enum Blocked {
    Login(LoginState),
    /// This one found the window full.
    Window(ClientRequest, Parcel),
}

/// Replies in the output whose requests were read at the same time and took the same path.
pub(super) struct Sample {
    pub read_at: Time,
    pub retried: bool,
    pub count: u32,
}

pub(super) struct SessionState {
    pub gate: Rc<GateTable>,
    pub stage: SessionStage,
    pub transport: Transport,
    pub clocks: Clocks,
    /// Its share of all sessions' bytes.
    pub charged: usize,
    pub anonymous: Option<Box<Anonymous>>,
    pub resume: Option<Box<Resumable>>,
    pub bound: Option<ActorId>,
    pub blocked: Option<Box<Blocked>>,
    pub open_calls: u32,
    pub groups: BTreeMap<GroupKey, GroupPush>,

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
    /// The count at which it must pause on the direct path.
    pub last_direct_frame: u64,
    pub pace: Pace,
    pub rate: Option<Box<Rate>>,
    /// A read has held more frames than one turn allows, and the socket has not been emptied since.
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

impl SessionState {
    pub fn new(gate: Rc<GateTable>, now: Time) -> Self {
        Self {
            gate,
            stage: SessionStage::Open,
            transport: Transport::Up,
            clocks: Clocks::new(now),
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
            last_direct_frame: 0,
            pace: Pace::Free,
            rate: None,
            dense: false,
            output: Vec::new(),
            sent: 0,
            cleared: 0,
            samples: SmallVec::new(),
            dirty: false,
            stuck: false,
        }
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.len() - self.sent
    }

    #[inline(always)]
    pub fn sample(&mut self, read_at: Time, retried: bool, count: u32) {
        match self.samples.last_mut() {
            Some(last) if (last.read_at, last.retried) == (read_at, retried) => last.count += count,
            _ => self.samples.push(Sample { read_at, retried, count }),
        }
    }

    pub fn discard_unsent(&mut self) {
        (self.output, self.sent, self.cleared) = (Vec::new(), 0, 0);
    }
}

impl SessionState {
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        let pins_chunk = !self.unread.is_empty() && self.chunk != OWN_BUFFER;
        let unread = if pins_chunk { CHUNK_BYTES } else { self.unread.len() };
        let waiting = match self.blocked.as_deref() {
            None => 0,
            Some(Blocked::Window(request, _)) => request.bytes,
            Some(Blocked::Login(_)) => self.anonymous.as_ref().map_or(0, |a| a.login_bytes),
        };
        self.partial.capacity() + self.output.capacity() + unread + waiting + self.held_bytes()
    }
}
