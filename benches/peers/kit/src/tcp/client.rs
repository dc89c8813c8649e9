//! Many connections on one thread, in a closed loop or an open one.

use super::Transport;
use super::connection::Connection;
use hdrhistogram::Histogram;
use mio::{Events, Interest, Poll, Token};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// Unanswered requests on one connection of an open loop. Later ones wait, with their clocks running.
const OPEN_IN_FLIGHT: u64 = 4096;
/// How long an open loop that shares its core sleeps between turns.
const NAP: Duration = Duration::from_micros(20);

pub struct Client {
    poll: Poll,
    events: Events,
    connections: Vec<Connection>,
    scratch: Vec<u8>,
    /// With a core of its own it never blocks, so a server never pays to wake it.
    own_core: bool,
}

pub struct Outcome {
    pub replies: u64,
    pub elapsed: Duration,
    /// The time in which the client had sockets to serve.
    pub busy: Duration,
    /// Nanoseconds. In a closed loop they run from one turn to the next, which is a round trip
    /// when one request is in flight.
    pub latency: Histogram<u64>,
}

impl Outcome {
    fn new() -> Self {
        let latency = Histogram::new_with_max(1 << 40, 3).expect("the bounds are valid");
        Self { replies: 0, elapsed: Duration::ZERO, busy: Duration::ZERO, latency }
    }

    pub fn per_second(&self) -> f64 {
        self.replies as f64 / self.elapsed.as_secs_f64()
    }

    pub fn quantile(&self, quantile: f64) -> f64 {
        self.latency.value_at_quantile(quantile) as f64
    }
}

impl Client {
    /// Connection `n` logs in as actor `n`.
    pub fn connect(
        to: SocketAddr,
        connections: usize,
        payload_bytes: usize,
        own_core: bool,
    ) -> io::Result<Self> {
        Self::over(&Transport::default(), to, connections, payload_bytes, own_core)
    }

    pub fn over(
        transport: &Transport,
        to: SocketAddr,
        connections: usize,
        payload_bytes: usize,
        own_core: bool,
    ) -> io::Result<Self> {
        assert!(to.ip().is_loopback());
        let poll = Poll::new()?;
        let open = |index| {
            let mut connection = Connection::log_in(transport, to, index as u64, payload_bytes)?;
            let interest = Interest::READABLE | Interest::WRITABLE;
            poll.registry().register(&mut connection.stream, Token(index), interest)?;
            Ok(connection)
        };
        let connections = (0..connections).map(open).collect::<io::Result<_>>()?;
        let (events, scratch) = (Events::with_capacity(1024), vec![0; 256 << 10]);
        Ok(Self { poll, events, connections, scratch, own_core })
    }

    /// Keeps `depth` requests in flight on each connection, and leaves them in flight.
    pub fn closed_loop(&mut self, depth: u64, duration: Duration) -> io::Result<Outcome> {
        let mut outcome = Outcome::new();
        let start = Instant::now();
        for connection in &mut self.connections {
            connection.send_up_to(connection.answered() + depth)?;
        }
        while outcome.elapsed < duration {
            self.wait(self.own_core)?;
            if self.events.is_empty() {
                continue;
            }
            let woken = start.elapsed();
            let replies = self.serve(depth)?;
            let now = start.elapsed();
            outcome.busy += now - woken;
            if replies > 0 {
                outcome.latency.saturating_record((now - outcome.elapsed).as_nanos() as u64);
                outcome.replies += replies;
                outcome.elapsed = now;
            }
        }
        Ok(outcome)
    }

    /// Waits for all that is in flight. Gives the requests made so far, logins aside.
    pub fn settle(&mut self) -> io::Result<u64> {
        while self.connections.iter().any(|connection| connection.answered() < connection.sent) {
            self.wait(false)?;
            self.serve(0)?;
        }
        Ok(self.connections.iter().map(|connection| connection.sent).sum())
    }

    /// Requests fall due at even intervals, on each connection in turn. Every one is sent, however
    /// late, and is timed from when it was due.
    pub fn open_loop(&mut self, per_second: u64, duration: Duration) -> io::Result<Outcome> {
        let width = self.connections.len() as u64;
        let earlier = self.settle()? / width;
        let each = (per_second as f64 * duration.as_secs_f64()) as u64 / width + 1;
        let interval = 1e9 / per_second as f64;
        let (mut outcome, start) = (Outcome::new(), Instant::now());
        while outcome.replies < each * width {
            let due = (start.elapsed().as_nanos() as f64 / interval) as u64 + 1;
            for (index, connection) in (0..).zip(&mut self.connections) {
                let total = earlier + due.saturating_sub(index).div_ceil(width).min(each);
                connection.send_up_to(total.min(connection.answered() + OPEN_IN_FLIGHT))?;
            }
            if !self.own_core {
                std::thread::sleep(NAP);
            }
            self.wait(true)?;
            for event in self.events.iter().filter(|event| event.is_readable()) {
                let connection = &mut self.connections[event.token().0];
                let before = connection.answered();
                connection.read(&mut self.scratch)?;
                outcome.elapsed = start.elapsed();
                let now = outcome.elapsed.as_nanos() as f64;
                for number in before..connection.answered() {
                    let place = (number - earlier) * width + event.token().0 as u64;
                    outcome.latency.saturating_record((now - place as f64 * interval) as u64);
                    outcome.replies += 1;
                }
            }
        }
        Ok(outcome)
    }

    fn wait(&mut self, only_look: bool) -> io::Result<()> {
        match self.poll.poll(&mut self.events, only_look.then_some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(()),
            result => result,
        }
    }

    /// One read and one write for each ready connection. Gives the number of replies.
    fn serve(&mut self, depth: u64) -> io::Result<u64> {
        self.events.iter().try_fold(0, |replies, event| {
            let connection = &mut self.connections[event.token().0];
            let before = connection.answered();
            if event.is_readable() {
                connection.read(&mut self.scratch)?;
            }
            let answered = connection.answered();
            connection.send_up_to(answered + depth).map(|()| replies + answered - before)
        })
    }
}
