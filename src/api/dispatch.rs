//! Ties a message to its handler when compiled, so that a mailbox needs no table of types.

use super::{AsyncHandler, Context, DeferredHandler, Handler, Handles, Message, Responder};
use crate::protocol::{
    Begun, Core, Describe, Failure, Kind, Mismatch, Parcel, Run, RunInfo, State, Value, guarded,
    serve, serve_async, serve_staged, serve_staged_async, take_interruption,
};
use crate::wire::Refusal;

use std::any::{Any, TypeId, type_name};
use std::cell::RefCell;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::task::Poll;

pub enum Plain {}
pub enum Async {}
pub enum Deferred {}

/// The shape in which an `M` waits in a mailbox.
pub trait Form<M>: 'static {
    type Held: Send + 'static;
    /// With the actor's type, names the route in a cluster's schema.
    type Name: 'static;
    type Error: Into<Refusal>;
    /// See [`Kind::quiet`].
    const QUIET: bool;
    /// Whether `Addr::send` makes this form, whose `open` cannot fail.
    const IS_SENT: bool = false;

    fn open(held: Self::Held) -> Result<M, Self::Error>;
}

/// The message as it was sent.
pub enum Whole<const QUIET: bool> {}

pub enum Never {}

impl From<Never> for Refusal {
    fn from(never: Never) -> Self {
        match never {}
    }
}

impl<M: Message, const QUIET: bool> Form<M> for Whole<QUIET> {
    type Held = M;
    type Name = M;
    type Error = Never;
    const QUIET: bool = QUIET;
    const IS_SENT: bool = !QUIET;

    #[inline(always)]
    fn open(held: M) -> Result<M, Never> {
        Ok(held)
    }
}

struct HandlerRoute<A, M, Via, F>(PhantomData<(A, M, Via, F)>);

macro_rules! via {
    ($via:ty, $handler:ident, $run:expr, $staged:expr, $plain:expr) => {
        impl<A: $handler<M>, M: Message, F: Form<M>> Describe<Kind>
            for HandlerRoute<A, M, $via, F>
        {
            const META: &'static Kind = &Kind {
                name: type_name::<M>,
                route: TypeId::of::<(A, F::Name)>(),
                quiet: F::QUIET,
                run: $run,
                serve_staged: if F::IS_SENT { $staged } else { None },
            };
        }

        #[diagnostic::do_not_recommend]
        impl<A: $handler<M>, M: Message> Handles<M, $via> for A {
            const PLAIN: Option<PlainHandler<A, M>> = $plain;

            #[inline(always)]
            fn pack_as<F: Form<M>>(held: F::Held) -> Parcel {
                Parcel::described::<_, HandlerRoute<A, M, $via, F>>(held)
            }
        }
    };
}

via!(
    Plain,
    Handler,
    Run::Plain(plain::<A, M, F>),
    Some(staged::<A, M, F>),
    Some(handle_now::<A, M>)
);
via!(
    Async,
    AsyncHandler,
    Run::Async(|core, slot, _| serve_async(core, slot, begin::<A, M, F>), begin::<A, M, F>),
    Some(|core, _| serve_staged_async(core, begin::<A, M, F>)),
    None
);
via!(Deferred, DeferredHandler, Run::Plain(deferred::<A, M, F>), None, None);

pub type PlainHandler<A, M> = fn(&mut A, M, &RunInfo) -> <M as Message>::Reply;

#[inline(always)]
fn handle_now<A: Handler<M>, M: Message>(actor: &mut A, message: M, run: &RunInfo) -> M::Reply {
    actor.handle(message, &mut Context::new(run))
}

fn plain<A: Handler<M>, M: Message, F: Form<M>>(
    core: &RefCell<Core>,
    slot: u32,
    budget: usize,
) -> usize {
    serve(core, slot, budget, |actor: &mut A, held, turn| {
        let reply = actor.handle(F::open(held)?, &mut Context::new(turn));
        Ok::<_, F::Error>(turn.caller.map(|_| reply))
    })
}

fn staged<A: Handler<M>, M: Message, F: Form<M>>(core: &RefCell<Core>, budget: usize) -> usize {
    serve_staged(core, budget, |actor: &mut A, held, turn| {
        if let Ok(message) = F::open(held) {
            actor.handle(message, &mut Context::new(turn));
        }
    })
}

fn deferred<A: DeferredHandler<M>, M: Message, F: Form<M>>(
    core: &RefCell<Core>,
    slot: u32,
    budget: usize,
) -> usize {
    serve(core, slot, budget, |actor: &mut A, held, turn| {
        let message = F::open(held)?;
        actor.handle(message, Responder::owed(turn), &mut Context::new(turn));
        Ok::<_, F::Error>(None::<()>)
    })
}

#[inline(always)]
fn begin<A: AsyncHandler<M>, M: Message, F: Form<M>>(
    state: Box<dyn State>,
    parcel: Parcel,
    turn: &RunInfo,
) -> Begun {
    if !(&*state as &dyn Any).is::<A>() {
        return Err((state, Mismatch::Type(parcel)));
    }
    let message = match F::open(parcel.expect::<F::Held>()) {
        Ok(message) => message,
        Err(refusal) => return Err((state, Mismatch::Payload(refusal.into()))),
    };
    let mut actor = (state as Box<dyn Any>).downcast::<A>().expect("checked above");
    let mut ctx = Context::new(turn);
    Ok(Box::pin(async move {
        let reply = {
            // Pinned here, since `catching` would copy it.
            let mut handler = pin!(async { Value::new(actor.handle(message, &mut ctx).await) });
            poll_fn(|context| poll_catching(handler.as_mut(), context)).await
        };
        (actor as Box<dyn State>, reply)
    }))
}

/// Turns a panic of `future` into its result.
pub async fn catching<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let mut future = pin!(future);
    poll_fn(|context| poll_catching(future.as_mut(), context)).await
}

#[inline(always)]
fn poll_catching<T>(
    future: Pin<&mut impl Future<Output = T>>,
    context: &mut std::task::Context<'_>,
) -> Poll<Result<T, Failure>> {
    if take_interruption() {
        return Poll::Ready(Err(Failure::Interrupted));
    }
    match guarded(|| future.poll(context)) {
        Ok(poll) => poll.map(Ok),
        Err(panic) => Poll::Ready(Err(Failure::Panicked(panic))),
    }
}
