//! What stays of a session whose socket is visiting another shard. See `visits.rs`.

use super::visits::tell;
use crate::Error;
use crate::protocol::data::{Packet, SessionOrder, SessionRef, Visit};
use crate::protocol::env::Env;
use crate::protocol::store::Key;

/// An anchor cannot pause those who push. So past these numbers, for one session and for all that visit
/// one shard, it closes the session of the next push that would have to wait.
const MAX_WAITING: u32 = 1 << 16;
const MAX_WAITING_IN_ALL: usize = 1 << 22;

#[derive(Default)]
pub(super) struct Away {
    /// `None` while it is between two shards.
    pub visitor: Option<SessionRef>,
    /// The orders and the resuming connections that wait for its arrival.
    pub held: Vec<SessionOrder>,
    pub claims: Vec<Key>,
    /// Orders since its link last had room.
    waiting: u32,
    has_overflowed: bool,
}

impl Away {
    /// For a push or a close.
    pub fn pass_on(&mut self, env: &mut Env, mut order: SessionOrder) {
        let has_room = self.visitor.is_some_and(|to| env.congested() & to.port.bit() == 0);
        self.waiting = if has_room { 0 } else { self.waiting + u32::from(!self.has_overflowed) };
        let queued = self.visitor.map_or(0, |to| env.outbox(to.port.shard()).len());
        if self.has_overflowed || self.waiting > MAX_WAITING || queued > MAX_WAITING_IN_ALL {
            env.counters.dropped_pushes += u64::from(matches!(order, SessionOrder::Push(..)));
            if std::mem::replace(&mut self.has_overflowed, true) {
                return;
            }
            order = SessionOrder::Close(Error::Overloaded("link_backlog").into());
        }
        match self.visitor {
            Some(to) => env.post(to.port, Packet::Session(to, order)),
            None => self.held.push(order),
        }
    }

    pub fn release(&mut self, env: &mut Env) {
        self.visitor.take().into_iter().for_each(|visitor| tell(env, visitor, Visit::Released));
    }

    /// Gives the claims that may go on.
    pub fn on_arrived(&mut self, env: &mut Env, visitor: SessionRef) -> Vec<Key> {
        self.visitor = Some(visitor);
        for order in std::mem::take(&mut self.held) {
            env.post(visitor.port, Packet::Session(visitor, order));
        }
        tell(env, visitor, Visit::Settled);
        std::mem::take(&mut self.claims)
    }
}
