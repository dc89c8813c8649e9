//! Opens an authenticated connection to another node. It blocks, so no shard calls it.

use crate::driver::{HANDSHAKE_TIMEOUT, Handshake};
use crate::protocol::link::handshake::{Agreement, Credentials, Purpose};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};

/// Tries each address of `name`. The error is a refusal only if all have refused.
pub fn dial(name: &str, own: &Credentials, purpose: Purpose) -> io::Result<(TcpStream, Agreement)> {
    let mut failure = None::<io::Error>;
    for address in name.to_socket_addrs()? {
        match dial_address(address, own, purpose) {
            Ok(connection) => return Ok(connection),
            Err(error) => {
                failure = failure
                    .filter(|first| first.kind() != ErrorKind::ConnectionRefused)
                    .or(Some(error))
            }
        }
    }
    Err(failure.unwrap_or_else(|| io::Error::other("the name has no address")))
}

fn dial_address(
    address: SocketAddr,
    own: &Credentials,
    purpose: Purpose,
) -> io::Result<(TcpStream, Agreement)> {
    let mut stream = TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    match Handshake::dial(purpose).advance(own, &mut stream) {
        Ok(agreement) => stream.set_read_timeout(None).map(|()| (stream, agreement)),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            Err(io::Error::new(ErrorKind::TimedOut, "no node answers on that port"))
        }
        Err(error) => Err(error),
    }
}
