//! A client's session: bytes in, frames routed, bytes out. The driver owns the socket.
//!
//! For each session the driver reads into [`Core::input_buffer`](super::Core::input_buffer) while
//! `wants_input` holds. At the end of a turn it takes each dirty session, writes its `output`, and
//! acts on its [`Stage`].

mod buffers;
mod closing;
mod input;
mod login;
mod output;
mod routing;
mod table;

pub use login::Admission;
pub use output::{ClientCall, SessionOrder, SharedView, View};
pub use routing::{Decoders, Gate, Route};
pub use table::{Sessions, Stage};
