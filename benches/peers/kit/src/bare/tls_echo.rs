//! The least that a server on rustls can do: one read and one write, and no parsing.

use super::server::{self, Echo};
use crate::tcp::unless_blocked;
use crate::tls;
use mio::net::TcpStream;
use rustls::{ServerConfig, ServerConnection};
use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

thread_local! {
    /// One for all connections, so that it stays in the cache.
    static PLAIN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn start(config: Arc<ServerConfig>, spin: Duration) -> io::Result<SocketAddr> {
    server::start(spin, move |stream| {
        let mut tls = ServerConnection::new(config.clone()).expect("the settings are valid");
        tls.set_buffer_limit(None);
        Peer { stream, tls }
    })
}

struct Peer {
    stream: TcpStream,
    tls: ServerConnection,
}

impl Echo for Peer {
    fn echo(&mut self, buffer: &mut [u8]) -> io::Result<bool> {
        tls::flush(&mut self.tls, &mut self.stream)?;
        while !self.tls.wants_write() {
            let Some(len) = unless_blocked(self.stream.read(buffer))? else { break };
            if len == 0 {
                return Ok(false);
            }
            PLAIN.with_borrow_mut(|plain| {
                plain.clear();
                tls::decrypt(&mut self.tls, &buffer[..len], |part| plain.extend_from_slice(part))?;
                self.tls.writer().write_all(plain)
            })?;
            tls::flush(&mut self.tls, &mut self.stream)?;
            // A short read has emptied the socket.
            if len < buffer.len() {
                break;
            }
        }
        Ok(true)
    }
}
