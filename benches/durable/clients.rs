//! Clients of the gate, one for each actor. They check every reply.

use crate::counter::{INCREMENT, LOGIN};
use mio::{Events, Interest, Poll, Token};
use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

pub const IN_FLIGHT: usize = 16;
const REPLY: usize = 20;
const PATIENCE: Duration = Duration::from_secs(60);

fn frame(opcode: u16, payload: &[u8]) -> Vec<u8> {
    let header = [payload.len() as u32 + 8, opcode.into(), 1].map(u32::to_le_bytes);
    [header.as_flattened(), payload].concat()
}

fn ask(mut stream: &TcpStream, request: &[u8], expected: &[u8]) {
    let mut reply = [0; REPLY];
    stream.write_all(request).unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply, expected);
}

pub fn log_in(gate: SocketAddr, id: u64) -> TcpStream {
    let (stream, login) = (TcpStream::connect(gate).unwrap(), frame(LOGIN, &id.to_le_bytes()));
    stream.set_nodelay(true).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // Or thousands of closed connections would keep their ports.
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
    ask(&stream, &login, &login);
    stream
}

pub fn increment(stream: &TcpStream, to: u64) {
    ask(stream, &frame(INCREMENT, &[]), &frame(INCREMENT, &to.to_le_bytes()));
}

struct Client {
    stream: mio::net::TcpStream,
    /// The start of a reply.
    unread: Vec<u8>,
    answered: u64,
}

/// Gives the replies a second, and each client's last count. The window opens a quarter of its length
/// after every client has had a reply.
pub fn load(gate: SocketAddr, clients: u64, window: Duration) -> (f64, Vec<u64>) {
    let (mut poll, mut events) = (Poll::new().unwrap(), Events::with_capacity(1024));
    let (request, reply) = (frame(INCREMENT, &[]), frame(INCREMENT, &[0; 8]));
    let requests = request.repeat(IN_FLIGHT);
    let connect = |id| {
        let stream = log_in(gate, id);
        stream.set_nonblocking(true).unwrap();
        let mut stream = mio::net::TcpStream::from_std(stream);
        poll.registry().register(&mut stream, Token(id as usize), Interest::READABLE).unwrap();
        Client { stream, unread: Vec::new(), answered: 0 }
    };
    let mut clients: Vec<_> = (0..clients).map(connect).collect();
    clients.iter_mut().for_each(|client| client.stream.write_all(&requests).unwrap());
    let mut serve = |clients: &mut [Client]| {
        poll.poll(&mut events, Some(PATIENCE)).unwrap();
        assert!(!events.is_empty(), "the server has stalled");
        // One read takes all that can be in flight.
        let mut buffer = [0; IN_FLIGHT * REPLY];
        for event in &events {
            let client = &mut clients[event.token().0];
            match client.stream.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => continue,
                read => client.unread.extend(&buffer[..read.unwrap()]),
            }
            let count = client.unread.len() / REPLY;
            for got in client.unread.chunks_exact(REPLY) {
                client.answered += 1;
                assert_eq!(got.split_at(12), (&reply[..12], &client.answered.to_le_bytes()[..]));
            }
            client.unread.drain(..count * REPLY);
            client.stream.write_all(&requests[..count * request.len()]).unwrap();
        }
    };
    while clients.iter().any(|client| client.answered == 0) {
        serve(&mut clients);
    }
    let [_, rate] = [window / 4, window].map(|length| {
        let total = |clients: &[Client]| clients.iter().map(|client| client.answered).sum::<u64>();
        let (start, before) = (Instant::now(), total(&clients));
        while start.elapsed() < length {
            serve(&mut clients);
        }
        (total(&clients) - before) as f64 / start.elapsed().as_secs_f64()
    });
    (rate, clients.iter().map(|client| client.answered).collect())
}
