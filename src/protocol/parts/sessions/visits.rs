//! A session whose requests keep crossing a core moves to its actor's shard, as a **visitor**.
//!
//! Its address never changes. The shard that this names stays its **anchor**, which keeps its login and
//! groups and passes on all that comes for it. Replies take that way too, so that they keep their
//! order with pushes. Only the actor that it has come for, its **companion**, writes to it directly.
//!
//! 1. With no call open, it flushes its frames. Otherwise its next ones could overtake them.
//! 2. If it is a visitor already, its anchor begins to hold its orders: `Leaving`, `Released`.
//! 3. The driver carries its socket and its buffers over (`handover.rs`).
//! 4. It tells its anchor, which sends what it has held: `Arrived`, `Settled`. All that the companion
//!    has sent by way of the anchor before `Arrived` is in the output by then.

use super::Sessions;
use super::anchors::Away;
use super::handover::{HandedOver, Handover, MovingSession, NewConnection, Traffic};
use super::limits::{Pace, Peer};
use super::routes::GateTable;
use super::session::{Attachment, Blocked, SessionStage, SessionState};
use crate::Error;
use crate::protocol::data::{Address, AfterFlush, Packet, Port, SessionOrder, SessionRef, Visit};
use crate::protocol::env::{Env, Event, LOST_LEASE, NO_LEASE, Phase};
use crate::protocol::store::{Key, by_slot};
use std::rc::Rc;

pub(super) struct Visitor {
    pub anchor: SessionRef,
    /// Taken away if that actor writes to the session before it has settled.
    pub companion: Option<Key>,
    pub is_settled: bool,
}

