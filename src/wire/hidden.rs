//! Logs the causes that a client is not told, so seldom that no client can flood the log.

use crate::Error;
use crate::throttle::Throttle;
use parking_lot::Mutex;
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

static LOGGED: Mutex<Throttle<Discriminant<Error>>> =
    Mutex::new(Throttle::new(Duration::from_secs(60), usize::MAX));

#[cold]
pub(super) fn log(error: &Error) {
    // No shard waits for another to log.
    if LOGGED.try_lock().is_some_and(|mut seen| seen.admit(discriminant(error), Instant::now())) {
        // Quoted, since a decoder's error may repeat what a client sent.
        let cause = error.to_string();
        tracing::warn!(?cause, "a client was told only that the handler failed");
    }
}
