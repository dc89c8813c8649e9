//! A client's request, from its bytes to its actor's mailbox, and the reply from the handler back to
//! the session's output. The sends and replies of actors share the two ends of this path.

use super::direct::queue_session;
use super::{Core, Durability, is_holding};
use crate::protocol::data::{
    Address, Caller, Checked, ClientCall, ClientRequest, Envelope, FindPayload, Letter, NOBODY,
    Output, Packet, Parcel, SessionOrder, SessionRef, Value, attempt, detour,
};
use crate::protocol::link::Refused;
use crate::protocol::parts::sessions::relay::relayed;
use crate::protocol::parts::sessions::{
    Admission, ClientFrame, Forwarders, GateRequest, GateTable, Input, Route,
};
use crate::protocol::parts::{Limit, QuickRoute, WindowWaiter};
use crate::protocol::store::Key;
use crate::wire::{Header, Refusal};
use crate::{ActorId, Error};
use bytes::Bytes;

impl Core {
    /// Takes the first `len` bytes of the input buffer. Zero means that the client sends no more.
    pub fn on_input(&mut self, key: Key, len: usize) {
        self.sessions.on_input(&self.env, key, len);
        self.take_frames(key);
    }

    /// Does for a relayed session what the driver does for one that has a socket.
    #[inline(never)]
    pub fn serve_relayed(&mut self, key: Key) {
        if !relayed::is_relayed(&self.sessions, key) {
            return;
        }
        let sent = relayed::write(&mut self.sessions, &mut self.env, key);
        self.on_output(key, sent);
        if relayed::is_over(&self.sessions, key) {
            self.drop_session(key);
            self.settle();
            self.check_phase();
        } else if relayed::read(&mut self.sessions, &mut self.env, key) {
            self.take_frames(key);
        }
    }

    /// Its connection has gone. What the client sent before that still reaches its actor.
    pub fn drop_session(&mut self, key: Key) {
        self.unqueue_session(key);
        self.sessions.drop_session(&mut self.env, key);
    }

    pub fn on_handshake_step(&mut self, key: Key, has_run: bool) {
        if let Some(mut session) = self.sessions.layered(key) {
            session.on_handshake_step(&mut self.env, has_run);
        }
        self.settle();
    }

    /// Takes the next frames of each session that had more than one turn allows. Call it once a turn.
    #[inline]
    pub fn continue_sessions(&mut self) {
        for _ in 0..self.sessions.yielded() {
            self.sessions.next_yielded(&self.env).into_iter().for_each(|key| self.take_frames(key));
        }
    }

    /// Routes frames until the input runs out or the session must wait.
    pub fn take_frames(&mut self, key: Key) {
        self.take_frames_by(key, queue_session);
    }

    #[inline(always)]
    fn take_frames_by(&mut self, key: Key, direct: impl FnOnce(&mut Self, Key) -> bool) {
        if self.sessions.has_frames(&mut self.env, key) && !direct(self, key) {
            self.route_frames(key);
        }
        self.sessions.review(&mut self.env, key);
        self.settle();
    }

    /// Sends the frames that wait for the direct path to the actor's mailbox after all.
    pub fn unqueue_session(&mut self, key: Key) {
        if self.sessions.queued(key.index).is_none_or(|queued| queued.0 != key) {
            return;
        }
        self.sessions.unqueue_input(key);
        self.take_frames_by(key, |_, _| false);
    }

    #[inline(never)]
    fn route_frames(&mut self, key: Key) {
        let (gate, mut input) = self.sessions.begin_input(&mut self.env, key);
        self.route_rest(&gate, &mut input, key);
        if input.forwarded > 0 {
            self.note_forwarded(key, input.forwarded);
        }
        self.sessions.end_input(&mut self.env, input);
    }

    #[inline(always)]
    pub(super) fn route_rest(&mut self, gate: &GateTable, input: &mut Input, key: Key) {
        while let Some(frame) = self.sessions.next_frame(&mut self.env, input) {
            self.route_frame(gate, input, key, frame);
        }
    }

    #[inline(always)]
    pub(super) fn route_frame(
        &mut self,
        gate: &GateTable,
        input: &mut Input,
        key: Key,
        frame: ClientFrame,
    ) {
        let route = gate.routes.get(usize::from(frame.header.opcode)).and_then(Option::as_ref);
        input.forwarded += u32::from(matches!(route, Some(Route::Forward(..))));
        let (header, buffer) = (frame.header, input.buffer(&frame));
        let result = if let Some(Route::Forward(decode, view)) = route {
            self.forward(key, frame, buffer, decode, *view)
        } else {
            let request = GateRequest { key, header, payload: buffer.slice(frame.payload) };
            self.answer_at_gate(route, request)
        };
        if let Err(refusal) = result {
            self.refuse_frame(key, header, &refusal);
        }
    }

