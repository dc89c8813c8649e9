//! Passes over all senders: to reclaim the idle ones, and to forget a node that has ended.

use super::Router;
use crate::ActorId;
use crate::protocol::data::{MemberId, after};
use crate::protocol::env::{Alarm, Env};

/// Paces a sweep, or its markers would crowd out all other work on a shard with millions of senders.
const SWEEP_NS_PER_SENDER: u64 = 4_000;

impl Router {
    /// Members have ended. No bounce will come from them, and any marker may have been lost with them,
    /// also one that went there in a mailbox. Returns the markers to send in their place.
    pub fn forget_addresses_on(&mut self, members: &[MemberId]) -> Vec<(ActorId, u32)> {
        let mut markers = Vec::new();
        for id in self.table.ids() {
            let sender = self.table.get_mut(id).expect("listed above");
            sender.address.take_if(|address| members.contains(&address.port.member()));
            if sender.sent.wrapping_sub(sender.unmarked.into()) != sender.handled {
                // A total of its own, or the earlier marker's answer would free the sender while
                // this one can still bounce.
                (sender.sent, sender.unmarked) = (sender.sent.wrapping_add(1), 0);
                markers.push((ActorId::new(id), sender.sent));
            }
        }
        markers
    }

    pub(super) fn schedule_sweep(&mut self, env: &mut Env) {
        if self.sweep.is_none() && self.table.len() > 0 {
            let at = after(env.now, env.config().sender_idle / 2);
            self.sweep = Some(env.alarms.set(at, Alarm::SweepSenders(0)));
        }
    }

    /// Ages one segment of the table. An idle sender sends a last marker and goes once that is
    /// answered, so that no bounce finds it missing and no window is forgotten. Returns those markers.
    pub fn sweep_senders(&mut self, env: &mut Env, segment: usize) -> Vec<(ActorId, u32)> {
        let mut markers = Vec::new();
        env.heartbeat.show_senders(self.table.len());
        let Some(ids) = self.table.ids_in_segment(segment) else {
            self.sweep = None;
            self.schedule_sweep(env);
            return markers;
        };
        let pause = SWEEP_NS_PER_SENDER * ids.len() as u64 + 1;
        for id in ids {
            let sender = self.table.get_mut(id).expect("listed above");
            sender.age = sender.age.saturating_add(1);
            if sender.age >= 2 && sender.unmarked > 0 {
                sender.unmarked = 0;
                markers.push((ActorId::new(id), sender.sent));
            } else if sender.age >= 3
                && sender.sent == sender.handled
                && self.pauses.get(id).is_none()
            {
                env.note("an idle sender reclaimed");
                self.table.remove(id);
            }
        }
        let next = Alarm::SweepSenders(segment + 1);
        self.sweep = Some(env.alarms.set(env.now + pause, next));
        markers
    }
}
