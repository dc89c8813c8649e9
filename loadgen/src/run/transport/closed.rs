//! How a layer reports that the server has said goodbye.

use std::fmt::{self, Display, Formatter};

/// The orderly end of the server's output, with a WebSocket's close code.
#[derive(Debug, Default)]
pub struct Closed(pub(super) Option<u16>);

impl Display for Closed {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "the server closed the connection")?;
        self.0.iter().try_for_each(|code| write!(out, " with code {code}"))
    }
}
