//! The least that a server can do: one read and one write for each ready socket, and no parsing.

use crate::tcp::unless_blocked;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const LISTENER: Token = Token(usize::MAX);

/// Serves until the process ends. When idle it polls for `spin` before it blocks, as a shard does.
pub fn start(spin: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(([127, 0, 0, 1], 0).into())?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || serve(listener, spin).expect("the raw server runs"));
    Ok(address)
}

fn serve(mut listener: TcpListener, spin: Duration) -> io::Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut peers, mut buffer) = (Vec::<Option<Peer>>::new(), vec![0; 64 << 10]);
    let mut busy_at = Instant::now();
    loop {
        match poll.poll(&mut events, (busy_at.elapsed() < spin).then_some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        for event in &events {
            if event.token() != LISTENER {
                let ended = |peer: &mut Peer| !peer.echo(&mut buffer).unwrap_or(false);
                peers[event.token().0].take_if(ended);
                continue;
            }
            while let Some((mut stream, _)) = unless_blocked(listener.accept())? {
                stream.set_nodelay(true)?;
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut stream, Token(peers.len()), interest)?;
                peers.push(Some(Peer { stream, unsent: Vec::new() }));
            }
        }
        if !events.is_empty() {
            busy_at = Instant::now();
        }
    }
}

struct Peer {
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Peer {
    /// Returns false at the end of the stream.
    fn echo(&mut self, buffer: &mut [u8]) -> io::Result<bool> {
        if !self.unsent.is_empty() {
            let sent = unless_blocked(self.stream.write(&self.unsent))?.unwrap_or(0);
            self.unsent.drain(..sent);
        }
        while self.unsent.is_empty() {
            let Some(len) = unless_blocked(self.stream.read(buffer))? else { break };
            if len == 0 {
                return Ok(false);
            }
            let sent = unless_blocked(self.stream.write(&buffer[..len]))?.unwrap_or(0);
            self.unsent.extend_from_slice(&buffer[sent..len]);
            // A short read has emptied the socket.
            if len < buffer.len() {
                break;
            }
        }
        Ok(true)
    }
}
