//! The trait that every actor implements.

use super::Context;
use super::Session;
use super::dispatch::catching;
use crate::protocol::{
    Failure, Notification, Policy, RunInfo, State, StopReason, Value, Work, guarded,
};
use crate::{Error, Placement};
use std::time::Duration;

/// What the `started` and `stopped` hooks return.
pub type HookResult = Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// State that handles one message at a time. Every method is optional.
///
/// Messages wait in the mailbox while a hook runs.
#[allow(unused_variables)]
pub trait Actor: Send + Sized + 'static {
    /// Where the actors of this type start when they are [activated](crate::Builder::activate), and
    /// whether they are rebalanced. Choose [`Placement::Local`] if they need their node's files, and
    /// [`Placement::Once`] if they have fields that must not be lost on the way to another node.
    const PLACEMENT: Placement = Placement::Balanced;

    /// Runs before the first message, and again after each restart. Load state here.
    ///
    /// After an error or a panic the actor is removed, and its spawn and waiting messages end with
    /// [`Error::StartFailed`]. In a restart, either counts as one more
    /// panic.
    fn started(&mut self, ctx: &mut Context<Self>) -> impl Future<Output = HookResult> {
        async { Ok(()) }
    }

    /// Runs on the new shard after a move, before the next message.
    fn moved(&mut self, ctx: &mut Context<Self>) {}

    /// Runs after a move that failed, whoever asked for it, before the next message. The actor is
    /// where it was. Take back here what was changed for the move. Another move that is asked for
    /// here waits behind the mailbox.
    fn move_failed(&mut self, error: Error, ctx: &mut Context<Self>) {}

    /// Runs last. Save state here: the id's next actor starts only after this has ended.
    ///
    /// It never runs on a state whose `started` hook has not succeeded. An error is logged, and is the
    /// result of the stop or the shutdown. It cancels an idle stop, which is tried again one idle
    /// period later.
    fn stopped(
        &mut self,
        reason: StopReason,
        ctx: &mut Context<Self>,
    ) -> impl Future<Output = HookResult> {
        async { Ok(()) }
    }

    /// A client has logged in under this id, or was logged in when the actor started.
    ///
    /// A session's memberships end with it, so [`join`](Session::join) it to its groups here.
    fn session_opened(&mut self, session: Session, ctx: &mut Context<Self>) {}

    /// That session has closed or been replaced.
    fn session_closed(&mut self, session: Session, ctx: &mut Context<Self>) {}

    /// What follows a panic in a handler. The call itself always fails with `HandlerFailed`.
    fn on_panic(&self) -> OnPanic<Self> {
        OnPanic::Resume
    }

    /// Stops the actor once it has had no message for this long, at least 1 ms. Read after `started`.
    ///
    /// An actor with a session, a pending single timer or a reply that it owes is not idle. Repeating
    /// timers do not count.
    fn idle_timeout(&self) -> Option<Duration> {
        None
    }
}

/// What follows a panic in a handler.
#[non_exhaustive]
#[derive_where(Debug)]
pub enum OnPanic<A> {
    /// Keeps the state as the panic left it, and goes on to the next message.
    Resume,
    /// Replaces the state.
    Restart(Restart<A>),
    /// Stops with [`StopReason::Panicked`].
    Stop,
}

/// How to restart an actor.
///
/// The mailbox, session, groups and watches survive, and watchers hear nothing. Timers are
/// cancelled, `stopped` does not run, and `started` runs again.
#[must_use]
#[derive_where(Debug)]
pub struct Restart<A> {
    #[derive_where(skip)]
    factory: fn(&A) -> A,
    limit: u32,
    within: Duration,
    backoff: Duration,
}

impl<A> Restart<A> {
    /// `factory` sees the failed state, so that it can carry over settings and connections.
    pub fn new(factory: fn(&A) -> A) -> Self {
        Self {
            factory,
            limit: 5,
            within: Duration::from_secs(60),
            backoff: Duration::from_millis(10),
        }
    }

    /// Stops the actor instead, after this many restarts in one period. Default: 5 in 60 s.
    pub fn limit(self, restarts: u32, within: Duration) -> Self {
        Self { limit: restarts, within, ..self }
    }

    /// The wait before a period's first restart. Each further one doubles it. Default: 10 ms.
    pub fn backoff(self, backoff: Duration) -> Self {
        Self { backoff, ..self }
    }
}

/// Showing the error and dropping it run the user's code too.
fn hook_outcome(result: Result<HookResult, Failure>) -> Result<Value, Failure> {
    let result = result?;
    let shown = guarded(|| result.map_err(|error| error.to_string())).map_err(Failure::Panicked)?;
    shown.map(Value::new).map_err(|text| Failure::Failed(text.into()))
}

impl<A: Actor> State for A {
    fn type_name(&self) -> &'static str {
        std::any::type_name::<A>()
    }

    fn actor_type(&self) -> std::any::TypeId {
        std::any::TypeId::of::<A>()
    }

    fn start(mut self: Box<Self>, turn: &RunInfo) -> Work {
        let mut ctx = Context::new(turn);
        Box::pin(async move {
            let result = catching(async { self.started(&mut ctx).await }).await;
            (self as Box<dyn State>, hook_outcome(result))
        })
    }

    fn stop(mut self: Box<Self>, reason: StopReason, turn: &RunInfo) -> Work {
        let mut ctx = Context::new(turn);
        Box::pin(async move {
            let result = catching(async { self.stopped(reason, &mut ctx).await }).await;
            (self as Box<dyn State>, hook_outcome(result))
        })
    }

    fn tell(&mut self, event: Notification, turn: &RunInfo) {
        let ctx = &mut Context::new(turn);
        match event {
            Notification::Moved => self.moved(ctx),
            Notification::MoveFailed(error) => self.move_failed(*error, ctx),
            Notification::SessionOpened(at) => {
                self.session_opened(Session::new(turn.engine, at), ctx)
            }
            Notification::SessionClosed(at) => {
                self.session_closed(Session::new(turn.engine, at), ctx)
            }
        }
    }

    fn policy(&self) -> Policy {
        match self.on_panic() {
            OnPanic::Resume => Policy::Resume,
            OnPanic::Restart(Restart { limit, within, backoff, .. }) => {
                Policy::Restart { limit, within, backoff }
            }
            OnPanic::Stop => Policy::Stop,
        }
    }

    fn rebuild(&mut self) {
        if let OnPanic::Restart(restart) = self.on_panic() {
            *self = (restart.factory)(self);
        }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        Actor::idle_timeout(self)
    }
}
