//! From a frame to its answer, or to the sender of the session's actor.

use super::login::StartLogin;
use super::resume::{MakeToken, ResumeRoute};
use super::table::Blocked;
use super::{ClientCall, FindPayload};
use crate::protocol::calls::Waiter;
use crate::protocol::delivery::Reservation;
use crate::protocol::{
    Awaits, Caller, Core, Envelope, Key, Limit, Parcel, Time, Value, WindowWaiter, guarded,
};
use crate::wire::{Codec, Header, Refusal, Status};
use crate::{ActorId, Error};
use bytes::Bytes;
use std::ops::Range;
use std::sync::Arc;

/// A codec and its routes, indexed by opcode.
#[derive(Clone)]
pub struct Gate {
    pub codec: Arc<dyn Codec>,
    pub routes: Vec<Option<Route>>,
    /// Without one, no session is held to the limits for those that have not logged in.
    pub has_login: bool,
}

#[derive(Clone)]
pub enum Route {
    Answer(Arc<dyn Fn(Bytes) -> Result<Value, Refusal> + Send + Sync>, FindPayload),
    Login(StartLogin),
    /// Without a view for the reply, the message goes one-way.
    Forward(Forwarders, Option<FindPayload>),
    Resumable(MakeToken, FindPayload),
    Resume(ResumeRoute),
}

/// Slices the payload out of its buffer, makes a message of it and calls [`Core::forward_message`].
type Forwarder = fn(&mut Core, &ClientRequest, &Bytes, Range<usize>) -> Result<(), Refusal>;

#[derive(Clone, Copy)]
pub struct Forwarders {
    pub now: Forwarder,
    /// Leaves the payload as it is until it reaches its actor, so that it can cross nodes.
    pub later: Forwarder,
    pub check: fn(Bytes) -> Result<(), Refusal>,
}

pub(super) struct Frame<'a> {
    pub header: Header,
    pub buffer: &'a Bytes,
    pub payload: Range<usize>,
    /// The size of the buffer that the payload keeps alive, and its serial if it is a chunk.
    pub pinned: usize,
    pub chunk: Option<u64>,
}

/// A frame for the session's actor.
#[derive(Clone, Copy)]
pub struct ClientRequest {
    session: Key,
    id: ActorId,
    header: Header,
    view: Option<FindPayload>,
    read_at: Time,
    /// What it counts against the window.
    pub(super) bytes: usize,
}

impl ClientRequest {
    #[inline(always)]
    fn call(&self) -> Option<ClientCall> {
        let Self { session, header: Header { opcode, rpc }, view, read_at, .. } = *self;
        Some(ClientCall { session, opcode, rpc: rpc?, view: view?, read_at })
    }
}

/// Runs a decoder or an answer of the user's.
#[inline(always)]
pub fn attempt<T>(code: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    guarded(code).unwrap_or_else(|message| Err(Error::HandlerFailed(message).into()))
}

impl Core {
    #[inline(always)]
    pub(super) fn route(&mut self, key: Key, gate: &Gate, frame: Frame) {
        let Header { opcode, rpc } = frame.header;
        let result = match gate.routes.get(usize::from(opcode)).and_then(Option::as_ref) {
            Some(Route::Forward(decode, view)) => self.forward(key, frame, decode, *view),
            route => {
                let payload = frame.buffer.slice(frame.payload);
                self.answer_at_gate(key, route, Header { opcode, rpc }, payload)
            }
        };
        if let Err(refusal) = result {
            self.counters.bad_frames += u64::from(rpc.is_none());
            self.write_refusal(key, Header { opcode, rpc }, &refusal);
        }
    }

    #[inline(never)]
    fn answer_at_gate(
        &mut self,
        key: Key,
        route: Option<&Route>,
        header: Header,
        payload: Bytes,
    ) -> Result<(), Refusal> {
        match route {
            Some(Route::Answer(answer, view)) => attempt(|| answer(payload))
                .map(|value| self.write_answer(key, header, view(&value))),
            Some(Route::Login(start)) => {
                if let Some(anonymous) = &mut self.sessions.table[key.index].anonymous {
                    anonymous.login_bytes = payload.len();
                }
                self.begin_login(key, header, payload, start)
            }
            Some(&Route::Resumable(make, view)) => {
                self.make_resumable(key, header, payload, (make, view))
            }
            Some(&Route::Resume(route)) => self.begin_resume(key, header, payload, route),
            _ => Err(Refusal::new(Status::UnknownOpcode, "no route has this opcode")),
        }
    }

