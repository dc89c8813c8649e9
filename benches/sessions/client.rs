//! A blocking client, for requests whose replies repeat them.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

pub const LOGIN: u16 = 1;
pub const ECHO: u16 = 2;
pub const RESUMABLE: u16 = 3;
pub const HEADER: usize = 12;

pub fn frame(opcode: u16, payload: &[u8]) -> Vec<u8> {
    let header = [payload.len() as u32 + 8, opcode.into(), 1].map(u32::to_le_bytes);
    [header.as_flattened(), payload].concat()
}

pub fn login(id: u64) -> Vec<u8> {
    frame(LOGIN, &id.to_le_bytes())
}

pub fn connect(to: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(to)?;
    stream.set_nodelay(true)?;
    // Or thousands of closed connections would keep their ports, and slow each new one.
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    stream.set_read_timeout(Some(Duration::from_secs(20)))?;
    Ok(stream)
}

/// Reads `len` bytes, which must begin with `start`.
pub fn expect(mut stream: &TcpStream, start: &[u8], len: usize) -> io::Result<()> {
    let reply = &mut [0; 128][..len];
    stream.read_exact(reply)?;
    assert_eq!(&reply[..start.len()], start);
    Ok(())
}

pub fn ask(mut stream: &TcpStream, request: &[u8]) -> io::Result<()> {
    stream.write_all(request)?;
    expect(stream, request, request.len())
}
