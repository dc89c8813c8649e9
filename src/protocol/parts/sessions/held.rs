//! The latest frames of a resumable session's output.

use std::collections::VecDeque;

const LENGTH_BYTES: usize = size_of::<u32>();

/// Frames are numbered from 0. Those in `first()..end()` are held.
#[derive(Default)]
pub struct Held {
    bytes: VecDeque<u8>,
    lengths: VecDeque<u32>,
    first: u64,
}

impl Held {
    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn end(&self) -> u64 {
        self.first + self.lengths.len() as u64
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.lengths.capacity() * LENGTH_BYTES
    }

    /// Forgets the oldest frames to stay within `max_bytes`, and this one too if it is larger.
    pub fn push(&mut self, frame: &[u8], max_bytes: usize) {
        while self.bytes.len() + frame.len() + (self.lengths.len() + 1) * LENGTH_BYTES > max_bytes {
            if !self.forget_first() {
                self.first += 1;
                return;
            }
        }
        self.bytes.extend(frame);
        self.lengths.push_back(frame.len() as u32);
    }

    pub fn forget_before(&mut self, number: u64) {
        while self.first < number && self.forget_first() {}
        self.bytes.shrink_to(4 * self.bytes.len());
        self.lengths.shrink_to(4 * self.lengths.len());
    }

    fn forget_first(&mut self) -> bool {
        let Some(length) = self.lengths.pop_front() else { return false };
        self.bytes.drain(..length as usize);
        self.first += 1;
        true
    }

    pub fn copy_to(&self, out: &mut Vec<u8>) {
        let (front, back) = self.bytes.as_slices();
        out.extend_from_slice(front);
        out.extend_from_slice(back);
    }
}
