//! Opens an authenticated connection to another node. It blocks, so no shard calls it.

use super::random;
use crate::protocol::link::handshake::{self, GREETING_BYTES, PROOF_BYTES, Purpose, Rejection};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

/// For the connection, and for each step of the handshake.
pub const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

pub fn dial(address: SocketAddr, secret: &[u8], purpose: Purpose) -> io::Result<TcpStream> {
    let refused = |cause: Rejection| io::Error::new(ErrorKind::PermissionDenied, cause);
    let mut stream = TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    let (mut greeting, mut proof) = ([0; GREETING_BYTES], [0; PROOF_BYTES]);
    stream.read_exact(&mut greeting).map_err(silence)?;
    let hello = handshake::hello(secret, &greeting, random()?, purpose).map_err(refused)?;
    stream.write_all(&hello)?;
    stream.read_exact(&mut proof).map_err(silence)?;
    handshake::check_welcome(secret, &greeting, &hello, &proof).map_err(refused)?;
    stream.set_read_timeout(None)?;
    Ok(stream)
}

fn silence(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            io::Error::new(ErrorKind::TimedOut, "no node answers on that port")
        }
        _ => error,
    }
}
