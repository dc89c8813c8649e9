//! A loom model of a link that fills. A lost wake shows as a deadlock.

use super::Links;
use crate::ActorId;
use crate::hub::Shard;
use crate::hub::loom::{bounded, hub, spawn};
use crate::protocol::Signal;

const PACKETS: usize = 3;

#[test]
fn a_producer_that_sleeps_on_a_full_link_is_woken_by_room() {
    bounded(2, || {
        let (hub, [producer_bed, consumer_bed]) = hub();
        let Ok([mut producer, mut consumer]) = <[_; 2]>::try_from(Links::mesh(2)) else {
            unreachable!("one for each shard")
        };
        let consumer_hub = hub.clone();
        spawn(move || {
            let (shard, mut received) = (Shard::new(consumer_hub, 1), 0);
            while received < PACKETS {
                match consumer.receive(&mut shard.core.borrow_mut(), &shard.hub) {
                    0 => consumer_bed.park(&shard.hub.shards[1].parker, || consumer.has_input()),
                    count => received += count,
                }
            }
        });

        let shard = Shard::new(hub.clone(), 0);
        let core = &mut *shard.core.borrow_mut();
        // A shard ignores this for an id that it has not written to.
        let packet = || Signal::Marked { id: ActorId::new(1), total: 0 }.into();
        (0..PACKETS).for_each(|_| core.env.outbox(1).push(packet));
        producer.flush(core, &hub);
        while !core.env.outbox(1).is_empty() {
            producer_bed.park(&hub.shards[0].parker, || producer.can_flush(core));
            producer.flush(core, &hub);
        }
    });
}
