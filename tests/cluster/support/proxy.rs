//! A TCP proxy in front of a link port, which can delay, lose and cut what passes.

use super::until;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

pub const SECRET_TEXT: &[u8] = b"a password";

/// As seen by the node behind the proxy.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

#[derive(Default)]
pub struct Traffic {
    /// New connections wait while there is none.
    pub target: Option<SocketAddr>,
    pub losing: Option<Direction>,
    pub lost_bytes: usize,
    /// Flips a bit in the next large piece.
    pub tampers: bool,
    /// Whether a piece has had [`SECRET_TEXT`] in it.
    pub has_seen_text: bool,
    /// The bytes that each accepted connection has carried.
    pub carried: Vec<usize>,
    open: Vec<Arc<TcpStream>>,
    closed: bool,
}

pub struct Proxy {
    pub address: SocketAddr,
    traffic: Arc<Mutex<Traffic>>,
}

impl Proxy {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), traffic: Arc::default() };
        let traffic = proxy.traffic.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (shared, mut traffic) = (traffic.clone(), traffic.lock().unwrap());
                if traffic.closed {
                    return;
                }
                let number = traffic.carried.len();
                traffic.carried.push(0);
                thread::spawn(move || connect(near, number, &shared));
            }
        });
        proxy
    }

    pub fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap()
    }

    /// Breaks every open connection. Later ones lose nothing.
    pub fn cut(&self) {
        let mut traffic = self.traffic();
        traffic.open.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        traffic.losing = None;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.traffic().closed = true;
        // Wakes the accepting thread.
        TcpStream::connect(self.address).ok();
    }
}

fn connect(near: TcpStream, number: usize, traffic: &Mutex<Traffic>) {
    let target = || traffic.lock().unwrap().target;
    until(|| target().is_some() || traffic.lock().unwrap().closed);
    let Some(Ok(far)) = target().map(TcpStream::connect) else { return };
    let [near, far] = [near, far].map(Arc::new);
    traffic.lock().unwrap().open.extend([near.clone(), far.clone()]);
    thread::scope(|scope| {
        scope.spawn(|| pump(&near, &far, Direction::In, number, traffic));
        pump(&far, &near, Direction::Out, number, traffic);
    });
}

fn pump(
    mut from: &TcpStream,
    mut to: &TcpStream,
    direction: Direction,
    number: usize,
    traffic: &Mutex<Traffic>,
) {
    to.set_nodelay(true).ok();
    let mut buffer = vec![0; 64 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        let mut traffic = traffic.lock().unwrap();
        if traffic.losing == Some(direction) {
            traffic.lost_bytes += len;
            continue;
        }
        traffic.has_seen_text |=
            buffer[..len].windows(SECRET_TEXT.len()).any(|at| at == SECRET_TEXT);
        buffer[len / 2] ^= u8::from(len > 1000 && std::mem::take(&mut traffic.tampers));
        traffic.carried[number] += len;
        drop(traffic);
        if to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    to.shutdown(Shutdown::Both).ok();
}
