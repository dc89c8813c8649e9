//! A node's shutdown, on the schedule that the engine's owner keeps.

use super::{Network, Observation, Process, SimEvent};
use crate::api::enter_phase;
use crate::protocol::{Phase, Request, Schedule, Time};
use crate::{Pending, ShutdownError};
use futures_util::FutureExt;

const POLL_NS: Time = 50_000_000;

pub(super) struct Exit {
    schedule: Schedule,
    shards: Vec<Pending<()>>,
}

impl Network {
    /// Begins a drain. [`Observation::Exited`] says when the process has ended.
    pub fn shut_down(&mut self, process: Process) {
        let now = self.node(process).local_time(self.now);
        let node = self.node_mut(process);
        let in_cluster = node.sim.hub.setup.node.is_some();
        let phases: &[Phase] = if in_cluster { &Phase::LEAVE_CLUSTER } else { &Phase::SHUTDOWN };
        let schedule = Schedule::new(&node.sim.hub.setup.config, phases, now);
        node.exit = Some(Exit { schedule, shards: Vec::new() });
        if in_cluster {
            node.agent.begin_shutdown();
            self.wake_by(process, None, self.now);
        }
        self.schedule(self.now + POLL_NS, SimEvent::PollShutdown(process));
        self.begin_phase(process);
    }

    /// The result of its shutdown, once that has ended.
    pub fn take_exit(&mut self, process: Process) -> Option<Result<(), ShutdownError>> {
        self.exits.remove(&process)
    }

    fn begin_phase(&mut self, process: Process) {
        self.node(process).set_clock(self.now);
        let node = self.node_mut(process);
        let exit = node.exit.as_mut().expect("it is shutting down");
        let Some(stage) = exit.schedule.advance(node.sim.hub.clock.now()) else {
            return self.exit(process);
        };
        exit.shards = enter_phase(&node.sim.hub, stage);
        self.trace(format_args!("{process:?} enters {:?}", stage.phase));
        self.wake_for_input(process);
    }

    pub(super) fn advance_exit(&mut self, process: Process) {
        let now = self.now;
        let node = self.node_mut(process);
        let (local, is_awake) = (node.local_time(now), node.membership_thread.paused_until <= now);
        let Some(Exit { schedule, shards }) = &mut node.exit else { return };
        shards.retain_mut(|shard| shard.now_or_never().is_none());
        if shards.is_empty() {
            self.begin_phase(process);
        } else if is_awake && schedule.is_overdue(local, node.sim.hub.progress()) {
            self.tell(Observation::ShutdownOverdue(process));
            self.begin_phase(process);
        }
    }

    pub(super) fn poll_shutdown(&mut self, process: Process) {
        if self.running(process).is_some() {
            self.schedule(self.now + POLL_NS, SimEvent::PollShutdown(process));
            self.advance_exit(process);
        }
    }

    fn exit(&mut self, process: Process) {
        let node = self.node_mut(process);
        let result = node.sim.finish();
        if let Some(ticket) = node.agent.lease_state().ticket {
            self.ask(process, None, Request::Leave(ticket));
        }
        self.remove(process);
        self.tell(Observation::Exited(process, &result));
        self.exits.insert(process, result);
    }
}
