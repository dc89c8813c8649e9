//! Between turns: whether there is work, and spinning and parking until there is.

use super::Worker;
use crate::hub::ShardHandle;
use crate::protocol::{Time, after};
use std::time::Duration;

/// A shard that has just been woken takes longer to answer. If the one that woke it parked
/// meanwhile, the two would go on waking each other.
const SPINS_AFTER_WAKING: u32 = 4;

impl Worker {
    /// Whether another thread has left something here.
    #[inline]
    fn has_input(&self) -> bool {
        self.links.has_input()
            || self.shard.has_commands()
            || self.driver_commands.wait_for(self.shard.index)
            || self.links.can_flush(&mut self.shard.core.borrow_mut())
    }

    pub(super) fn has_work(&self) -> bool {
        let core = self.shard.core.borrow();
        let busy =
            core.has_work() || core.sessions.sessions_need_turn() || self.sockets.has_input();
        let remote =
            self.peers.as_ref().is_some_and(|peers| peers.has_work() || core.has_cluster_output());
        let due = busy || (remote && core.env.may_act());
        drop(core);
        due || self.exiting || self.has_input()
    }

    fn next_alarm(&self) -> Option<Time> {
        let listeners = self.listeners.iter().filter_map(|listener| listener.due);
        listeners.chain(self.shard.core.borrow().next_alarm()).min()
    }

    /// Returns true as soon as there is something to do.
    pub(super) fn spin(&mut self) -> bool {
        // Enough for the clock to cost little, or a few where a socket may be waiting meanwhile.
        let checks = if self.has_sockets() { 4 } else { 32 };
        if self.spin.is_zero() {
            return false;
        }
        let spin = self.spin * if self.links.take_woke_another() { SPINS_AFTER_WAKING } else { 1 };
        let (alarm, until) = (self.next_alarm(), after(self.shard.core.borrow().env.now, spin));
        loop {
            self.yield_to_node();
            self.poll_sockets();
            if !self.events.is_empty() {
                return true;
            }
            for check in 0..checks {
                if self.links.has_input() || (check % 4 == 0 && self.has_input()) {
                    // Another thread may be waiting, so it is served before the rest of a turn.
                    let started = self.shard.core.borrow().env.now;
                    self.run_slice();
                    let mut core = self.shard.core.borrow_mut();
                    let length = core.env.now - started;
                    core.env.latencies.turns.record(length, 1);
                    return true;
                }
                std::hint::spin_loop();
            }
            let now = self.shard.hub.clock.now();
            self.shard.core.borrow_mut().env.set_time(now);
            if alarm.is_some_and(|alarm| alarm <= now) {
                return true;
            } else if now >= until {
                return false;
            }
        }
    }

    fn has_sockets(&self) -> bool {
        let linked = self.peers.as_ref().is_some_and(|peers| !peers.is_empty());
        linked || !self.sockets.is_empty() || !self.listeners.is_empty()
    }

    pub(super) fn poll_sockets(&mut self) {
        if self.has_sockets() {
            self.poll(Some(Duration::ZERO));
        }
    }

    pub(super) fn park(&mut self) {
        let shard = self.shard.clone();
        let now = shard.hub.clock.now();
        let timeout =
            self.next_alarm().map(|alarm| Duration::from_nanos(alarm.saturating_sub(now)));
        let ShardHandle { parker, pulse, .. } = &*shard.hub.shard_handles[shard.index];
        pulse.rest();
        let sleep = parker.prepare_to_sleep(|| self.has_input());
        self.poll(if sleep { timeout } else { Some(Duration::ZERO) });
        parker.woken();
    }

    fn poll(&mut self, timeout: Option<Duration>) {
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => {
                panic!("cannot poll: {error}")
            }
            _ => {}
        }
    }
}
