//! One connection between a node and the directory's host: queues, frames and encryption.

use crate::protocol::Asker;
use crate::protocol::link::{Cipher, Opener, Sealer};
use crossbeam::channel::{Receiver, Sender, select_biased, unbounded};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::thread::Builder;
use std::time::Duration;

/// A view has every member's types.
const MAX_FRAME: usize = 16 << 20;
/// Frames that wait for one connection. More are dropped, which any asker must expect.
const MAX_QUEUED: usize = 1 << 20;

/// A queue in which a flood of lookups cannot delay a renewal.
#[derive_where(Clone)]
pub struct Lanes<T> {
    urgent: Sender<T>,
    other: Sender<T>,
}

pub struct LaneEnds<T> {
    urgent: Receiver<T>,
    other: Receiver<T>,
}

pub fn lanes<T>() -> (Lanes<T>, LaneEnds<T>) {
    let (urgent, other) = (unbounded(), unbounded());
    (Lanes { urgent: urgent.0, other: other.0 }, LaneEnds { urgent: urgent.1, other: other.1 })
}

impl<T> Lanes<T> {
    /// Behind all that is queued.
    pub fn send_last(&self, item: T) {
        self.other.send(item).ok();
    }

    pub fn send(&self, asker: Option<Asker>, item: T) {
        let lane =
            if matches!(asker, Some(Asker::Shard { .. })) { &self.other } else { &self.urgent };
        if lane.len() < MAX_QUEUED {
            lane.send(item).ok();
        }
    }
}

impl<T> LaneEnds<T> {
    pub fn clear(&self) {
        self.urgent.try_iter().chain(self.other.try_iter()).for_each(drop);
    }

    /// `Ok(None)` if the wait ran out.
    pub fn receive(&self, wait: Duration) -> Result<Option<T>, crossbeam::channel::RecvError> {
        select_biased! {
            recv(self.urgent) -> item => item.or_else(|end| self.other.try_recv().or(Err(end))).map(Some),
            recv(self.other) -> item => item.map(Some),
            default(wait) => Ok(None),
        }
    }
}

impl<T: Serialize> LaneEnds<T> {
    /// Writes until the connection fails, `alive` ends, or, with `Ok`, the senders are gone.
    pub fn write_to(&self, stream: impl Write, alive: impl Fn() -> bool) -> io::Result<()> {
        let mut out = BufWriter::new(stream);
        while let Ok(item) = self.receive(Duration::from_millis(250)) {
            if let Some(item) = item {
                let frame = postcard::to_stdvec(&item).map_err(io::Error::other)?;
                out.write_all(&(frame.len() as u32).to_le_bytes())?;
                out.write_all(&frame)?;
            }
            if !alive() {
                return Err(io::Error::other("the connection was closed"));
            } else if self.urgent.is_empty() && self.other.is_empty() {
                out.flush()?;
            }
        }
        out.flush()
    }
}

pub fn read_frames<T: DeserializeOwned>(
    stream: impl Read,
    mut take: impl FnMut(T),
) -> io::Result<()> {
    let (mut input, mut frame, mut length) = (BufReader::new(stream), Vec::new(), [0; 4]);
    loop {
        input.read_exact(&mut length)?;
        let length =
            Some(u32::from_le_bytes(length) as usize).filter(|&length| length <= MAX_FRAME);
        frame.resize(length.ok_or(io::ErrorKind::InvalidData)?, 0);
        input.read_exact(&mut frame)?;
        take(postcard::from_bytes(&frame).map_err(io::Error::other)?);
    }
}

/// Reads and writes one connection on two threads, until either gives up.
pub fn converse<In: DeserializeOwned, Out: Serialize>(
    stream: &TcpStream,
    cipher: Option<Cipher>,
    outgoing: &LaneEnds<Out>,
    take: impl FnMut(In) + Send,
) -> io::Result<()> {
    let (input, output): (Box<dyn Read + Send>, Box<dyn Write>) = match cipher {
        Some(Cipher { sealer, opener }) => (
            Box::new(Decrypting(stream, opener, Vec::new(), 0..0)),
            Box::new(Encrypting(stream, sealer, Vec::new())),
        ),
        None => (Box::new(stream), Box::new(stream)),
    };
    std::thread::scope(|scope| {
        let read =
            || read_frames(input, take).inspect_err(|_| drop(stream.shutdown(Shutdown::Both)));
        let reader = Builder::new().name("waypost-directory".into()).spawn_scoped(scope, read)?;
        let written = outgoing.write_to(output, || !reader.is_finished());
        stream.shutdown(Shutdown::Both).ok();
        written
    })
}

struct Encrypting<'a>(&'a TcpStream, Sealer, Vec<u8>);

impl Write for Encrypting<'_> {
    fn write(&mut self, plain: &[u8]) -> io::Result<usize> {
        let Self(stream, sealer, sealed) = self;
        let len = sealer.seal(plain, sealed);
        stream.write_all(&sealed[..len]).map(|()| plain.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With plaintext, and the part of it that is unread.
struct Decrypting<'a>(&'a TcpStream, Opener, Vec<u8>, Range<usize>);

impl Read for Decrypting<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let Self(stream, opener, plain, unread) = self;
        while Range::is_empty(unread) {
            match stream.read(into)? {
                0 => return Ok(0),
                len => *unread = 0..opener.open(&into[..len], plain).map_err(io::Error::other)?,
            }
        }
        (&plain[unread.clone()]).read(into).inspect(|len| unread.start += len)
    }
}
