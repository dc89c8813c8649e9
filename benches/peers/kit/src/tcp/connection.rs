//! One client's socket. What comes back must repeat what was sent, byte for byte.

use super::transport::{PING, append_request};
use super::{ECHO, HEADER_BYTES, Transport, unless_blocked};
use crate::tls;
use mio::net::TcpStream;
use rustls::ClientConnection;
use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;

thread_local! {
    /// Lent to each connection that has messages to mask, so that it stays in the cache.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Connection {
    pub stream: TcpStream,
    pub sent: u64,
    tls: Option<Box<ClientConnection>>,
    /// Over WebSocket, the messages that are still to be written.
    masked: Option<Vec<u8>>,
    id: u64,
    frame_bytes: usize,
    reply_bytes: u64,
    /// Requests, as they must come back. The first `written` bytes have gone, and the first
    /// `echoed` have come back.
    bytes: Vec<u8>,
    written: usize,
    echoed: usize,
    echoed_in_all: u64,
}

impl Connection {
    pub fn log_in(
        transport: &Transport,
        to: SocketAddr,
        id: u64,
        payload_bytes: usize,
    ) -> io::Result<Self> {
        let (stream, tls) = transport.log_in(to, id)?;
        stream.set_nonblocking(true)?;
        let (stream, frame_bytes) = (TcpStream::from_std(stream), HEADER_BYTES + payload_bytes);
        let masked = transport.websocket.then(Vec::new);
        let reply_bytes = transport.reply_bytes(frame_bytes) as u64;
        let (sent, bytes, written, echoed, echoed_in_all) = Default::default();
        Ok(Self {
            stream,
            sent,
            tls,
            masked,
            id,
            frame_bytes,
            reply_bytes,
            bytes,
            written,
            echoed,
            echoed_in_all,
        })
    }

    pub fn answered(&self) -> u64 {
        self.echoed_in_all / self.reply_bytes
    }

    pub fn read(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        while let Some(len) = unless_blocked(self.stream.read(scratch))? {
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            let mut check = |mut reply: &[u8]| {
                // A gate pings an idle WebSocket.
                while self.masked.is_some()
                    && self.echoed_in_all.is_multiple_of(self.reply_bytes)
                    && let Some(rest) = reply.strip_prefix(&PING)
                {
                    reply = rest;
                }
                let expected = &self.bytes[self.echoed..self.written];
                assert!(expected.starts_with(reply), "a reply differs from its request");
                self.echoed += reply.len();
                self.echoed_in_all += reply.len() as u64;
            };
            match &mut self.tls {
                Some(tls) => tls::decrypt(tls, &scratch[..len], check)?,
                None => check(&scratch[..len]),
            }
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
        if let Some(masked) = self.masked.as_mut().filter(|masked| masked.is_empty()) {
            *masked = SPARE.take();
        }
        while self.sent < total {
            self.sent += 1;
            let (masked, rpc) = (self.masked.as_mut(), self.sent as u32);
            append_request(&mut self.bytes, masked, self.frame_bytes, ECHO, self.id, rpc);
        }
        let mut write = |bytes: &[u8]| match &mut self.tls {
            Some(tls) => {
                tls.writer().write_all(bytes)?;
                tls::flush(tls, &mut self.stream).map(|()| bytes.len())
            }
            None if bytes.is_empty() => Ok(0),
            None => Ok(unless_blocked(self.stream.write(bytes))?.unwrap_or(0)),
        };
        if let Some(masked) = &mut self.masked {
            masked.drain(..write(masked)?);
            self.written = self.bytes.len();
            if masked.is_empty() {
                SPARE.set(std::mem::take(masked));
            }
        } else {
            self.written += write(&self.bytes[self.written..])?;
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
