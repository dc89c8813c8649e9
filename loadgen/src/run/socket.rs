//! A nonblocking connection that reads whole frames and writes in batches.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;

use anyhow::bail;
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

/// No load is added past this much unsent output, so a server that stops reading costs little.
const OUTPUT_HIGH_WATER_BYTES: usize = 64 << 10;

pub struct Socket {
    stream: TcpStream,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    output: Vec<u8>,
    readable: bool,
    writable: bool,
    peer_closed: bool,
    ended: bool,
}

impl Socket {
    pub fn new(mut stream: TcpStream, registry: &Registry, token: Token) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            stream,
            partial: Vec::new(),
            output: Vec::new(),
            readable: false,
            writable: false,
            peer_closed: false,
            ended: false,
        })
    }

    /// Events are edge-triggered, so readiness is remembered until a call uses it up.
    pub fn note(&mut self, event: &Event) {
        self.peer_closed |= event.is_read_closed() || event.is_error();
        self.readable |= event.is_readable() || self.peer_closed;
        self.writable |= event.is_writable();
    }

    /// Whether there is more to do without waiting for an event.
    pub fn is_ready(&self) -> bool {
        self.readable || (self.writable && !self.output.is_empty())
    }

    pub fn is_backed_up(&self) -> bool {
        self.output.len() >= OUTPUT_HIGH_WATER_BYTES
    }

    /// Whether the end of the stream has been read.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// What is still to be written.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// Reads at most once, and returns 0 if nothing is there. The end of the stream is an error.
    pub fn read(&mut self, scratch: &mut [u8]) -> anyhow::Result<usize> {
        if !self.readable {
            return Ok(0);
        }
        match self.stream.read(scratch) {
            Ok(0) => {
                self.ended = true;
                bail!("the server closed the connection")
            }
            Ok(count) => {
                // A short read has emptied the socket, which saves the call that would say so.
                // Only the end of the stream can hide behind it.
                self.readable = count == scratch.len() || self.peer_closed;
                Ok(count)
            }
            Err(error) => {
                self.readable = still_ready(error)?;
                Ok(0)
            }
        }
    }

    /// Has `take_frames` take the whole frames off the front of all that is unread, which ends with
    /// `fresh`, and keeps the rest.
    pub fn split(
        &mut self,
        fresh: &[u8],
        take_frames: impl FnOnce(&mut &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let continues = !self.partial.is_empty();
        if continues {
            self.partial.extend_from_slice(fresh);
        }
        let mut rest = if continues { &self.partial } else { fresh };
        take_frames(&mut rest)?;
        let left = rest.len();
        if continues {
            self.partial.drain(..self.partial.len() - left);
        } else {
            self.partial.extend_from_slice(&fresh[fresh.len() - left..]);
        }
        Ok(())
    }

    /// Writes at most once.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.writable && !self.output.is_empty() {
            match self.stream.write(&self.output) {
                Ok(count) => drop(self.output.drain(..count)),
                Err(error) => self.writable = still_ready(error)?,
            }
        }
        Ok(())
    }

    pub fn finish_writing(&self) {
        // It fails only on a connection that is gone, which the next read reports.
        let _ = self.stream.shutdown(Shutdown::Write);
    }
}

/// Whether a call that failed may be tried again at once, or only after an event.
fn still_ready(error: io::Error) -> io::Result<bool> {
    match error.kind() {
        ErrorKind::Interrupted => Ok(true),
        ErrorKind::WouldBlock | ErrorKind::NotConnected => Ok(false),
        _ => Err(error),
    }
}
