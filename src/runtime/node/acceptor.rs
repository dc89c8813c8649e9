//! Answers the link port. Only a connection that has proved the secret gets any further.

use super::random;
use crate::driver::{HANDSHAKE_TIMEOUT, Handshake};
use crate::protocol::link::handshake::{Agreement, Credentials};
use crate::runtime::owned_thread::{OwnedThread, spawn};
use crate::throttle::Throttle;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Past this many, the oldest is dropped, so that silent connections keep no peer out.
const MAX_CANDIDATES: usize = 256;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
const LOG_INTERVAL: Duration = Duration::from_secs(1);
const STOP: Token = Token(0);
const LISTENER: Token = Token(1);

struct Candidate {
    stream: TcpStream,
    address: SocketAddr,
    handshake: Handshake,
    deadline: Instant,
}

pub struct Acceptor<F> {
    poll: Poll,
    listener: TcpListener,
    own: Credentials,
    admit: F,
    /// By token, which is also by age.
    candidates: BTreeMap<usize, Candidate>,
    next_token: usize,
    logged: Throttle<String>,
}

impl<F: FnMut(Agreement, std::net::TcpStream) + Send + 'static> Acceptor<F> {
    /// The port closes when the thread ends.
    pub fn start(mut listener: TcpListener, own: Credentials, admit: F) -> io::Result<OwnedThread> {
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let (candidates, logged) = (BTreeMap::new(), Throttle::new(LOG_INTERVAL, 8));
        let acceptor = Self { poll, listener, own, admit, candidates, next_token: 2, logged };
        Ok(OwnedThread::new(spawn("accept", || acceptor.run())?, move || drop(stop.wake())))
    }

    fn run(mut self) {
        let mut events = Events::with_capacity(256);
        let mut accept_again = Some(Duration::ZERO);
        loop {
            let oldest = self.candidates.values().next();
            let oldest = oldest.map(|s| s.deadline.saturating_duration_since(Instant::now()));
            self.poll.poll(&mut events, oldest.into_iter().chain(accept_again).min()).ok();
            for event in &events {
                match event.token() {
                    STOP => return,
                    LISTENER => accept_again = Some(Duration::ZERO),
                    Token(token) => self.advance(token),
                }
            }
            accept_again = accept_again.and_then(|_| self.accept());
            while let Some(oldest) =
                self.candidates.first_entry().filter(|s| s.get().deadline <= Instant::now())
            {
                let address = oldest.remove().address;
                self.log(address, "it did not finish the handshake in time".into());
            }
        }
    }

    /// Returns how soon to try again without an event.
    fn accept(&mut self) -> Option<Duration> {
        for _ in 0..MAX_CANDIDATES / 4 {
            match self.listener.accept() {
                Ok((stream, address)) => {
                    self.greet(stream, address).unwrap_or_else(|e| self.log(address, e.to_string()))
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
                Err(_) => return Some(ACCEPT_RETRY),
            }
        }
        Some(Duration::ZERO)
    }

    fn greet(&mut self, mut stream: TcpStream, address: SocketAddr) -> io::Result<()> {
        if self.candidates.len() == MAX_CANDIDATES {
            self.candidates.pop_first();
        }
        stream.set_nodelay(true)?;
        self.next_token += 1;
        self.poll.registry().register(&mut stream, Token(self.next_token), Interest::READABLE)?;
        let (handshake, deadline) =
            (Handshake::accept(random()?), Instant::now() + HANDSHAKE_TIMEOUT);
        self.candidates.insert(self.next_token, Candidate { stream, address, handshake, deadline });
        self.advance(self.next_token);
        Ok(())
    }

    fn advance(&mut self, token: usize) {
        let Some(mut candidate) = self.candidates.remove(&token) else { return };
        match candidate.handshake.advance(&self.own, &mut candidate.stream) {
            Ok(agreement) if self.poll.registry().deregister(&mut candidate.stream).is_ok() => {
                (self.admit)(agreement, candidate.stream.into());
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                drop(self.candidates.insert(token, candidate))
            }
            Err(error) => self.log(candidate.address, error.to_string()),
        }
    }

    fn log(&mut self, address: SocketAddr, cause: String) {
        if self.logged.admit(cause.clone(), Instant::now()) {
            tracing::warn!(%address, "refused a connection to the link port: {cause}");
        }
    }
}
