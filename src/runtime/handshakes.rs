//! The threads for TLS handshakes. They start with the first gate that needs them.

use super::blocking::Pool;
use crate::hub::{HandshakeQueue, Hub};
use parking_lot::Mutex;
use std::io;

#[derive(Default)]
pub struct Handshakes(Mutex<Option<Pool>>);

impl Handshakes {
    pub fn start(&self, hub: &Hub) -> io::Result<()> {
        let mut pool = self.0.lock();
        if pool.is_none() {
            let setup = super::platform::yield_to_shards;
            let started = Pool::start("tls", hub.shards.len(), setup)?;
            hub.handshakes.get_or_init(|| HandshakeQueue::new(started.jobs.clone()));
            *pool = Some(started);
        }
        Ok(())
    }
}
