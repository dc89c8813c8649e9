//! Has a shard take its turn, and carries away what that has written.

use super::{Network, Observation, Process, SimEvent};
use crate::protocol::{Asker, Job, Request, after};
use crate::simulation::io::NodeRequest;

impl Network {
    pub(super) fn turn(&mut self, process: Process, shard: usize) {
        let (now, tracing, observer) = (self.now, self.tracing, self.observer);
        let Some(node) = &mut self.nodes[process.0] else { return };
        let thread = &mut node.threads[shard];
        thread.next = None;
        if thread.paused_until > now {
            return self.wake(process, shard);
        }
        let resumed = std::mem::take(&mut thread.mid_turn);
        node.set_clock(now);
        observer(std::time::Duration::from_nanos(now), Observation::Turn);

        let (local, mut pause_after_handler) = (node.local_time(now), node.pause_after_handler);
        let (paused, arrivals) = node.sim.on(shard, |worker| {
            let core = &worker.shard.clone().core;
            core.borrow_mut().env.coverage.arrivals = tracing.then(Vec::new);
            let handled = core.borrow().env.counters.handled;
            if !resumed {
                worker.read_and_run(local);
            }
            let paused =
                pause_after_handler.take_if(|_| core.borrow().env.counters.handled > handled);
            if paused.is_none() {
                worker.write();
            }
            (paused, core.borrow_mut().env.coverage.arrivals.take())
        });
        (node.pause_after_handler, node.threads[shard].mid_turn) =
            (pause_after_handler, paused.is_some());
        for packet in arrivals.iter().flatten() {
            self.trace(format_args!("{process:?}.{shard} {packet}"));
        }
        self.carry_output(process, shard);
        paused.into_iter().for_each(|length| self.pause(process, None, length));
        self.plan_next_turn(process, shard);
        self.wake_for_input(process);
        self.advance_exit(process);
    }

    fn carry_output(&mut self, process: Process, shard: usize) {
        let mut wrote = self.serve_wires(process, shard);
        for request in std::mem::take(&mut self.node_mut(process).sim.workers[shard].io.requests) {
            match request {
                NodeRequest::Job(job) => {
                    let due = after(self.now + self.chance.latency(), self.job_time);
                    self.schedule(due, SimEvent::Job(process, shard, job));
                }
                NodeRequest::Dial(dial) => self.dial(process, dial),
                NodeRequest::Ask(query, request) => {
                    wrote |= !matches!(request, Request::Present { .. });
                    self.ask(process, Some(Asker::Shard { shard, query }), request);
                }
                NodeRequest::BadInput(cause) => self.tell(Observation::BadInput(process, cause)),
            }
        }
        if !self.node(process).sim.jobs.is_empty() {
            self.send(SimEvent::QueuedJob(process));
        }
        self.plan_store_step(process);
        let frames = self.serve_clients(process);
        self.report_losses(process);
        let (member, incarnation) = {
            let env = &self.node(process).sim.core(shard).env;
            (env.port.member(), env.members.incarnation)
        };
        // Member 0 is a node that has never joined, and has only refusals to give.
        if member != 0 && self.directory_state.view().has_ended_as(member, incarnation) {
            wrote.then(|| self.tell(Observation::OutputWithoutLease(process)));
            self.tell(Observation::FramesWithoutLease(process, &frames));
        }
    }

    pub(super) fn run_job(&mut self, process: Process, shard: usize, job: Job) {
        if let Some(node) = &self.nodes[process.0] {
            let packet = job();
            node.sim.hub.run_on(shard, |core| core.on_job_ended(packet));
            self.wake(process, shard);
        }
    }

    pub(super) fn run_queued_job(&mut self, process: Process) {
        if self.is_for_users {
            self.lend_job(process);
        } else if self.nodes[process.0].as_mut().is_some_and(|node| node.sim.run_blocking_job()) {
            self.wake_for_input(process);
        }
    }

    fn lend_job(&mut self, process: Process) {
        let Some(node) = &self.nodes[process.0] else { return };
        let paused_until = node.membership_thread.paused_until;
        if paused_until <= self.now {
            self.chores.extend(node.sim.jobs.try_recv().ok().flatten());
        }
        if !node.sim.jobs.is_empty() {
            let due = paused_until.max(self.now).saturating_add(self.chance.latency());
            self.schedule(due, SimEvent::QueuedJob(process));
        }
    }

    fn report_losses(&self, process: Process) {
        for worker in &self.node(process).sim.workers {
            let lost = std::mem::take(&mut worker.shard.core.borrow_mut().env.coverage.lost_actors);
            lost.into_iter().for_each(|id| self.tell(Observation::ActorLost(process, id)));
        }
    }

    /// A shard with nothing to do sleeps, so a wake that the protocol forgets is a hang here too.
    fn plan_next_turn(&mut self, process: Process, shard: usize) {
        let node = self.node(process);
        let (worker, alarm) = (&node.sim.workers[shard], node.sim.core(shard).next_alarm());
        if node.threads[shard].mid_turn
            || worker.has_work()
            || !worker.io.events.borrow().is_empty()
        {
            self.wake(process, shard);
        } else if let Some(due) = alarm.map(|due| node.true_time(due)) {
            let due = due.max(self.now).saturating_add(self.chance.wake());
            self.wake_by(process, Some(shard), due);
        }
    }
}
