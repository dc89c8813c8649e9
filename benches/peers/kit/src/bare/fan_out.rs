//! The least that a room can do: it answers each login, and writes all that its first member sends to
//! every member.

use crate::tcp::{HEADER_BYTES, unless_blocked};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

/// Serves until the process ends. It never sleeps.
pub fn start() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind(("127.0.0.1", 0))?;
    let address = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    // The client leaves before the process ends, which fails a write.
    std::thread::spawn(move || serve(&listener));
    Ok(address)
}

fn serve(listener: &TcpListener) -> io::Result<()> {
    let (mut members, mut buffer) = (Vec::<TcpStream>::new(), vec![0; 64 << 10]);
    loop {
        if let Some((mut stream, _)) = unless_blocked(listener.accept())? {
            let login = &mut buffer[..HEADER_BYTES + size_of::<u64>()];
            stream.set_nodelay(true)?;
            stream.read_exact(login)?;
            stream.write_all(login)?;
            stream.set_nonblocking(members.is_empty())?;
            members.push(stream);
        } else if let Some(speaker) = members.first_mut()
            && let Some(len) = unless_blocked(speaker.read(&mut buffer))?
        {
            members.iter_mut().try_for_each(|member| member.write_all(&buffer[..len]))?;
        }
    }
}
