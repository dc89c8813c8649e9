//! What a shard tells an operator. No step here takes longer with more actors.

use super::delivery::Then;
use super::packet::Address;
use super::{Caller, Core, Order, Run, Time, Value};
use crate::{ActorId, Error, Location, Mailbox, Queues, Stats, Tables};

/// Slots and messages that one piece of a search looks at, before it finishes its last mailbox.
const PIECE: usize = 2048;
/// A mailbox is a list that keeps no length, so counting it has to stop somewhere.
const MAX_DEPTH: usize = 1 << 16;

impl Core {
    /// The driver knows the inbox, which is left at 0.
    pub fn stats(&self) -> Stats {
        let (node_links, node_link_bytes) = self.cluster.as_ref().map_or((0, 0), |c| c.backlog());
        Stats {
            forward: self.forward.snapshot(),
            retry: self.retry.snapshot(),
            migration: self.migration.snapshot(),
            turn: self.turns.snapshot(),
            counters: self.counters.clone(),
            tables: self.tables(),
            queues: Queues {
                inbox: 0,
                links: self.outboxes.len() as u64,
                node_links: node_links as u64,
                node_link_bytes: node_link_bytes as u64,
            },
        }
    }

    pub fn tables(&self) -> Tables {
        let size = |entries: usize| entries as u64;
        Tables {
            actors: size(self.actors.len()),
            directory: size(self.directory.len()),
            senders: size(self.senders.len()),
            waits: size(
                self.senders.waits()
                    + self.directory.waits()
                    + self.barriers.len()
                    + self.cluster.as_ref().map_or(0, |c| c.waits()),
            ),
            queued: size(self.mail.len()),
            calls: size(self.calls.len()),
            tasks: size(self.tasks.len()),
            timers: size(self.alarms.len()),
            watches: size(self.watches),
            members: size(self.groups.len()),
            locks: size(self.locks.len()),
            sessions: size(self.sessions.len()),
            bindings: size(
                self.directory.bindings.len() + self.cluster.as_ref().map_or(0, |c| c.logins.len()),
            ),
            anonymous_sessions: size(self.sessions.anonymous),
            detached_sessions: size(self.sessions.detached),
            buffer_bytes: size(self.sessions.bytes),
        }
    }

    #[inline]
    pub fn record_turn(&mut self, length: Time) {
        self.turns.record(length, 1);
    }

    /// One piece of a search: the mailboxes with messages from slot `from` on, and where to go on.
    pub fn search_mailboxes(&self, from: u32) -> (Vec<Mailbox>, Option<u32>) {
        let (mut found, mut work) = (Vec::new(), 0);
        for slot in from..self.actors.capacity() {
            if work >= PIECE {
                return (found, Some(slot));
            }
            work += 1;
            let Some(actor) = self.actors.key_at(slot).map(|_| &self.actors[slot]) else {
                continue;
            };
            let queued = self.mail.iter(&actor.mailbox).inspect(|_| work += 1);
            let messages = queued.filter(|next| !matches!(next.parcel.meta().run, Run::Order));
            if let depth @ 1.. = messages.take(MAX_DEPTH).count() {
                found.push(Mailbox { id: actor.id, shard: self.port.shard(), depth });
            }
        }
        (found, None)
    }

    /// Answers with a [`Location`]. It never waits for the actor, which may be the slow one.
    pub fn locate(&mut self, id: ActorId, caller: Caller) {
        if let Some(address) = self.directory.address(id) {
            return self.answer_location(id, Some(address), caller);
        } else if let Err(error) = self.check_backlog(id) {
            return self.reply(caller, Err(error));
        }
        // The end of a watch that never was does nothing, and starts no actor. Once a mailbox has
        // accepted it, the sender has the right address.
        let nothing = Order::Unwatch(self.token());
        self.send_and_flush(id, nothing, Then::Locate(id, caller));
    }

    pub(super) fn answer_location(&mut self, id: ActorId, at: Option<Address>, caller: Caller) {
        let location = at.and_then(|Address { port, .. }| {
            Some(Location { node: self.node_of(port.member())?, shard: port.shard() })
        });
        self.reply(caller, location.map(Value::new).ok_or(Error::NotFound(id)));
    }
}
