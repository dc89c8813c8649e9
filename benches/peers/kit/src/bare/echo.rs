//! The least that a server can do: one read and one write for each ready socket, and no parsing.

use super::server::{self, Echo};
use crate::tcp::unless_blocked;
use mio::net::TcpStream;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

pub fn start(spin: Duration) -> io::Result<SocketAddr> {
    server::start(spin, |stream| Peer { stream, unsent: Vec::new() })
}

struct Peer {
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Echo for Peer {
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
