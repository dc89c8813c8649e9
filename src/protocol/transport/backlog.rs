//! Bytes that wait between two layers. An empty one holds no memory.

#[derive(Default)]
pub struct ByteBacklog {
    bytes: Vec<u8>,
    taken: usize,
}

impl ByteBacklog {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Saves the copy if it is empty.
    pub fn append_owned(&mut self, bytes: Vec<u8>) {
        if self.is_empty() { self.bytes = bytes } else { self.append(&bytes) }
    }

    pub fn consume(&mut self, len: usize) {
        self.taken += len;
        if self.taken == self.bytes.len() {
            *self = Self::default();
        }
    }

    /// Takes as much as fits, and returns how much.
    pub fn copy_to(&mut self, into: &mut [u8]) -> usize {
        let len = self.rest().len().min(into.len());
        into[..len].copy_from_slice(&self.rest()[..len]);
        self.consume(len);
        len
    }
}
