//! Closing a session from outside when its shard's inbox is full.

use super::Hub;
use crate::protocol::{SessionOrder, SessionRef};
use crate::wire::Refusal;
use parking_lot::ReentrantMutex;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

/// Sessions whose close is in an inbox. Reentrant, because an inbox that has ended drops the entry
/// at once.
#[derive(Clone, Default)]
pub struct Closing(Arc<ReentrantMutex<RefCell<HashSet<SessionRef>>>>);

struct QueuedClose(Closing, SessionRef);

impl Drop for QueuedClose {
    fn drop(&mut self) {
        self.0.0.lock().borrow_mut().remove(&self.1);
    }
}

impl Hub {
    /// A close cannot be refused, so a full inbox takes one for each session and no more.
    #[cold]
    pub fn close_past_limit(&self, session: SessionRef, cause: Refusal) {
        // Held until the close is queued, so that no thread's next push can get ahead of it.
        let closing = self.closing.0.lock();
        if closing.borrow_mut().insert(session) {
            let entry = QueuedClose(self.closing.clone(), session);
            self.run_on(self.entry(session.port), move |core| {
                core.order_session(session, SessionOrder::Close(cause));
                drop(entry);
            });
        }
    }
}
