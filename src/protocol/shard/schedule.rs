//! The order of a shutdown's phases, and when to give up on each. The engine's owner keeps this
//! time, since a blocked shard could not.
//!
//! A limit that the user has set counts from the start. A default one counts from the last progress.

use crate::Config;
use crate::config::limit;
use crate::protocol::data::{Time, after};
use crate::protocol::env::{Phase, PhaseOrder, STALL};
use std::time::Duration;

const DRAIN_STALL: Duration = Duration::from_secs(30);
/// For the handlers that are interrupted after a stall to show progress.
const INTERRUPTION: Duration = Duration::from_secs(1);
/// So that the peers are told goodbye also after a stall.
const PARTING: Duration = Duration::from_secs(1);

/// What the owner sees of the work.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// Changes with each step of the shards' work in this phase.
    pub steps: u64,
    /// Counts the ended blocking jobs that no endless loop in a handler can have made.
    pub awaited_jobs: u64,
    pub unfinished_jobs: u64,
    /// The `stopped` hooks that run, and the handlers that wait for something outside the node.
    pub running_hooks: u64,
    pub hurried: bool,
}

#[derive(Default)]
pub struct Schedule {
    phases: std::slice::Iter<'static, Phase>,
    /// `None` after the last, when only the blocking jobs are left.
    phase: Option<Phase>,
    limit: Option<Duration>,
    drain_limit: Option<Duration>,
    call_timeout: Duration,
    /// When the limits began to count.
    since: Time,
    drain_since: Time,
    drain_cut: Option<&'static str>,
    seen: Progress,
}

impl Schedule {
    pub fn new(config: &Config, phases: &'static [Phase], now: Time) -> Self {
        Self {
            phases: phases.iter(),
            limit: limit(config.shutdown_timeout),
            drain_limit: limit(config.drain_timeout),
            call_timeout: config.call_timeout,
            since: now,
            drain_since: now,
            ..Self::default()
        }
    }

    /// Begins the next phase. After the last, wait for the blocking jobs until that is overdue.
    pub fn advance(&mut self, now: Time) -> Option<PhaseOrder> {
        let earlier = std::mem::replace(&mut self.phase, self.phases.next().copied());
        let phase = self.phase?;
        if phase == Phase::Drain {
            self.drain_since = now;
        } else if earlier == Some(Phase::DrainRest) {
            self.since += now - self.drain_since;
        }
        if phase == Phase::StopActors && self.limit.is_none() {
            self.since = now;
        }
        if phase == Phase::Part && self.limit.is_none() {
            self.since = self.since.max(now.saturating_sub(after(0, STALL)));
        }
        let halfway = now + self.deadline().saturating_sub(now) / 2;
        let reply_wait = match phase {
            _ if self.seen.hurried || phase > Phase::StopActors => (Duration::ZERO, now),
            Phase::Drain | Phase::DrainRest if self.drain_limit.is_none() => {
                (DRAIN_STALL / 2, Time::MAX)
            }
            Phase::StopActors if self.limit.is_none() => (STALL * 4 / 5, Time::MAX),
            // The other half is for the move or the hook.
            _ => (DRAIN_STALL / 2, halfway),
        };
        Some(PhaseOrder { phase, reply_wait, drain_cut: self.drain_cut })
    }

    /// Ask often, since progress counts from when it is shown here.
    pub fn is_overdue(&mut self, now: Time, progress: Progress) -> bool {
        let seen = std::mem::replace(&mut self.seen, progress);
        let advanced = match self.phase {
            Some(Phase::StopActors | Phase::StopRest)
                if progress.awaited_jobs != seen.awaited_jobs =>
            {
                true
            }
            Some(_) => progress.steps != seen.steps,
            None => progress.unfinished_jobs != seen.unfinished_jobs,
        };
        let draining = matches!(self.phase, Some(Phase::Drain | Phase::DrainRest));
        if advanced && draining && self.drain_limit.is_none() {
            self.drain_since = now;
        }
        if advanced && !draining && self.limit.is_none() {
            self.since = now;
        }
        let skipped = progress.hurried
            && (draining || matches!(self.phase, Some(Phase::CloseSessions | Phase::StopActors)));
        let overdue = skipped || (draining && self.drain_cut.is_some()) || now >= self.deadline();
        if overdue && draining {
            self.drain_cut.get_or_insert(match self.drain_limit {
                _ if skipped => "the shutdown was hurried",
                Some(_) => "the drain reached `drain_timeout`",
                None => "the drain made no progress for 30 s",
            });
        }
        overdue
    }

