//! Ties a message to its handler when compiled, so that a mailbox needs no table of types.

use super::{AsyncHandler, Context, DeferredHandler, Handler, Handles, Message, Responder};
use crate::protocol::{
    Describe, Failure, Handled, Kind, Parcel, Run, State, Turn, Value, Work, describe_panic,
};
use futures_util::FutureExt;
use std::any::{Any, TypeId, type_name};
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;

pub enum Plain {}
pub enum Async {}
pub enum Deferred {}

struct Route<A, M, Via, const QUIET: bool>(PhantomData<(A, M, Via)>);

macro_rules! via {
    ($via:ty, $handler:ident, $run:expr) => {
        impl<A: $handler<M>, M: Message, const QUIET: bool> Describe<Kind>
            for Route<A, M, $via, QUIET>
        {
            const META: &'static Kind = &Kind {
                name: type_name::<M>,
                route: TypeId::of::<(A, M)>(),
                quiet: QUIET,
                run: $run,
            };
        }

        #[diagnostic::do_not_recommend]
        impl<A: $handler<M>, M: Message> Handles<M, $via> for A {
            #[inline(always)]
            fn pack(message: M) -> Parcel {
                Parcel::described::<M, Route<A, M, $via, false>>(message)
            }

            fn pack_quiet(message: M) -> Parcel {
                Parcel::described::<M, Route<A, M, $via, true>>(message)
            }
        }
    };
}

via!(Plain, Handler, Run::Plain(plain::<A, M>));
via!(Async, AsyncHandler, Run::Async(begin::<A, M>));
via!(Deferred, DeferredHandler, Run::Plain(deferred::<A, M>));

#[inline(always)]
fn open<A: Any, M: Any>(state: &mut dyn State, parcel: Parcel) -> Result<(&mut A, M), Parcel> {
    match (state as &mut dyn Any).downcast_mut() {
        Some(actor) => Ok((actor, parcel.take()?)),
        None => Err(parcel),
    }
}

fn plain<A: Handler<M>, M: Message>(state: &mut dyn State, parcel: Parcel, turn: &Turn) -> Handled {
    open::<A, M>(state, parcel).map_or_else(Handled::WrongType, |(actor, message)| {
        let reply = actor.handle(message, &mut Context::new(turn));
        if turn.caller.is_some() { Handled::Reply(Value::new(reply)) } else { Handled::Done }
    })
}

fn deferred<A: DeferredHandler<M>, M: Message>(
    state: &mut dyn State,
    parcel: Parcel,
    turn: &Turn,
) -> Handled {
    open::<A, M>(state, parcel).map_or_else(Handled::WrongType, |(actor, message)| {
        actor.handle(message, Responder::new(turn.engine, turn.caller), &mut Context::new(turn));
        Handled::Done
    })
}

fn begin<A: AsyncHandler<M>, M: Message>(
    state: Box<dyn State>,
    parcel: Parcel,
    turn: &Turn,
) -> Result<Work, (Box<dyn State>, Parcel)> {
    if !(&*state as &dyn Any).is::<A>() {
        return Err((state, parcel));
    }
    let message = match parcel.take::<M>() {
        Ok(message) => message,
        Err(parcel) => return Err((state, parcel)),
    };
    let mut actor = (state as Box<dyn Any>).downcast::<A>().expect("checked above");
    let mut ctx = Context::new(turn);
    Ok(Box::pin(async move {
        let reply = catching(async { actor.handle(message, &mut ctx).await }).await;
        (actor as Box<dyn State>, reply.map(Value::new))
    }))
}

/// Turns a panic of `future` into its result.
pub async fn catching<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    AssertUnwindSafe(future)
        .catch_unwind()
        .await
        .map_err(|panic| Failure::Panicked(describe_panic(panic)))
}
