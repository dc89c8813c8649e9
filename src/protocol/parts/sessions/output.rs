//! A session as a mailbox: replies and pushes take one path to it, with no sender or window.

use super::limits::UNCOUNTED_BYTES;
use super::session::{Path, SessionStage, SessionState};
use super::writes::Unsent;
use super::{Sessions, relay};
use crate::protocol::data::{
    Checked, ClientCall, Fanout, GroupMember, Order, Port, ReplyBody, SessionOrder, SessionRef,
    Value, attempt, guarded, set_group,
};
use crate::protocol::env::Env;
use crate::protocol::link::Rendered;
use crate::protocol::store::Key;
use crate::protocol::transport::Transport;
use crate::wire::{Encode, Header, Outgoing, Refusal};
use crate::{Error, GateLimit, Outcome};

impl Sessions {
    pub fn on_session_order(&mut self, env: &mut Env, at: SessionRef, order: SessionOrder) {
        // Keys begin anew in each process, so that of another's session may be in use here.
        let key = if at.identity == env.members.identity { at.key } else { Key::NONE };
        match order {
            SessionOrder::Push(..) if let Some(away) = self.away(key) => away.pass_on(env, order),
            SessionOrder::Relay(packet) => relay::receive(self, env, at, key, *packet),
            SessionOrder::Visit(step) => self.on_visit(env, key, at, step),
            SessionOrder::Push(opcode, value, view) => {
                if let Ok(body) = view(&value) {
                    self.push_to_client(env, key, opcode, body);
                }
            }
            SessionOrder::Close(cause) => self.close_session(env, key, Some(cause)),
            SessionOrder::Bound(serial) => self.on_bound(env, key, serial),
            SessionOrder::Readdress(peer) => {
                // Once the session is back, it has brought a later address.
                let anchor = self.table.get_mut(key).filter(|session| session.away.is_some());
                anchor.into_iter().for_each(|anchor| anchor.peer = *peer);
            }
            SessionOrder::Confirm(_) if self.open(key).is_some() => {}
            SessionOrder::Confirm(id) => env.send_order(id, Order::SessionClosed(at)),
            SessionOrder::GroupChange(change) => {
                let (group, push, caller) = *change;
                let limit = env.config().max_per_actor;
                let Some(session) = self.open(key) else {
                    return env.reply(caller, Err(Error::SessionClosed));
                };
                if !set_group(&mut session.groups, group, push, limit) {
                    return env.reply(caller, Err(Error::Overloaded("max_per_actor")));
                }
                let member = GroupMember::Session(env.session_ref(key), push);
                env.announce(group, member, Some(caller));
            }
        }
    }

    /// Tells the shards of new members of the sessions' groups.
    pub fn announce_sessions(&mut self, env: &mut Env, newcomers: &[Port]) {
        for key in self.table.keys() {
            for (&group, &push) in &self.table[key.index].groups {
                let member = GroupMember::Session(env.session_ref(key), Some(push));
                env.introduce(group, member, newcomers);
            }
        }
    }

    /// The payload is encoded once for all the members.
    pub fn broadcast(&mut self, env: &mut Env, fanout: &Fanout) {
        let Some(&(_, _, view)) = fanout.sessions.first() else { return };
        let render = |body: &dyn Encode| {
            body.shared().cloned().unwrap_or_else(|| {
                let mut payload = Vec::new();
                body.encode(&mut payload);
                payload.into()
            })
        };
        let Ok(payload) = guarded(|| render(view(&fanout.payload))) else {
            return env.counters.dropped_pushes += fanout.sessions.len() as u64;
        };
        for &(key, opcode, _) in &fanout.sessions {
            if let Some(away) = self.away(key) {
                let value = Value::new(Rendered(payload.clone()));
                away.pass_on(env, SessionOrder::Push(opcode, value, Rendered::view));
            } else {
                self.push_to_client(env, key, opcode, &payload);
            }
        }
    }

