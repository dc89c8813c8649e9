//! Addresses for servers that must come back on the port that they had.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};

/// A free port. Where the system has all of 127.0.0.0/8, it is on an address of its own, so that no
/// other test takes the port while its server is down.
pub fn free_address() -> SocketAddr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let [.., high, low] = std::process::id().to_be_bytes();
    let last = 2 + TAKEN.fetch_add(1, Ordering::Relaxed) % 250;
    let listener = TcpListener::bind((Ipv4Addr::new(127, high, low, last as u8), 0))
        .or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    listener.unwrap().local_addr().unwrap()
}
