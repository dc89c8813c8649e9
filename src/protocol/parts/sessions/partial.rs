//! A frame that has arrived in part. The socket writes the rest of a large one straight into its buffer.

use bytes::Bytes;
use std::collections::VecDeque;

const MAX_KEPT_BUFFERS: usize = 64;
const MAX_KEPT_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Partial {
    /// What follows the frame's bytes is room to read into, and may hold another client's.
    buffer: Vec<u8>,
    len: usize,
}

impl std::ops::Deref for Partial {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

impl Partial {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.buffer.capacity()
    }

    /// Its buffer while it is empty, to lend or to take back.
    pub fn unused_buffer(&mut self) -> &mut Vec<u8> {
        debug_assert!(self.is_empty());
        &mut self.buffer
    }

    /// Makes room for `more` bytes of a frame that has at least `need`. It grows by what has arrived,
    /// never by what a length claims.
    fn reserve(&mut self, more: usize, need: usize) {
        let len = self.len + more;
        if len > self.capacity() && need >= len && self.len > 0 {
            // Fewer copies than by doubling, and no room beyond the frame's end.
            let room = need.min(4 * len).max(if need > len { len + len / 8 } else { len });
            self.buffer.reserve_exact(room - self.buffer.len());
        }
    }

    pub fn append(&mut self, bytes: &[u8], need: usize) {
        self.reserve(bytes.len(), need);
        let (within, beyond) = bytes.split_at(bytes.len().min(self.buffer.len() - self.len));
        self.buffer[self.len..][..within.len()].copy_from_slice(within);
        self.buffer.extend_from_slice(beyond);
        self.len += bytes.len();
    }

    /// Room for at most `most` of the bytes that it lacks. Go on with [`Partial::advance`].
    pub fn room(&mut self, need: usize, most: usize) -> &mut [u8] {
        let more = (need - self.len).min(most).min((self.capacity() - self.len).max(3 * self.len));
        self.reserve(more, need);
        self.buffer.resize(self.buffer.len().max(self.len + more), 0);
        &mut self.buffer[self.len..][..more]
    }

    pub fn advance(&mut self, len: usize) {
        self.len += len;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn drop_front(&mut self, len: usize) {
        self.buffer.copy_within(len..self.len, 0);
        self.len -= len;
    }
}

/// The buffers of large frames. Each is used again once its payload has been dropped, which saves
/// zeroing it and the faults of new pages.
#[derive(Default)]
pub struct LargeBuffers {
    buffers: VecDeque<Bytes>,
    bytes: usize,
}

impl LargeBuffers {
    /// Gives `partial` a buffer for its whole frame, if it has none and one is free.
    pub fn lend_to(&mut self, partial: &mut Partial, need: usize) {
        let fits = |buffer: &Bytes| (need..2 * need).contains(&buffer.len()) && buffer.is_unique();
        // Newest first: it is the warmest.
        if partial.capacity() < need
            && let Some(index) = self.buffers.iter().rposition(fits)
            && let Some(buffer) = self.buffers.remove(index)
        {
            self.bytes -= buffer.len();
            let mut buffer = Vec::from(buffer);
            buffer[..partial.len].copy_from_slice(partial);
            partial.buffer = buffer;
        }
    }

    /// Takes the buffer, which begins with a frame of `len` bytes, and gives it with its size.
    pub fn take_frame(&mut self, partial: &mut Partial, len: usize) -> (Bytes, usize) {
        let rest = Partial { buffer: partial[len..].to_vec(), len: partial.len - len };
        let mut buffer = std::mem::replace(partial, rest).buffer;
        buffer.resize(buffer.capacity(), 0);
        let (size, frame) = (buffer.len(), Bytes::from(buffer));
        self.buffers.push_back(frame.clone());
        self.bytes += size;
        while self.buffers.len() > MAX_KEPT_BUFFERS || self.bytes > MAX_KEPT_BYTES {
            self.bytes -= self.buffers.pop_front().map_or(0, |oldest| oldest.len());
        }
        (frame, size)
    }
}
