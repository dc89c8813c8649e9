//! A shard's turn, in the order of the runtime's worker takes it.

use super::{Network, News, Process};
use crate::hub::current;
use crate::protocol::{Core, run, run_without_actors};

impl Network {
    pub(super) fn turn(&mut self, process: Process, shard: usize) {
        let now = self.now;
        let Some(node) = &mut self.nodes[process.0] else { return };
        let worker = &mut node.workers[shard];
        worker.thread.next = None;
        if worker.thread.paused_until > now {
            return self.wake(process, shard);
        }
        let resumed = std::mem::take(&mut worker.mid_turn);
        node.set_clock(now);
        node.core(shard, |core| core.env.set_time(node.local_time(now)));
        self.tell(News::Turn);

        if !resumed
            && self.read_and_run(process, shard) > 0
            && let Some(length) = self.node_mut(process).ambush.take()
        {
            self.node_mut(process).workers[shard].mid_turn = true;
            self.pause(process, None, length);
            return self.wake(process, shard);
        }
        self.node(process).core(shard, Core::fire_alarms);
        if self.may_act(process, shard) {
            self.write_to_peers(process, shard);
        }
        self.write_to_clients(process, shard);
        self.node_mut(process).sim.flush(shard, usize::MAX);
        self.plan_next_turn(process, shard);
        self.wake_for_input(process);
        self.advance_exit(process);
    }

    fn may_act(&self, process: Process, shard: usize) -> bool {
        self.node(process).sim.shards[shard].core.borrow().env.may_act()
    }

    /// Returns how many handlers ran.
    fn read_and_run(&mut self, process: Process, shard: usize) -> usize {
        self.run_driver_commands(process, shard);
        self.read_from_clients(process, shard);
        if self.may_act(process, shard) {
            self.read_from_peers(process, shard);
        }
        if !self.node(process).sim.busy.is_empty() {
            (0..self.node(process).workers.len())
                .for_each(|from| self.receive(process, from, shard));
        }
        let (commands, handlers) = (self.budget(), self.budget());
        let own = self.node(process).sim.shards[shard].clone();
        let _entered = current::enter(&own);
        own.take_commands(commands);
        let may_act = self.may_act(process, shard);
        let ran = if may_act { run(&own.core, handlers) } else { run_without_actors(&own.core) };
        self.node_mut(process).sim.flush(shard, usize::MAX);
        if may_act { ran } else { 0 }
    }

    /// Often small, so that other things come between any two steps.
    fn budget(&mut self) -> usize {
        if self.chance.one_in(4) { 1 + self.chance.up_to(2) } else { 64 }
    }

    fn receive(&mut self, process: Process, from: usize, to: usize) {
        let Some(mut link) = self.node_mut(process).sim.links.remove(&(from, to)) else { return };
        for packet in link.drain(..link.len().min(self.budget() - 1)) {
            self.trace(format_args!("{process:?}.{to} from shard {from}: {packet:?}"));
            self.node(process).core(to, |core| core.receive_from(from, packet));
        }
        let sim = &mut self.node_mut(process).sim;
        if link.is_empty() {
            sim.busy.retain(|&busy| busy != (from, to));
        } else {
            sim.links.insert((from, to), link);
        }
    }

    /// A shard with nothing to do sleeps, so a wake that the protocol forgets is a hang here too.
    fn plan_next_turn(&mut self, process: Process, shard: usize) {
        let node = self.node(process);
        let core = node.sim.shards[shard].core.borrow();
        let worker = &node.workers[shard];
        let remote = core.has_cluster_output()
            || (worker.may_read && worker.sockets.values().any(|&socket| self.is_readable(socket)));
        let busy = core.has_work()
            || core.sessions.sessions_need_turn()
            || self.has_client_input(process, shard)
            || (remote && core.env.may_act())
            || !worker.dial_results.is_empty();
        let alarm = core.next_alarm().map(|due| node.true_time(due));
        drop(core);
        if busy {
            self.wake(process, shard);
        } else if let Some(due) = alarm {
            let due = due.max(self.now).saturating_add(self.chance.wake());
            self.wake_by(process, Some(shard), due);
        }
    }

    pub(super) fn has_lost_lease(&self, process: Process, shard: usize) -> bool {
        let member = self.node(process).sim.shards[shard].core.borrow().env.port.member();
        // Member 0 is a node between two leases, which has only refusals to give.
        member != 0 && self.directory_state.view().has_ended(member)
    }

    /// Call it for all that a shard sends to a peer or the directory.
    pub(super) fn check_lease(&self, process: Process, shard: usize) {
        if self.has_lost_lease(process, shard) {
            self.tell(News::OutputWithoutLease(process));
        }
    }
}
