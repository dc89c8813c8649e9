//! A nonblocking connection that reads whole frames and writes in batches.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;

use anyhow::anyhow;
use mio::event::Event;
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};

use super::transport::{Closed, Stack};

/// No load is added past this much unsent output, so a server that stops reading costs little.
const OUTPUT_HIGH_WATER_BYTES: usize = 64 << 10;

pub struct Socket {
    stream: TcpStream,
    /// `None` for plain TCP.
    stack: Option<Box<Stack>>,
    /// The start of a frame whose end has not arrived.
    partial: Vec<u8>,
    output: Vec<u8>,
    readable: bool,
    writable: bool,
    peer_closed: bool,
    ended: bool,
    /// The sending side ends once all has been written.
    finishing: bool,
    /// Why the input ended. It waits until the frames before it have been taken.
    end: Option<anyhow::Error>,
}

impl Socket {
    pub fn new(
        mut stream: TcpStream,
        stack: Option<Box<Stack>>,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self {
            stream,
            stack,
            partial: Vec::new(),
            output: Vec::new(),
            readable: false,
            writable: false,
            peer_closed: false,
            ended: false,
            finishing: false,
            end: None,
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
        let has_output = match &self.stack {
            None => !self.output.is_empty(),
            Some(stack) => !stack.sealed.is_empty() || (stack.is_open() && !self.output.is_empty()),
        };
        self.readable || self.end.is_some() || (self.writable && (has_output || self.finishing))
    }

    pub fn is_backed_up(&self) -> bool {
        self.output.len() + self.stack.as_ref().map_or(0, |stack| stack.sealed.len())
            >= OUTPUT_HIGH_WATER_BYTES
    }

    /// Whether the end of the stream has been read.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// What is still to be written.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    /// Reads at most once. If there may be new frames, it says how much of `scratch` to
    /// [`split`](Self::split). The end of the stream is an error.
    pub fn read(&mut self, scratch: &mut [u8]) -> anyhow::Result<Option<usize>> {
        if let Some(end) = self.end.take() {
            self.ended = end.is::<Closed>();
            return Err(end);
        }
        if !self.readable {
            return Ok(None);
        }
        let count = match self.stream.read(scratch) {
            Ok(0) => {
                self.ended = true;
                return Err(anyhow!(Closed::default()));
            }
            Ok(count) => count,
            Err(error) => {
                self.readable = still_ready(error)?;
                return Ok(None);
            }
        };
        // A short read has emptied the socket, which saves the call that would say so. Only the
        // end of the stream can hide behind it.
        self.readable = count == scratch.len() || self.peer_closed;
        let Some(stack) = &mut self.stack else { return Ok(Some(count)) };
        self.end = stack.open(&scratch[..count], &mut self.partial).err();
        Ok(Some(0))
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
    pub fn flush(&mut self) -> anyhow::Result<()> {
        // The server has gone, and what it said last is still to be reported.
        if self.end.is_some() {
            return Ok(());
        }
        self.seal()?;
        self.write()
    }

    /// Writes the output only up to a random byte, which may lie inside a record or a message.
    pub fn break_off(&mut self) -> anyhow::Result<()> {
        self.seal()?;
        let bytes = self.stack.as_mut().map_or(&mut self.output, |stack| &mut stack.sealed);
        bytes.truncate(fastrand::usize(..bytes.len().max(1)));
        self.write()
    }

    /// Takes effect in the next [`flush`](Self::flush).
    pub fn finish_writing(&mut self) {
        self.finishing = true;
    }

    fn seal(&mut self) -> anyhow::Result<()> {
        let Some(stack) = &mut self.stack else { return Ok(()) };
        stack.seal(&mut self.output, self.finishing)
    }

    fn write(&mut self) -> anyhow::Result<()> {
        let bytes = self.stack.as_mut().map_or(&mut self.output, |stack| &mut stack.sealed);
        if self.writable && !bytes.is_empty() {
            match self.stream.write(bytes) {
                Ok(count) => drop(bytes.drain(..count)),
                Err(error) => self.writable = still_ready(error)?,
            }
        }
        if bytes.is_empty() && std::mem::take(&mut self.finishing) {
            // It fails only on a connection that is gone, which the next read reports.
            let _ = self.stream.shutdown(Shutdown::Write);
        }
        Ok(())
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
