//! A client's payload on its way to an actor in a cluster. It stays as the client wrote it until the
//! actor's turn, so it crosses nodes without being encoded again.

use super::{Bytes, Decode};
use crate::api::Form;
use crate::protocol::Parcel;
use crate::protocol::link::{TypeCodec, WireType};
use crate::protocol::sessions::Forwarders;
use crate::protocol::{FindPayload, attempt};
use crate::wire::Refusal;
use crate::{Handles, Message};
use std::any::TypeId;
use std::marker::PhantomData;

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

pub(super) fn forwarders<A: Handles<M, Via>, M: Message + Decode, Via: 'static>() -> Forwarders {
    Forwarders {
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

/// One forwarded opcode, as a schema needs it.
#[derive(Clone)]
pub struct Crossing {
    pub opcode: u16,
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
        Self { opcode, route: TypeId::of::<(A, Payload<M>)>(), reply, codec }
    }
}
