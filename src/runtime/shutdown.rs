//! Takes an engine's threads through a shutdown, and says what it left undone.

use super::links::Links;
use super::system::DriverCommand;
use super::threads::Threads;
use crate::api::enter_phase;
use crate::protocol::{Phase, PhaseOrder, Schedule, Time, guarded};
use crate::{ActorId, ShutdownError, UndoneKind};
use crossbeam::channel::{Receiver, unbounded};
use std::iter::repeat;
use std::time::{Duration, Instant};

/// How long a shard has to end once told to, before it is taken to be stuck in a handler.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// A call of the store that has taken so long is why durable actors have not stopped.
const SLOW_STORE_NS: Time = 250_000_000;
const POLL: Duration = Duration::from_millis(10);
const LOG_INTERVAL_NS: Time = 2_000_000_000;

impl Threads {
    pub fn stop(self) -> Result<(), ShutdownError> {
        let (hub, began) = (self.hub.clone(), self.hub.clock.now());
        hub.begin_phase(Phase::Running);
        // An engine that has failed to start has nothing to add to its error.
        let actors = self.actors();
        if actors > 0 {
            log(|| tracing::info!(actors, "the engine is shutting down"));
        }
        self.node.iter().for_each(|node| node.begin_shutdown());
        // Actors cannot leave without the shard that has their directory entries.
        let leaves = self.node.is_some() && hub.dead_shard().is_none();
        let phases: &[Phase] = if leaves { &Phase::LEAVE_CLUSTER } else { &Phase::SHUTDOWN };
        let mut schedule = Schedule::new(&hub.setup.config, phases, began);
        while let Some(stage) = schedule.advance(hub.clock.now()) {
            self.wait(&mut schedule, &self.enter(stage), describe(stage.phase));
        }
        if self.wait(&mut schedule, self.pool.close(), "waits for blocking jobs") {
            self.pool.join();
        }

        let result = self.end_shards();
        hub.setup.incidents.flush(Time::MAX);
        let took = Duration::from_nanos(hub.clock.now() - began);
        log(|| match &result {
            Ok(()) if actors == 0 => {}
            Ok(()) => tracing::info!(?took, "the engine has stopped"),
            Err(error) => tracing::error!(?took, "the engine did not stop cleanly: {error}"),
        });
        result
    }

    fn actors(&self) -> u64 {
        self.hub.shards.iter().map(|handle| handle.heartbeat.actors()).sum()
    }

    /// The channel disconnects when every shard has finished the phase.
    fn enter(&self, stage: PhaseOrder) -> Receiver<()> {
        let (finished, all) = unbounded();
        for (shard, finished) in enter_phase(&self.hub, stage).into_iter().zip(repeat(finished)) {
            shard.then(|_| drop(finished));
        }
        all
    }

    /// Returns false if it has given up before `done` disconnected.
    fn wait(&self, schedule: &mut Schedule, done: &Receiver<()>, step: &'static str) -> bool {
        let mut log_at = self.hub.clock.now() + LOG_INTERVAL_NS;
        while done.recv_timeout(POLL).is_err_and(|error| error.is_timeout()) {
            let (now, progress) = (self.hub.clock.now(), self.hub.progress());
            let (actors, blocking_jobs) = (self.actors(), progress.unfinished_jobs);
            if schedule.is_overdue(now, progress) {
                let hurried = progress.hurried;
                log(|| tracing::warn!(actors, hurried, "the shutdown no longer {step}"));
                return false;
            } else if now >= log_at {
                log_at = now + LOG_INTERVAL_NS;
                log(|| tracing::info!(actors, blocking_jobs, "the shutdown {step}"));
            }
        }
        true
    }

    fn end_shards(self) -> Result<(), ShutdownError> {
        let (hub, jobs) = (&self.hub, self.hub.jobs.unfinished());
        let outage = hub.store.get().and_then(|it| it.outage_after(hub.clock.now(), SLOW_STORE_NS));
        (0..self.shards.len()).for_each(|shard| self.commands.send(shard, DriverCommand::Exit));
        let deadline = Instant::now() + EXIT_GRACE;
        let (mut stuck, mut links, mut blocked) = (Vec::<ActorId>::new(), Vec::new(), false);
        for (index, shard) in self.shards.into_iter().enumerate() {
            if shard.alive.recv_deadline(deadline).is_err_and(|error| error.is_timeout()) {
                let (heartbeat, cause) =
                    (&hub.shards[index].heartbeat, format!("shard {index} is blocked"));
                let (culprit, actors) = (heartbeat.running(), heartbeat.actors());
                let others = actors.saturating_sub(culprit.is_some().into());
                hub.setup.report.add_count(UndoneKind::NotStopped, &cause, &[], others);
                stuck.extend(culprit);
                blocked = true;
                hub.close(index);
            } else if let Ok((actors, ends)) = shard.thread.join() {
                stuck.extend(actors);
                links.push(ends);
                // Sockets that came too late would stay open for as long as the `Engine` is kept.
                self.commands.take(index).for_each(drop);
            }
        }
        links.into_iter().flat_map(Links::into_leftovers).for_each(|left| hub.fail_packet(left));
        if let Some(outage) = outage {
            let durable: Vec<_> = stuck.extract_if(.., |id| hub.setup.is_durable(*id)).collect();
            let cause = format!("the store is away: {outage}");
            hub.setup.report.add(UndoneKind::NotStopped, &cause, &durable);
        }
        match (hub.dead_shard(), hub.setup.report.conclude(stuck, jobs)) {
            (Some(shard), others) => {
                others.inspect_err(|error| log(|| tracing::error!("{error}"))).ok();
                Err(ShutdownError::ShardDied(shard))
            }
            (None, Ok(())) if blocked => Err(ShutdownError::Deadline(Vec::new())),
            (None, result) => result,
        }
    }
}

fn describe(phase: Phase) -> &'static str {
    match phase {
        Phase::Running | Phase::CloseSessions => "waits for its sessions to close",
        Phase::Drain | Phase::DrainRest => "moves actors to other nodes",
        Phase::Settle | Phase::Finish => "waits for its shards",
        Phase::StopActors => "waits for actors to stop",
        Phase::StopRest => "interrupts handlers, so that their actors can stop",
        Phase::AwaitReplies => "waits for replies from other nodes",
        Phase::Part => "waits for the other nodes to take its last messages",
    }
}

/// A subscriber that panics must not cost the actors their hooks.
fn log(line: impl FnOnce()) {
    guarded(line).ok();
}
