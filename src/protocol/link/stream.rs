//! A stream of frames that outlives its connections: sequenced, acknowledged and replayed.
//!
//! A connection carries chunks: `u64 offset | u64 bytes received | u32 length | bytes`. Joined by
//! their offsets, they make the stream, which holds frames: `u32 length | bytes`.

use super::{Fault, TOO_LARGE};
use crate::Result;
use bytes::{Buf, BufMut, Bytes, BytesMut};

const HEADER_BYTES: usize = 20;
const MAX_CHUNK: usize = 256 << 10;
/// With this much received, an acknowledgement does not wait for data to travel with.
const ACK_BYTES: u64 = 32 << 10;
/// A buffer that grew past this for a large frame is given back.
const KEPT_CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub struct Stream {
    /// All that is unacknowledged, from the stream offset `log_offset`.
    log: Vec<u8>,
    log_offset: u64,
    acked: u64,
    /// Where the first frame that is not wholly acknowledged begins.
    first_frame: u64,
    /// The offset up to which this connection has been given chunks.
    chunked: u64,
    chunk: Vec<u8>,
    chunk_sent: usize,

    received: u64,
    ack_sent: u64,
    ack_now: bool,
    header: Vec<u8>,
    /// The stream offset of the next byte of the chunk that is arriving, and of its end.
    incoming: std::ops::Range<u64>,
    inbound: BytesMut,
    /// Takes turns with `inbound`, whose payloads may still wait in mailboxes.
    spare: BytesMut,
}

impl Stream {
    /// Starts again from the last acknowledgement. The peer skips what it already has.
    pub fn reconnect(&mut self) {
        (self.chunked, self.chunk_sent, self.incoming) = (self.acked, 0, 0..0);
        self.chunk.clear();
        self.header.clear();
        self.ack_now = true;
    }

    /// Appends the frame that `write` makes, or nothing if that fails or is longer than `limit`.
    #[inline]
    pub fn push(&mut self, limit: usize, write: impl FnOnce(&mut Vec<u8>) -> Result) -> Result {
        let start = self.log.len();
        self.log.extend_from_slice(&[0; 4]);
        let written = write(&mut self.log).map(|()| self.log.len() - start - 4);
        let len = written.and_then(|len| if len <= limit { Ok(len) } else { Err(TOO_LARGE) });
        let len = len.inspect_err(|_| self.log.truncate(start))?;
        self.log[start..start + 4].copy_from_slice(&(len as u32).to_le_bytes());
        Ok(())
    }

    fn end(&self) -> u64 {
        self.log_offset + self.log.len() as u64
    }

    pub fn unacked(&self) -> usize {
        (self.end() - self.acked) as usize
    }

    /// For a stream that has ended: the frames that may not have arrived.
    pub fn take_unacknowledged(&mut self) -> impl Iterator<Item = Bytes> + use<> {
        let mut log = Bytes::from(std::mem::take(&mut self.log))
            .split_off((self.first_frame - self.log_offset) as usize);
        std::iter::from_fn(move || {
            let len = log.try_get_u32_le().ok()?;
            Some(log.split_to(len as usize))
        })
    }

    pub fn acked(&self) -> u64 {
        self.acked
    }

    pub fn owes_ack(&self) -> bool {
        self.ack_sent != self.received
    }

    pub fn ack_soon(&mut self) {
        self.ack_now |= self.owes_ack();
    }

    /// The bytes for the connection.
    pub fn output(&mut self) -> &[u8] {
        if self.chunk_sent == self.chunk.len() {
            self.chunk.clear();
            self.chunk_sent = 0;
            let data = &self.log[(self.chunked - self.log_offset) as usize..];
            let data = &data[..data.len().min(MAX_CHUNK)];
            if !data.is_empty() || self.ack_now || self.received - self.ack_sent >= ACK_BYTES {
                self.chunk.put_u64_le(self.chunked);
                self.chunk.put_u64_le(self.received);
                self.chunk.put_u32_le(data.len() as u32);
                self.chunk.put_slice(data);
                self.chunked += data.len() as u64;
                (self.ack_sent, self.ack_now) = (self.received, false);
            }
        }
        &self.chunk[self.chunk_sent..]
    }

    pub fn on_output(&mut self, len: usize) {
        self.chunk_sent += len;
    }

    pub fn on_input(&mut self, mut input: &[u8]) -> Result<(), Fault> {
        while !input.is_empty() {
            if self.incoming.is_empty() {
                let take = input.len().min(HEADER_BYTES - self.header.len());
                self.header.put_slice(&input[..take]);
                input.advance(take);
                if self.header.len() == HEADER_BYTES {
                    self.on_header()?;
                }
            } else {
                let take = input.len().min((self.incoming.end - self.incoming.start) as usize);
                let repeated = (self.received - self.incoming.start).min(take as u64) as usize;
                self.make_room(take - repeated);
                self.inbound.put_slice(&input[repeated..take]);
                self.received += (take - repeated) as u64;
                self.incoming.start += take as u64;
                input.advance(take);
            }
        }
        Ok(())
    }

    fn make_room(&mut self, len: usize) {
        let need = self.inbound.len() + len;
        if need > KEPT_CAPACITY || self.inbound.try_reclaim(len) {
            return;
        }
        if !self.spare.try_reclaim(need) {
            self.spare = BytesMut::with_capacity((2 * need).next_power_of_two().min(KEPT_CAPACITY));
        }
        self.spare.put_slice(&self.inbound);
        self.inbound.clear();
        std::mem::swap(&mut self.inbound, &mut self.spare);
    }

    fn on_header(&mut self) -> Result<(), Fault> {
        let mut header = &self.header[..];
        let (offset, ack, len) = (header.get_u64_le(), header.get_u64_le(), header.get_u32_le());
        self.header.clear();
        if offset > self.received || ack > self.end() || len as usize > MAX_CHUNK {
            return Err("a chunk is out of sequence");
        }
        self.incoming = offset..offset + u64::from(len);
        self.acked = self.acked.max(ack);
        self.chunked = self.chunked.max(ack);
        let mut done = (self.first_frame - self.log_offset) as usize;
        while let Some(&length) = self.log[done..].first_chunk()
            && let end = done + 4 + u32::from_le_bytes(length) as usize
            && self.log_offset + end as u64 <= self.acked
        {
            done = end;
        }
        self.first_frame = self.log_offset + done as u64;
        if done >= self.log.len() - done {
            self.log.drain(..done);
            self.log.shrink_to(KEPT_CAPACITY.max(2 * self.log.len()));
            self.log_offset = self.first_frame;
        }
        Ok(())
    }

    /// Take all frames after each input, so that no more than one unfinished frame is held.
    #[inline(always)]
    pub fn next_frame(&mut self, limit: usize) -> Result<Option<Bytes>, Fault> {
        let Some(&length) = self.inbound.first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(length) as usize;
        if len > limit {
            return Err("a frame is longer than `max_transfer_bytes`");
        } else if self.inbound.len() < 4 + len {
            return Ok(None);
        }
        let mut frame = self.inbound.split_to(4 + len).freeze();
        frame.advance(4);
        if len > KEPT_CAPACITY {
            self.inbound = BytesMut::from(&self.inbound[..]);
        }
        Ok(Some(frame))
    }
}
