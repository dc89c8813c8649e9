//! The state of each session.

use super::anchors::Away;
use super::buffers::CHUNK_BYTES;
use super::deadlines::Clocks;
use super::input::OWN_BUFFER;
use super::layered::Layered;
use super::limits::{Anonymous, Pace, Rate};
use super::login::LoginState;
use super::partial::Partial;
use super::resume::Resumable;
use super::routes::GateTable;
use super::visits::{Move, Visitor};
use crate::ActorId;
use crate::protocol::data::{ClientRequest, GroupKey, GroupPush, Parcel, Time};
use crate::protocol::store::Key;
use crate::protocol::transport::Transport;
use crate::wire::{Refusal, Status};
use bytes::Bytes;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::net::SocketAddr;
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
    /// Nothing: `next_handover` will give it.
    Leaving,
}

/// A session's connection. Only a resumable session is open without one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attachment {
    Up,
    /// The driver has yet to close it.
    Cut,
    Down,
    /// It is with the session's visitor.
    Away,
}

/// Why frames wait.
pub(super) enum Blocked {
    Login(LoginState),
    /// This one found the window full.
    Window(ClientRequest, Parcel),
    /// It has a window of unanswered requests to the targets of its routes.
    Targets,
    Move(Move),
    /// A visitor waits for its anchor to answer `Arrived`.
    Settling,
    /// Another thread has a step of its TLS handshake.
    Handshake,
    /// An entry waits for the answer to its claim, or for credit.
    Relay,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Path {
    Forward,
    Retry,
    Missing,
}

/// Replies in the output whose requests were read at the same time and took the same path.
pub(super) struct Sample {
    pub read_at: Time,
    pub path: Path,
    pub count: u32,
}

pub(super) struct SessionState {
    pub gate: Rc<GateTable>,
    pub stage: SessionStage,
    pub attachment: Attachment,
    pub layered: Option<Box<Layered>>,
    pub peer: SocketAddr,
    pub clocks: Clocks,
    /// Its share of all sessions' bytes.
    pub charged: usize,
    pub anonymous: Option<Box<Anonymous>>,
    pub resume: Option<Box<Resumable>>,
    pub bound: Option<ActorId>,
    /// Its actor's key on this shard, once nothing from here is on its way to an earlier address.
    pub actor: Option<Key>,
    /// Only a visitor has the first, and only the anchor of one the second.
    pub visit: Option<Box<Visitor>>,
    pub away: Option<Box<Away>>,
    /// Requests on end that have crossed a core, or whose replies have.
    pub strays: u32,
    /// Its count of frames when a flush for a move began.
    pub flushed_frames: Option<u64>,
    pub blocked: Option<Box<Blocked>>,
    pub open_calls: u32,
    /// The window units of those whose routes chose their targets.
    pub routed: u32,
    pub groups: BTreeMap<GroupKey, GroupPush>,

    /// Input that waits while the session is blocked, and the serial of its chunk.
    pub unread: Bytes,
    pub chunk: u64,
    pub charged_chunk: u64,
    pub read_at: Time,
    /// The start of a frame; how much of it the codec has seen, and how much it asks for.
    pub partial: Partial,
    pub scanned: usize,
    pub need: usize,
    /// The last read ended a large frame.
    pub had_large_frame: bool,
    pub input_ended: bool,
    /// Frames routed so far.
    pub frames: u64,
    /// The count at which it must pause on the direct path.
    pub last_direct_frame: u64,
    pub pace: Pace,
    pub rate: Option<Box<Rate>>,
    /// A read has held more frames than one turn allows, and the socket has not been emptied since.
    pub dense: bool,
    /// It is closing for that, and gets no more than the linger.
    pub broke_limit: bool,
    pub is_neighbour_from: Time,

    /// The first `sent` bytes have been written.
    pub output: Vec<u8>,
    pub sent: usize,
    /// Large payloads, each with its place in the output. One is copied there only if the next write
    /// does not take it.
    pub shared: Vec<(usize, Bytes)>,
    pub shared_bytes: usize,
    /// The unsent bytes at the front that may leave without a lease, since no actor has made them.
    pub cleared: usize,
    pub samples: SmallVec<[Sample; 2]>,
    pub dirty: bool,
    /// The socket did not take all that it was last offered.
    pub stuck: bool,
    /// So much of the next write is the gate's own ping, which keeps no session from being idle.
    pub ping_bytes: u8,
}

impl SessionState {
    pub fn new(gate: Rc<GateTable>, peer: SocketAddr, now: Time) -> Self {
        Self {
            gate,
            stage: SessionStage::Open,
            attachment: Attachment::Up,
            layered: None,
            peer,
            clocks: Clocks::new(now),
            charged: 0,
            anonymous: None,
            resume: None,
            bound: None,
            actor: None,
            visit: None,
            away: None,
            strays: 0,
            flushed_frames: None,
            blocked: None,
            open_calls: 0,
            routed: 0,
            groups: BTreeMap::new(),
            unread: Bytes::new(),
            chunk: 0,
            charged_chunk: 0,
            read_at: 0,
            partial: Partial::default(),
            had_large_frame: false,
            scanned: 0,
            need: 0,
            input_ended: false,
            frames: 0,
            last_direct_frame: 0,
            pace: Pace::Free,
            rate: None,
            dense: false,
            broke_limit: false,
            is_neighbour_from: 0,
            output: Vec::new(),
            sent: 0,
            shared: Vec::new(),
            shared_bytes: 0,
            cleared: 0,
            samples: SmallVec::new(),
            dirty: false,
            stuck: false,
            ping_bytes: 0,
        }
    }

    #[inline(always)]
    pub fn logged_in(&self) -> Result<ActorId, Refusal> {
        self.bound.ok_or_else(|| Refusal::new(Status::NotLoggedIn, "log in first"))
    }

    #[inline]
    pub fn unsent(&self) -> usize {
        self.output.len() + self.shared_bytes - self.sent
    }

    #[inline(always)]
    pub fn sample(&mut self, read_at: Time, path: Path, count: u32) {
        match self.samples.last_mut() {
            Some(last) if (last.read_at, last.path) == (read_at, path) => last.count += count,
            _ => self.samples.push(Sample { read_at, path, count }),
        }
    }

    pub fn discard_unsent(&mut self) {
        if self.stuck {
            self.transport_mut().into_iter().for_each(Transport::tear);
        }
        (self.output, self.sent, self.cleared, self.shared, self.shared_bytes) = Default::default();
    }
}

impl SessionState {
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        let pins_chunk = !self.unread.is_empty() && self.chunk != OWN_BUFFER;
        let unread = if pins_chunk { CHUNK_BYTES } else { self.unread.len() };
        let waiting = match self.blocked.as_deref() {
            None
            | Some(Blocked::Targets)
            | Some(Blocked::Move(_) | Blocked::Settling | Blocked::Handshake | Blocked::Relay) => 0,
            Some(Blocked::Window(request, _)) => request.bytes,
            Some(Blocked::Login(_)) => self.anonymous.as_ref().map_or(0, |a| a.login_bytes),
        };
        let output = self.output.capacity() + self.shared_bytes;
        let layers = self.layered.as_ref().map_or(0, |layered| layered.buffer_bytes());
        self.partial.capacity() + output + unread + waiting + layers + self.held_bytes()
    }
}
