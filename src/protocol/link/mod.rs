//! The bytes between two nodes: the handshake, the cipher, the stream, its frames, and moved actors.

mod cipher;
mod frames;
pub mod handshake;
mod labelled;
mod schema;
mod short_header;
mod snapshot;
mod stream;
pub mod trial;

pub use cipher::*;
pub use frames::*;
pub use labelled::LABELLED;
pub use schema::*;
pub use short_header::*;
pub use stream::*;

use crate::Error;

/// What is wrong with the bytes that a peer has sent.
pub type Fault = &'static str;

pub const TOO_LARGE: Error = Error::Overloaded("max_transfer_bytes");
pub const TOO_LARGE_THERE: Error =
    Error::MoveFailed("it is larger than that node's `max_transfer_bytes`");
