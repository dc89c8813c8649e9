//! A session as a mailbox: replies and pushes take one path to it, with no sender or window.

use super::budget::UNRECKONED_BYTES;
use super::routing::attempt;
use super::table::{Sample, Session};
use crate::protocol::groups::{GroupMember, Shared};
use crate::protocol::{Caller, Core, GroupKey, Key, Packet, SessionRef, Time, Value};
use crate::wire::{Encode, Header, Outgoing, Refusal};
use crate::{Error, GateLimit, Outcome};

/// Finds the payload in a value whose type only the route knows.
pub type FindPayload = for<'a> fn(&'a Value) -> Result<&'a dyn Encode, &'a Refusal>;
pub type SharedView = for<'a> fn(&'a Shared) -> &'a dyn Encode;

/// A forwarded request, as the gate remembers it.
#[derive(Clone, Copy)]
pub struct ClientCall {
    pub(super) session: Key,
    pub(super) opcode: u16,
    pub(super) rpc: u64,
    pub(super) view: FindPayload,
    pub(super) read_at: Time,
}

type SessionMembership = (GroupKey, Option<(u16, SharedView)>, Caller);

pub enum SessionOrder {
    Push {
        opcode: u16,
        value: Value,
        view: FindPayload,
    },
    Close(Refusal),
    Bound(u64),
    /// Joins, or leaves if there is no way to push.
    Membership(Box<SessionMembership>),
}

impl Core {
    /// At once on this shard, like a reply, so that neither overtakes the other.
    #[inline]
    pub fn order_session(&mut self, session: SessionRef, order: SessionOrder) {
        if session.port == self.port {
            self.on_session_order(session.key, order);
        } else {
            self.post(session.port, Packet::Session { key: session.key, order });
        }
    }

    pub(in crate::protocol) fn on_session_order(&mut self, key: Key, order: SessionOrder) {
        match order {
            SessionOrder::Push { opcode, value, view } => {
                if let Ok(body) = view(&value) {
                    self.push_to_client(key, opcode, body);
                }
            }
            SessionOrder::Close(cause) => self.close_session(key, Some(cause)),
            SessionOrder::Bound(serial) => self.on_bound(key, serial),
            SessionOrder::Membership(change) => {
                let (group, push, caller) = *change;
                let limit = self.config().max_per_actor;
                let Some(session) = self.sessions.open(key) else {
                    return self.reply(caller, Err(Error::SessionClosed));
                };
                match push {
                    None => session.groups.remove(&group),
                    Some(push)
                        if session.groups.len() < limit || session.groups.contains_key(&group) =>
                    {
                        session.groups.insert(group, push)
                    }
                    Some(_) => return self.reply(caller, Err(Error::Overloaded("max_per_actor"))),
                };
                self.announce(
                    group,
                    GroupMember::Session(self.session_ref(key), push),
                    Some(caller),
                );
            }
        }
    }

    /// Tells new members of the sessions' groups.
    pub(in crate::protocol) fn announce_sessions(&mut self) {
        for key in self.sessions.table.keys() {
            for (group, push) in self.sessions.table[key.index].groups.clone() {
                self.announce(group, GroupMember::Session(self.session_ref(key), Some(push)), None);
            }
        }
    }

    pub(in crate::protocol) fn push_to_client(&mut self, key: Key, opcode: u16, body: &dyn Encode) {
        if self.write(key, Outgoing::Push(opcode, body)).is_err() {
            self.counters.dropped_pushes += 1;
        }
    }

    #[inline(always)]
    pub(in crate::protocol) fn answer_client(
        &mut self,
        call: ClientCall,
        retried: bool,
        answer: Result<&Value, &Error>,
    ) {
        // The key's generation keeps this from a stranger who has the slot now.
        let Some(session) = self.sessions.open(call.session) else {
            return self.note("a reply for a closed session");
        };
        session.open_calls -= 1;
        let last = session.open_calls == 0;
        match session.samples.last_mut() {
            Some(sample) if (sample.read_at, sample.retried) == (call.read_at, retried) => {
                sample.count += 1
            }
            _ => session.samples.push(Sample { read_at: call.read_at, retried, count: 1 }),
        }
        let (key, header) = (call.session, Header { opcode: call.opcode, rpc: Some(call.rpc) });
        match answer.map(call.view) {
            Ok(Ok(body)) => {
                if let Err(refusal) = self.write_inline(key, Outgoing::Reply(header, body)) {
                    self.write(key, Outgoing::Error(header, &refusal)).ok();
                }
            }
            Ok(Err(refusal)) => self.write_result(key, header, Err(refusal)),
            Err(error) if error.outcome() == Outcome::Ran => {
                self.write_result(key, header, Err(&error.clone().into()));
            }
            Err(error) => self.write_refusal(key, header, &error.clone().into()),
        }
        if last {
            self.sessions.answered.push(call.session);
            self.close_if_done(call.session);
        }
    }

