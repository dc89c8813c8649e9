//! Logs the causes that a client is not told, so seldom that no client can flood the log.

use crate::Error;
use parking_lot::Mutex;
use std::mem::{Discriminant, discriminant};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_secs(60);

/// When each kind of error was last logged.
struct Logged(Vec<(Discriminant<Error>, Instant)>);

impl Logged {
    fn admit(&mut self, error: &Error, now: Instant) -> bool {
        self.0.retain(|&(_, at)| now.duration_since(at) < PAUSE);
        let is_due = self.0.iter().all(|&(kind, _)| kind != discriminant(error));
        self.0.extend(is_due.then_some((discriminant(error), now)));
        is_due
    }
}

#[cold]
pub(super) fn log(error: &Error) {
    static LOGGED: Mutex<Logged> = Mutex::new(Logged(Vec::new()));
    // No shard waits for another to log.
    if LOGGED.try_lock().is_some_and(|mut logged| logged.admit(error, Instant::now())) {
        // Quoted, since a decoder's error may repeat what a client sent.
        let cause = error.to_string();
        tracing::warn!(?cause, "a client was told only that the handler failed");
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_logged_once_a_minute() {
        let (mut logged, start) = (Logged(Vec::new()), Instant::now());
        assert!(logged.admit(&Error::NotPortable("one"), start));
        assert!(!logged.admit(&Error::NotPortable("another"), start + PAUSE / 2));
        assert!(logged.admit(&Error::OtherEngine, start + PAUSE / 2));
        assert!(logged.admit(&Error::NotPortable("one"), start + PAUSE));
        assert!(!logged.admit(&Error::OtherEngine, start + PAUSE));
    }
}
