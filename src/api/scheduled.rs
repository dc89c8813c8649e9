//! The result of what an actor has asked of itself.

use super::Pending;
use crate::Error;
use std::time::Duration;

/// A move, a stop or a closing of the mailbox that takes place when the running handler ends.
/// Dropping this does not take it back.
///
/// It is a [`Pending`] that cannot be awaited, since the handler would wait for its own end:
///
/// ```compile_fail,E0277
/// async fn leave<A: waypost::Actor>(ctx: &mut waypost::Context<A>) {
///     ctx.migrate(waypost::Place::shard(1)).await;
/// }
/// ```
#[derive(Debug)]
pub struct Scheduled(pub(crate) Pending<()>);

impl Scheduled {
    /// Replaces the deadline of the result. See [`Pending::timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(self.0.timeout(timeout))
    }

    /// Calls `callback` with the result. See [`Pending::then`].
    pub fn then(self, callback: impl FnOnce(Result<(), Error>) + Send + 'static) {
        self.0.then(callback);
    }
}
