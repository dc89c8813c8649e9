//! All that depends on the operating system, beyond what mio and the other libraries hide.

use mio::net::{TcpListener, TcpStream};
use socket2::{SockRef, TcpKeepalive};
use std::io;
use std::time::Duration;

/// A read that does not fill its buffer has emptied a stream socket, so that the next bytes raise a
/// new event. Linux promises it (epoll(7)), which saves a call for each read.
pub const SHORT_READ_EMPTIES: bool = cfg!(target_os = "linux");

/// Whether a listener sets `SO_REUSEADDR`, for a quick restart. On Windows that option would let a
/// second server take the port.
pub const REUSE_ADDRESS: bool = !cfg!(windows);

/// Has the system end a connection whose client has been unreachable for two minutes.
pub fn keep_alive(stream: &TcpStream, _output_timeout: Duration) -> io::Result<()> {
    let (socket, seconds) = (SockRef::from(stream), Duration::from_secs);
    let probes = TcpKeepalive::new().with_time(seconds(60));
    #[cfg(any(target_os = "linux", target_os = "macos", windows))]
    let probes = probes.with_interval(seconds(10)).with_retries(6);
    socket.set_tcp_keepalive(&probes)?;
    // No probe is sent while output is unacknowledged, and Linux repeats that for a quarter of an
    // hour. This option also ends a client that is there and does not read, so it yields to a longer
    // `output_timeout`.
    #[cfg(target_os = "linux")]
    if _output_timeout < seconds(120) {
        socket.set_tcp_user_timeout(Some(seconds(120)))?;
    }
    Ok(())
}

/// Lowers the calling thread's priority, so that a shard which wakes takes its core at once. On a
/// busy core it still gets about a tenth.
pub fn yield_to_shards() {
    // Elsewhere this would lower the whole process.
    #[cfg(target_os = "linux")]
    if let Ok(usual) = rustix::process::getpriority_process(Some(rustix::process::getpid())) {
        rustix::process::setpriority_process(None, usual + 10).ok();
    }
}

/// Fails unless the process could accept a client and still open `reserve` more descriptors, or half
/// of its limit if that is less.
///
/// A new descriptor has the lowest free number. So clients stay below the reserve, however they come
/// and go, and nothing has to count them.
#[cfg(unix)]
pub fn check_descriptors(listener: &TcpListener, reserve: u64) -> io::Result<()> {
    use rustix::process::{Resource, getrlimit};
    use std::os::fd::AsRawFd;
    let next = SockRef::from(listener).try_clone()?.as_raw_fd() as u64;
    match getrlimit(Resource::Nofile).current {
        Some(limit) if next >= limit - reserve.min(limit / 2) => Err(io::Error::other(format!(
            "only the reserve of the {limit} descriptors is left; raise `ulimit -n`"
        ))),
        _ => Ok(()),
    }
}

#[cfg(not(unix))]
pub fn check_descriptors(_: &TcpListener, _: u64) -> io::Result<()> {
    Ok(())
}
