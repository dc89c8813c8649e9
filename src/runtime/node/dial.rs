//! Opens an authenticated connection to another node. It blocks, so no shard calls it.

use super::random;
use crate::driver::{HANDSHAKE_TIMEOUT, Handshake};
use crate::protocol::link::handshake::Purpose;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};

pub fn dial(address: SocketAddr, secret: &[u8], purpose: Purpose) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&address, HANDSHAKE_TIMEOUT)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
    match Handshake::new(Some(purpose), random()?).advance(secret, &mut stream) {
        Ok(_) => stream.set_read_timeout(None).map(|()| stream),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
            Err(io::Error::new(ErrorKind::TimedOut, "no node answers on that port"))
        }
        Err(error) => Err(error),
    }
}
