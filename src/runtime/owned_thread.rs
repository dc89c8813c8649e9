//! A background thread that ends with its owner.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Dropping it tells the thread to stop, and waits for it.
pub struct OwnedThread(Box<dyn FnMut() + Send + Sync>, Option<JoinHandle<()>>);

impl OwnedThread {
    pub fn new(thread: JoinHandle<()>, stop: impl FnMut() + Send + Sync + 'static) -> Self {
        Self(Box::new(stop), Some(thread))
    }
}

impl Drop for OwnedThread {
    fn drop(&mut self) {
        self.0();
        self.1.take().map(JoinHandle::join);
    }
}

pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    Builder::new().name(format!("waypost-{name}")).spawn(run)
}