    #[cold]
    pub(super) fn refuse_frame(&mut self, key: Key, header: Header, refusal: &Refusal) {
        self.env.counters.bad_frames += u64::from(header.rpc.is_none());
        self.sessions.write_refusal(&mut self.env, key, header, refusal);
    }

    /// Answers or counts a client's payload that did not decode, and so reached no handler.
    #[cold]
    pub(super) fn refuse_payload(&mut self, caller: Option<Caller>, refusal: Refusal) {
        match caller {
            Some(to) => self.reply(to, Ok(Value::new(Refused(refusal)))),
            None => self.env.counters.bad_frames += 1,
        }
    }

    #[inline(never)]
    fn answer_at_gate(&mut self, route: Option<&Route>, request: GateRequest) -> Checked {
        let Self { env, sessions, tasks, .. } = self;
        match route {
            Some(Route::Login(start)) => {
                sessions.begin_login(env, request, start, |env, login| tasks.spawn(env, login))
            }
            Some(Route::Target(choose, view)) => {
                super::targets::forward(self, choose, *view, request)
            }
            route => sessions.serve(env, route, request),
        }
    }

    /// The route's decoder goes on with [`Core::forward_message`].
    #[inline(always)]
    fn forward(
        &mut self,
        key: Key,
        frame: ClientFrame,
        buffer: &Bytes,
        decode: &Forwarders,
        view: Option<FindPayload>,
    ) -> Checked {
        let (request, chunk) = self.sessions.request(key, &frame, view)?;
        if self.env.in_cluster() {
            // No handler's answer could say that the payload is bad.
            if view.is_none() && frame.header.rpc.is_some() {
                attempt(|| (decode.check)(buffer.slice(frame.payload.clone())))?;
            }
            (decode.later)(self, &request, buffer, frame.payload)?;
        } else {
            (decode.now)(self, &request, buffer, frame.payload)?;
        }
        chunk.into_iter().for_each(|chunk| self.sessions.charge(key, chunk));
        Ok(())
    }

    /// Compiled for each route, so that the usual request is written straight into its queue.
    #[inline(always)]
    pub fn forward_message<M>(
        &mut self,
        request: &ClientRequest,
        message: M,
        pack: impl Fn(M) -> Parcel,
    ) {
        let (call, port) = (request.call(), self.env.port);
        let caller = self.calls.next_key().filter(|_| call.is_some());
        let caller =
            caller.and_then(|call| Caller::new(port, call, true).by_way_of(request.anchor));
        let is_usual =
            request.header.rpc.is_none() || (caller.is_some() && !self.calls.is_full(&self.env));
        let wrap = |message| Envelope { parcel: pack(message), caller };
        let ClientRequest { id, bytes, .. } = *request;
        let sent =
            if is_usual { self.send_directly(id, bytes, message, wrap) } else { Err(message) };
        match (sent, call) {
            (Ok(()), Some(call)) => drop(self.open_client_call(id, call)),
            (Ok(()), None) => {}
            (Err(message), _) => self.forward_within(Limit::Window, request, pack(message)),
        }
    }

    /// [`Core::send_directly`] for a one-way message, which may be staged.
    #[inline(always)]
    pub fn send_one_way<M>(
        &mut self,
        id: ActorId,
        bytes: usize,
        message: M,
        pack: impl Fn(M) -> Parcel,
    ) -> Result<(), M> {
        if self.env.current == self.env.holder {
            return Err(message);
        }
        let wrap = |message| Envelope { parcel: pack(message), caller: None };
        self.send_quickly(
            id,
            bytes,
            message,
            wrap,
            #[inline(always)]
            |core, limit, message| core.stage(id, limit, message, &pack),
        )
    }

    /// Sends a small message that needs no marker, within the window, to a known address. Any other
    /// is handed back. `wrap` runs last, straight into the queue.
    #[inline(always)]
    pub fn send_directly<M>(
        &mut self,
        id: ActorId,
        bytes: usize,
        message: M,
        wrap: impl FnOnce(M) -> Envelope,
    ) -> Result<(), M> {
        self.send_quickly(id, bytes, message, wrap, |_, _, message| Err(message))
    }

    #[inline(always)]
    fn send_quickly<M>(
        &mut self,
        id: ActorId,
        bytes: usize,
        mut message: M,
        wrap: impl FnOnce(M) -> Envelope,
        stage: impl FnOnce(&mut Self, u8, M) -> Result<(), M>,
    ) -> Result<(), M> {
        let mut actor = match self.router.admit(id, bytes) {
            QuickRoute::Local(limit) => {
                match stage(self, limit, message) {
                    Ok(()) => return Ok(()),
                    Err(unstaged) => message = unstaged,
                }
                if self.unstage_for(id) && self.router.has_sender(id) {
                    return Err(message);
                }
                let Some(slot) = self.actors.find(id) else { return Err(message) };
                let mut actor = self.actors.open(slot);
                if !actor.count_local(limit) {
                    return Err(message);
                }
                actor
            }
            QuickRoute::Known(sender, Address { port, key }) if port == self.env.port => {
                let Some(actor) = self.actors.at(key) else { return Err(message) };
                sender.count_one();
                actor
            }
            QuickRoute::Known(sender, Address { port, key }) => {
                sender.count_one();
                let source = self.env.current;
                let letter = move || Letter { envelope: wrap(message), source };
                self.env.post_with::<true>(port, || Packet::Data(id, key, letter()));
                return Ok(());
            }
            QuickRoute::Other => return Err(message),
        };
        actor.accept(&mut self.env, || wrap(message));
        Ok(())
    }