    fn push_to_client(&mut self, env: &mut Env, key: Key, opcode: u16, body: &dyn Encode) {
        if self.write(env, key, Outgoing::Push(opcode, body)).is_err() {
            env.counters.dropped_pushes += 1;
        }
    }

    #[inline(always)]
    pub fn answer_client(
        &mut self,
        env: &mut Env,
        call: ClientCall,
        retried: bool,
        answer: Result<&Value, &Error>,
    ) {
        // The key's generation keeps this from a stranger who has the slot now.
        let Some(session) = self.open(call.session) else {
            return env.note("a reply for a closed session");
        };
        session.open_calls -= 1;
        let last = session.open_calls == 0;
        let path = if retried { Path::Retry } else { Path::Forward };
        session.sample(call.read_at, if call.missed { Path::Missing } else { path }, 1);
        let (key, header) = (call.session, Header { opcode: call.opcode, rpc: Some(call.rpc) });
        let is_wanted = call.routed == 0 || super::targets::on_answer(self, env, call, answer);
        match answer.map(call.view) {
            _ if !is_wanted => {}
            Ok(answer) => self.write_reply(env, key, header, answer),
            Err(error) if error.outcome() == Outcome::Ran => {
                self.write_result(env, key, header, Err(&error.clone().into()));
            }
            Err(error) => self.write_refusal(env, key, header, &error.clone().into()),
        }
        if last {
            self.answered.push(call.session);
            self.close_if_done(env, call.session);
        }
    }

    /// Notes replies of the direct path, for the histogram.
    #[inline]
    pub fn count_replies(&mut self, key: Key, count: u32) {
        let session = &mut self.table[key.index];
        if count > 0 && session.stage == SessionStage::Open {
            session.sample(session.read_at, Path::Forward, count);
        }
    }

    /// Writes a handler's reply.
    #[inline(always)]
    pub fn write_reply(&mut self, env: &mut Env, key: Key, header: Header, answer: ReplyBody) {
        let written = match answer {
            Ok(body) => self.write_inline(env, key, move || Outgoing::Reply(header, body)),
            Err(refusal) => self.write(env, key, Outgoing::Error(header, refusal)),
        };
        if let Err(refusal) = written {
            self.write(env, key, Outgoing::Error(header, &refusal)).ok();
        }
    }

    #[cold]
    pub fn write_refusal(&mut self, env: &mut Env, key: Key, header: Header, refusal: &Refusal) {
        self.write_answer(env, key, header, Err(refusal));
    }

    /// Answers a request in the gate's own name, unless it asked for no answer.
    pub fn write_answer(&mut self, env: &mut Env, key: Key, header: Header, answer: ReplyBody) {
        self.write_own(env, key, |this, env| this.write_result(env, key, header, answer));
    }

    /// Lets the frames that `write` makes leave without a lease, unless an actor's are before them.
    pub(super) fn write_own(
        &mut self,
        env: &mut Env,
        key: Key,
        write: impl FnOnce(&mut Self, &mut Env),
    ) {
        let is_clear = |session: &SessionState| session.unsent() == session.cleared;
        let clears = !env.may_act() && self.table.get(key).is_some_and(is_clear);
        write(self, env);
        if let Some(session) = self.table.get_mut(key).filter(|_| clears) {
            session.cleared = session.unsent();
        }
    }

    #[inline(never)]
    fn write_result(&mut self, env: &mut Env, key: Key, header: Header, answer: ReplyBody) {
        if header.rpc.is_some() {
            self.write_reply(env, key, header, answer);
        }
    }

    #[inline(never)]
    pub(super) fn write(&mut self, env: &mut Env, key: Key, frame: Outgoing) -> Checked {
        self.write_inline(env, key, || frame)
    }

