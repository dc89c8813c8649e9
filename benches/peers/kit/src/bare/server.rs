//! The event loop of the bare echoes.

use crate::tcp::unless_blocked;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

const LISTENER: Token = Token(usize::MAX);

pub trait Echo {
    /// Returns false at the end of the stream.
    fn echo(&mut self, buffer: &mut [u8]) -> io::Result<bool>;
}

/// Serves until the process ends. When idle it polls for `spin` before it blocks, as a shard does.
pub fn start<P: Echo>(
    spin: Duration,
    open: impl Fn(TcpStream) -> P + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(([127, 0, 0, 1], 0).into())?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || serve(listener, spin, open).expect("the raw server runs"));
    Ok(address)
}

fn serve<P: Echo>(
    mut listener: TcpListener,
    spin: Duration,
    open: impl Fn(TcpStream) -> P,
) -> io::Result<()> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut peers, mut buffer) = (Vec::<Option<P>>::new(), vec![0; 64 << 10]);
    let mut busy_at = Instant::now();
    loop {
        match poll.poll(&mut events, (busy_at.elapsed() < spin).then_some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            result => result?,
        }
        for event in &events {
            if event.token() != LISTENER {
                let ended = |peer: &mut P| !peer.echo(&mut buffer).unwrap_or(false);
                peers[event.token().0].take_if(ended);
                continue;
            }
            while let Some((mut stream, _)) = unless_blocked(listener.accept())? {
                stream.set_nodelay(true)?;
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut stream, Token(peers.len()), interest)?;
                peers.push(Some(open(stream)));
            }
        }
        if !events.is_empty() {
            busy_at = Instant::now();
        }
    }
}
