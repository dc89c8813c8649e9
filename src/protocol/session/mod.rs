//! A client's session: bytes in, frames routed, bytes out. The driver owns the socket.
//!
//! In each turn the driver calls `continue_sessions`, and reads into a session's
//! [`input_buffer`](super::Core::input_buffer) if `wants_input` holds. At the end of the turn it
//! takes each dirty session, writes its `output`, and acts on its [`Stage`]. It may do so earlier for a session that has had all its answers.

mod budget;
mod buffers;
mod closing;
mod deadlines;
mod held;
mod input;
mod limits;
mod login;
mod output;
mod pace;
mod resume;
mod routing;
mod table;

pub use limits::Peer;
pub use login::Admission;
pub use output::{ClientCall, FindPayload, SessionOrder, SharedView};
pub use resume::{Handover, ResumeRoute};
pub use routing::{Forwarders, Gate, Route, attempt};
pub use table::{Sessions, Stage};
