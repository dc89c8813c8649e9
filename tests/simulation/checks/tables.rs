//! The engine's tables stay within their limits, and its own figures agree with the ledger.

use super::Ledger;
use waypost::{Counters, Tables};

impl Ledger {
    /// Holds after every step.
    pub fn check_limits(&self, shard: usize, tables: &Tables) {
        let within = tables.directory <= self.config.max_actors as u64
            && tables.locks <= self.config.max_calls as u64
            && tables.sessions <= self.config.max_sessions as u64;
        ensure!(within, "shard {shard} is past a limit: {tables:?}");
    }

    /// Whether no answer, tick or idle stop is still to come.
    pub fn expects_nothing(&self) -> bool {
        let will_idle =
            self.living().any(|(_, l)| l.temper.idle_timeout.is_some() && l.session.is_none());
        self.open_requests.is_empty() && self.timers.is_empty() && !will_idle
    }

    /// Holds when nothing is in flight: the tables have what the users still use, and no more.
    pub fn check_rest(&self, shards: &[Tables]) {
        self.check_notes();
        self.check_shouts();
        let (actors, watches) = (self.living().count() as u64, self.check_watches());
        let (sessions, bindings) = self.check_streams();
        let sum = |size: fn(&Tables) -> u64| shards.iter().map(size).sum::<u64>();
        let idlers = self.living().filter(|(_, life)| life.temper.idle_timeout.is_some()).count();
        for (table, size, expected) in [
            ("actors", sum(|t| t.actors), actors),
            ("directory", sum(|t| t.directory), actors),
            ("watches", sum(|t| t.watches), 2 * watches),
            ("sessions", sum(|t| t.sessions), sessions),
            ("anonymous_sessions", sum(|t| t.anonymous_sessions), sessions - bindings),
            ("bindings", sum(|t| t.bindings), bindings),
        ] {
            ensure!(size == expected, "`{table}` has {size} entries at rest, not {expected}");
        }
        // Each session has one. A shard may have one more, for a last sweep of its senders.
        let fewest = idlers as u64 + sessions;
        let alarms = fewest..=fewest + shards.len() as u64;
        ensure!(alarms.contains(&sum(|t| t.timers)), "alarms at rest: {shards:?}");
        let (fewest, most) = self.count_members();
        let agree = shards.iter().all(|tables| tables.members == shards[0].members);
        ensure!(agree && (fewest..=most).contains(&shards[0].members), "members: {shards:?}");
    }

    /// Holds at the very end.
    pub fn check_accounts(&self, counters: &Counters) {
        self.check_requests();
        self.check_notes();
        self.check_shouts();
        let figures = |c: &Counters| (c.handled, c.dead_letters, c.panics, c.restarts);
        let (told, seen) = (figures(counters), figures(&self.counted));
        ensure!(told == seen, "handled, dead letters, panics, restarts: {told:?}, not {seen:?}");
        // A shutdown may end an actor between its arrival and its first turn.
        if !self.shutting_down {
            self.check_moves();
            ensure!(counters.moves == self.counted.moves, "{} moves counted", counters.moves);
        }
    }
}
