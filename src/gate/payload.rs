//! A client's payload on its way to an actor in a cluster. It stays as the client wrote it until the
//! actor's turn, so it crosses nodes without being encoded again.

use super::{Bytes, Decode, Requester, Response};
use crate::api::{Form, body};
use crate::protocol::Parcel;
use crate::protocol::link::{TypeCodec, WireType};
use crate::protocol::sessions::targets::{ChooseTarget, TargetRequest};
use crate::protocol::sessions::{Forwarders, ServeFrames};
use crate::protocol::{FindPayload, ReplyBody, attempt, serve_frames};
use crate::wire::Refusal;
use crate::{Handles, Message, Recipient};
use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

struct Payload<M>(PhantomData<M>);

impl<M: Message + Decode> Form<M> for Payload<M> {
    type Held = Bytes;
    type Name = Self;
    type Error = Refusal;
    const QUIET: bool = false;

    #[inline(always)]
    fn open(payload: Bytes) -> Result<M, Refusal> {
        // A decoder that panics is no fault of the actor, and must not restart it.
        attempt(|| M::decode(payload))
    }
}

/// What a route does with its handler's reply.
pub(super) trait Replies<R> {
    const BODY: Option<fn(&R) -> ReplyBody<'_>>;
}

pub(super) enum Answered {}
pub(super) enum OneWay {}

impl<R: Response> Replies<R> for Answered {
    const BODY: Option<fn(&R) -> ReplyBody<'_>> = Some(body::<R>);
}

impl<R> Replies<R> for OneWay {
    const BODY: Option<fn(&R) -> ReplyBody<'_>> = None;
}

pub(super) fn forwarders<A, M, Via: 'static, R: Replies<M::Reply>>() -> Forwarders
where
    A: Handles<M, Via>,
    M: Message + Decode,
{
    let direct: ServeFrames = |cell, state, run| {
        let handle = A::PLAIN.expect("only then is this a route");
        serve_frames(cell, state, run, M::decode, handle, R::BODY)
    };
    Forwarders {
        direct: A::PLAIN.map(|_| direct),
        now: |core, request, buffer, payload| {
            let message = attempt(|| M::decode(buffer.slice(payload)))?;
            core.forward_message(request, message, A::pack);
            Ok(())
        },
        later: |core, request, buffer, payload| {
            core.forward_message(request, buffer.slice(payload), A::pack_as::<Payload<M>>);
            Ok(())
        },
        check: |payload| M::decode(payload).map(drop),
    }
}

pub(super) fn chooser<A: Handles<M, Via>, M: Message + Decode, Via, To: Recipient<A>>(
    choose: impl Fn(Requester, &M) -> Result<To, Refusal> + Send + Sync + 'static,
) -> ChooseTarget {
    Arc::new(move |TargetRequest { engine, client, payload, may_cross }| {
        let message = M::decode(payload.clone())?;
        let (id, name) = choose(Requester::new(engine, client), &message)?.into_parts();
        Ok((id, name, if may_cross { A::pack_as::<Payload<M>>(payload) } else { A::pack(message) }))
    })
}

/// One forwarded opcode, as a schema needs it.
#[derive(Clone)]
pub struct Crossing {
    pub opcode: u16,
    pub actor: TypeId,
    pub route: TypeId,
    pub reply: Option<(TypeId, FindPayload)>,
    pub codec: fn(WireType) -> TypeCodec<Parcel, Parcel>,
}

impl Crossing {
    pub(super) fn new<A: Handles<M, Via>, M: Message + Decode, Via: 'static>(
        opcode: u16,
        view: Option<FindPayload>,
    ) -> Self {
        let codec = |wire| TypeCodec {
            wire,
            encode: |parcel: &Parcel, out| {
                out.extend_from_slice(parcel.get::<Bytes>().expect("this route carries payloads"));
                Ok(())
            },
            decode: |payload, _| Ok(A::pack_as::<Payload<M>>(payload)),
        };
        let reply = view.map(|view| (TypeId::of::<M::Reply>(), view));
        Self {
            opcode,
            actor: TypeId::of::<A>(),
            route: TypeId::of::<(A, Payload<M>)>(),
            reply,
            codec,
        }
    }
}
