//! From a frame to its answer, or to the sender of the session's actor.

use super::login::StartLogin;
use super::resume::{MakeToken, ResumeRoute};
use super::table::Blocked;
use super::{ClientCall, View};
use crate::protocol::calls::Waiter;
use crate::protocol::delivery::Ticket;
use crate::protocol::{Awaits, Core, Envelope, Key, Limit, Parcel, Value, WindowWaiter, guarded};
use crate::wire::{Codec, Header, Outgoing, Refusal, Status};
use crate::{ActorId, Error};
use bytes::Bytes;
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
    Answer(Arc<dyn Fn(Bytes) -> Result<Value, Refusal> + Send + Sync>, View),
    Login(StartLogin),
    /// Without a view for the reply, the message goes one-way.
    Forward(Decoders, Option<View>),
    Resumable(MakeToken, View),
    Resume(ResumeRoute),
}

#[derive(Clone, Copy)]
pub struct Decoders {
    pub now: fn(Bytes) -> Result<Parcel, Refusal>,
    /// Leaves the payload as it is until it reaches its actor, so that it can cross nodes.
    pub later: fn(Bytes) -> Parcel,
}

pub(super) struct Frame {
    pub header: Header,
    pub payload: Bytes,
    /// The size of the buffer that the payload keeps alive, and its serial if it is a chunk.
    pub pinned: usize,
    pub chunk: Option<u64>,
}

pub(super) struct Forward {
    id: ActorId,
    header: Header,
    parcel: Parcel,
    view: Option<View>,
    pub bytes: usize,
}

/// Runs a decoder or an answer of the user's.
#[inline]
pub(super) fn attempt<T>(code: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    guarded(code).unwrap_or_else(|message| Err(Error::HandlerFailed(message).into()))
}

impl Core {
    #[inline]
    pub(super) fn route(&mut self, key: Key, gate: &Gate, frame: Frame) {
        let header = frame.header;
        let result = match gate.routes.get(usize::from(header.opcode)).and_then(Option::as_ref) {
            Some(&Route::Forward(decode, view)) => self.forward(key, frame, decode, view),
            Some(Route::Answer(answer, view)) => attempt(|| answer(frame.payload))
                .map(|value| self.write_answer(key, header, view(&value))),
            Some(Route::Login(start)) => {
                if let Some(anonymous) = &mut self.sessions.table[key.index].anonymous {
                    anonymous.login_bytes = frame.payload.len();
                }
                self.begin_login(key, header, frame.payload, start)
            }
            Some(&Route::Resumable(make, view)) => {
                self.make_resumable(key, header, frame.payload, (make, view))
            }
            Some(&Route::Resume(route)) => self.begin_resume(key, header, frame.payload, route),
            None => Err(Refusal::new(Status::UnknownOpcode, "no route has this opcode")),
        };
        if let Err(refusal) = result {
            self.write_answer(key, header, Err(&refusal));
        }
    }

    #[inline]
    fn forward(
        &mut self,
        key: Key,
        frame: Frame,
        decode: Decoders,
        view: Option<View>,
    ) -> Result<(), Refusal> {
        let session = &mut self.sessions.table[key.index];
        let Some(id) = session.bound else {
            return Err(Refusal::new(Status::NotLoggedIn, "log in first"));
        };
        let size = frame.payload.len();
        let parcel = if self.cluster.is_none() {
            attempt(|| (decode.now)(frame.payload))?
        } else {
            // No handler's answer could say that the payload is bad.
            if view.is_none() && frame.header.rpc.is_some() {
                attempt(|| (decode.now)(frame.payload.clone()))?;
            }
            (decode.later)(frame.payload)
        };
        // A small slice pins its whole chunk, so the first one from each chunk pays for it.
        let paid = frame
            .chunk
            .is_some_and(|chunk| std::mem::replace(&mut session.charged_chunk, chunk) == chunk);
        let bytes = if paid { size } else { frame.pinned };
        let forward = Forward { id, header: frame.header, parcel, view, bytes };
        if frame.header.rpc.is_some() && self.calls.len() >= self.config().max_calls {
            return Err(Error::Overloaded("max_calls").into());
        }
        match self.reserve(id, bytes, Limit::Window) {
            Err(Error::Overloaded("window")) => {
                self.sessions.table[key.index].blocked = Some(Box::new(Blocked::Window(forward)));
                self.wait_for_room(id, WindowWaiter::Session(key));
            }
            Err(error) => self.refuse(key, forward, error),
            Ok(ticket) => self.send_forward(key, forward, ticket),
        }
        Ok(())
    }

    #[inline]
    fn send_forward(&mut self, key: Key, forward: Forward, ticket: Ticket) {
        let Forward { id, header, parcel, view, .. } = forward;
        let session = &mut self.sessions.table[key.index];
        let caller = view.filter(|_| header.rpc.is_some()).map(|view| {
            session.open_calls += 1;
            ClientCall { session: key, header, view, read_at: session.read_at }
        });
        let caller =
            caller.map(|call| self.insert_call(Awaits::Actor(id), true, || Waiter::Client(call)));
        self.dispatch(id, ticket, Envelope { parcel, caller });
        if caller.is_none() && header.rpc.is_some() {
            self.write(key, Outgoing::Reply(header, &())).ok();
        }
    }

    #[cold]
    fn refuse(&mut self, key: Key, forward: Forward, error: Error) {
        match forward.header.rpc {
            Some(_) => self.write_answer(key, forward.header, Err(&error.into())),
            None => self.fail(forward.id, Envelope { parcel: forward.parcel, caller: None }, error),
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
            Some(Blocked::Window(forward)) => {
                match self.reserve(forward.id, forward.bytes, Limit::None) {
                    Ok(ticket) => self.send_forward(key, forward, ticket),
                    Err(error) => self.refuse(key, forward, error),
                }
            }
            Some(Blocked::Login(login)) => self.cancel_login(login),
            None => return false,
        }
        true
    }
}
