//! What a gate does with each opcode.

use super::payload::{Answered, Crossing, OneWay, chooser, forwarders};
use super::{
    Codec, Decode, Encode, Login, Refusal, Requester, Response, Resume, ResumeToken, Session,
};
use crate::api::{catching, view};
use crate::hub::current;
use crate::id::mix;
use crate::protocol::link::TypeTable;
use crate::protocol::sessions::{self, Admission, ResumeRoute, Route};
use crate::protocol::{SessionRef, Value, WireId};
use crate::{ActorId, Error, Handles, Message, Recipient, StartError};
use std::pin::Pin;
use std::sync::Arc;

/// A codec, and a route for each opcode.
///
/// A request is checked for `UnknownOpcode`, then `NotLoggedIn`, then `BadPayload`; the session goes
/// on after each. What the gate answers itself may overtake the actor's replies.
#[derive(Clone)]
#[must_use]
pub struct Gate {
    pub(super) table: sessions::GateTable,
    /// Takes the codec's place over WebSocket.
    #[cfg(feature = "websocket")]
    pub(super) message_codec: Arc<dyn Codec>,
    repeated: Option<u16>,
    /// What a schema needs to carry the forwarded opcodes between nodes.
    pub(crate) crossings: Vec<Crossing>,
}

impl Gate {
    /// A gate with no routes.
    pub fn new(codec: impl Codec) -> Self {
        let name = std::any::type_name_of_val(&codec).bytes().map(u64::from);
        let wire =
            WireId { routes: name.fold(0, |hash, byte| mix(hash ^ byte)), has_messages: false };
        let codec = Arc::new(codec);
        let table = sessions::GateTable {
            codec: codec.clone(),
            routes: Vec::new(),
            layers: Default::default(),
            wire,
            has_login: false,
            has_direct_routes: false,
        };
        Self {
            table,
            #[cfg(feature = "websocket")]
            message_codec: Arc::new(crate::protocol::transport::messages::MessageCodec(codec)),
            repeated: None,
            crossings: Vec::new(),
        }
    }

    /// Answers `opcode` at the gate, with or without a login. `answer` must not block.
    pub fn answer<M: Decode, R: Response>(
        self,
        opcode: u16,
        answer: impl Fn(M) -> R + Send + Sync + 'static,
    ) -> Self {
        let answer = move |payload| Ok(Value::new(answer(M::decode(payload)?)));
        self.route(opcode, Route::Answer(Arc::new(answer), view::<R>))
    }

    /// Makes `opcode` a login. `decide` gives the id to bind the session to, and the reply.
    ///
    /// It runs on the session's shard and may await, such as for a token check or a spawn. The
    /// session's later frames wait for it, and it is dropped if the session closes. After a refusal
    /// the client may try again, as after the `Timeout` that ends it at
    /// [`call_timeout`](crate::Config::call_timeout). A login closes the id's earlier session with
    /// `Replaced`.
    pub fn login<M, R, F>(
        mut self,
        opcode: u16,
        decide: impl Fn(M, Login) -> F + Send + Sync + 'static,
    ) -> Self
    where
        M: Decode + 'static,
        R: Encode + Send + 'static,
        F: Future<Output = Result<(ActorId, R), Refusal>>,
    {
        self.table.has_login = true;
        let decide = Arc::new(decide);
        let start = move |payload, engine, at: SessionRef| {
            let (request, decide) = (M::decode(payload)?, decide.clone());
            Ok(Box::pin(async move {
                let session = Session::new(engine, at);
                let client =
                    current::with(engine, (), |core, ()| core.sessions.client_info(at.key));
                let Ok(Some(client)) = client else { return };
                let verdict =
                    catching(async move { decide(request, Login { session, client }).await }).await;
                let verdict =
                    verdict.unwrap_or_else(|_| Err(Error::HandlerFailed("".into()).into()));
                let admit =
                    |(id, reply)| Admission { id, reply: Value::new(reply), view: view::<R> };
                let verdict = verdict.map(admit);
                current::with(engine, (), |core, ()| core.decide_login(at.key, verdict)).ok();
            }) as Pin<Box<dyn Future<Output = ()>>>)
        };
        self.route(opcode, Route::Login(Arc::new(start)))
    }

    /// Forwards `opcode` to the session's actor as an `M`, and sends the handler's reply back. A
    /// frame without an rpc id goes one-way. Write it as `.call::<Player, Step, _>(4)`.
    pub fn call<A, M, Via: 'static>(mut self, opcode: u16) -> Self
    where
        A: Handles<M, Via>,
        M: Message<Reply: Response> + Decode,
    {
        self.crossings.push(Crossing::new::<A, M, Via>(opcode, Some(view::<M::Reply>)));
        self.route(
            opcode,
            Route::Forward(forwarders::<A, M, Via, Answered>(), Some(view::<M::Reply>)),
        )
    }

