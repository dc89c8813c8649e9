//! An actor's part in the drain of its node. Its home shard says when and where to go.

use super::Step;
use crate::protocol::cluster::MemberId;
use crate::protocol::{Core, Key, Order, Packet, Phase};
use crate::{ActorId, Error, UndoneKind};

/// One try at leaving the node.
#[derive(Clone, Copy, Debug)]
pub struct Evacuation {
    pub member: MemberId,
    /// Earlier tries. Each makes the next more patient, for links and states that need it.
    pub tries: u8,
}

impl Evacuation {
    pub fn patience(self) -> u32 {
        1 << self.tries.min(4)
    }

    /// A try that fails time and again must not keep a drain going for ever.
    pub fn shows_progress(self) -> bool {
        self.tries < 8
    }
}

/// Why an actor is still on its node.
#[derive(Debug)]
pub enum Stay {
    /// Its type is not portable, so it is right to stop here.
    Rooted,
    /// The order did not reach it, as it was moving or stopping.
    Missed,
    Failed(Error),
}

impl Core {
    /// The order goes behind the mailbox, so that no earlier request has to follow the actor.
    pub(in crate::protocol) fn on_evacuate(&mut self, id: ActorId, key: Key, to: Evacuation) {
        if self.actors.get(key).is_none() {
            self.report_stay(id, Stay::Missed);
        } else if !self.is_portable(key.index) && !self.owes_reply(key.index) {
            self.report_stay(id, Stay::Rooted);
        } else {
            self.actors[key.index].extras().awaits_evacuation = to.shows_progress();
            self.enqueue(key.index, Order::Evacuate(to).envelope(None));
            self.skip_backoff(key.index);
        }
    }

    pub(super) fn evacuate(&mut self, slot: u32, to: Evacuation) -> Step {
        let id = self.actors[slot].id;
        self.actors[slot].extras().awaits_evacuation = false;
        if self.phase() >= Phase::Settle {
            // A stop that waits for replies keeps its place.
            let postponed = &mut self.actors[slot].extras().postponed;
            postponed.take_if(|postponed| postponed.order.is_none());
        } else if self.postpone(slot, Order::Evacuate(to)) {
        } else if self.is_portable(slot) {
            self.freeze(slot, (to.member, None), None, Some(to));
        } else {
            self.report_stay(id, Stay::Rooted);
        }
        Step::Done
    }

    pub(super) fn fail_evacuation(&mut self, slot: u32, error: &Error) {
        // The end of the drain says nothing of why the actor could not leave.
        if self.phase() < Phase::Settle {
            self.actors[slot].extras().drain_error = Some(Box::new(error.clone()));
            self.report_stay(self.actors[slot].id, Stay::Failed(error.clone()));
        }
    }

    pub(in crate::protocol) fn report_stay(&mut self, id: ActorId, why: Stay) {
        self.post(self.home(id.get()), Packet::Stayed { id, why });
    }

    /// The shutdown stops the actor here. Reports that, if it should have left.
    pub(super) fn note_stop_at_shutdown(&mut self, slot: u32) {
        if self.has_targets_after_drain() && self.is_portable(slot) {
            let actor = &mut self.actors[slot];
            let cause = actor.extras().drain_error.as_ref().map(ToString::to_string);
            let cut = self.shutdown.stage.drain_cut.unwrap_or("they came after the drain");
            let cause = cause.as_deref().unwrap_or(cut);
            self.setup.report.add(UndoneKind::NotMoved, cause, &[actor.id]);
        }
    }
}
