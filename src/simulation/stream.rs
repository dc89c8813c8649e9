//! A socket in memory, with the events that epoll would raise for it.

use crate::driver::{Readiness, SocketOwner};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::rc::{Rc, Weak};

/// The sockets of one shard that have raised an event.
pub type EventQueue = Rc<RefCell<Vec<Weak<RefCell<Buffers>>>>>;

/// The side of a socket that the network or a test holds.
pub type Remote = Rc<RefCell<Buffers>>;

/// The engine's side.
pub struct VirtualStream(pub Remote);

#[derive(Default)]
pub struct Buffers {
    pub inbound: VecDeque<u8>,
    /// The other end has closed its side, or has reset the connection.
    pub hung_up: bool,
    pub failed: bool,
    pub outbound: Vec<u8>,
    /// What a write may add, if that is limited.
    room: Option<usize>,
    blocked: bool,
    pub output_ended: bool,
    pub closed: bool,
    /// The shard that watches it.
    pub watcher: Option<(usize, SocketOwner)>,
    /// Its queue, and this socket as an entry for that.
    pub events: Option<(EventQueue, Weak<RefCell<Buffers>>)>,
}

impl Buffers {
    /// Call it after any change to the input.
    pub fn notify(&self) {
        self.events.iter().for_each(|(queue, this)| queue.borrow_mut().push(this.clone()));
    }

    /// As with epoll, an event tells of the socket as it is when the event is taken.
    pub fn readiness(&self, shard: usize) -> Option<Readiness> {
        let (_, owner) = self.watcher.filter(|watcher| watcher.0 == shard)?;
        let (readable, writable) = (!self.inbound.is_empty(), self.room != Some(0));
        Some(Readiness { owner, readable, writable, hung_up: self.hung_up, failed: self.failed })
    }

    pub fn deliver(&mut self, bytes: &[u8]) {
        self.inbound.extend(bytes);
        self.notify();
    }

    pub fn reset(&mut self) {
        self.failed = true;
        self.notify();
    }

    /// Returns true if that has raised an event.
    pub fn set_room(&mut self, room: Option<usize>) -> bool {
        self.room = room;
        (room != Some(0) && std::mem::take(&mut self.blocked)).then(|| self.notify()).is_some()
    }
}

impl Read for VirtualStream {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let buffers = &mut *self.0.borrow_mut();
        buffers.inbound.make_contiguous();
        match buffers.inbound.read(into)? {
            _ if buffers.failed => Err(ErrorKind::ConnectionReset.into()),
            0 if !buffers.hung_up => Err(ErrorKind::WouldBlock.into()),
            len => Ok(len),
        }
    }

    fn read_vectored(&mut self, into: &mut [io::IoSliceMut<'_>]) -> io::Result<usize> {
        let first = self.read(&mut into[0])?;
        Ok(first + self.read(&mut into[1]).unwrap_or(0))
    }
}

impl Write for VirtualStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let buffers = &mut *self.0.borrow_mut();
        let len = bytes.len().min(buffers.room.unwrap_or(usize::MAX));
        buffers.outbound.extend(&bytes[..len]);
        (buffers.room, buffers.blocked) = (buffers.room.map(|room| room - len), len == 0);
        if len == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(len) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for VirtualStream {
    fn drop(&mut self) {
        let buffers = &mut *self.0.borrow_mut();
        (buffers.closed, buffers.watcher) = (true, None);
    }
}
