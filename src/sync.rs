//! The atomics and queues of our own concurrent code, which are replaced when loom checks that code:
//!
//! ```text
//! RUSTFLAGS="--cfg waypost_loom" cargo test --lib --target-dir target/loom loom
//! ```

#[cfg(waypost_loom)]
mod queue;
#[cfg(waypost_loom)]
mod ring;
#[cfg(waypost_loom)]
mod waker;

#[cfg(not(waypost_loom))]
pub use {
    atomic_waker::AtomicWaker,
    crossbeam::queue::SegQueue,
    rtrb::{Consumer, Producer, RingBuffer},
    std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence},
    std::thread::yield_now,
};
#[cfg(waypost_loom)]
pub use {
    loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence},
    loom::thread::yield_now,
    queue::SegQueue,
    ring::{Consumer, Producer, RingBuffer},
    waker::AtomicWaker,
};
