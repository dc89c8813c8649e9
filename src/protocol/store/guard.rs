//! Keeps a panic in users' code from unwinding the protocol.

use crate::Error;
use crate::wire::Refusal;
use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Runs `code`, and turns a panic into its message.
#[inline(always)]
pub fn guarded<T>(code: impl FnOnce() -> T) -> Result<T, Arc<str>> {
    catch_unwind(AssertUnwindSafe(code)).map_err(describe_panic)
}

#[cold]
fn describe_panic(panic: Box<dyn Any + Send>) -> Arc<str> {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    let text = with_advice(text.unwrap_or("it panicked"));
    #[cfg(feature = "testkit")]
    CAUGHT.try_with(|first| first.set(first.take().or_else(|| Some(text.clone())))).ok();
    // The payload is the user's too. So is that of a second panic, which is why it is not dropped.
    if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(panic))) {
        std::mem::forget(second);
    }
    text
}

/// tokio's own message tells how to fix a program, but not an engine.
fn with_advice(panic: &str) -> Arc<str> {
    if !panic.contains("must be called from the context of a Tokio") {
        return panic.into();
    }
    let advice = "turn on Waypost's cargo feature `tokio`, and start the engine inside a runtime \
                  or give it one with `Builder::tokio`";
    format!("{panic}; {advice}").into()
}

#[cfg(feature = "testkit")]
thread_local! {
    static CAUGHT: std::cell::Cell<Option<Arc<str>>> = const { std::cell::Cell::new(None) };
}

/// The first panic that was caught since the last call.
#[cfg(feature = "testkit")]
pub fn take_caught_panic() -> Option<Arc<str>> {
    CAUGHT.take()
}

/// Runs a decoder or an answer of the user's.
#[inline(always)]
pub fn attempt<T>(code: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    guarded(code).unwrap_or_else(|message| Err(Error::HandlerFailed(message).into()))
}
