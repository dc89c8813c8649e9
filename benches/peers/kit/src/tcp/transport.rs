//! The client's side of TLS and WebSocket. It parses no reply, since it knows each one's bytes.

use super::connection::append_frame;
use super::{HEADER_BYTES, LOGIN};
use rustls::{ClientConfig, ClientConnection};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

/// With the key of RFC 6455's example, whose answer is known.
const UPGRADE: &str = "GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: Upgrade\r\n\
    Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
const ACCEPT: &str = "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=";
const WHOLE_BINARY: u8 = 0x82;
pub const PING: [u8; 2] = [0x89, 0];
const MASKED: u8 = 0x80;

/// The default is plain TCP.
#[derive(Default)]
pub struct Transport {
    pub tls: Option<Arc<ClientConfig>>,
    pub websocket: bool,
}

impl Transport {
    pub fn tls(certificate: &Path) -> Self {
        Self { tls: Some(crate::tls::client_config(certificate)), websocket: false }
    }

    pub(super) fn reply_bytes(&self, frame_bytes: usize) -> usize {
        let mut head = Vec::new();
        if self.websocket {
            append_head(&mut head, frame_bytes, 0);
        }
        head.len() + frame_bytes
    }

    pub(super) fn begin_tls(&self, to: SocketAddr) -> Option<Box<ClientConnection>> {
        let mut tls = ClientConnection::new(self.tls.clone()?, to.ip().into()).unwrap();
        tls.set_buffer_limit(None);
        Some(tls.into())
    }

    /// Blocks until the login has been answered.
    pub(super) fn log_in(
        &self,
        to: SocketAddr,
        id: u64,
    ) -> io::Result<(TcpStream, Option<Box<ClientConnection>>)> {
        let (mut stream, mut tls) = (TcpStream::connect(to)?, self.begin_tls(to));
        stream.set_nodelay(true)?;
        match &mut tls {
            Some(tls) => self.greet(rustls::Stream::new(&mut **tls, &mut stream), id)?,
            None => self.greet(&mut stream, id)?,
        }
        Ok((stream, tls))
    }

    fn greet(&self, mut stream: impl Read + Write, id: u64) -> io::Result<()> {
        if self.websocket {
            stream.write_all(UPGRADE.as_bytes())?;
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head.starts_with("HTTP/1.1 101") && head.contains(ACCEPT), "{head}");
        }
        let (mut login, mut masked) = (Vec::new(), self.websocket.then(Vec::new));
        append_request(&mut login, masked.as_mut(), HEADER_BYTES + size_of_val(&id), LOGIN, id, 1);
        stream.write_all(masked.as_ref().unwrap_or(&login))?;
        let mut reply = vec![0; login.len()];
        stream.read_exact(&mut reply)?;
        assert_eq!(reply, login);
        Ok(())
    }
}

/// Adds a frame to `echo` as it must come back. Over WebSocket, `masked` gets what is sent for it.
pub fn append_request(
    echo: &mut Vec<u8>,
    masked: Option<&mut Vec<u8>>,
    len: usize,
    opcode: u16,
    id: u64,
    rpc: u32,
) {
    let Some(masked) = masked else { return append_frame(echo, len, opcode, id, rpc) };
    append_head(echo, len, 0);
    append_frame(echo, len, opcode, id, rpc);
    // Never zero, which a server might skip.
    let key = (rpc.wrapping_mul(0x9e37_79b9) | 1).to_le_bytes();
    append_head(masked, len, MASKED);
    masked.extend_from_slice(&key);
    let start = masked.len();
    masked.extend_from_slice(&echo[echo.len() - len..]);
    let (words, []) = masked[start..].as_chunks_mut() else { panic!("{len} is not whole words") };
    for word in words {
        *word = (u32::from_le_bytes(*word) ^ u32::from_le_bytes(key)).to_le_bytes();
    }
}

fn append_head(bytes: &mut Vec<u8>, len: usize, mask_bit: u8) {
    match u16::try_from(len).expect("no row has a longer message").to_be_bytes() {
        [0, short @ ..126] => bytes.extend_from_slice(&[WHOLE_BINARY, mask_bit | short]),
        [high, low] => bytes.extend_from_slice(&[WHOLE_BINARY, mask_bit | 126, high, low]),
    }
}
