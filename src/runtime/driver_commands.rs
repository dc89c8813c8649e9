//! Work for a shard's thread that the protocol has no part in, and the queues that carry it.

use super::listener::Listener;
use super::sockets::Adoption;
use crate::hub::{Hub, Shard};
use crate::protocol::Port;
use crossbeam::queue::SegQueue;
use std::sync::Arc;

pub enum DriverCommand {
    Listen(Listener),
    Adopt(mio::net::TcpStream, Adoption),
    /// A connection to another node, or the news that there is none.
    Link {
        peer: Port,
        own: Port,
        stream: Option<std::net::TcpStream>,
    },
    /// A query from the monitor. It does not wait behind the inbox.
    Inspect(Box<dyn FnOnce(&Shard) + Send>),
    Exit,
}

#[derive(Clone)]
pub struct DriverCommands(Arc<[SegQueue<DriverCommand>]>);

impl DriverCommands {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| SegQueue::new()).collect())
    }

    pub fn send(&self, hub: &Hub, shard: usize, driver_command: DriverCommand) {
        self.0[shard].push(driver_command);
        hub.shard_handles[shard].parker.ring();
    }

    #[inline]
    pub fn wait_for(&self, shard: usize) -> bool {
        !self.0[shard].is_empty()
    }

    /// Only those that wait now, so that a stream of them cannot hold the shard.
    #[inline]
    pub fn take(&self, shard: usize) -> impl Iterator<Item = DriverCommand> {
        let waiting = if self.wait_for(shard) { self.0[shard].len() } else { 0 };
        (0..waiting).map_while(move |_| self.0[shard].pop())
    }
}
