//! The memory that all sessions of a shard share, so that an idle one holds none.

pub use crate::protocol::store::CHUNK_BYTES;
use crate::protocol::store::Chunk;
use bytes::Bytes;
use std::collections::VecDeque;

/// With less room than this, a read would mostly cut frames in two.
const MIN_ROOM: usize = 8 << 10;
/// The largest frame that is copied back into a chunk once its pieces have been joined.
pub const MAX_REJOINED: usize = MIN_ROOM;
const MAX_USED_CHUNKS: usize = 64;
const MAX_SPARE_BUFFER: usize = 256 << 10;
const MAX_SPARE_BYTES: usize = 16 << 20;

/// Chunks to read into. Each is used again once every payload in it has been dropped.
#[derive(Default)]
pub struct ReadChunks {
    /// A shard that has no sessions has none.
    present: Option<Chunk>,
    used: VecDeque<Chunk>,
    /// Counts chunks, so that a session is charged once for each that it pins.
    pub serial: u64,
}

impl ReadChunks {
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        // Its start is still in the cache, and a whole chunk cuts the fewest frames.
        let has_room = |chunk: &mut Chunk| chunk.rewind() || chunk.room().len() >= MIN_ROOM;
        if !self.present.as_mut().is_some_and(has_room) {
            self.renew();
        }
        self.present.get_or_insert_default().room()
    }

    /// The first `len` bytes of the room, which the caller has filled.
    #[inline]
    pub fn take(&mut self, len: usize) -> Bytes {
        self.present.as_mut().expect("it has given the room").take(len)
    }

    fn renew(&mut self) {
        self.used.extend(self.present.take());
        self.serial += 1;
        // Newest first: it is the warmest.
        let free = self.used.iter_mut().rposition(Chunk::rewind);
        self.present = free.and_then(|index| self.used.remove(index));
        if self.used.len() > MAX_USED_CHUNKS {
            self.used.pop_front();
        }
    }
}

/// Empty buffers for output and for frames that arrive in pieces.
#[derive(Default)]
pub struct Spares {
    buffers: Vec<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    #[inline]
    pub fn lend_to(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0
            && let Some(spare) = self.buffers.pop()
        {
            self.bytes -= spare.capacity();
            *buffer = spare;
        }
    }

    #[inline]
    pub fn take_from(&mut self, buffer: &mut Vec<u8>) {
        let mut spare = std::mem::take(buffer);
        if (1..=MAX_SPARE_BUFFER).contains(&spare.capacity()) && self.bytes < MAX_SPARE_BYTES {
            spare.clear();
            self.bytes += spare.capacity();
            self.buffers.push(spare);
        }
    }
}
