//! What a back end of the cluster directory must do.

use crate::protocol::{Asker, Request, Response, View};
use std::sync::Arc;

#[derive(Debug)]
pub enum Report {
    /// To a request of that asker.
    Answer(Asker, Response),
    /// The members, soon after any change and after any gap in the connection. Views may repeat.
    View(View),
    /// The directory could not be reached or used. The back end keeps trying.
    Trouble(String),
    /// A try to connect has failed, at each of the directory's addresses. With `refused`, nothing
    /// listens at any of them.
    Unreachable { refused: bool },
    /// The embedded directory's host has stopped, and its entries have ended with it.
    Goodbye,
}

/// Never blocks, and may be called from any thread.
pub type Reporter = Arc<dyn Fn(Report) + Send + Sync>;

/// Dropping it ends its threads and closes its connections.
pub trait Backend: Send + Sync {
    /// Never blocks: shards call it. Many requests may be in flight, and answers may come in any
    /// order or never. A flood of them must not delay the agent's.
    fn ask(&self, asker: Asker, request: Request);
}
