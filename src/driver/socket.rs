//! What is known of one socket, a client's or a peer's, between its edge-triggered events.

use super::{Io, Readiness};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};

pub struct Socket<I: Io> {
    pub stream: I::Stream,
    /// These stay set until a read or write comes up short.
    readable: bool,
    writable: bool,
    /// No event will say so again, so read on to the end.
    hung_up: bool,
    /// It is in its owner's list of sockets to read.
    queued: bool,
}

impl<I: Io> Socket<I> {
    pub fn new(stream: I::Stream) -> Self {
        Self { stream, readable: false, writable: true, hung_up: false, queued: false }
    }

    /// Returns true if output that found no room should be offered again.
    #[inline]
    pub fn on_event(&mut self, event: Readiness) -> bool {
        self.hung_up |= event.hung_up || event.failed;
        self.readable |= event.readable || self.hung_up;
        (event.writable || event.failed) && !std::mem::replace(&mut self.writable, true)
    }

    /// Returns true if the owner must add it to its list.
    #[inline]
    pub fn queue(&mut self, is_wanted: impl FnOnce() -> bool) -> bool {
        let joins = self.readable && !self.queued && is_wanted();
        self.queued |= joins;
        joins
    }

    /// Its owner has input that no event will tell of.
    #[inline]
    pub fn assume_readable(&mut self) {
        self.readable = true;
    }

    /// Returns false for an entry that an earlier socket has left in the list.
    #[inline]
    pub fn dequeue(&mut self) -> bool {
        std::mem::take(&mut self.queued)
    }

    /// Reads once. Gives nothing if there was nothing, and zero at the end of the stream.
    #[inline]
    pub fn read(&mut self, [first, second]: [&mut [u8]; 2]) -> io::Result<Option<usize>> {
        let room = first.len() + second.len();
        let read = match first.is_empty() {
            true => self.stream.read(second),
            false => self.stream.read_vectored(&mut [first, second].map(IoSliceMut::new)),
        };
        match read {
            Ok(len) => {
                self.readable = len == room || self.hung_up || !I::SHORT_READ_EMPTIES;
                return Ok(Some(len));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }

    /// Writes as much as there is room for, and returns how much.
    #[inline]
    pub fn write(&mut self, output: &[u8]) -> io::Result<usize> {
        self.write_by(output.len(), |stream, sent| stream.write(&output[sent..]))
    }

    pub fn write_pieces(&mut self, mut pieces: &mut [IoSlice<'_>]) -> io::Result<usize> {
        self.write_by(pieces.iter().map(|piece| piece.len()).sum(), |stream, _| {
            stream.write_vectored(pieces).inspect(|&len| IoSlice::advance_slices(&mut pieces, len))
        })
    }

    /// For a writer that does its own retries.
    pub fn sink(&mut self) -> impl Write {
        Sink(self)
    }

    #[inline(always)]
    fn write_by(
        &mut self,
        total: usize,
        mut write: impl FnMut(&mut I::Stream, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut sent = 0;
        while self.writable && sent < total {
            match write(&mut self.stream, sent) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => sent += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.writable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(sent)
    }
}

struct Sink<'a, I: Io>(&'a mut Socket<I>);

impl<I: Io> Write for Sink<'_, I> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let Socket { stream, writable, .. } = self.0;
        let written = match pieces {
            _ if !*writable => Err(ErrorKind::WouldBlock.into()),
            [whole] => stream.write(whole),
            _ => stream.write_vectored(pieces),
        };
        written.inspect_err(|error| *writable &= error.kind() != ErrorKind::WouldBlock)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
