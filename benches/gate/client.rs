//! A closed-loop client. Every reply must repeat its request byte for byte, in order.

use hdrhistogram::Histogram;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub const LOGIN: u16 = 1;
pub const ECHO: u16 = 2;
const FRAME: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Load {
    pub connections: usize,
    pub in_flight: usize,
}

pub struct Outcome {
    /// All requests but the logins, measured or not.
    pub sent: u64,
    pub per_second: f64,
    /// Nanoseconds from one turn to the next. With one request in flight, that is its round trip.
    pub turns: Histogram<u64>,
}

pub fn run(
    to: SocketAddr,
    load: Load,
    warm_up: Duration,
    measure: Duration,
) -> io::Result<Outcome> {
    let mut client = Client::connect(to, load)?;
    client.drive(warm_up)?;
    let (per_second, turns) = client.drive(measure)?;
    while client.connections.iter().any(|connection| connection.answered < connection.sent) {
        client.turn(0)?;
    }
    let sent = client.connections.iter().map(|connection| u64::from(connection.sent)).sum();
    Ok(Outcome { sent, per_second, turns })
}

struct Client {
    poll: Poll,
    events: Events,
    connections: Vec<Connection>,
    in_flight: usize,
}

impl Client {
    fn connect(to: SocketAddr, Load { connections, in_flight }: Load) -> io::Result<Self> {
        let poll = Poll::new()?;
        let open = |index| {
            let mut connection = Connection::log_in(to, index as u64, in_flight)?;
            poll.registry().register(&mut connection.stream, Token(index), Interest::READABLE)?;
            connection.fill(in_flight).map(|()| connection)
        };
        let connections = (0..connections).map(open).collect::<io::Result<_>>()?;
        Ok(Self { poll, events: Events::with_capacity(1024), connections, in_flight })
    }

    fn drive(&mut self, duration: Duration) -> io::Result<(f64, Histogram<u64>)> {
        let mut turns =
            Histogram::new_with_max(PATIENCE.as_nanos() as u64, 3).expect("valid bounds");
        let start = Instant::now();
        let (mut replies, mut last) = (0, start);
        while last - start < duration || replies == 0 {
            let answered = self.turn(self.in_flight)?;
            if answered > 0 {
                let before = std::mem::replace(&mut last, Instant::now());
                turns.saturating_record((last - before).as_nanos() as u64);
                replies += answered;
            }
        }
        Ok((replies as f64 / (last - start).as_secs_f64(), turns))
    }

    /// One read and one write for each ready connection. Returns the number of replies.
    fn turn(&mut self, in_flight: usize) -> io::Result<usize> {
        match self.poll.poll(&mut self.events, Some(PATIENCE)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(0),
            result => result?,
        }
        assert!(!self.events.is_empty(), "the server has stopped answering");
        self.events.iter().try_fold(0, |replies, event| {
            let connection = &mut self.connections[event.token().0];
            let answered = connection.read()?;
            connection.fill(in_flight).map(|()| replies + answered)
        })
    }
}

struct Connection {
    stream: TcpStream,
    id: u64,
    sent: u32,
    answered: u32,
    /// Larger than all that can be in flight, so that one read empties the socket.
    input: Vec<u8>,
    filled: usize,
    output: Vec<u8>,
}

impl Connection {
    fn log_in(to: SocketAddr, id: u64, in_flight: usize) -> io::Result<Self> {
        let mut stream = std::net::TcpStream::connect(to)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let (login, mut reply) = (frame(LOGIN, id, 1), [0; FRAME]);
        stream.write_all(&login)?;
        stream.read_exact(&mut reply)?;
        assert_eq!(reply, login);
        stream.set_nonblocking(true)?;
        let (stream, input) = (TcpStream::from_std(stream), vec![0; (in_flight + 1) * FRAME]);
        Ok(Self { stream, id, sent: 0, answered: 0, input, filled: 0, output: Vec::new() })
    }

    fn read(&mut self) -> io::Result<usize> {
        self.filled += match self.stream.read(&mut self.input[self.filled..]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            result => result?,
        };
        let (replies, _) = self.input[..self.filled].as_chunks::<FRAME>();
        for reply in replies {
            self.answered += 1;
            assert_eq!(*reply, frame(ECHO, self.id, self.answered));
        }
        let count = replies.len();
        self.input.copy_within(count * FRAME..self.filled, 0);
        self.filled %= FRAME;
        Ok(count)
    }

    /// So little is ever in flight that the socket always has room.
    fn fill(&mut self, in_flight: usize) -> io::Result<()> {
        self.output.clear();
        while self.sent < self.answered + in_flight as u32 {
            self.sent += 1;
            self.output.extend_from_slice(&frame(ECHO, self.id, self.sent));
        }
        self.stream.write_all(&self.output)
    }
}

fn frame(opcode: u16, id: u64, rpc: u32) -> [u8; FRAME] {
    let mut frame = [rpc as u8; FRAME];
    frame[..4].copy_from_slice(&(FRAME as u32 - 4).to_le_bytes());
    frame[4..6].copy_from_slice(&opcode.to_le_bytes());
    frame[6..8].fill(0);
    frame[8..12].copy_from_slice(&rpc.to_le_bytes());
    frame[12..20].copy_from_slice(&id.to_le_bytes());
    frame
}