    /// `frame` is made where the codec takes it, since a copy of what was just written stalls the processor.
    #[inline(always)]
    fn write_inline<'a>(
        &mut self,
        env: &mut Env,
        key: Key,
        frame: impl Fn() -> Outgoing<'a>,
    ) -> Checked {
        let limit = env.config().max_output_bytes;
        let Some(session) = self.open(key) else {
            return Err(Error::SessionClosed.into());
        };
        if session.unsent() >= limit {
            env.note("a session closed for not reading");
            self.close_at(env, key, GateLimit::OutputBytes);
            return Err(Error::SessionClosed.into());
        }
        let (session, start) = self.encode(env, key, frame)?;
        if session.resume.is_some()
            || session.output.len() + session.shared_bytes > session.charged + UNCOUNTED_BYTES
        {
            self.hold_and_account(env, key, start);
        }
        Ok(())
    }

    /// Appends a frame, and returns where it starts. It is neither held for a resume nor counted.
    #[inline(always)]
    pub(super) fn encode<'a>(
        &mut self,
        env: &mut Env,
        key: Key,
        frame: impl Fn() -> Outgoing<'a>,
    ) -> Result<(&SessionState, usize), Refusal> {
        let session = &mut self.table[key.index];
        if !std::mem::replace(&mut session.dirty, true) {
            self.dirty.push(key);
        }
        self.spares.lend_to(&mut session.output);
        let start = session.output.len();
        let encoded = attempt(
            #[inline(always)]
            || match session.share(env, &frame) {
                true => Ok(()),
                false => session.gate.codec.encode(frame(), &mut session.output),
            },
        );
        if session.output.len() < start {
            // An encoder has erased earlier frames, so the stream cannot go on.
            session.discard_unsent();
            session.transport_mut().into_iter().for_each(Transport::tear);
            self.close_session(env, key, None);
            return Err(Error::SessionClosed.into());
        }
        encoded.inspect_err(|_| session.output.truncate(start))?;
        Ok((&self.table[key.index], start))
    }

    /// Writes the last frame of a connection that the gate ends, and what its layers end with.
    pub(super) fn end_output(&mut self, env: &mut Env, key: Key, cause: Option<Refusal>) {
        match self.layered(key) {
            Some(mut layered) => layered.end_output(env, cause),
            None => cause.into_iter().for_each(|cause| self.write_cause(env, key, &cause)),
        }
    }

    pub(super) fn write_cause(&mut self, env: &mut Env, key: Key, cause: &Refusal) {
        self.write_own(env, key, |this, env| {
            drop(this.encode(env, key, || Outgoing::Close(cause)))
        });
    }

    #[inline(never)]
    fn hold_and_account(&mut self, env: &mut Env, key: Key, start: usize) {
        self.hold_frame(env, key, start);
        self.account(env, key);
    }

    #[inline]
    pub fn output(&self, env: &Env, key: Key) -> Unsent<'_, impl Iterator<Item = &[u8]> + use<'_>> {
        self.table.get(key).map_or(Unsent::Whole(&[]), |session| session.offer(env))
    }

    pub fn output_len(&self, env: &Env, key: Key) -> usize {
        let encrypted = self.table.get(key).and_then(SessionState::transport);
        encrypted.map_or(0, Transport::unsent)
            + match self.output(env, key) {
                Unsent::Whole(bytes) => bytes.len(),
                Unsent::Pieces(pieces) => pieces.map(<[u8]>::len).sum(),
            }
    }

    /// The most that one write should take. A longer one would hold up a light neighbour, but a
    /// session that is far behind, or is ending, needs all that the socket takes.
    #[inline]
    pub fn write_share(&self, env: &Env, key: Key) -> usize {
        let most = env
            .config()
            .output_pause_bytes
            .saturating_mul(2)
            .min(env.config().max_output_bytes / 2);
        match self.table.get(key) {
            Some(session) if session.stage == SessionStage::Open && session.unsent() <= most => {
                self.reads.byte_share(env)
            }
            _ => usize::MAX,
        }
    }

    /// The socket has just been offered the output, and took `len` bytes.
    pub fn on_output(&mut self, env: &mut Env, key: Key, len: usize) {
        self.written += len as u64;
        let session = &mut self.table[key.index];
        session.on_written(env, &mut self.spares, len);
        if session.layered.is_some() {
            relay::entry::on_written(env, key, session);
        }
    }
}
