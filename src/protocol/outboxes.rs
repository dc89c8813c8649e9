//! Packets on their way out of a shard, and the pause of actors that feed a full link.

use super::store::Fifo;
use super::{Core, Packet, Port};

/// Packets for each shard, this one included. They stay here while a link is full.
pub(super) struct Outboxes(Vec<Fifo<Packet>>);

impl Outboxes {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|_| Fifo::default()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Fifo::len).sum()
    }

    /// The outbox for `to`, if that is on this node.
    #[inline(always)]
    pub fn within_node(&mut self, here: Port, to: Port) -> Option<&mut Fifo<Packet>> {
        let shard = to.to_bits() ^ Port::of(here.member(), 0).to_bits();
        self.0.get_mut(shard as usize)
    }
}

impl Core {
    /// The packets that wait to go to another shard. Call [`Core::review_links`] after taking some.
    #[inline]
    pub fn outbox(&mut self, to: usize) -> &mut Fifo<Packet> {
        &mut self.outboxes.0[to]
    }

    /// Notes which links are backed up, and lets go the actors that no longer wait for one.
    pub fn review_links(&mut self) {
        let limit = self.setup.config.link_backlog;
        // Not the shard's own outbox: it empties without a flush, so no review would follow.
        let links = self.outboxes.0.iter().enumerate().filter(|&(to, _)| to != self.port.shard());
        let backed_up = links.filter(|(_, outbox)| outbox.len() > limit);
        let remote = if self.congested_remote() { Port::REMOTE } else { 0 };
        let congested = backed_up.fold(remote, |links, (shard, _)| links | self.local(shard).bit());
        if std::mem::replace(&mut self.congested, congested) != congested {
            for (slot, links) in std::mem::take(&mut self.throttled) {
                match links & congested {
                    0 => self.resume(slot),
                    _ => self.throttled.push((slot, links)),
                }
            }
        }
    }

    /// Queues a packet, also one for this shard, so that no step runs inside another.
    #[inline]
    pub(super) fn post(&mut self, to: Port, packet: Packet) {
        if to.member() != self.port.member() {
            return self.post_remote(to, packet);
        }
        self.written |= to.bit();
        self.chores |= to == self.port;
        // Only a faulty peer could name a shard that this node does not have.
        if let Some(outbox) = self.outboxes.0.get_mut(to.shard()) {
            outbox.push(|| packet);
        }
    }

    /// [`Core::post`], for code that is compiled once for each type of message.
    #[inline(never)]
    pub(super) fn post_apart(&mut self, to: Port, packet: Packet) {
        self.post(to, packet);
    }
}
