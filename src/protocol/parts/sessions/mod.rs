//! Clients' sessions: bytes in, frames out, and the other way round. The driver owns the sockets.

mod anchors;
mod buffers;
mod closing;
mod deadlines;

mod handover;
mod held;
mod input;
mod layered;
mod limits;
mod login;
mod orphans;
mod output;
mod partial;
mod reads;
pub mod relay;
mod resume;
mod routes;
mod session;
pub mod targets;
mod visits;
mod writes;

pub use handover::Handover;
pub use input::{ClientFrame, Input};
pub use layered::LayeredSession;
pub use limits::Peer;
pub use login::{Admission, ClientInfo};
pub use resume::ResumeRoute;
pub use routes::{DirectRun, Forwarders, GateRequest, GateTable, Route, ServeFrames, Served};
pub use session::SessionStage;
pub use writes::Unsent;

use crate::protocol::data::{Address, TokenDigest};
use crate::protocol::env::{Env, NO_LEASE};
use crate::protocol::store::{Key, Slots};
use crate::{ActorId, Tables};
use buffers::{CHUNK_BYTES, Spares};
use handover::NewConnection;
use layered::Layered;
use limits::Pace;
use orphans::Orphan;

use reads::Reads;

use session::{Attachment, SessionState};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

#[derive(Default)]
pub struct Sessions {
    table: Slots<SessionState>,
    /// Sessions that the driver should look at.
    dirty: Vec<Key>,
    /// Sessions whose last open call has ended in this turn. Some may have closed since.
    answered: Vec<Key>,

    reads: Reads,
    spares: Spares,
    yielded: VecDeque<Key>,
    /// Those whose sockets the driver must carry to another shard.
    leaving: Vec<Key>,
    /// The tokens that were made here, with their sessions' anchors.
    tokens: BTreeMap<TokenDigest, Address>,
    /// In a cluster, the last session here to log in under each id, with its serial.
    logins: BTreeMap<ActorId, (Key, u64)>,
    visiting_logins: BTreeMap<ActorId, (Key, u64)>,
    /// By an actor's slot, the visitor that has come for it.
    companions: Vec<Option<Key>>,
    visitors: usize,
    orphans: BTreeMap<ActorId, Orphan>,

    anonymous: usize,
    detached: usize,
    /// Bytes, by all sessions so far.
    written: u64,
    /// In the buffers of all sessions, and of the anonymous ones.
    bytes: usize,
    anonymous_bytes: usize,
}

impl Sessions {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// A visitor counts at its anchor.
    fn anchored(&self) -> usize {
        self.len() - self.visitors
    }

    /// Falls as the requests that have been read are answered and the sessions end.
    pub fn work_left(&self) -> usize {
        let sessions = self.table.keys().into_iter().map(|key| &self.table[key.index]);
        sessions.map(|session| 1 + session.open_calls as usize + session.unread.len()).sum()
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// The session, unless it is closing or gone.
    #[inline(always)]
    fn open(&mut self, key: Key) -> Option<&mut SessionState> {
        self.table.get_mut(key).filter(|session| session.stage == SessionStage::Open)
    }

    #[inline]
    pub fn layered(&mut self, key: Key) -> Option<LayeredSession<'_>> {
        self.table.get(key)?.layered.is_some().then_some(LayeredSession { sessions: self, key })
    }

    #[inline(always)]
    fn mark_dirty(&mut self, key: Key) {
        if !std::mem::replace(&mut self.table[key.index].dirty, true) {
            self.dirty.push(key);
        }
    }

    /// Fills in the tables that are this part's.
    pub fn count(&self, tables: &mut Tables) {
        (tables.sessions, tables.buffer_bytes) = (self.anchored() as u64, self.bytes as u64);
        tables.anonymous_sessions = self.anonymous as u64;
        tables.detached_sessions = self.detached as u64;
        tables.bindings += self.logins.len() as u64;
    }

    pub fn open_session(&mut self, env: &mut Env, gate: Rc<GateTable>, peer: Peer) -> Key {
        env.counters.sessions += 1;
        let layered = (!gate.layers.are_none()).then(|| Layered::new(&gate.layers, env.now));
        self.insert_session(env, gate, NewConnection { peer, layered, output: Vec::new() })
    }

    fn insert_session(&mut self, env: &mut Env, gate: Rc<GateTable>, new: NewConnection) -> Key {
        let NewConnection { peer, layered, output } = new;
        let session = SessionState::new(gate, peer.address, env.now);
        let key = self.table.insert(SessionState { layered, output, ..session });
        self.admit_session(env, key, peer.order);
        if env.refuses_calls {
            self.close_session(env, key, Some(NO_LEASE.into()));
        }
        self.close_if_done(env, key);
        key
    }

    /// Swaps the list of sessions that need the driver for the empty `into`.
    #[inline]
    pub fn take_dirty_sessions(&mut self, into: &mut Vec<Key>) {
        self.answered.clear();
        std::mem::swap(&mut self.dirty, into);
        into.retain(|&key| {
            self.table.get_mut(key).is_some_and(|session| {
                session.dirty = false;
                // One write serves a whole read, however many turns its frames take.
                let unfinished = session.pace == Pace::Yielded && session.unsent() < CHUNK_BYTES;
                matches!(session.attachment, Attachment::Up | Attachment::Cut) && !unfinished
            })
        });
    }

    /// A session that waits for nothing more, so that its output need not wait for the turn's end.
    #[inline]
    pub fn take_answered_session(&mut self) -> Option<Key> {
        let Sessions { table, answered, dirty, .. } = self;
        while let Some(key) = answered.pop() {
            let Some(session) = table.get_mut(key) else { continue };
            if session.attachment == Attachment::Up
                && session.pace == Pace::Free
                && session.unsent() > 0
            {
                session.dirty &= dirty.pop_if(|last| *last == key).is_none();
                return Some(key);
            }
        }
        None
    }

    #[inline(always)]
    pub fn has_handovers(&self) -> bool {
        !self.leaving.is_empty()
    }

    /// Whether any session needs another turn of the driver.
    #[inline]
    pub fn sessions_need_turn(&self) -> bool {
        !self.dirty.is_empty() || !self.yielded.is_empty() || !self.leaving.is_empty()
    }

    #[inline]
    pub fn session_stage(&self, key: Key) -> SessionStage {
        let connected = self.table.get(key).filter(|session| session.attachment == Attachment::Up);
        connected.map_or(SessionStage::Closed, |session| session.stage)
    }
}
