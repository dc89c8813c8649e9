//! What a seed decides before its run begins.
//!
//! Each seed turns most actions and faults off, so that the rest meet each other often.

use super::operator::Fault;
use super::workload::Action;
use crate::dice::{below, delay, one_in, pick};
use crate::plan::PATIENCE;
use std::time::Duration;
use waypost::Config;
use waypost::simulation::Conditions;

#[derive(Clone, Debug)]
pub struct Plan {
    /// Whether each node hosts actors. Their numbers count from 1.
    pub hosts: Vec<bool>,
    /// The node, if any, that takes no actor from another.
    pub refuser: Option<(u32, Refusal)>,
    /// For every node, but for its number of shards.
    pub config: Config,
    pub lease: Duration,
    pub drift: bool,
    pub conditions: Conditions,
    /// Ids are `0..ids`. Those below `activated` start on demand.
    pub ids: u64,
    pub activated: u64,
    pub large_states: bool,
    pub panics: bool,
    pub idle_stops: bool,
    /// A node may pause past its lease just after it has taken a lock or pushed.
    pub is_contested: bool,
    pub ending: Ending,
    /// To draw from, each as often as it is listed.
    pub actions: Vec<Action>,
    pub faults: Vec<Fault>,
    /// How many actions the users take in all.
    pub fuel: usize,
    /// The longest usual time between two actions from outside.
    pub pace: Duration,
    /// One of those in this many is a fault instead.
    pub fault_odds: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// It has room for one actor on each shard.
    Full,
    /// Its schema lacks the actor's state.
    Old,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The faults end, and every id is called and then stopped.
    Heal,
    /// The directory stops in the midst of things, and every node is shut down sooner or later.
    DirectoryStops { goodbye: bool },
}

fn some_of<T: Copy>(weights: &[(T, usize)], factors: &[usize]) -> Vec<T> {
    let repeated = |&(choice, weight)| std::iter::repeat_n(choice, weight * pick(factors));
    weights.iter().flat_map(repeated).collect()
}

impl Plan {
    pub fn draw() -> Self {
        let (ids, lease) = (pick(&[1, 2, 2, 3, 4, 6]), Duration::from_millis(pick(&[100, 200])));
        let mut actions = some_of(Action::WEIGHTS, &[0, 1, 1, 3]);
        actions.push(Action::Call);
        actions.extend(one_in(8).then_some([Action::SendUnportable; 3]).into_iter().flatten());
        let mut faults = some_of(Fault::WEIGHTS, &[0, 0, 1, 2]);
        let mut conditions = draw_weather(lease);
        // Half the runs are meant to keep every lease, and so to lose nothing at all.
        if one_in(2) {
            faults.retain(|fault| !fault.can_end_a_lease());
            conditions.delay = conditions.delay.min(lease / 4);
        } else if one_in(3) {
            // Others lose only the directory, which must cost no actor either.
            faults = [
                some_of(Fault::WEIGHTS, &[0, 1]),
                vec![pick(&[Fault::Outage, Fault::RestartDirectory])],
            ]
            .concat();
            faults.retain(|fault| fault.is_harmless());
            (conditions.delay_odds, conditions.directory_odds) = (0, 0);
        }
        // Ids that come and go quickly meet the late repeats of their own claims.
        if one_in(8) {
            actions.extend(vec![[Action::Spawn, Action::Stop]; actions.len()].as_flattened());
            conditions.directory_odds = 4;
        }
        // Nodes that are away for long meet new owners of their ids and locks.
        let is_contested = one_in(8);
        if is_contested {
            actions
                .extend(vec![[Action::Lock, Action::Client]; actions.len() / 2 + 1].as_flattened());
            faults = vec![Fault::Pause, Fault::PauseInTurn, Fault::PartitionDirectory];
        }
        let hosts: Vec<_> = (0..2 + below(3)).map(|node| node == 0 || !one_in(5)).collect();
        let refuser = (2 + below(hosts.len() - 1), pick(&[Refusal::Full, Refusal::Old]));
        let stops = Ending::DirectoryStops { goodbye: !one_in(3) };
        Self {
            refuser: (one_in(4) && hosts[refuser.0 - 1]).then_some((refuser.0 as u32, refuser.1)),
            hosts,
            config: draw_config(),
            lease,
            drift: one_in(2),
            conditions,
            ids,
            activated: pick(&[0, ids / 2, ids, ids]),
            large_states: one_in(if conditions.link_rate > 0 { 2 } else { 16 }),
            panics: one_in(3),
            idle_stops: one_in(4),
            is_contested,
            ending: if one_in(5) { stops } else { Ending::Heal },
            actions,
            faults,
            fuel: if is_contested { 160 } else { pick(&[20, 40, 80]) },
            pace: Duration::from_micros(if is_contested {
                8_000
            } else {
                pick(&[100, 500, 2_000, 8_000])
            }),
            fault_odds: pick(&[6, 12, 30]),
        }
    }
}

fn draw_weather(lease: Duration) -> Conditions {
    Conditions {
        latency: Duration::from_micros(pick(&[50, 500, 2_000])),
        wake: Duration::from_micros(pick(&[20, 200, 1_000])),
        delay_odds: pick(&[0, 6, 30]),
        delay: pick(&[lease / 20, lease / 4, lease]),
        directory_odds: pick(&[0, 0, 6, 20]),
        cut_odds: pick(&[0, 0, 12, 60]),
        socket_bytes: pick(&[60, 4096, 1 << 20, 1 << 20]),
        link_rate: pick(&[0, 0, 0, 0, 2_000, 20_000]),
    }
}

fn draw_config() -> Config {
    let mut config = Config::default();
    config.window = pick(&[1, 2, 8, 1024]);
    config.link_backlog = pick(&[1, 4, 4096, 4096]);
    config.call_timeout = PATIENCE;
    config.cycle_check = Duration::from_millis(pick(&[10, 30]));
    config.move_timeout = Duration::from_millis(pick(&[2, 10, 50, 200]));
    config.retries = pick(&[0, 1, 3]);
    config.retry_backoff = delay().max(Duration::from_millis(1));
    config.sender_idle = Duration::from_millis(pick(&[20, 100]));
    config.linger = delay();
    config
}
