//! The atomics of our own concurrent code, which loom replaces when it checks that code.

#[cfg(waypost_loom)]
pub use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
#[cfg(waypost_loom)]
pub use loom::thread::yield_now;
#[cfg(not(waypost_loom))]
pub use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
#[cfg(not(waypost_loom))]
pub use std::thread::yield_now;
