//! Messages, and the three ways to handle one.

use super::dispatch::{Form, PlainHandler, Whole};
use super::{Actor, Context, Responder};
use crate::protocol::Parcel;

/// Something that can be sent to an actor. Up to 32 bytes travel inline; a larger one is boxed.
pub trait Message: Send + Sized + 'static {
    /// What a call returns.
    type Reply: Send + 'static;

    /// The memory that this message keeps alive, which counts against
    /// [`window_bytes`](crate::Config::window_bytes). Override it if the message owns a large buffer.
    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

/// Handles `M` and returns. This is the fast path.
pub trait Handler<M: Message>: Actor {
    /// It must not block: every actor on the shard would wait.
    fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> M::Reply;
}

/// Handles `M` with `async fn`. While it is suspended this actor's mailbox waits, and the shard
/// goes on.
pub trait AsyncHandler<M: Message>: Actor {
    /// The future runs on the shard, so it need not be `Send`. To await one that needs tokio, turn on the
    /// cargo feature `tokio`.
    fn handle(&mut self, message: M, ctx: &mut Context<Self>) -> impl Future<Output = M::Reply>;
}

/// Handles `M` and leaves the reply for later, or for someone else. The mailbox goes on.
pub trait DeferredHandler<M: Message>: Actor {
    /// The call ends when `reply` is used or dropped.
    fn handle(&mut self, message: M, reply: Responder<M::Reply>, ctx: &mut Context<Self>);
}

/// An actor with a [`Handler`], an [`AsyncHandler`] or a [`DeferredHandler`] for `M`.
///
/// The compiler infers `Via`, which says which one; write `_` for it. Do not implement this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for `{M}`",
    note = "implement one of `Handler<{M}>`, `AsyncHandler<{M}>` and `DeferredHandler<{M}>`"
)]
pub trait Handles<M: Message, Via>: Actor {
    /// Only a [`Handler`] has one.
    #[doc(hidden)]
    const PLAIN: Option<PlainHandler<Self, M>>;

    #[doc(hidden)]
    fn pack_as<F: Form<M>>(held: F::Held) -> Parcel;

    #[doc(hidden)]
    #[inline(always)]
    fn pack(message: M) -> Parcel {
        Self::pack_as::<Whole<false>>(message)
    }

    #[doc(hidden)]
    fn pack_quiet(message: M) -> Parcel {
        Self::pack_as::<Whole<true>>(message)
    }
}