    #[inline(always)]
    pub(super) fn open_client_call(&mut self, id: ActorId, call: ClientCall) -> Caller {
        self.sessions.count_call(call.session);
        self.calls.open_for_client(&self.env, id, call)
    }

    /// The way of any request that [`Core::send_directly`] has handed back.
    #[inline(never)]
    pub(super) fn forward_within(&mut self, limit: Limit, request: &ClientRequest, parcel: Parcel) {
        let ClientRequest { session, id, header, bytes, .. } = *request;
        let is_full = header.rpc.is_some()
            && ((limit != Limit::None && self.calls.is_full(&self.env))
                || (request.anchor.is_some() && !self.calls.can_detour(&self.env)));
        let refused = Err(Error::Overloaded("max_calls"));
        match if is_full { refused } else { self.reserve(id, bytes, limit) } {
            Ok(room) => {
                let open = |call| self.open_client_call(id, call).by_way_of(request.anchor);
                let caller = request.call().and_then(open);
                self.dispatch(NOBODY, id, room, Envelope { parcel, caller });
                if caller.is_none() {
                    self.sessions.write_answer(&mut self.env, session, header, Ok(&()));
                }
            }
            Err(Error::Overloaded("window")) => {
                self.sessions.block(*request, parcel);
                self.router.wait_for_room(&mut self.env, id, WindowWaiter::Session(session));
            }
            Err(error) if header.rpc.is_some() => {
                self.sessions.write_refusal(&mut self.env, session, header, &error.into())
            }
            Err(error) => self.env.fail(id, Envelope { parcel, caller: None }, error),
        }
    }

    /// Takes a handler's reply, and writes it straight to its place where it can.
    #[inline(always)]
    pub(super) fn reply_with<R: Send + 'static>(&mut self, to: Caller, value: R) {
        let (call, retried, client) = (to.call, to.retried.into(), to.client.into());
        if self.env.current == self.env.holder || (client && detour(call).is_some()) {
            self.reply(to, Ok(Value::new(value)));
        } else if to.port != self.env.port {
            let reply = || Packet::Reply { call, retried, client, answer: Ok(Value::new(value)) };
            self.env.post_with::<false>(to.port, reply);
        } else if client {
            self.end_client_call(call, retried, Value::new(value));
        } else {
            match self.calls.answer_task(call, value) {
                Ok(None) => {}
                Ok(Some(task)) => self.tasks.wake(&mut self.env, task.index),
                Err(value) => self.reply(to, Ok(Value::new(value))),
            }
        }
    }

    #[inline(never)]
    pub(super) fn end_client_call(&mut self, key: Key, retried: bool, value: Value) {
        let Some(client) = self.calls.end_for_client(key) else {
            return self.end_call(key, retried, Ok(value));
        };
        self.sessions.answer_client(&mut self.env, client, retried, Ok(&value));
        self.settle();
    }

    /// A push goes at once on this shard, like a reply, so that neither overtakes the other.
    #[inline]
    pub fn order_session(&mut self, session: SessionRef, order: SessionOrder) {
        if is_holding(self) {
            return Durability(self).hold_own(Output::Session(session, order));
        }
        let is_output = matches!(order, SessionOrder::Push(..) | SessionOrder::Close(_));
        let shortcut = (is_output && session.port != self.env.port).then(|| self.shortcut(session));
        let session = shortcut.flatten().unwrap_or(session);
        if session.port == self.env.port {
            self.sessions.on_session_order(&mut self.env, session, order);
        } else {
            self.env.post(session.port, Packet::Session(session, order));
        }
        self.settle();
    }

    /// The socket has just been offered the output, and took `len` bytes.
    pub fn on_output(&mut self, key: Key, len: usize) {
        self.sessions.on_output(&mut self.env, key, len);
        self.take_frames(key);
    }

    pub fn decide_login(&mut self, key: Key, verdict: Result<Admission, Refusal>) {
        // Each login sends the actor a few orders, so logins must stop when it stops taking them.
        let room = |login: Admission| Ok(self.router.check_backlog(login.id).map(|()| login)?);
        self.sessions.decide_login(&mut self.env, key, verdict.and_then(room));
        self.settle();
    }
}
