//! The handle through which a client is reached.

use super::request::request_at;
use crate::hub::{Hub, current, find};
use crate::id::EngineId;
use crate::protocol::link::{Refused, Rendered};
use crate::protocol::{Awaits, GroupUse, Principal, SessionRef, Shared, Value, guarded};
use crate::protocol::{GroupPush, SessionOrder};
use crate::wire::{Encode, Refusal, Response, Status};
use crate::{ActorId, Error, Group, Handle, Pending};

/// One client's session, through all the connections that resume it. It can be copied anywhere,
/// and never reaches another client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Session {
    pub(crate) engine: EngineId,
    pub(crate) at: SessionRef,
}

impl Session {
    pub(crate) fn new(engine: EngineId, at: SessionRef) -> Self {
        Self { engine, at }
    }

    /// The session's engine.
    pub fn engine(self) -> Handle {
        Handle::new(self.engine)
    }

    /// The shard that accepted the client, on its own node. An actor that runs there answers fastest. For
    /// one elsewhere on that node, the socket soon follows it, and this stays the same.
    pub fn shard(self) -> usize {
        self.at.port.shard()
    }

    /// Sends the client a frame that it did not ask for. An actor's pushes and replies arrive in the
    /// order it made them.
    ///
    /// A push is dropped and counted if the session has closed, or if an outside thread finds the
    /// [`inbox`](crate::Config::inbox) full; the latter also closes the session, so that it sees no
    /// gap. A client that falls [`max_output_bytes`](crate::Config::max_output_bytes) behind is closed.
    #[inline]
    pub fn push<T: Encode + Send + 'static>(self, opcode: u16, body: T) {
        self.order(SessionOrder::Push(opcode, Value::new(body), view::<T>));
    }

    /// Closes the session after what was pushed before, and tells the client why. It cannot be resumed.
    pub fn close(self, cause: Refusal) {
        self.order(SessionOrder::Close(cause));
    }

    #[inline]
    fn order(self, order: SessionOrder) {
        let here = current::with(self.engine, order, |core, it| core.order_session(self.at, it));
        here.unwrap_or_else(|order| self.order_from_outside(order));
    }

    fn order_from_outside(self, order: SessionOrder) {
        let Ok(hub) = find(self.engine) else { return };
        let shard = hub.entry(self.at.port);
        match (hub.admit(shard, hub.setup.config.inbox), order) {
            (Ok(()), order) => hub.run_on(shard, move |core| core.order_session(self.at, order)),
            (Err(_), SessionOrder::Close(cause)) => hub.close_past_limit(self.at, cause),
            (Err(error), _) => {
                hub.dropped_pushes.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                hub.close_past_limit(self.at, error.into());
            }
        }
    }

    /// Has each of the group's broadcasts pushed to the client under `opcode`, at the latest from
    /// when the result is ready.
    ///
    /// The membership ends with the session, so join in [`session_opened`](crate::Actor::session_opened).
    pub fn join<M: Encode + Send + Sync + 'static>(
        self,
        group: Group<M>,
        opcode: u16,
    ) -> Pending<()> {
        self.set_membership(group, Some((opcode, shared_view::<M>)))
    }

    /// Leaves `group`. Broadcasts that were made before the result is ready may still arrive.
    pub fn leave<M: Send + Sync + 'static>(self, group: Group<M>) -> Pending<()> {
        self.set_membership(group, None)
    }

    fn set_membership<M: 'static>(self, group: Group<M>, push: Option<GroupPush>) -> Pending<()> {
        if group.engine != self.engine {
            return Pending::ready(self.engine, Err(Error::OtherEngine));
        }
        let entry = |hub: &Hub| hub.entry(self.at.port);
        request_at(self.engine, entry, Awaits::Other, move |core, caller| {
            let (key, name) = (group.key(), std::any::type_name::<M>());
            let usage = push.map_or(GroupUse::Broadcast, |_| GroupUse::Session);
            let order = SessionOrder::GroupChange(Box::new((key, push, caller)));
            match core.env.check_group(key, name, usage) {
                Ok(()) => core.order_session(self.at, order),
                Err(error) => core.reply(caller, Err(error)),
            }
        })
    }
}

/// The client behind a request. It dereferences to the engine's [`Handle`], for addresses.
///
/// See [`Gate::call_to`](crate::gate::Gate::call_to) and [`Context::requester`](crate::Context::requester).
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Deref)]
pub struct Requester {
    #[deref]
    handle: Handle,
    client: Principal,
}

impl Requester {
    pub(crate) fn new(engine: EngineId, client: Principal) -> Self {
        Self { handle: Handle::new(engine), client }
    }

    /// The id that it is logged in under. The gate has set it, so no client can pose as another.
    pub fn id(&self) -> ActorId {
        self.client.id
    }

    /// Its session.
    pub fn session(&self) -> Session {
        Session::new(self.handle.engine, self.client.session)
    }
}

pub(crate) fn shared_view<M: Encode + 'static>(payload: &Shared) -> &dyn Encode {
    payload.downcast_ref::<M>().expect("the type is part of the group's key")
}

static FAILED: Refusal = Refusal::constant(Status::HandlerFailed, "the handler failed");

#[inline(always)]
pub(crate) fn body<R: Response>(response: &R) -> Result<&dyn Encode, &Refusal> {
    guarded(|| response.body()).unwrap_or(Err(&FAILED))
}

/// Finds the payload in a reply or push of type `R`, or in what another node made of one.
pub(crate) fn view<R: Response>(value: &Value) -> Result<&dyn Encode, &Refusal> {
    if let Some(response) = value.get::<R>() {
        body(response)
    } else if let Some(Rendered(payload)) = value.get() {
        Ok(payload)
    } else {
        Err(value.get().map_or(&FAILED, |Refused(refusal)| refusal))
    }
}
