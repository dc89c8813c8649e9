//! When each node's store thread runs. A step takes as long as a message over the network.

use super::{Network, Process, SimEvent};

impl Network {
    pub(super) fn plan_store_step(&mut self, process: Process) {
        let node = self.node(process);
        let Some(due) = node.sim.store.as_ref().and_then(|store| store.due()) else { return };
        let (due, planned) = (node.true_time(due), node.store_step);
        let due = due.max(self.now).max(node.membership_thread.paused_until);
        // One that is under way is not hurried by a new request.
        if planned.is_none_or(|planned| planned.0 > due + MAX_STEP_NS) {
            self.events.cancel(planned);
            let due = due + self.chance.latency();
            self.node_mut(process).store_step = Some(self.schedule(due, SimEvent::Store(process)));
        }
    }

    pub(super) fn step_store(&mut self, process: Process) {
        let now = self.now;
        let Some(node) = self.nodes[process.0].as_deref_mut() else { return };
        node.store_step = None;
        if node.membership_thread.paused_until <= now {
            node.set_clock(now);
            node.sim.run_store();
            self.wake_for_input(process);
        }
        self.plan_store_step(process);
    }
}

/// A step that is planned for later is a scan's.
const MAX_STEP_NS: u64 = 50_000_000;
