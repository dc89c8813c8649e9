//! An actor as the protocol sees it, without its type.

use super::{RunInfo, SessionRef, Value};
use crate::ActorId;
use std::any::{Any, TypeId};
use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

/// An async handler or hook. It owns the state while it runs, and hands it back even after a panic.
pub type Work = Pin<Box<dyn Future<Output = Worked>>>;
pub type Worked = (Box<dyn State>, Result<Value, Failure>);

pub enum Failure {
    Panicked(Arc<str>),
    Failed(Arc<str>),
    Interrupted,
}

thread_local! {
    static INTERRUPTED: Cell<bool> = const { Cell::new(false) };
}

/// Has `work` end at its next poll, with [`Failure::Interrupted`].
pub fn interrupt(work: Work) -> Work {
    Box::pin(async {
        INTERRUPTED.set(true);
        work.await
    })
}

/// Every `Work` asks this before it polls the user's future.
#[inline(always)]
pub fn take_interruption() -> bool {
    INTERRUPTED.get() && INTERRUPTED.replace(false)
}

pub enum Notification {
    Moved,
    MoveFailed(Box<crate::Error>),
    SessionOpened(SessionRef),
    SessionClosed(SessionRef),
}

#[derive(Clone, Copy)]
pub enum Policy {
    Resume,
    Restart { limit: u32, within: Duration, backoff: Duration },
    Stop,
}

pub trait State: Any + Send {
    fn type_name(&self) -> &'static str;
    /// That of the actor, also while a durable one has yet to be loaded.
    fn actor_type(&self) -> TypeId;
    fn start(self: Box<Self>, turn: &RunInfo) -> Work;
    fn stop(self: Box<Self>, reason: StopReason, turn: &RunInfo) -> Work;
    fn tell(&mut self, event: Notification, turn: &RunInfo);
    fn policy(&self) -> Policy;
    /// Replaces the state with a fresh one, for a restart.
    fn rebuild(&mut self);
    fn idle_timeout(&self) -> Option<Duration>;
}

/// Why an actor stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum StopReason {
    /// It was told to, by itself or by another.
    Requested,
    /// It had been idle for its [`idle_timeout`](crate::Actor::idle_timeout).
    Idle,
    /// It panicked, and its policy was to stop or its restarts had run out.
    Panicked,
    /// The engine is shutting down.
    Shutdown,
    /// Its factory or `started` hook failed. Only watchers see this.
    StartFailed,
    /// No actor had the id when the watch began, or the actor died with its node. Only watchers see this.
    NotFound,
}

/// Tells a watcher that an actor has stopped. See [`Context::watch`](crate::Context::watch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stopped {
    /// The actor.
    pub id: ActorId,
    /// Why.
    pub reason: StopReason,
}

/// Why an actor is suspended.
#[derive(Clone, Copy)]
pub enum TaskKind {
    Message,
    /// A repeating timer's message, which does not keep the actor from being idle.
    Tick,
    Start,
    Restart,
    Stop,
}
