//! The least that a relay can do. It parses no frames: each read from a client goes upstream as one
//! chunk under that client's number. All share one connection, and a turn writes each socket once.

use crate::tcp::unless_blocked;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const LISTENER: Token = Token(usize::MAX);
const UPSTREAM: Token = Token(usize::MAX - 1);
/// The client's number and the chunk's length, four bytes each.
const HEADER: usize = 8;
const READ_BYTES: usize = 256 << 10;

/// Serves until `echo` hangs up. When idle it polls for `spin` before it blocks.
pub fn start(echo: SocketAddr, spin: Duration) -> io::Result<SocketAddr> {
    let (poll, mut listener) = (Poll::new()?, TcpListener::bind(([127, 0, 0, 1], 0).into())?);
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (address, upstream) = (listener.local_addr()?, std::net::TcpStream::connect(echo)?);
    upstream.set_nonblocking(true)?;
    let upstream = Socket::register(TcpStream::from_std(upstream), UPSTREAM, &poll)?;
    let (clients, dirty, filled) = Default::default();
    let (scratch, returned) = (vec![0; READ_BYTES], vec![0; HEADER + 2 * READ_BYTES]);
    let relay = Relay { poll, listener, upstream, clients, dirty, scratch, returned, filled };
    std::thread::spawn(move || relay.run(spin).expect("the raw relay runs"));
    Ok(address)
}

struct Socket {
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Socket {
    fn register(mut stream: TcpStream, token: Token, poll: &Poll) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        poll.registry().register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { stream, unsent: Vec::new() })
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.unsent.is_empty() {
            let sent = unless_blocked(self.stream.write(&self.unsent))?.unwrap_or(0);
            self.unsent.drain(..sent);
        }
        Ok(())
    }
}

struct Relay {
    poll: Poll,
    listener: TcpListener,
    upstream: Socket,
    clients: Vec<Option<Socket>>,
    /// Clients that may have output to write.
    dirty: Vec<usize>,
    scratch: Vec<u8>,
    /// From upstream. Between turns it holds at most a part of one chunk.
    returned: Vec<u8>,
    filled: usize,
}

impl Relay {
    fn run(mut self, spin: Duration) -> io::Result<()> {
        let (mut events, mut busy_at) = (Events::with_capacity(1024), Instant::now());
        loop {
            match self.poll.poll(&mut events, (busy_at.elapsed() < spin).then_some(Duration::ZERO))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    LISTENER => self.accept()?,
                    UPSTREAM if event.is_read_closed() => return Ok(()),
                    UPSTREAM => self.read_upstream()?,
                    Token(client) => self.read_client(client),
                }
            }
            self.upstream.flush()?;
            for client in self.dirty.drain(..) {
                self.clients[client].take_if(|socket| socket.flush().is_err());
            }
            if !events.is_empty() {
                busy_at = Instant::now();
            }
        }
    }

    fn accept(&mut self) -> io::Result<()> {
        while let Some((stream, _)) = unless_blocked(self.listener.accept())? {
            let socket = Socket::register(stream, Token(self.clients.len()), &self.poll)?;
            self.clients.push(Some(socket));
        }
        Ok(())
    }

    fn read_client(&mut self, client: usize) {
        let Some(socket) = &mut self.clients[client] else { return };
        if !socket.unsent.is_empty() {
            self.dirty.push(client);
        }
        loop {
            let len = match unless_blocked(socket.stream.read(&mut self.scratch)) {
                Ok(None) => return,
                Ok(Some(len @ 1..)) => len,
                _ => return self.clients[client] = None,
            };
            let header = (len as u64) << 32 | client as u64;
            self.upstream.unsent.extend_from_slice(&header.to_le_bytes());
            self.upstream.unsent.extend_from_slice(&self.scratch[..len]);
            // A short read has emptied the socket.
            if len < self.scratch.len() {
                return;
            }
        }
    }

    fn read_upstream(&mut self) -> io::Result<()> {
        loop {
            let room = &mut self.returned[self.filled..];
            let len = unless_blocked(self.upstream.stream.read(room))?.unwrap_or(0);
            let emptied = len < room.len();
            self.filled += len;
            self.deal_out();
            if emptied {
                return Ok(());
            }
        }
    }

    fn deal_out(&mut self) {
        let mut rest = &self.returned[..self.filled];
        while let Some((header, body)) = rest.split_first_chunk::<HEADER>()
            && let header = u64::from_le_bytes(*header)
            && let Some((chunk, next)) = body.split_at_checked((header >> 32) as usize)
        {
            let client = header as u32 as usize;
            if let Some(socket) = &mut self.clients[client] {
                if socket.unsent.is_empty() {
                    self.dirty.push(client);
                }
                socket.unsent.extend_from_slice(chunk);
            }
            rest = next;
        }
        let left = rest.len();
        self.returned.copy_within(self.filled - left..self.filled, 0);
        self.filled = left;
    }
}