impl Visitor {
    #[inline]
    pub fn is_beside(&self, actor: Key) -> bool {
        self.is_settled && self.companion == Some(actor)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Move {
    pub shard: usize,
    /// The actor's key there.
    pub actor: Option<Key>,
    pub is_released: bool,
}

impl SessionState {
    pub fn address(&self, env: &Env, key: Key) -> SessionRef {
        self.visit.as_ref().map_or_else(|| env.session_ref(key), |visit| visit.anchor)
    }

    pub fn is_moving(&self) -> bool {
        matches!(self.blocked.as_deref(), Some(Blocked::Move(_)))
    }

    fn is_quiet(&self, env: &Env) -> bool {
        (self.stage, self.attachment, self.pace) == (SessionStage::Open, Attachment::Up, Pace::Free)
            && (self.open_calls == 0
                && self.blocked.is_none()
                && self.anonymous.is_none()
                && self.relay().is_none())
            && !(self.has_input() || self.input_ended || self.stuck)
            && (env.phase() == Phase::Running && env.may_run())
    }
}

pub(super) fn tell(env: &mut Env, to: SessionRef, step: Visit) {
    env.post(to.port, Packet::Session(to, SessionOrder::Visit(step)));
}

impl Sessions {
    /// If the session is a visitor.
    #[inline(always)]
    pub fn anchor(&self, key: Key) -> Option<Port> {
        Some(self.table.get(key)?.visit.as_ref()?.anchor.port)
    }

    /// `count` requests have gone to the actor, whose address is `at` if that is known.
    #[inline]
    pub fn note_forwarded(&mut self, env: &mut Env, key: Key, count: u32, at: Option<Address>) {
        let (session, Some(at)) = (&mut self.table[key.index], at) else { return };
        let crossed = match &session.visit {
            None => at.port != env.port && at.port.member() == env.port.member(),
            Some(visit) => at.port != env.port || !visit.is_beside(at.key),
        };
        env.counters.crossings += if crossed { count.into() } else { 0 };
        session.strays = if crossed { session.strays.saturating_add(count) } else { 0 };
    }

    #[cold]
    pub(super) fn flush_for_move(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        if let Some(id) = session.bound.filter(|_| session.is_quiet(env))
            && session.flushed_frames.is_none()
        {
            (session.strays, session.flushed_frames) = (0, Some(session.frames));
            env.emit(Event::FlushSession(id, AfterFlush::Move(key)));
        }
    }

    /// The flush has found the actor `at` that address. The session has gone on meanwhile, so that no
    /// slow actor holds it up.
    pub fn begin_move(&mut self, env: &mut Env, key: Key, at: Option<Address>) {
        let Some(session) = self.table.get_mut(key) else { return };
        let is_flushed = session.flushed_frames.take() == Some(session.frames);
        let Some(at) = at.filter(|_| is_flushed && session.is_quiet(env)) else { return };
        // For an actor on another node, the anchor is the best place.
        let (anchor, is_local) = (session.address(env, key), at.port.member() == env.port.member());
        let shard = if is_local { at.port } else { anchor.port }.shard();
        let is_released = session.visit.is_none();
        if is_released && shard == env.port.shard() {
            return;
        }
        let actor = is_local.then_some(at.key);
        session.blocked = Some(Box::new(Blocked::Move(Move { shard, actor, is_released })));
        if is_released {
            self.leaving.push(key);
        } else {
            env.note("a visitor about to move on");
            tell(env, anchor, Visit::Leaving);
        }
    }

    /// For a session whose connection is gone or replaced.
    pub(super) fn cancel_move(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        if session.is_moving() {
            env.note("a session that lost its connection while moving");
            session.blocked = None;
            self.settle_in(env, key);
        }
    }

    /// Does nothing unless the session is a visitor.
    pub(super) fn settle_in(&mut self, env: &mut Env, key: Key) {
        let session = &mut self.table[key.index];
        let Some(visit) = &mut session.visit else { return };
        visit.is_settled = false;
        let Visitor { anchor, companion, .. } = **visit;
        (session.actor, session.blocked) = (None, Some(Box::new(Blocked::Settling)));
        tell(env, anchor, Visit::Arrived(Address { port: env.port, key }));
        // An actor has one visitor. Its earlier one has been replaced by a login, and is about to close.
        let earlier =
            companion.and_then(|actor| by_slot(&mut self.companions, actor.index).replace(key));
        if let Some(earlier) =
            earlier.filter(|&earlier| earlier != key).and_then(|key| self.table.get_mut(key))
        {
            earlier.actor = None;
            earlier.visit.iter_mut().for_each(|visit| visit.companion = None);
        }
    }

    pub(super) fn on_visit(&mut self, env: &mut Env, key: Key, to: SessionRef, step: Visit) {
        let blocked = self.open(key).and_then(|session| session.blocked.as_deref_mut());
        match (step, blocked) {
            (Visit::Released, Some(Blocked::Move(open_move))) => {
                open_move.is_released = true;
                self.leaving.push(key);
            }
            (Visit::Settled, Some(Blocked::Settling)) => {
                let session = &mut self.table[key.index];
                session.blocked = None;
                session.visit.iter_mut().for_each(|visit| visit.is_settled = true);
                self.resume_input(env, key);
            }
            (Visit::Released | Visit::Settled, _) => {}
            (Visit::Leaving, _) => self.away(key).into_iter().for_each(|away| away.release(env)),
            (Visit::Arrived(at), _) => {
                self.on_arrived(env, key, SessionRef { port: at.port, key: at.key, ..to })
            }
            (Visit::Ended, _) => self.end_anchor(env, key),
        }
    }

    /// The visitor that `actor` may write to directly, if that is the one which is meant.
    #[inline]
    pub fn shortcut(
        &mut self,
        actor: Key,
        is_meant: impl FnOnce(Key, SessionRef) -> bool,
    ) -> Option<Key> {
        let key = (*self.companions.get(actor.index as usize)?)?;
        let visit = self
            .table
            .get_mut(key)?
            .visit
            .as_mut()
            .filter(|visit| visit.companion == Some(actor))?;
        if !is_meant(key, visit.anchor) {
            return None;
        }
        // Otherwise this goes by way of the anchor, and may come back behind `Settled`.
        visit.companion.take_if(|_| !visit.is_settled).is_none().then_some(key)
    }

    pub fn end_visit(&mut self, env: &mut Env, anchor: SessionRef) {
        tell(env, anchor, Visit::Ended);
    }

    /// The session has left the table.
    pub(super) fn forget_visitor(&mut self, key: Key, session: &SessionState) {
        if let Some(id) = session.bound.filter(|_| session.visit.is_some()) {
            self.visitors -= 1;
            if self.visiting_logins.get(&id).is_some_and(|login| login.0 == key) {
                self.visiting_logins.remove(&id);
            }
        }
    }
}

/// At the anchor.
impl Sessions {
    #[inline(always)]
    pub(super) fn away(&mut self, key: Key) -> Option<&mut Away> {
        self.table.get_mut(key)?.away.as_deref_mut()
    }

    fn on_arrived(&mut self, env: &mut Env, key: Key, visitor: SessionRef) {
        match self.away(key).map(|away| away.on_arrived(env, visitor)) {
            Some(claims) => self.leaving.extend(claims),
            None => {
                let cause =
                    if env.phase() == Phase::Running { NO_LEASE } else { Error::ShuttingDown };
                env.post(visitor.port, Packet::Session(visitor, SessionOrder::Close(cause.into())));
            }
        }
    }

    /// The session is whole again or has ended, and takes what was held for it.
    fn take_held(&mut self, env: &mut Env, key: Key, away: Away) {
        self.leaving.extend(away.claims);
        for order in away.held {
            self.on_session_order(env, env.session_ref(key), order);
        }
    }

    fn end_anchor(&mut self, env: &mut Env, key: Key) {
        if let Some(away) = self.table.get_mut(key).and_then(|session| session.away.take()) {
            self.close_session(env, key, None);
            self.take_held(env, key, *away);
            self.remove_session(env, key);
        }
    }

    pub(super) fn end_anchors(&mut self, env: &mut Env) {
        self.table.keys().into_iter().for_each(|key| self.end_anchor(env, key));
    }
}

/// Between two shards.
impl Sessions {
    /// The next session whose socket must go to another shard, or to this one. Give it to
    /// [`Sessions::take_over`] there.
    #[inline]
    pub fn next_handover(&mut self, env: &mut Env) -> Option<(Key, Rc<GateTable>, Handover)> {
        while let Some(key) = self.leaving.pop() {
            let Some(session) = self.table.get(key) else { continue };
            let gate = session.gate.clone();
            if session.stage == SessionStage::Leaving {
                return Some((key, gate, self.take_claim(env, key)));
            } else if let Some(&Blocked::Move(to @ Move { is_released: true, .. })) =
                session.blocked.as_deref()
            {
                return Some((key, gate, self.take_session(env, key, to)));
            }
        }
        None
    }

    fn take_claim(&mut self, env: &mut Env, key: Key) -> Handover {
        let anonymous = self.end_anonymity(key).expect("only an anonymous session leaves");
        let (claim, session) =
            (anonymous.claim.expect("it leaves for its claim"), &mut self.table[key.index]);
        let connection = NewConnection {
            peer: Peer { address: session.peer, order: anonymous.order },
            layered: session.layered.take(),
            output: session.output[session.sent..].to_vec(),
        };
        let pipelined = [&session.partial[..], &session.unread].concat();
        self.remove_session(env, key);
        Handover {
            shard: claim.next_shard,
            contents: HandedOver::Claim(claim, connection, pipelined),
        }
    }

    #[inline(never)]
    fn take_session(&mut self, env: &mut Env, key: Key, to: Move) -> Handover {
        env.counters.session_moves += 1;
        self.clear_session_alarm(env, key);
        let session = &mut self.table[key.index];

        let id = session.bound.expect("it follows its actor");
        let logins = if session.visit.is_some() { &self.visiting_logins } else { &self.logins };
        let moving = MovingSession {
            anchor: session.address(env, key),
            id,
            serial: logins.get(&id).filter(|login| login.0 == key).map(|login| login.1),
            actor: to.actor,
            peer: session.peer,
            traffic: Traffic::take(session, env.now),
        };
        if session.visit.is_some() {
            self.remove_session(env, key);
        } else {
            (session.attachment, session.away) = (Attachment::Away, Some(Box::default()));
            self.account(env, key);
        }
        Handover { shard: to.shard, contents: HandedOver::Session(Box::new(moving)) }
    }

    /// Gives the socket's session from now on.
    ///
    /// If that session still has a socket, the driver must offer it the bytes that come with the
    /// key, and close it at once without telling the protocol.
    pub fn take_over(
        &mut self,
        env: &mut Env,
        gate: Rc<GateTable>,
        handover: Handover,
    ) -> (Key, Vec<u8>) {
        match handover.contents {
            HandedOver::Claim(claim, connection, pipelined) => {
                self.resume_session(env, gate, claim, connection, pipelined)
            }
            HandedOver::Session(moving) => (self.install(env, gate, *moving), Vec::new()),
        }
    }

    fn install(&mut self, env: &mut Env, gate: Rc<GateTable>, moving: MovingSession) -> Key {
        let MovingSession { anchor, id, serial, actor, peer, traffic } = moving;
        let is_back = anchor == env.session_ref(anchor.key) && self.away(anchor.key).is_some();
        let key = if is_back {
            anchor.key
        } else {
            self.table.insert(SessionState::new(gate, peer, env.now))
        };
        let session = &mut self.table[key.index];
        (session.bound, session.peer) = (Some(id), peer);
        traffic.give_to(session, env.now);
        if let Some(away) = session.away.take() {
            env.note("a session back at its anchor");
            self.take_held(env, key, *away);
        } else {
            env.note("a session that followed its actor");
            session.visit = Some(Box::new(Visitor { anchor, companion: actor, is_settled: false }));
            self.visitors += 1;
            let is_later =
                |serial: &u64| self.visiting_logins.get(&id).is_none_or(|login| login.1 < *serial);
            if let Some(serial) = serial.filter(is_later) {
                self.visiting_logins.insert(id, (key, serial));
            }
            self.close_if_missed(env, key, anchor);
            if self.open(key).is_some() {
                self.settle_in(env, key);
            }
        }
        // This shard may know of a new actor that has not heard of the session.
        self.session_reminder(env, id)
            .into_iter()
            .for_each(|order| env.emit(Event::Send(id, order.envelope(None))));
        self.set_session_alarm(env, key);
        self.resume_input(env, key);
        key
    }

    /// All sessions may have been closed while this one was between two shards.
    fn close_if_missed(&mut self, env: &mut Env, key: Key, anchor: SessionRef) {
        let is_stale = anchor.identity != env.members.identity;
        let cause = match env.phase() >= Phase::Settle {
            true => Error::ShuttingDown,
            false if is_stale => LOST_LEASE,
            false if env.refuses_calls => NO_LEASE,
            false => return,
        };
        let session = &mut self.table[key.index];
        // What was made under a lease that has ended must not leave, and nothing may follow the gap.
        let has_gap = (is_stale || !env.may_act()) && session.unsent() > session.cleared;
        if has_gap {
            session.discard_unsent();
        }
        self.close_session(env, key, (!has_gap).then(|| cause.into()));
    }
}
