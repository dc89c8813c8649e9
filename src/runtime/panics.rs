//! Keeps a handler that panics at every request from flooding standard error.
//!
//! Rust's panic hook prints each panic before the engine catches it. This wraps the hook that the
//! process has. On an engine's own threads it passes on one panic for each place in the source and
//! each period, and the engine logs the sum. All other threads are left as they were.

use crate::protocol::incidents::PERIOD;
use parking_lot::Mutex;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{self, Location};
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
                if !LIMITED.get() || info.location().is_none_or(is_due) {
                    earlier(info);
                }
            }));
        });
    }
}

fn is_due(place: &Location<'_>) -> bool {
    static SHOWN: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let (mut shown, place) = (SHOWN.lock(), place.to_string());
    let is_due = shown.get(&place).is_none_or(|at| at.elapsed() >= Duration::from_nanos(PERIOD));
    shown.extend(is_due.then(|| (place, Instant::now())));
    is_due
}
