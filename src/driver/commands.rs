//! Work for a shard's thread that the protocol has no part in, and the queues that carry it.

use super::{Adoption, Io};
use crate::hub::{Hub, Shard};
use crate::protocol::LinkEnd;
use crate::protocol::link::Cipher;
use crossbeam::queue::SegQueue;
use std::sync::Arc;

pub enum DriverCommand<I: Io> {
    /// A client's socket.
    Adopt(I::Stream, Adoption),
    /// A connection to another node, or the news that there is none.
    Link { peer: LinkEnd, own: LinkEnd, connection: Option<(I::Stream, Option<Cipher>)> },
    /// For what only the system knows of, such as a listener.
    Io(Box<dyn FnOnce(&mut I) + Send>),
    /// A query from the monitor. It does not wait behind the inbox.
    Inspect(Box<dyn FnOnce(&Shard) + Send>),
    /// Ends the thread.
    Exit,
}

#[derive_where(Clone)]
pub struct DriverCommands<I: Io> {
    pub hub: Arc<Hub>,
    queues: Arc<[SegQueue<DriverCommand<I>>]>,
}

impl<I: Io> DriverCommands<I> {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self { queues: hub.shards.iter().map(|_| SegQueue::new()).collect(), hub }
    }

    pub fn send(&self, shard: usize, command: DriverCommand<I>) {
        self.queues[shard].push(command);
        self.hub.shards[shard].parker.ring();
    }

    #[inline]
    pub fn wait_for(&self, shard: usize) -> bool {
        !self.queues[shard].is_empty()
    }

    /// Only those that wait now, so that a stream of them cannot hold the shard.
    #[inline]
    pub fn take(&self, shard: usize) -> impl Iterator<Item = DriverCommand<I>> {
        (0..self.queues[shard].len()).map_while(move |_| self.queues[shard].pop())
    }
}
