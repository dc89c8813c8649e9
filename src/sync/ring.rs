//! Stands in for `rtrb`, whose atomics loom cannot see. It has the same orderings, and room for one
//! item, so that a short model fills it.

use super::AtomicUsize;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

const ROOM: usize = 1;

pub struct RingBuffer<T> {
    written: AtomicUsize,
    read: AtomicUsize,
    /// Loom does not see this lock, so it orders nothing in a model.
    items: Mutex<VecDeque<T>>,
}

pub struct Producer<T> {
    ring: Arc<RingBuffer<T>>,
    written: usize,
}

pub struct Consumer<T> {
    ring: Arc<RingBuffer<T>>,
    read: usize,
}

impl<T> RingBuffer<T> {
    #[expect(clippy::new_ret_no_self, reason = "rtrb's signature")]
    pub fn new(_capacity: usize) -> (Producer<T>, Consumer<T>) {
        let (written, read) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let ring = Arc::new(Self { written, read, items: Mutex::default() });
        (Producer { ring: ring.clone(), written: 0 }, Consumer { ring, read: 0 })
    }
}

impl<T> Producer<T> {
    pub fn slots(&self) -> usize {
        ROOM - (self.written - self.ring.read.load(Acquire))
    }

    pub fn is_full(&self) -> bool {
        self.slots() == 0
    }

    pub fn write_chunk_uninit(&mut self, count: usize) -> Result<&mut Self, ()> {
        (count == 0 || count <= self.slots()).then_some(self).ok_or(())
    }

    pub fn fill_from_iter(&mut self, items: impl Iterator<Item = T>) {
        let items: Vec<_> = items.collect();
        self.written += items.len();
        self.ring.items.lock().extend(items);
        self.ring.written.store(self.written, Release);
    }
}

impl<T> Consumer<T> {
    pub fn slots(&self) -> usize {
        self.ring.written.load(Acquire) - self.read
    }

    pub fn is_empty(&self) -> bool {
        self.slots() == 0
    }

    pub fn read_chunk(&mut self, count: usize) -> Result<Vec<T>, ()> {
        if count > self.slots() {
            return Err(());
        }
        let items = self.ring.items.lock().drain(..count).collect();
        self.read += count;
        self.ring.read.store(self.read, Release);
        Ok(items)
    }

    pub fn pop(&mut self) -> Result<T, ()> {
        self.read_chunk(1)?.pop().ok_or(())
    }
}
