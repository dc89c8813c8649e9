//! All that depends on the operating system, beyond what mio and the other libraries hide.

/// A read that does not fill its buffer has emptied a stream socket, so that the next bytes raise a
/// new event. Linux promises it (epoll(7)), which saves a call for each read.
pub const SHORT_READ_EMPTIES: bool = cfg!(target_os = "linux");

/// Whether a listener sets `SO_REUSEADDR`, for a quick restart. On Windows that option would let a
/// second server take the port.
pub const REUSE_ADDRESS: bool = !cfg!(windows);
