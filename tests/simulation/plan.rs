//! What a seed decides before its run begins.
//!
//! Each seed turns most actions and faults off, so that the rest meet each other often.

use crate::dice::{below, delay, one_in, pick};
use crate::workload::Action;
use std::time::Duration;
use waypost::Config;

/// A `call_timeout` that outlasts every fault, so that to reach it is to have hung.
pub const PATIENCE: Duration = Duration::from_secs(3600);
/// Long after every other deadline. A session that reaches it is closed with no cause.
const NEVER: Duration = Duration::from_secs(300 * 24 * 3600);

#[derive(Clone, Debug)]
pub struct Plan {
    pub config: Config,
    /// Ids are `0..ids`. Those below `activated` start on demand.
    pub ids: u64,
    pub activated: u64,
    /// Actions to draw from, each as often as it is listed.
    pub actions: Vec<Action>,
    /// How many actions the users take in all.
    pub fuel: usize,
    /// Steps of the engine for each step of the outside world, on average.
    pub pace: usize,
    pub clients: usize,
    /// Each keeps to an id of its own and asks seldom, so that its session can follow its actor.
    pub calm_clients: bool,
    pub faults: Faults,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub struct Faults {
    pub stalls: bool,
    pub slow_links: bool,
    pub link_capacity: usize,
    /// The clock jumps at one step in this many.
    pub clock_odds: usize,
    pub panics: bool,
    pub failing_hooks: bool,
    pub idle_stops: bool,
    pub rude_clients: bool,
    /// Clients ask for tokens, lose their connections, and resume.
    pub lost_connections: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The faults stop, everything ends by itself, and then each actor is stopped.
    Drain,
    /// A shutdown begins under load, and each phase has all the time it needs.
    Shutdown,
    /// The same, but each phase is cut short.
    Deadline,
}

impl Plan {
    pub fn draw() -> Self {
        let calm_clients = one_in(4);
        let gossips = !calm_clients && one_in(4);
        let ids = if calm_clients { 1 + below(3) as u64 } else { pick(&[1, 2, 2, 3, 3, 4, 6, 10]) };
        let mut actions = vec![Action::Send];
        for &(action, weight) in Action::WEIGHTS {
            actions.extend(std::iter::repeat_n(action, weight * pick(&[0, 0, 1, 1, 3])));
        }
        if calm_clients {
            if !one_in(3) {
                actions.truncate(1);
            }
            actions.extend([Action::Move, Action::MoveSelf, Action::Push, Action::JoinSession]);
        }
        let mut config = draw_config();
        if gossips {
            actions.extend(std::iter::repeat_n(Action::Gossip, actions.len() * pick(&[1, 4])));
            (config.shards, config.window) = (pick(&[1, 1, 2]), pick(&[4, 8, 1024]));
            (config.window_bytes, config.backlog) = (1 << 30, config.backlog.max(config.window));
            // An id that has a sender is never staged.
            config.sender_idle = Duration::from_millis(1);
        }
        Self {
            config,
            ids,
            activated: if calm_clients || gossips { ids } else { pick(&[0, ids / 2, ids]) },
            actions,
            fuel: if calm_clients || gossips { 400 } else { pick(&[30, 100, 200, 400]) },
            pace: if calm_clients { pick(&[3, 8, 20]) } else { pick(&[1, 3, 8, 20]) },
            clients: if calm_clients { ids as usize } else { pick(&[0, 0, 1, 2, 4]) },
            calm_clients,
            faults: Faults {
                stalls: one_in(2),
                slow_links: one_in(2),
                link_capacity: pick(&[1, 3, usize::MAX, usize::MAX]),
                clock_odds: pick(&[8, 30, 200]),
                panics: one_in(3),
                failing_hooks: one_in(3),
                idle_stops: one_in(3),
                rude_clients: one_in(2),
                lost_connections: one_in(2),
            },
            ending: pick(&[
                [Ending::Drain; 3],
                [Ending::Drain, Ending::Shutdown, Ending::Deadline],
            ])[below(3)],
        }
    }
}

fn draw_config() -> Config {
    fn sometimes(limit: &mut usize, odds: usize, tiny: &[usize]) {
        if one_in(odds) {
            *limit = pick(tiny);
        }
    }
    let mut config = Config::default();
    config.shards = if one_in(40) { 5 + below(60) } else { pick(&[1, 2, 2, 2, 3, 3, 3, 4]) };
    config.window = pick(&[1, 2, 3, 4, 8, 1024]);
    config.window_bytes = config.window as usize * pick(&[64, 1 << 16]);
    if one_in(4) {
        config.backlog = config.window + pick(&[0, 1, 4]);
    }
    config.call_timeout = if one_in(2) { PATIENCE } else { 4 * delay() };
    config.cycle_check = delay().max(Duration::from_millis(2));
    config.move_timeout = if one_in(2) { PATIENCE } else { delay() };
    config.retries = pick(&[0, 1, 3]);
    config.retry_backoff = delay();
    config.sender_idle = 4 * delay().max(Duration::from_millis(1));
    config.linger = delay();
    (config.login_timeout, config.output_timeout) = (NEVER, NEVER);
    config.session_idle_timeout = NEVER;
    config.frame_timeout = if one_in(8) { delay() } else { NEVER };
    config.resume_timeout = if one_in(4) { delay() } else { Duration::from_secs(1) };
    config.frames_per_turn = pick(&[1, 2, 64]);
    sometimes(&mut config.max_resume_bytes, 6, &[30, 200]);
    sometimes(&mut config.link_backlog, 2, &[1, 4]);
    sometimes(&mut config.inbox, 8, &[2, 6]);
    sometimes(&mut config.max_actors, 12, &[1, 2]);
    sometimes(&mut config.max_senders, 12, &[1, 3]);
    sometimes(&mut config.max_calls, 10, &[1, 4]);
    sometimes(&mut config.max_per_actor, 8, &[1, 2]);
    sometimes(&mut config.max_sessions, 8, &[1, 2]);
    sometimes(&mut config.blocking_queue, 8, &[1]);
    sometimes(&mut config.max_output_bytes, 4, &[40, 200]);
    config.output_pause_bytes = config.max_output_bytes.min(pick(&[1, 40, 4096]));
    config
}
