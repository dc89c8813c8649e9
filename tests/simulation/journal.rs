//! The first broken promise of this thread's run, and its trace if one is wanted.
//!
//! A check cannot panic, since the engine would catch that as a fault of the handler.

use std::cell::{Cell, RefCell};
use std::fmt::Arguments;
use std::sync::Once;
use std::time::Duration;

#[derive(Default)]
pub struct Journal {
    pub violation: Option<String>,
    pub trace: Vec<String>,
}

thread_local! {
    static JOURNAL: RefCell<Option<Journal>> = const { RefCell::new(None) };
    static TRACING: Cell<bool> = const { Cell::new(false) };
    static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

macro_rules! trace {
    ($($text:tt)*) => {
        if $crate::journal::is_tracing() {
            $crate::journal::write(format_args!($($text)*));
        }
    };
}

macro_rules! ensure {
    ($holds:expr, $($text:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            $crate::journal::violate(format_args!($($text)*));
        }
    }};
}

pub fn open(tracing: bool) {
    // The workload's own panics bypass the hook. Any other is a bug, even if the engine catches it.
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match JOURNAL.with_borrow(Option::is_some) {
            true => violate(format_args!("{panic}")),
            false => usual(panic),
        }));
    });
    JOURNAL.set(Some(Journal::default()));
    TRACING.set(tracing);
    NOW.set(Duration::ZERO);
}

pub fn close() -> Journal {
    TRACING.set(false);
    JOURNAL.take().expect("the journal is open")
}

pub fn now() -> Duration {
    NOW.get()
}

pub fn set_now(now: Duration) {
    NOW.set(now);
}

pub fn is_tracing() -> bool {
    TRACING.get()
}

pub fn has_failed() -> bool {
    JOURNAL.with_borrow(|journal| journal.as_ref().is_some_and(|j| j.violation.is_some()))
}

pub fn write(line: Arguments) {
    let line = format!("{:>10.3} ms  {line}", now().as_secs_f64() * 1e3);
    JOURNAL.with_borrow_mut(|journal| journal.as_mut().map(|journal| journal.trace.push(line)));
}

pub fn violate(what: Arguments) {
    trace!("VIOLATION: {what}");
    TRACING.set(false);
    JOURNAL.with_borrow_mut(|journal| {
        journal.as_mut().map(|journal| _ = journal.violation.get_or_insert(what.to_string()))
    });
}

/// Runs `play` with the dice of that seed. A violation ends it with a panic.
pub fn record(seed: u64, tracing: bool, play: impl FnOnce()) -> Journal {
    open(tracing);
    crate::dice::seed(seed);
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(play)).ok();
    close()
}
