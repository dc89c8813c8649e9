//! One client's socket. What comes back must repeat what was sent, byte for byte.

use super::{ECHO, HEADER_BYTES, LOGIN, unless_blocked};
use mio::net::TcpStream;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;

pub struct Connection {
    pub stream: TcpStream,
    pub sent: u64,
    id: u64,
    frame_bytes: usize,
    /// Requests. The first `written` bytes have gone, and the first `echoed` have come back.
    bytes: Vec<u8>,
    written: usize,
    echoed: usize,
    echoed_in_all: u64,
}

impl Connection {
    pub fn log_in(to: SocketAddr, id: u64, payload_bytes: usize) -> io::Result<Self> {
        let mut stream = std::net::TcpStream::connect(to)?;
        stream.set_nodelay(true)?;
        let mut login = Vec::new();
        append_frame(&mut login, HEADER_BYTES + size_of_val(&id), LOGIN, id, 1);
        stream.write_all(&login)?;
        let mut reply = vec![0; login.len()];
        stream.read_exact(&mut reply)?;
        assert_eq!(reply, login);
        stream.set_nonblocking(true)?;
        let (stream, frame_bytes) = (TcpStream::from_std(stream), HEADER_BYTES + payload_bytes);
        let (sent, bytes, written, echoed, echoed_in_all) = Default::default();
        Ok(Self { stream, sent, id, frame_bytes, bytes, written, echoed, echoed_in_all })
    }

    pub fn answered(&self) -> u64 {
        self.echoed_in_all / self.frame_bytes as u64
    }

    pub fn read(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        while let Some(len) = unless_blocked(self.stream.read(scratch))? {
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let expected = &self.bytes[self.echoed..self.written];
            assert!(expected.starts_with(&scratch[..len]), "a reply differs from its request");
            self.echoed += len;
            self.echoed_in_all += len as u64;
            // A short read has emptied the socket.
            if len < scratch.len() {
                break;
            }
        }
        if 2 * self.echoed >= self.bytes.len() {
            self.bytes.drain(..self.echoed);
            self.written -= std::mem::take(&mut self.echoed);
        }
        Ok(())
    }

    /// Brings the requests made to `total`, with one write. What the socket has no room for waits
    /// for the next call.
    pub fn send_up_to(&mut self, total: u64) -> io::Result<()> {
        while self.sent < total {
            self.sent += 1;
            append_frame(&mut self.bytes, self.frame_bytes, ECHO, self.id, self.sent as u32);
        }
        if self.written < self.bytes.len() {
            let unwritten = &self.bytes[self.written..];
            self.written += unless_blocked(self.stream.write(unwritten))?.unwrap_or(0);
        }
        Ok(())
    }
}

/// A frame of Waypost's native wire, whose payload starts with `id`.
pub fn append_frame(bytes: &mut Vec<u8>, len: usize, opcode: u16, id: u64, rpc: u32) {
    let start = bytes.len();
    bytes.resize(start + len, rpc as u8);
    let frame = &mut bytes[start..start + HEADER_BYTES + 8];
    frame[..4].copy_from_slice(&(len as u32 - 4).to_le_bytes());
    frame[4..6].copy_from_slice(&opcode.to_le_bytes());
    frame[6..8].fill(0);
    frame[8..12].copy_from_slice(&rpc.to_le_bytes());
    frame[12..].copy_from_slice(&id.to_le_bytes());
}