    #[inline(always)]
    fn forward(
        &mut self,
        key: Key,
        frame: Frame,
        decode: &Forwarders,
        view: Option<FindPayload>,
    ) -> Result<(), Refusal> {
        let session = &mut self.sessions.table[key.index];
        let Some(id) = session.bound else {
            return Err(Refusal::new(Status::NotLoggedIn, "log in first"));
        };
        // A small slice pins its whole chunk, so the first one from each chunk pays for it.
        let paid = frame.chunk == Some(session.charged_chunk);
        let bytes = if paid { frame.payload.len() } else { frame.pinned };
        let Frame { header, buffer, payload, chunk, .. } = frame;
        let request =
            ClientRequest { session: key, id, header, view, read_at: session.read_at, bytes };
        if self.cluster.is_none() {
            (decode.now)(self, &request, buffer, payload)?;
        } else {
            // No handler's answer could say that the payload is bad.
            if view.is_none() && header.rpc.is_some() {
                attempt(|| (decode.check)(buffer.slice(payload.clone())))?;
            }
            (decode.later)(self, &request, buffer, payload)?;
        }
        if let (false, Some(chunk)) = (paid, chunk) {
            self.sessions.table[key.index].charged_chunk = chunk;
        }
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
        let (call, port) = (request.call(), self.port);
        let caller = self.calls.next_key().filter(|_| call.is_some());
        let caller = caller.map(|call| Caller::new(port, call, true));
        let is_usual = request.header.rpc.is_none()
            || (caller.is_some() && self.calls.len() < self.config().max_calls);
        let wrap = |message| Envelope { parcel: pack(message), caller };
        let sent = if is_usual {
            self.send_directly(request.id, request.bytes, message, wrap)
        } else {
            Err(message)
        };
        match (sent, call) {
            (Ok(()), Some(call)) => drop(self.open_client_call(request.id, call)),
            (Ok(()), None) => {}
            (Err(message), _) => self.forward_parcel(request, pack(message)),
        }
    }

    #[inline(always)]
    fn open_client_call(&mut self, id: ActorId, call: ClientCall) -> Caller {
        self.sessions.table[call.session.index].open_calls += 1;
        self.insert_call(Awaits::Actor(id), true, || Waiter::Client(call))
    }

    #[inline(never)]
    fn forward_parcel(&mut self, request: &ClientRequest, parcel: Parcel) {
        if request.header.rpc.is_some() && self.calls.len() >= self.config().max_calls {
            return self.refuse(request, parcel, Error::Overloaded("max_calls"));
        }
        match self.reserve(request.id, request.bytes, Limit::Window) {
            Err(Error::Overloaded("window")) => {
                let blocked = Box::new(Blocked::Window(*request, parcel));
                self.sessions.table[request.session.index].blocked = Some(blocked);
                self.wait_for_room(request.id, WindowWaiter::Session(request.session));
            }
            Err(error) => self.refuse(request, parcel, error),
            Ok(ticket) => self.send_forward(request, parcel, ticket),
        }
    }

    fn send_forward(&mut self, request: &ClientRequest, parcel: Parcel, ticket: Reservation) {
        let caller = request.call().map(|call| self.open_client_call(request.id, call));
        self.dispatch(request.id, ticket, Envelope { parcel, caller });
        if caller.is_none() && request.header.rpc.is_some() {
            self.write_answer(request.session, request.header, Ok(&()));
        }
    }

    #[cold]
    fn refuse(&mut self, request: &ClientRequest, parcel: Parcel, error: Error) {
        match request.header.rpc {
            Some(_) => self.write_refusal(request.session, request.header, &error.into()),
            None => self.fail(request.id, Envelope { parcel, caller: None }, error),
        }
    }

    /// The session's turn has come. Its waiting frame goes even if others have filled the window.
    pub(in crate::protocol) fn on_session_window(&mut self, key: Key) {
        if self.release_blocked(key) {
            self.sessions.table[key.index].clocks.excuse(self.now);
            self.take_frames(key);
            self.sessions.mark_dirty(key);
        }
    }

    /// Ends whatever the session's frames wait for, and says whether there was such a thing.
    pub(super) fn release_blocked(&mut self, key: Key) -> bool {
        match self
            .sessions
            .table
            .get_mut(key)
            .and_then(|session| session.blocked.take())
            .map(|b| *b)
        {
            Some(Blocked::Window(request, parcel)) => {
                match self.reserve(request.id, request.bytes, Limit::None) {
                    Ok(ticket) => self.send_forward(&request, parcel, ticket),
                    Err(error) => self.refuse(&request, parcel, error),
                }
            }
            Some(Blocked::Login(login)) => self.cancel_login(login),
            None => return false,
        }
        true
    }
}
