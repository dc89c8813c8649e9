//! The typed face of the protocol: actors, their handlers, and the handles that reach them.

mod actor;
mod addr;
mod background;
mod context;
mod dispatch;
#[cfg(feature = "testkit")]
pub(crate) mod driving;
mod group;
mod handle;
mod handler;
mod lock;
mod named;
mod pending;
mod request;
mod responder;
mod scheduled;
mod session;

pub use actor::{Actor, HookResult, OnPanic, Restart};
pub use addr::Addr;
pub use background::BackgroundTask;
pub use context::{Context, Timer};
pub use group::{Broadcast, Group};
pub use handle::Handle;
pub use handler::{AsyncHandler, DeferredHandler, Handler, Handles, Message};
pub use lock::LockGuard;
pub use named::{NamedAddr, Recipient};
pub use pending::Pending;
pub use responder::Responder;
pub use scheduled::Scheduled;
pub use session::{Requester, Session};

pub(crate) use dispatch::{Form, catching};
pub(crate) use group::wrap;
#[cfg(feature = "testkit")]
pub(crate) use named::ping;
pub(crate) use request::{control, enter_phase, off_the_shards, request, request_at_once};
pub(crate) use session::{body, shared_view, view};
