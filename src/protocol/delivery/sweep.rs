//! Passes over all senders: to reclaim the idle ones, and to forget a node that has ended.

use crate::ActorId;
use crate::protocol::alarms::Alarm;
use crate::protocol::cluster::MemberId;
use crate::protocol::{Core, after};

/// Paces a sweep, or its markers would crowd out all other work on a shard with millions of senders.
const SWEEP_NS_PER_SENDER: u64 = 4_000;

impl Core {
    /// Members have ended. No bounce will come from them, and any marker may have been lost with them,
    /// also one that went there in a mailbox.
    pub(in crate::protocol) fn forget_addresses_on(&mut self, members: &[MemberId]) {
        for id in self.senders.table.ids() {
            let sender = self.senders.table.get_mut(id).expect("listed above");
            sender.address.take_if(|address| members.contains(&address.port.member()));
            if sender.sent.wrapping_sub(sender.unmarked.into()) != sender.handled {
                // A total of its own, or the earlier marker's answer would free the sender while
                // this one can still bounce.
                (sender.sent, sender.unmarked) = (sender.sent.wrapping_add(1), 0);
                let total = sender.sent;
                self.send_marker(ActorId::new(id), total);
            }
        }
    }

    pub(super) fn schedule_sweep(&mut self) {
        if self.senders.sweep.is_none() && self.senders.len() > 0 {
            let at = after(self.now, self.config().sender_idle / 2);
            self.senders.sweep = Some(self.alarms.set(at, Alarm::SweepSenders { segment: 0 }));
        }
    }

    /// Ages one segment of the table. An idle sender sends a last marker and goes once that is
    /// answered, so that no bounce finds it missing and no window is forgotten.
    pub(in crate::protocol) fn sweep_senders(&mut self, segment: usize) {
        let Some(ids) = self.senders.table.ids_in_segment(segment) else {
            self.senders.sweep = None;
            return self.schedule_sweep();
        };
        let pause = SWEEP_NS_PER_SENDER * ids.len() as u64 + 1;
        for id in ids {
            let sender = self.senders.table.get_mut(id).expect("listed above");
            sender.age = sender.age.saturating_add(1);
            if sender.age >= 2 && sender.unmarked > 0 {
                sender.unmarked = 0;
                let total = sender.sent;
                self.send_marker(ActorId::new(id), total);
            } else if sender.age >= 3
                && sender.sent == sender.handled
                && self.senders.pauses.get(id).is_none()
            {
                self.note("an idle sender reclaimed");
                self.senders.table.remove(id);
            }
        }
        let next = Alarm::SweepSenders { segment: segment + 1 };
        self.senders.sweep = Some(self.alarms.set(self.now + pause, next));
    }
}
