//! Builds a gate's routes and its codec's table from the same types, so that they cannot disagree.

use super::codec::Et5;
use super::{Answer, Packet};
use crate::gate::{Codec, Gate, Login, Refusal};
use crate::{ActorId, Handles, Message};

/// A [`Gate`] for ET's wire in the making. Each method is the one of that name there, with the
/// opcode and the response taken from the types.
///
/// As in ET, an opcode that is not listed here closes the session, and so does a body that is not
/// protobuf. A response that a client sends is dropped.
#[derive(Default)]
#[must_use]
#[derive(derive_more::Debug)]
#[debug("Routes {{ .. }}")]
pub struct Routes {
    codec: Et5,
    /// A gate is made from its codec, which is whole only after the last route.
    routes: Vec<Box<dyn FnOnce(Gate) -> Gate + Send>>,
}

impl Routes {
    /// No opcodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers the request `M` at the gate, with or without a login. See [`Gate::answer`].
    pub fn answer<M: Packet, R: Answer>(
        mut self,
        answer: impl Fn(M) -> R + Send + Sync + 'static,
    ) -> Self {
        self.codec.pair::<M, R::Packet>();
        self.route(move |gate| gate.answer(M::OPCODE, answer))
    }

    /// Makes the request `M` a login. See [`Gate::login`].
    pub fn login<M: Packet, R: Packet, F>(
        mut self,
        decide: impl Fn(M, Login) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(ActorId, R), Refusal>>,
    {
        self.codec.pair::<M, R>();
        self.route(move |gate| gate.login(M::OPCODE, decide))
    }

    /// Forwards the request `M` to the session's actor. Write it as `.call::<Unit, Attack, _>()`.
    pub fn call<A, M, Via: 'static>(mut self) -> Self
    where
        A: Handles<M, Via>,
        M: Message<Reply: Answer> + Packet,
    {
        self.codec.pair::<M, <M::Reply as Answer>::Packet>();
        self.route(|gate| gate.call::<A, M, Via>(M::OPCODE))
    }

    /// Forwards `M` to the session's actor. It gets no answer, even if it has an RpcId.
    pub fn send<A: Handles<M, Via>, M: Message + Packet, Via: 'static>(self) -> Self {
        self.ignore::<M>().route(|gate| gate.send::<A, M, Via>(M::OPCODE))
    }

    /// Drops `M` and keeps the session open, as ET does with a push or a message without a handler.
    pub fn ignore<M: Packet>(mut self) -> Self {
        self.codec.allow(M::OPCODE);
        self
    }

    fn route(mut self, add: impl FnOnce(Gate) -> Gate + Send + 'static) -> Self {
        self.routes.push(Box::new(add));
        self
    }

    /// The codec alone, for a test or a tool that has no engine.
    pub fn codec(&self) -> impl Codec + use<> {
        self.codec.clone()
    }

    /// For [`Engine::listen`](crate::Engine::listen), and in a cluster also for
    /// [`Schema::gate`](crate::cluster::Schema::gate).
    pub fn into_gate(self) -> Gate {
        self.routes.into_iter().fold(Gate::new(self.codec), |gate, add| add(gate))
    }
}
