//! Links between shards: one ring for each ordered pair, so that a preempted producer stalls nobody.

#[cfg(all(test, waypost_loom))]
mod loom;

use crate::hub::Hub;
use crate::protocol::{Core, Packet};
use crate::sync::{AtomicBool, Consumer, Producer, RingBuffer, fence};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Packets taken from one link in one go.
const BATCH: usize = 256;

struct RingWriter {
    to: usize,
    ring: Producer<Packet>,
    /// The producer has more than fits, and wants to be woken when there is room.
    full: Arc<AtomicBool>,
}

struct RingReader {
    from: usize,
    ring: Consumer<Packet>,
    full: Arc<AtomicBool>,
}

/// One shard's ends.
#[derive(Default)]
pub struct Links {
    outgoing: Vec<RingWriter>,
    incoming: Vec<RingReader>,
    woke_another: bool,
}

impl Links {
    pub fn mesh(shards: usize) -> Vec<Self> {
        // There are shards² rings, so each gets smaller as they multiply.
        let capacity = (4096 / shards).clamp(32, 1024);
        let mut ends: Vec<_> = (0..shards).map(|_| Self::default()).collect();
        for from in 0..shards {
            for to in (0..shards).filter(|&to| to != from) {
                let ((producer, consumer), full) =
                    (RingBuffer::new(capacity), Arc::<AtomicBool>::default());
                ends[from].outgoing.push(RingWriter { to, ring: producer, full: full.clone() });
                ends[to].incoming.push(RingReader { from, ring: consumer, full });
            }
        }
        ends
    }

    #[inline]
    pub fn has_input(&self) -> bool {
        self.incoming.iter().any(|link| !link.ring.is_empty())
    }

    /// Whether a flush has woken another shard since this was last asked.
    pub fn take_woke_another(&mut self) -> bool {
        std::mem::take(&mut self.woke_another)
    }

    /// Whether `flush` would move a packet.
    pub fn can_flush(&self, core: &mut Core) -> bool {
        let mut links = self.outgoing.iter();
        links.any(|link| !core.env.outbox(link.to).is_empty() && !link.ring.is_full())
    }

    /// Returns the number of packets received.
    #[inline]
    pub fn receive(&mut self, core: &mut Core, hub: &Hub) -> usize {
        let mut received = 0;
        for link in self.incoming.iter_mut().filter(|link| !link.ring.is_empty()) {
            let count = link.ring.slots().min(BATCH);
            let packets = link.ring.read_chunk(count).expect("that many are there");
            #[cfg(not(waypost_loom))]
            if count > 1 {
                core.prefetch_targets(packets.as_slices().0);
            }
            for packet in packets {
                core.receive_from(link.from, packet);
            }
            received += count;
            // Pairs with the fence before a sleep: the producer sees the room, or this sees its flag.
            fence(SeqCst);
            if link.full.load(Relaxed) {
                hub.shards[link.from].parker.ring();
            }
        }
        received
    }

    /// Publishes each link's packets at once. What does not fit stays in the outbox, in order.
    #[inline]
    pub fn flush(&mut self, core: &mut Core, hub: &Hub) {
        let mut review = false;
        for link in &mut self.outgoing {
            let outbox = core.env.outbox(link.to);
            if outbox.is_empty() {
                continue;
            }
            let mut count = outbox.len();
            // Asking for the exact room reads the consumer's cache line, so try without first.
            if link.ring.write_chunk_uninit(count).is_err() {
                count = link.ring.slots().min(count);
            }
            let chunk = link.ring.write_chunk_uninit(count).expect("that much room is there");
            chunk.fill_from_iter(outbox.drain().take(count));
            outbox.rewind();
            let (was_full, is_full) = (link.full.load(Relaxed), !outbox.is_empty());
            if was_full != is_full {
                link.full.store(is_full, Relaxed);
            }
            review |= was_full || is_full;
            if count > 0 {
                self.woke_another |= hub.shards[link.to].parker.wake_if_asleep();
            }
        }
        if review {
            core.review_links();
        }
    }

    /// Like `receive`, for a shard that has died.
    pub fn turn_away(&mut self, core: &mut Core, hub: &Hub) {
        for link in self.incoming.iter_mut().filter(|link| !link.ring.is_empty()) {
            for packet in link.ring.read_chunk(link.ring.slots()).expect("that many are there") {
                core.turn_away(link.from, packet);
            }
            hub.shards[link.from].parker.ring();
        }
    }

    /// What is left on the incoming links once every shard has ended.
    pub fn into_leftovers(self) -> impl Iterator<Item = Packet> {
        let rings = self.incoming.into_iter().map(|link| link.ring);
        rings.flat_map(|mut ring| std::iter::from_fn(move || ring.pop().ok()))
    }
}
