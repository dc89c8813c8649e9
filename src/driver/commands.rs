//! Work for a shard's thread that the protocol has no part in, and the queues that carry it.

use super::{Adoption, Io};
use crate::hub::{Hub, Shard};
use crate::protocol::Port;
use crossbeam::queue::SegQueue;
use std::sync::Arc;

pub enum DriverCommand<I: Io> {
    Adopt(I::Stream, Adoption),
    /// A connection to another node, or the news that there is none.
    Link {
        peer: Port,
        own: Port,
        stream: Option<I::Stream>,
    },
    /// For what only the system knows of, such as a listener.
    Io(Box<dyn FnOnce(&mut I) + Send>),
    /// A query from the monitor. It does not wait behind the inbox.
    Inspect(Box<dyn FnOnce(&Shard) + Send>),
    Exit,
}

pub struct DriverCommands<I: Io>(Arc<[SegQueue<DriverCommand<I>>]>);

impl<I: Io> Clone for DriverCommands<I> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I: Io> DriverCommands<I> {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| SegQueue::new()).collect())
    }

    pub fn send(&self, hub: &Hub, shard: usize, command: DriverCommand<I>) {
        self.0[shard].push(command);
        hub.shards[shard].parker.ring();
    }

    #[inline]
    pub fn wait_for(&self, shard: usize) -> bool {
        !self.0[shard].is_empty()
    }

    /// Only those that wait now, so that a stream of them cannot hold the shard.
    #[inline]
    pub fn take(&self, shard: usize) -> impl Iterator<Item = DriverCommand<I>> {
        (0..self.0[shard].len()).map_while(move |_| self.0[shard].pop())
    }
}