    #[cold]
    pub(super) fn write_refusal(&mut self, key: Key, header: Header, refusal: &Refusal) {
        self.write_answer(key, header, Err(refusal));
    }

    /// Answers a request in the gate's own name, unless it asked for no answer.
    pub(super) fn write_answer(
        &mut self,
        key: Key,
        header: Header,
        answer: Result<&dyn Encode, &Refusal>,
    ) {
        self.write_own(key, |core| core.write_result(key, header, answer));
    }

    /// Lets the frames that `write` makes leave without a lease, unless an actor's are before them.
    pub(super) fn write_own(&mut self, key: Key, write: impl FnOnce(&mut Self)) {
        let is_clear = |session: &Session| session.unsent() == session.cleared;
        let clears = !self.may_act() && self.sessions.table.get(key).is_some_and(is_clear);
        write(self);
        if let Some(session) = self.sessions.table.get_mut(key).filter(|_| clears) {
            session.cleared = session.unsent();
        }
    }

    #[inline(never)]
    fn write_result(&mut self, key: Key, header: Header, answer: Result<&dyn Encode, &Refusal>) {
        let frame = match answer {
            Ok(body) => Outgoing::Reply(header, body),
            Err(refusal) => Outgoing::Error(header, refusal),
        };
        if header.rpc.is_some()
            && let Err(refusal) = self.write(key, frame)
        {
            self.write(key, Outgoing::Error(header, &refusal)).ok();
        }
    }

    #[inline(never)]
    pub(super) fn write(&mut self, key: Key, frame: Outgoing<'_>) -> Result<(), Refusal> {
        self.write_inline(key, frame)
    }

    #[inline(always)]
    fn write_inline(&mut self, key: Key, frame: Outgoing<'_>) -> Result<(), Refusal> {
        let limit = self.config().max_output_bytes;
        let Some(session) = self.sessions.open(key) else {
            return Err(Error::SessionClosed.into());
        };
        if session.unsent() >= limit {
            self.note("a session closed for not reading");
            let cause = self.refusal(GateLimit::OutputBytes);
            self.close_session(key, Some(cause.clone()));
            return Err(cause);
        }
        self.append(key, frame)
    }

    #[inline(always)]
    pub(super) fn append(&mut self, key: Key, frame: Outgoing<'_>) -> Result<(), Refusal> {
        self.sessions.mark_dirty(key);
        let session = &mut self.sessions.table[key.index];
        self.sessions.spares.lend_to(&mut session.output);
        let start = session.output.len();
        let encoded = attempt(|| session.gate.codec.encode(frame, &mut session.output));
        if session.output.len() < start {
            // An encoder has erased earlier frames, so the stream cannot go on.
            session.discard_unsent();
            self.close_session(key, None);
            return Err(Error::SessionClosed.into());
        }
        encoded.inspect_err(|_| session.output.truncate(start))?;
        if session.resume.is_some() || session.output.len() > session.charged + UNRECKONED_BYTES {
            self.hold_and_account(key, start);
        }
        Ok(())
    }

    #[inline(never)]
    fn hold_and_account(&mut self, key: Key, start: usize) {
        self.hold_frame(key, start);
        self.account(key);
    }

    /// The bytes that wait for the socket.
    #[inline]
    pub fn output(&self, key: Key) -> &[u8] {
        let session = self.sessions.table.get(key).filter(|session| !session.holds_output());
        let Some(session) = session else { return &[] };
        let unsent = &session.output[session.sent..];
        if self.may_act() { unsent } else { &unsent[..session.cleared.min(unsent.len())] }
    }

    /// The socket has just been offered the output, and took `len` bytes.
    pub fn on_output(&mut self, key: Key, len: usize) {
        let session = &mut self.sessions.table[key.index];
        for Sample { read_at, retried, count } in session.samples.drain(..) {
            let path = if retried { &mut self.retry } else { &mut self.forward };
            path.record(self.now.saturating_sub(read_at), count.into());
        }
        if session.unsent() >= self.setup.config.output_pause_bytes {
            session.clocks.frame_at = self.now;
        }
        if len > 0 {
            session.clocks.active_at = self.now;
        }
        if len > 0 || !session.stuck {
            session.clocks.wrote_at = self.now;
        }
        session.sent += len;
        session.cleared = session.cleared.saturating_sub(len);
        session.stuck = session.unsent() > 0;
        if session.unsent() == 0 {
            self.sessions.spares.take_from(&mut session.output);
            session.sent = 0;
        } else if session.sent > session.unsent() {
            session.output.drain(..std::mem::take(&mut session.sent));
        }
        self.take_frames(key);
    }
}