    fn deadline(&self) -> Time {
        let Progress { running_hooks, unfinished_jobs, hurried, .. } = self.seen;
        let saving = running_hooks + unfinished_jobs > 0 && !hurried;
        let whole = self.limit.unwrap_or(STALL);
        // A slow client or a blocked shard must leave the other actors time to save their state.
        let allowed = match self.phase {
            Some(Phase::Drain | Phase::DrainRest) => {
                return after(self.drain_since, self.drain_limit.unwrap_or(DRAIN_STALL));
            }
            Some(Phase::CloseSessions) => whole / 2,
            Some(Phase::Settle) => whole * 3 / 4,
            Some(Phase::StopActors) if self.limit.is_some() => whole * 7 / 8,
            _ if self.limit.is_some() => whole,
            Some(Phase::StopActors) | None if saving => whole.max(self.call_timeout),
            Some(Phase::StopRest) if saving => whole.max(self.call_timeout) + INTERRUPTION,
            Some(Phase::StopRest) => whole + INTERRUPTION,
            Some(Phase::Part) => whole + PARTING,
            _ => whole,
        };
        after(self.since, allowed)
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    const SECOND: Time = 1_000_000_000;

    /// The second at which `phase` is given up, if the work shows this at each second.
    fn gives_up(config: &Config, phase: Phase, work: impl Fn(u64) -> Progress) -> u64 {
        let mut schedule = Schedule::new(config, &Phase::LEAVE_CLUSTER, 0);
        while schedule.advance(0).expect("the phase comes").phase != phase {}
        (0..).find(|&second| schedule.is_overdue(second * SECOND, work(second))).unwrap()
    }

    fn until_100(second: u64) -> Progress {
        Progress { steps: second.min(100), ..Progress::default() }
    }

    #[test]
    fn the_default_limits_bound_only_a_stall() {
        let config = Config::default();
        assert_eq!(gives_up(&config, Phase::Drain, until_100), 130);
        assert_eq!(gives_up(&config, Phase::StopActors, until_100), 105);
        let saving = |second| Progress { running_hooks: 1, ..until_100(second) };
        assert_eq!(gives_up(&config, Phase::StopActors, saving), 130);
        let jobs = |second: u64| Progress { awaited_jobs: second.min(100), ..Progress::default() };
        assert_eq!(gives_up(&config, Phase::StopActors, jobs), 105);
        assert_eq!(gives_up(&config, Phase::Drain, jobs), 30);
    }

    #[test]
    fn a_limit_that_is_set_is_hard_and_is_also_waited_for() {
        let [shutdown_timeout, drain_timeout] = [20, 50].map(Duration::from_secs);
        let config = Config { shutdown_timeout, drain_timeout, ..Config::default() };
        for work in [until_100, |_| Progress::default()] {
            assert_eq!(gives_up(&config, Phase::Drain, work), 50);
            assert_eq!(gives_up(&config, Phase::StopActors, work), 18);
            assert_eq!(gives_up(&config, Phase::StopRest, work), 20);
        }
    }

    #[test]
    fn a_hurry_ends_the_drain_and_cuts_off_no_hook_that_completes() {
        let hurried = |s| Progress { hurried: s >= 3, running_hooks: 1, ..until_100(s) };
        assert_eq!(gives_up(&Config::default(), Phase::Drain, hurried), 3);
        assert_eq!(gives_up(&Config::default(), Phase::StopActors, hurried), 3);
        assert_eq!(gives_up(&Config::default(), Phase::StopRest, hurried), 106);
    }
}