    /// Forwards `opcode` to the session's actor one-way. A frame with an rpc id gets an empty reply
    /// as soon as it is sent on.
    pub fn send<A: Handles<M, Via>, M: Message + Decode, Via: 'static>(
        mut self,
        opcode: u16,
    ) -> Self {
        self.crossings.push(Crossing::new::<A, M, Via>(opcode, None));
        self.route(opcode, Route::Forward(forwarders::<A, M, Via, OneWay>(), None))
    }

    /// Forwards `opcode` as an `M` to the actor that `choose` gives, and sends the handler's reply back.
    /// That handler learns who has asked from [`Context::requester`](crate::Context::requester).
    ///
    /// `choose` sees the client, which must be logged in, and its request. It gives an
    /// [`Addr`](crate::Addr) or a [`NamedAddr`](crate::NamedAddr), or refuses. It must not block.
    ///
    /// A session's requests to one target keep their order, and a slow target holds up no other. The session
    /// is read no further while a [`window`](crate::Config::window) of such requests is unanswered.
    pub fn call_to<A, M, Via: 'static, To: Recipient<A>>(
        mut self,
        opcode: u16,
        choose: impl Fn(Requester, &M) -> Result<To, Refusal> + Send + Sync + 'static,
    ) -> Self
    where
        A: Handles<M, Via>,
        M: Message<Reply: Response> + Decode,
    {
        self.crossings.push(Crossing::new::<A, M, Via>(opcode, Some(view::<M::Reply>)));
        self.route(opcode, Route::Target(chooser::<A, M, Via, To>(choose), view::<M::Reply>))
    }

    /// Has `opcode` make a logged-in session resumable: it outlives its connection by
    /// [`resume_timeout`](crate::Config::resume_timeout). The request is an `M`, and the reply an `R`
    /// with the token. On the native wire, write it as `.resumable::<(), ResumeToken>(15)`.
    ///
    /// Both sides count the client's frames after this request, and the gate's after this reply.
    pub fn resumable<M: Decode, R>(self, opcode: u16) -> Self
    where
        R: From<ResumeToken> + Encode + Send + 'static,
    {
        let make = |payload, issuer| {
            let token = M::decode(payload).and_then(|_| ResumeToken::random(issuer))?;
            Ok((token.0, Value::new(R::from(token))))
        };
        self.route(opcode, Route::Resumable(make, view::<R>))
    }

    /// Has `opcode`, as the first frame of a connection, go on with a
    /// [`resumable`](Self::resumable) session. The request is an `M`, and the reply an `R` with the
    /// number of frames that the gate has received. On the native wire, write it as
    /// `.resume::<Resume, u64>(16)`.
    ///
    /// The gate then sends what the client missed, and the client must send what the gate missed.
    /// A token is good at each gate of the cluster that has the same type of codec and the same opcodes.
    pub fn resume<M, R>(self, opcode: u16) -> Self
    where
        M: Decode + Into<Resume>,
        R: From<u64> + Encode + Send + 'static,
    {
        let route = ResumeRoute {
            read: |payload| {
                let Resume { token, received } = M::decode(payload)?.into();
                Ok((token.0, received))
            },
            reply: |received| Value::new(R::from(received)),
            view: view::<R>,
        };
        self.route(opcode, Route::Resume(route))
    }

    fn route(mut self, opcode: u16, route: Route) -> Self {
        self.table.has_direct_routes |=
            matches!(route, Route::Forward(forwarders, _) if forwarders.direct.is_some());
        // A sum, since the routes may be named in any order.
        self.table.wire.routes = self.table.wire.routes.wrapping_add(mix(u64::from(opcode) + 1));
        let routes = &mut self.table.routes;
        routes.resize(routes.len().max(usize::from(opcode) + 1), None);
        if routes[usize::from(opcode)].replace(route).is_some() {
            self.repeated = Some(opcode);
        }
        self
    }

    /// Otherwise all would seem well until a player is on another node.
    pub(crate) fn check_crossings(&self, schema: &TypeTable) -> Result<(), StartError> {
        let can_cross = |crossing: &Crossing| {
            schema.messages.of_type(crossing.route, || "").is_ok()
                && crossing
                    .reply
                    .is_none_or(|(reply, _)| schema.client_replies.contains_key(&reply))
        };
        match self.crossings.iter().find(|crossing| !can_cross(crossing)) {
            None => Ok(()),
            Some(Crossing { opcode, .. }) => Err(StartError::Setting {
                key: "gate",
                reason: format!(
                    "opcode {opcode} cannot reach an actor on another node; \
                     add this gate to the cluster's schema with `Schema::gate`"
                ),
            }),
        }
    }

    pub(crate) fn into_table(self) -> Result<sessions::GateTable, StartError> {
        super::layers::check_origins(&self.table.layers)?;
        match self.repeated {
            None => Ok(self.table),
            Some(opcode) => Err(StartError::Setting {
                key: "gate",
                reason: format!("opcode {opcode} has two routes"),
            }),
        }
    }
}

impl std::fmt::Debug for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let routes = self.table.routes.iter().enumerate();
        let opcodes: Vec<_> =
            routes.filter_map(|(opcode, route)| route.as_ref().map(|_| opcode)).collect();
        f.debug_struct("Gate").field("opcodes", &opcodes).finish_non_exhaustive()
    }
}
