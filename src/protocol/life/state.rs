//! An actor as the protocol sees it, without its type.

use super::StopReason;
use crate::protocol::{SessionRef, Turn, Value};
use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

/// An async handler or hook. It owns the state while it runs, and hands it back even after a panic.
pub type Work = Pin<Box<dyn Future<Output = (Box<dyn State>, Result<Value, Failure>)>>>;

pub enum Failure {
    Panicked(Arc<str>),
    Failed(Arc<str>),
}

pub enum Event {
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
    fn start(self: Box<Self>, turn: &Turn) -> Work;
    fn stop(self: Box<Self>, reason: StopReason, turn: &Turn) -> Work;
    fn tell(&mut self, event: Event, turn: &Turn);
    fn policy(&self) -> Policy;
    /// Replaces the state with a fresh one, for a restart.
    fn rebuild(&mut self);
    fn idle_timeout(&self) -> Option<Duration>;
}
