//! A client's payload on its way to an actor in a cluster. It stays as the client wrote it until the
//! actor's turn, so it crosses nodes without being encoded again.

use super::{Bytes, Decode};
use crate::protocol::cluster::{Codec, Refused, WireType};
use crate::protocol::session::{Decoders, View};
use crate::protocol::{Describe, Handled, Kind, Parcel, Run, State, Turn, Value};
use crate::{Handles, Message};
use std::any::{TypeId, type_name};
use std::marker::PhantomData;

struct Payload<A, M, Via>(PhantomData<(A, M, Via)>);

impl<A: Handles<M, Via>, M: Message + Decode, Via: 'static> Describe<Kind> for Payload<A, M, Via> {
    const META: &'static Kind = &Kind {
        name: type_name::<M>,
        route: TypeId::of::<Self>(),
        quiet: false,
        run: Run::Plain(Self::handle),
    };
}

impl<A: Handles<M, Via>, M: Message + Decode, Via: 'static> Payload<A, M, Via> {
    fn pack(payload: Bytes) -> Parcel {
        Parcel::described::<_, Self>(payload)
    }

    fn handle(state: &mut dyn State, parcel: Parcel, turn: &Turn) -> Handled {
        let parcel = match parcel.take().map(M::decode) {
            Ok(Ok(message)) => A::pack(message),
            Ok(Err(refusal)) => return Handled::Reply(Value::new(Refused(refusal))),
            Err(parcel) => return Handled::WrongType(parcel),
        };
        match parcel.meta().run {
            Run::Plain(handle) => handle(state, parcel, turn),
            _ => Handled::Decoded(parcel),
        }
    }
}

pub(super) fn decoders<A: Handles<M, Via>, M: Message + Decode, Via: 'static>() -> Decoders {
    Decoders { now: |payload| M::decode(payload).map(A::pack), later: Payload::<A, M, Via>::pack }
}

/// One forwarded opcode, as a schema needs it.
#[derive(Clone)]
pub struct Crossing {
    pub opcode: u16,
    pub route: TypeId,
    pub reply: Option<(TypeId, View)>,
    pub codec: fn(WireType) -> Codec<Parcel, Parcel>,
}

impl Crossing {
    pub(super) fn new<A: Handles<M, Via>, M: Message + Decode, Via: 'static>(
        opcode: u16,
        view: Option<View>,
    ) -> Self {
        let codec = |wire| Codec {
            wire,
            encode: |parcel: &Parcel, out| {
                out.extend_from_slice(parcel.get::<Bytes>().expect("this route carries payloads"));
                Ok(())
            },
            decode: |payload, _| Ok(Payload::<A, M, Via>::pack(payload)),
        };
        let reply = view.map(|view| (TypeId::of::<M::Reply>(), view));
        Self { opcode, route: TypeId::of::<Payload<A, M, Via>>(), reply, codec }
    }
}
