//! A buffer to read into, which is used again without being cleared.
//!
//! Zeroing it again took 8% of a shard's time with 16 KiB frames, by `perf`.

use bytes::{Bytes, BytesMut};

pub const CHUNK_BYTES: usize = 64 << 10;

/// Invariant: `room` is the end of an allocation of `CHUNK_BYTES`, all of which is initialised.
pub struct Chunk {
    room: BytesMut,
}

impl Default for Chunk {
    fn default() -> Self {
        Self { room: BytesMut::zeroed(CHUNK_BYTES) }
    }
}

impl Chunk {
    /// It may hold what was read earlier, also from another socket.
    #[inline]
    pub fn room(&mut self) -> &mut [u8] {
        &mut self.room
    }

    /// The first `len` bytes of the room, which the caller has filled.
    #[inline]
    pub fn take(&mut self, len: usize) -> Bytes {
        self.room.split_to(len).freeze()
    }

    /// Makes the whole chunk the room again, if all that was taken has been dropped.
    #[inline]
    pub fn rewind(&mut self) -> bool {
        let len = self.room.len();
        self.room.clear();
        let is_free = self.room.try_reclaim(CHUNK_BYTES);
        // SAFETY: `try_reclaim` never allocates. It has either changed nothing, or has given the room a
        // capacity of `CHUNK_BYTES`, which is the whole of the initialised allocation.
        unsafe { self.room.set_len(if is_free { CHUNK_BYTES } else { len }) };
        is_free
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_is_rewound_only_when_nothing_points_into_it() {
        for len in [1, CHUNK_BYTES / 2, CHUNK_BYTES] {
            let mut chunk = Chunk::default();
            let start = chunk.room().as_ptr();
            chunk.room().fill(7);
            let payload = chunk.take(len);
            assert!(!chunk.rewind() && chunk.room().len() == CHUNK_BYTES - len);
            chunk.room().fill(8);
            assert!(payload.iter().all(|&byte| byte == 7));
            drop(payload);
            assert!(chunk.rewind());
            assert_eq!((chunk.room().as_ptr(), chunk.room().len()), (start, CHUNK_BYTES));
            assert_eq!(chunk.room().iter().filter(|&&byte| byte == 7).count(), len);
        }
    }
}
