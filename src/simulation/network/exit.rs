//! A node's shutdown, with the phases and deadlines that the engine's owner gives it.

use super::{Event, Network, News, Process};
use crate::Pending;
use crate::api::control;
use crate::protocol::cluster::Request;
use crate::protocol::{Awaits, Phase, after};
use futures_util::FutureExt;

pub(super) struct Exit {
    phase: usize,
    shards: Vec<Pending<()>>,
}

impl Network {
    /// Begins a drain. [`News::Exited`] says when the process has ended.
    pub fn shut_down(&mut self, process: Process) {
        self.begin_phase(process, 0);
    }

    fn begin_phase(&mut self, process: Process, index: usize) {
        self.node(process).set_clock(self.now);
        let Some(&phase) = Phase::LEAVE_CLUSTER.get(index) else { return self.exit(process) };
        self.trace(format_args!("{process:?} enters {phase:?}"));
        let node = self.node_mut(process);
        let hub = &node.sim.hub;
        hub.begin_phase(phase);
        let enter = |shard| {
            control(hub, shard, Awaits::Control, move |core, to| core.enter_phase(phase, to))
        };
        let shards = (0..node.workers.len()).map(enter).collect();
        let timeout = match phase {
            Phase::Drain => node.drain_timeout,
            _ => hub.setup.config.shutdown_timeout,
        };
        node.exit = Some(Exit { phase: index, shards });
        self.schedule(after(self.now, timeout), Event::PhaseDeadline(process, index));
        self.wake_for_input(process);
    }

    pub(super) fn advance_exit(&mut self, process: Process) {
        let Some(Exit { phase, shards }) = &mut self.node_mut(process).exit else { return };
        shards.retain_mut(|shard| shard.now_or_never().is_none());
        if shards.is_empty() {
            let next = *phase + 1;
            self.begin_phase(process, next);
        }
    }

    pub(super) fn end_overdue_phase(&mut self, process: Process, phase: usize) {
        let exit = self.running(process).and_then(|node| node.exit.as_ref());
        if exit.is_some_and(|exit| exit.phase == phase) {
            self.tell(News::ShutdownOverdue(process));
            self.begin_phase(process, phase + 1);
        }
    }

    fn exit(&mut self, process: Process) {
        let node = self.node_mut(process);
        node.sim.finish();
        if let Some(ticket) = node.agent.standing().ticket {
            self.ask(process, None, Request::Leave(ticket));
        }
        self.remove(process);
        self.tell(News::Exited(process));
    }
}
