//! The storm: each newcomer connects, makes a full handshake, logs in and leaves.

use crate::tcp::connection::append_frame;
use crate::tcp::{HEADER_BYTES, LOGIN, Transport, unless_blocked};
use crate::tls;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use rustls::{ClientConnection, HandshakeKind};
use std::collections::{HashMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Above those of the established clients.
const FIRST_ID: usize = 1000;

pub struct Newcomers<'a> {
    transport: &'a Transport,
    to: SocketAddr,
    poll: Poll,
    /// It holds one, so that a step is short.
    events: Events,
    due: VecDeque<Instant>,
    under_way: HashMap<Token, Newcomer>,
    next_id: usize,
    scratch: Vec<u8>,
}

struct Newcomer {
    stream: TcpStream,
    tls: Box<ClientConnection>,
    /// What is still to come of the login's reply.
    awaited: Vec<u8>,
}

impl<'a> Newcomers<'a> {
    pub fn new(transport: &'a Transport, to: SocketAddr) -> io::Result<Self> {
        assert!(to.ip().is_loopback());
        let (poll, events, scratch) = (Poll::new()?, Events::with_capacity(1), vec![0; 64 << 10]);
        let (due, under_way) = Default::default();
        Ok(Self { transport, to, poll, events, due, under_way, next_id: FIRST_ID, scratch })
    }

    pub fn expect(&mut self, times: impl Iterator<Item = Instant>) {
        self.due.extend(times);
    }

    pub fn are_in(&self) -> bool {
        self.due.is_empty() && self.under_way.is_empty()
    }

    /// Does one piece of work, and says whether there was any.
    pub fn step(&mut self) -> io::Result<bool> {
        if self.due.pop_front_if(|due| *due <= Instant::now()).is_some() {
            return self.arrive().map(|()| true);
        }
        match self.poll.poll(&mut self.events, Some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(false),
            result => result?,
        }
        let Some(token) = self.events.iter().next().map(|event| event.token()) else {
            return Ok(false);
        };
        let newcomer = self.under_way.get_mut(&token).expect("a closed socket has no events");
        if newcomer.advance(&mut self.scratch)? {
            self.under_way.remove(&token);
        }
        Ok(true)
    }

    fn arrive(&mut self) -> io::Result<()> {
        let (token, mut awaited) = (Token(self.next_id), Vec::new());
        self.next_id += 1;
        append_frame(&mut awaited, HEADER_BYTES + size_of::<u64>(), LOGIN, token.0 as u64, 1);
        let mut tls = self.transport.begin_tls(self.to).expect("a storm has TLS");
        tls.writer().write_all(&awaited)?;
        let mut stream = TcpStream::connect(self.to)?;
        stream.set_nodelay(true)?;
        self.poll.registry().register(
            &mut stream,
            token,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        tls::flush(&mut tls, &mut stream)?;
        self.under_way.insert(token, Newcomer { stream, tls, awaited });
        Ok(())
    }
}

impl Newcomer {
    /// Says whether it has logged in and said goodbye.
    fn advance(&mut self, scratch: &mut [u8]) -> io::Result<bool> {
        if let Some(len) = unless_blocked(self.stream.read(scratch))? {
            assert!(len > 0, "the server turned a newcomer away");
            tls::decrypt(&mut self.tls, &scratch[..len], |reply| {
                assert!(self.awaited.starts_with(reply), "a login got a wrong reply");
                self.awaited.drain(..reply.len());
            })?;
        }
        if self.awaited.is_empty() {
            assert_eq!(self.tls.handshake_kind(), Some(HandshakeKind::Full));
            self.tls.send_close_notify();
        }
        tls::flush(&mut self.tls, &mut self.stream)?;
        Ok(self.awaited.is_empty())
    }
}
