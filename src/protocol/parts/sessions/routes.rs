//! What a frame is for: the gate's own answer, or a request to the session's actor.

use super::Sessions;
use super::input::{ClientFrame, Input};

use super::login::StartLogin;
use super::resume::{MakeToken, ResumeRoute};
use super::session::{Blocked, SessionState};
use super::targets::ChooseTarget;
use crate::ActorId;
use crate::protocol::data::{
    Checked, ClientRequest, FindPayload, OpaqueCore, Parcel, RunInfo, State, Value, WireId, attempt,
};
use crate::protocol::env::{Env, Event};
use crate::protocol::store::Key;
use crate::protocol::transport::Layers;
use crate::wire::{Codec, Header, Refusal, Status};
use bytes::Bytes;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

/// A codec and its routes, indexed by opcode.
#[derive(Clone)]
pub struct GateTable {
    pub codec: Arc<dyn Codec>,
    pub routes: Vec<Option<Route>>,
    pub layers: Layers,
    pub wire: WireId,
    /// Without one, no session is held to the limits for those that have not logged in.
    pub has_login: bool,
    pub has_direct_routes: bool,
}

#[derive(Clone)]
pub enum Route {
    Answer(Arc<dyn Fn(Bytes) -> Result<Value, Refusal> + Send + Sync>, FindPayload),
    Login(StartLogin),
    /// Without a view for the reply, the message goes one-way.
    Forward(Forwarders, Option<FindPayload>),
    Target(ChooseTarget, FindPayload),
    Resumable(MakeToken, FindPayload),
    Resume(ResumeRoute),
}

/// Slices the payload out of its buffer, makes a message of it and calls `forward_message`.
type Forwarder = fn(&mut OpaqueCore, &ClientRequest, &Bytes, Range<usize>) -> Checked;

#[derive(Clone, Copy)]
pub struct Forwarders {
    pub now: Forwarder,
    /// Leaves the payload as it is until it reaches its actor, so that it can cross nodes.
    pub later: Forwarder,
    pub check: fn(Bytes) -> Checked,
    /// Only a plain handler has one.
    pub direct: Option<ServeFrames>,
}

/// For the direct path. Slices the payload out of its buffer, and calls `serve_frames`.
pub type ServeFrames = fn(&RefCell<OpaqueCore>, &mut dyn State, &mut DirectRun) -> Served;

/// A session's frames on the direct path.
pub struct DirectRun {
    pub key: Key,
    /// The actor's.
    pub slot: u32,
    pub info: RunInfo,
    pub input: Input,
    /// The frame to begin with, and afterwards the one that [`Served`] speaks of.
    pub frame: ClientFrame,
    pub budget: usize,
    pub done: usize,
    pub replies: u32,
}

pub enum Served {
    /// No frame is left, or none may be taken now.
    All,
    /// The frame has another opcode.
    OtherRoute,
    /// The route is for another type of actor. Nothing has happened.
    WrongType,
    Panicked(Arc<str>),
}

/// A frame that the gate answers itself.
pub struct GateRequest {
    pub key: Key,
    pub header: Header,
    pub payload: Bytes,
}

impl Sessions {
    /// For a frame whose route is neither to forward it nor a login.
    #[inline(never)]
    pub fn serve(&mut self, env: &mut Env, route: Option<&Route>, request: GateRequest) -> Checked {
        match route {
            Some(Route::Answer(answer, view)) => attempt(|| answer(request.payload))
                .map(|value| self.write_answer(env, request.key, request.header, view(&value))),
            Some(&Route::Resumable(make, view)) => self.make_resumable(env, request, (make, view)),
            Some(&Route::Resume(route)) => self.begin_resume(env, request, route),
            _ => Err(Refusal::new(Status::UnknownOpcode, "no route has this opcode")),
        }
    }

    /// For a frame to forward. Also gives the chunk that it pays for, for [`Sessions::charge`].
    #[inline(always)]
    pub fn request(
        &self,
        key: Key,
        frame: &ClientFrame,
        view: Option<FindPayload>,
    ) -> Result<(ClientRequest, Option<u64>), Refusal> {
        let session @ &SessionState { read_at, charged_chunk, .. } = &self.table[key.index];
        let id = session.logged_in()?;
        // A small slice pins its whole chunk, so the first one from each chunk pays for it.
        let paid = frame.chunk == Some(charged_chunk);
        let (bytes, chunk) =
            if paid { (frame.payload.len(), None) } else { (frame.pinned, frame.chunk) };
        let (header, anchor) = (frame.header, self.anchor(key));
        Ok((ClientRequest { session: key, id, header, view, read_at, bytes, anchor }, chunk))
    }

    /// The session's actor and the key that it last had here, unless no frame can take the direct path.
    #[inline]
    pub fn direct_target(&self, key: Key) -> Option<(ActorId, Option<Key>)> {
        let session = &self.table[key.index];
        Some((session.bound.filter(|_| session.gate.has_direct_routes)?, session.actor))
    }

    /// A visitor's is the one that it has settled beside, and no other.
    pub fn remember_actor(&mut self, key: Key, actor: Key) -> Option<Key> {
        let session = &mut self.table[key.index];
        session.actor = Some(actor)
            .filter(|_| session.visit.as_ref().is_none_or(|visit| visit.is_beside(actor)));
        session.actor
    }

    pub fn bound(&self, key: Key) -> Option<ActorId> {
        self.table.get(key)?.bound
    }

    pub fn charge(&mut self, key: Key, chunk: u64) {
        self.table[key.index].charged_chunk = chunk;
    }

    /// A request has gone to the actor, and [`Sessions::answer_client`] will follow.
    #[inline(always)]
    pub fn count_call(&mut self, key: Key) {
        if let Some(session) = self.table.get_mut(key) {
            session.open_calls += 1;
        }
    }

    /// The session takes no more frames until [`Sessions::on_window_opened`].
    pub fn block(&mut self, request: ClientRequest, parcel: Parcel) {
        self.table[request.session.index].blocked =
            Some(Box::new(Blocked::Window(request, parcel)));
    }

    /// The session's turn has come. Its waiting frame goes even if others have filled the window.
    pub fn on_window_opened(&mut self, env: &mut Env, key: Key) {
        if self.release_blocked(env, key) {
            self.table[key.index].clocks.excuse(env.now);
            self.resume_input(env, key);
        }
    }

    /// Ends whatever the session's frames wait for, and says whether there was such a thing.
    pub(super) fn release_blocked(&mut self, env: &mut Env, key: Key) -> bool {
        let blocked = self.table.get_mut(key).and_then(|session| session.blocked.take());
        match blocked.map(|blocked| *blocked) {
            Some(Blocked::Window(request, parcel)) => env.emit(Event::Forward(request, parcel)),
            Some(Blocked::Login(login)) => self.cancel_login(env, login),
            Some(
                Blocked::Targets
                | Blocked::Move(_)
                | Blocked::Settling
                | Blocked::Handshake
                | Blocked::Relay,
            ) => {}
            None => return false,
        }
        true
    }

    pub(super) fn resume_input(&mut self, env: &mut Env, key: Key) {
        self.mark_dirty(key);
        env.emit(Event::InputResumed(key));
    }
}
