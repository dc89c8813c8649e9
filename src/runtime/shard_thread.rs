//! A shard's thread: it takes turns, and between them it spins and parks.

use super::links::Links;
use super::spin::Spin;
use super::system::{DriverCommand, System, WAKER};
use super::threads::DeathHook;
use crate::ActorId;
use crate::driver::{Io, Worker};
use crate::hub::{End, Shard, ShardHandle, current};
use crate::protocol::{Core, Time, after, guarded, run};
use std::time::Duration;

/// A shard that has just been woken takes longer to answer. If the one that woke it parked
/// meanwhile, the two would go on waking each other.
const SPINS_AFTER_WAKING: Time = 4;
/// On a quick disk, a sleep and a wake would add a quarter to a lone commit.
const SPINS_FOR_STORE: Time = 20;

impl Worker<System> {
    /// Returns the actors that had not stopped, and the links for the owner to empty.
    pub fn run(mut self, spin: &Spin, on_death: &DeathHook) -> (Vec<ActorId>, Links) {
        let _entered = current::enter(&self.shard);
        let Err(cause) = guarded(|| self.serve(spin)) else {
            let stuck = self.shard.abandon();
            self.shard.leave_figures();
            return (stuck, self.io.links);
        };
        announce_death(&self.shard, &cause);
        guarded(|| on_death(self.shard.index, &cause)).ok();
        self.io.listeners.clear();
        self.close_sockets();
        if !self.exiting {
            self.serve_dead();
        }
        (Vec::new(), self.io.links)
    }

    fn serve(&mut self, spin: &Spin) {
        let mut commits = 0;
        while !self.exiting {
            self.turn();
            if self.has_work() {
                self.poll_sockets();
            } else if self.io.awaits_handshakes() {
                // Their threads have the lower priority, so a spin would keep the core from them.
                self.park();
            } else if let spin = spin.time()
                && (spin.is_zero() || !self.spin(spin))
            {
                self.park();
                self.rouse_store(&mut commits, spin);
            }
        }
    }

    /// If the last input from a socket has led to a commit, the store's thread wakes while this input is
    /// handled, and not afterwards. `commits` is the count at that last input.
    fn rouse_store(&self, commits: &mut u64, spin: Duration) {
        if let Some(store) = self.shard.hub.store.get().filter(|_| !spin.is_zero())
            && self.io.events.iter().any(|event| event.token() != WAKER)
        {
            let core = self.shard.core.borrow();
            let count = core.env.counters.commits;
            if std::mem::replace(commits, count) < count
                && core.journal.waits() == 0
                && store.may_spin(core.env.now)
            {
                store.rouse();
            }
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        let listeners = self.io.listeners.iter().filter_map(|listener| listener.due);
        listeners.chain(self.shard.core.borrow().next_alarm()).min()
    }

    /// Returns true as soon as there is something to do.
    fn spin(&mut self, spin: Duration) -> bool {
        let Shard { core, hub, .. } = &*self.shard.clone();
        let (spin, woke_another) = (after(0, spin), self.io.links.take_woke_another());
        let for_store = spin.saturating_mul(SPINS_FOR_STORE);
        let store = hub.store.get().filter(|store| {
            let Core { env, journal, .. } = &*core.borrow();
            journal.expects_answer_within(for_store) && store.may_spin(env.now)
        });
        let spin = spin.saturating_mul(if woke_another { SPINS_AFTER_WAKING } else { 1 });
        let until =
            core.borrow().env.now.saturating_add(if store.is_some() { for_store } else { spin });
        let alarm = self.next_alarm();
        loop {
            self.io.yield_to_node(&core.borrow());
            if store.is_some_and(|store| !store.spin_once(&hub.clock)) {
                return false;
            }
            // Enough for the clock to cost little, or a few where a socket may be waiting meanwhile.
            let checks = if self.poll_sockets() { 4 } else { 32 };
            if !self.io.events.is_empty() {
                return true;
            }
            for check in 0..checks {
                if self.io.links.has_input() || (check % 4 == 0 && self.has_input()) {
                    // Another thread may be waiting, so it is served before the rest of a turn.
                    let started = core.borrow().env.now;
                    self.run_slice();
                    let env = &mut core.borrow_mut().env;
                    env.latencies.turns.record(env.now - started, 1);
                    return true;
                }
                std::hint::spin_loop();
            }
            let now = self.io.now();
            core.borrow_mut().env.set_time(now);
            if alarm.is_some_and(|alarm| alarm <= now) {
                return true;
            } else if now >= until {
                return false;
            }
        }
    }

    /// Returns whether there are any.
    fn poll_sockets(&mut self) -> bool {
        (self.has_sockets() || !self.io.listeners.is_empty()).then(|| self.io.poll()).is_some()
    }

    fn park(&mut self) {
        let (shard, now) = (self.shard.clone(), self.io.now());
        let timeout =
            self.next_alarm().map(|alarm| Duration::from_nanos(alarm.saturating_sub(now)));
        let ShardHandle { parker, heartbeat, .. } = &*shard.hub.shards[shard.index];
        heartbeat.rest();
        let sleep = parker.prepare_to_sleep(|| self.has_input());
        self.io.wait(if sleep { timeout } else { Some(Duration::ZERO) });
        parker.woken();
    }

    /// After its own code has panicked, the shard's state can no longer be trusted. It only turns away
    /// what the other shards send, until the engine has stopped.
    fn serve_dead(&mut self) {
        let (Shard { hub, index, core, .. }, io) = (&*self.shard, &mut self.io);
        let parker = &hub.shards[*index].parker;
        io.flush(&mut core.borrow_mut());
        self.shard.abandon();
        self.shard.leave_figures();
        while !self.commands.take(*index).any(|command| matches!(command, DriverCommand::Exit)) {
            io.links.turn_away(&mut core.borrow_mut(), hub);
            run(core, usize::MAX);
            io.flush(&mut core.borrow_mut());
            if parker.prepare_to_sleep(|| {
                self.commands.wait_for(*index) || io.has_packets(&mut core.borrow_mut())
            }) {
                io.poll.poll(&mut io.events, None).ok();
            }
            parker.woken();
        }
    }
}

/// Calls on the other shards end, since any may have been waiting for this one.
fn announce_death(Shard { hub, index, .. }: &Shard, cause: &str) {
    hub.shards[*index].end.get_or_init(|| End::Died);
    hub.close(*index);
    for other in (0..hub.shards.len()).filter(|other| other != index) {
        hub.run_on(other, Core::on_neighbour_died);
    }
    // The panic may have come from the user's subscriber.
    guarded(|| tracing::error!(shard = index, cause, "a shard has died; the engine stops")).ok();
}
