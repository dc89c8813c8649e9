//! Finds cycles of waiting handlers by chasing their calls.
//!
//! A probe follows only calls older than the one that sent it, so of all the calls in a cycle only
//! the youngest gets its probe back, and only that one fails. A probe that comes back goes round
//! once more, and checks that each call still lies in its target's mailbox. That scan is too costly
//! for every long wait, and it rules out a reply that was handed on to someone else.

use super::calls::Waiter;
use super::cluster::MemberId;

use super::{Awaits, Core, Key, Packet, Port, Time, Token, Value};
use crate::{ActorId, Error};
use serde::{Deserialize, Serialize};

/// A longer cycle ends by its calls' deadline.
const MAX_CYCLE: usize = 1024;

/// One actor waiting for another. Ordered by age, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Wait {
    started: Time,
    port: Port,
    call: Key,
    waiter: ActorId,
    target: ActorId,
    for_window: bool,
    /// The node that the target is on.
    member: MemberId,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Probe {
    token: Token,
    path: Vec<Wait>,
    /// On the second round, the index of the wait whose target is next.
    checking: Option<usize>,
    /// The target's slot, once its home shard has filled it in.
    at: Option<Key>,
}

impl Probe {
    /// The wait whose target the probe is going to.
    fn heading(&self) -> Option<Wait> {
        self.checking.map_or(self.path.last(), |index| self.path.get(index)).copied()
    }
}

impl Core {
    /// The wait that this call is, if a suspended actor is awaiting it.
    fn wait_of(&self, key: Key) -> Option<(Key, Wait)> {
        let call = self.calls.open(key)?;
        let Waiter::Future { task: Some(task), .. } = call.waiter else { return None };
        let (slot, _) = self.tasks.table.get(task)?.owner?;
        let (target, for_window, member) = match call.awaits {
            Awaits::Actor(id) => (id, false, call.member),
            Awaits::Window(id) => (id, true, self.presumed_member(id)),
            _ => return None,
        };
        let waiter = self.actors[slot].id;
        Some((
            task,
            Wait {
                started: call.started,
                port: self.port,
                call: key,
                waiter,
                target,
                for_window,
                member,
            },
        ))
    }

    pub(super) fn start_probe(&mut self, call: Key) {
        let Some((task, wait)) = self.wait_of(call) else { return };
        self.tasks.note_long_wait(task, call);
        let token = self.token();
        self.send_probe(Probe { token, path: vec![wait], checking: None, at: None });
    }

    /// Goes by way of the home shard, which needs no sender. A probe that misses is sent again later.
    fn send_probe(&mut self, probe: Probe) {
        let Some(wait) = probe.heading() else { return };
        self.post(
            self.home_on(wait.member, wait.target),
            Packet::Probe(Box::new(Probe { at: None, ..probe })),
        );
    }

    pub(super) fn on_probe(&mut self, mut probe: Box<Probe>) {
        let Some(wait) = probe.heading() else { return };
        let Some(key) = probe.at else {
            if let Some(address) = self.directory.address(wait.target) {
                probe.at = Some(address.key);
                self.post(address.port, Packet::Probe(probe));
            }
            return;
        };
        let Some(task) = self.actors.get(key).and_then(|_| self.tasks.long_waiting(key.index))
        else {
            return;
        };
        match probe.checking {
            None => self.explore(*probe, task),
            Some(index) => self.confirm(*probe, index, key.index, task),
        }
    }

    fn explore(&mut self, mut probe: Probe, task: u32) {
        let (origin, last) = (probe.path[0], probe.path[probe.path.len() - 1]);
        if last.target == origin.waiter {
            probe.checking = Some(0);
            return self.send_probe(probe);
        }
        let suspended = &mut self.tasks.table[task];
        let seen = suspended.last_probe.replace(probe.token) == Some(probe.token);
        let looped = probe.path.iter().any(|wait| wait.waiter == last.target);
        if seen || looped || probe.path.len() >= MAX_CYCLE {
            return;
        }
        let calls = &self.calls;
        suspended.long_waits.retain(|&call| calls.open(call).is_some());
        for call in suspended.long_waits.clone() {
            if let Some((_, next)) = self.wait_of(call).filter(|(_, next)| *next < origin) {
                let path = probe.path.iter().copied().chain([next]).collect();
                self.send_probe(Probe { path, ..probe });
            }
        }
    }

    fn confirm(&mut self, mut probe: Probe, index: usize, slot: u32, task: u32) {
        let (wait, next) = (probe.path[index], probe.path[(index + 1) % probe.path.len()]);
        let callers = self.waiting_for(slot).map(|envelope| envelope.caller);
        let callers = callers.chain([self.tasks.table[task].caller]).flatten();
        let mut callers = callers.chain(self.waiting_for_stop(slot));
        let blocked =
            wait.for_window || callers.any(|c| (c.port, c.call) == (wait.port, wait.call));
        drop(callers);
        if !blocked || self.wait_of(next.call).is_none_or(|(_, wait)| wait != next) {
            return self.note("a cycle that did not hold");
        }
        if index + 1 < probe.path.len() {
            probe.checking = Some(index + 1);
            return self.send_probe(probe);
        }
        self.note("a cycle broken");
        let actors = probe.path.iter().map(|wait| wait.waiter).collect();
        // A send's message is already on its way, so it only has to stop waiting.
        let answer =
            if next.for_window { Ok(Value::new(())) } else { Err(Error::CallCycle(actors)) };
        self.end_call(next.call, false, answer);
    }
}
