//! Keeps a handler that panics at every request from flooding standard error.
//!
//! Rust's panic hook prints each panic before the engine catches it. This wraps the hook that the
//! process has. On an engine's own threads it passes on one panic for each place in the source and
//! each period, and the engine logs the sum. All other threads are left as they were.

use crate::protocol::incidents::PERIOD;
use crate::throttle::Throttle;
use parking_lot::Mutex;
use std::cell::Cell;
use std::panic;
use std::sync::Once;
use std::time::{Duration, Instant};

thread_local! {
    static LIMITED: Cell<bool> = const { Cell::new(false) };
}

pub fn limit_on_this_thread() {
    LIMITED.set(true);
}

pub fn install_hook() {
    static INSTALLED: Once = Once::new();
    if cfg!(panic = "abort") {
        tracing::warn!(
            "this program is built with `panic = \"abort\"`, so one handler's panic ends the process \
             and every actor in it, and no `stopped` hook runs; build with `panic = \"unwind\"`"
        );
    }
    // The hook cannot be changed during a panic.
    if cfg!(panic = "unwind") && !std::thread::panicking() {
        INSTALLED.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                let is_due = |place| SHOWN.lock().admit(format!("{place}"), Instant::now());
                if !LIMITED.get() || info.location().is_none_or(is_due) {
                    earlier(info);
                }
            }));
        });
    }
}

static SHOWN: Mutex<Throttle<String>> =
    Mutex::new(Throttle::new(Duration::from_nanos(PERIOD), usize::MAX));
