//! Finds cycles of waiting handlers by chasing their calls.
//!
//! A probe follows only calls older than the one that sent it, so of all the calls in a cycle only
//! the youngest gets its probe back, and only that one fails. A probe that comes back goes round
//! once more, and checks that each call still lies in its target's mailbox. That scan is too costly
//! for every long wait, and it rules out a reply that was handed on to someone else.

use super::Core;
use crate::Error;
use crate::protocol::data::{Caller, Probe, Signal, Wait};
use crate::protocol::env::Env;
use crate::protocol::parts::{Actors, Awaits, Calls, Home, OpenCall, Router, Tasks};
use crate::protocol::store::Key;

/// A longer cycle ends by its calls' deadline.
const MAX_CYCLE: usize = 1024;

/// What a search may look at.
pub struct CycleSearch<'a> {
    env: &'a mut Env,
    tasks: &'a mut Tasks,
    actors: &'a Actors,
    calls: &'a Calls,
    router: &'a Router,
    home: &'a Home,
}

impl<'a> CycleSearch<'a> {
    pub fn of(Core { env, tasks, actors, calls, router, home, .. }: &'a mut Core) -> Self {
        Self { env, tasks, actors, calls, router, home }
    }

    /// The wait that this call is, if a suspended actor is awaiting it.
    fn wait_of(&self, call: Key) -> Option<(Key, Wait)> {
        let OpenCall { awaits, started, member, task, .. } = self.calls.get(call)?;
        let (waiter, port) = (self.actors.id(self.tasks.owner(task?)?.0), self.env.port);
        let (target, for_window, member) = match awaits {
            Awaits::Actor(id) => (id, false, member),
            Awaits::Window(id) => (id, true, self.router.presumed_member(self.env, id)),
            _ => return None,
        };
        Some((task?, Wait { started, port, call, waiter, target, for_window, member }))
    }

    pub fn start(&mut self, call: Key) {
        let Some((task, wait)) = self.wait_of(call) else { return };
        self.tasks.note_long_wait(task, call);
        let token = self.env.token();
        self.send_probe(Probe { token, path: vec![wait], checking: None, at: None });
    }

    /// Goes by way of the home shard, which needs no sender. A probe that misses is sent again later.
    fn send_probe(&mut self, probe: Probe) {
        let Some(wait) = probe.heading() else { return };
        let probe = Box::new(Probe { at: None, ..probe });
        self.env.signal(self.env.home_on(wait.member, wait.target), Signal::Probe { probe });
    }

    pub fn on_probe(&mut self, mut probe: Box<Probe>) {
        let Some(wait) = probe.heading() else { return };
        let Some(key) = probe.at else {
            let Some(address) = self.home.address(self.env, wait.target) else { return };
            probe.at = Some(address.key);
            return self.env.signal(address.port, Signal::Probe { probe });
        };
        let waiting = self.tasks.long_waiting(key.index).filter(|_| self.actors.contains(key));
        match (waiting, probe.checking) {
            (None, _) => {}
            (Some((task, _)), None) => self.explore(*probe, task),
            (Some((_, caller)), Some(index)) => self.confirm(*probe, index, key.index, caller),
        }
    }

    fn explore(&mut self, probe: Probe, task: Key) {
        let (origin, last) = (probe.path[0], probe.path[probe.path.len() - 1]);
        if last.target == origin.waiter {
            return self.send_probe(Probe { checking: Some(0), ..probe });
        }
        let calls = self.tasks.visit(task, probe.token, |call| self.calls.get(call).is_some());
        let looped = probe.path.iter().any(|wait| wait.waiter == last.target);
        for call in calls.into_iter().filter(|_| !looped && probe.path.len() < MAX_CYCLE) {
            if let Some((_, next)) = self.wait_of(call).filter(|(_, next)| *next < origin) {
                let path = probe.path.iter().copied().chain([next]).collect();
                self.send_probe(Probe { path, ..probe });
            }
        }
    }

    /// `handling` is the caller of the message that the actor in `slot` is suspended in.
    fn confirm(&mut self, probe: Probe, index: usize, slot: u32, handling: Option<Caller>) {
        let (wait, next) = (probe.path[index], probe.path[(index + 1) % probe.path.len()]);
        let is_wait = |caller: Caller| (caller.port, caller.call) == (wait.port, wait.call);
        let blocked = wait.for_window || self.actors.callers(slot).chain(handling).any(is_wait);
        if !blocked || self.wait_of(next.call).is_none_or(|(_, wait)| wait != next) {
            return self.env.note("a cycle that did not hold");
        } else if index + 1 < probe.path.len() {
            return self.send_probe(Probe { checking: Some(index + 1), ..probe });
        }
        self.env.note("a cycle broken");
        let actors = probe.path.iter().map(|wait| wait.waiter).collect();
        // A send's message is already on its way, so it only has to stop waiting.
        let result = if next.for_window { Ok(()) } else { Err(Error::CallCycle(actors)) };
        self.env.acknowledge(Some(Caller::new(next.port, next.call, false)), result);
    }
}
