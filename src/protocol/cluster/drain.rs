//! A node's orderly exit: it moves its actors away, and then takes leave of every peer.
//!
//! On each link it says `Goodbye`. The peer answers `Farewell` and writes no more. This node answers
//! `Gone`, behind its last bounce, and the peer takes back whatever it had not written.

use super::Cluster;
use super::link::Parting;
use crate::protocol::alarms::Alarm;
use crate::protocol::calls::Waiter;
use crate::protocol::{Answer, Awaits, Core, Limit, Order, Packet, Port, Time, after};
use crate::{ActorId, Error, Place};
use std::cell::Cell;
use std::rc::Rc;

const MOVES_AT_ONCE: usize = 256;
/// Rounds in which every actor proves unable to cross, after which they are stopped here.
const FUTILE_ROUNDS: u32 = 8;

#[derive(Default)]
pub(super) struct Drain {
    waiting: Vec<ActorId>,
    moving: Rc<Cell<usize>>,
    /// A move of this round succeeded, or failed for a reason that passes.
    hopeful: Rc<Cell<bool>>,
    futile_rounds: u32,
    next_round: Time,
    passes: u32,
    /// The last pass is over, so an actor that started now would be left behind.
    pub closed: bool,
    goodbye_by: Option<Time>,
}

impl Core {
    pub(in crate::protocol) fn begin_drain(&mut self) {
        let drain = &mut self.cluster().drain;
        *drain = Drain { passes: drain.passes + 1, ..Drain::default() };
        self.announce_drain();
    }

    pub(super) fn announce_drain(&mut self) {
        for port in self.ports_abroad() {
            self.post(port, Packet::Draining);
        }
    }

    pub(in crate::protocol) fn on_draining(&mut self, from: Port) {
        self.cluster().draining.insert(from.member());
    }

    /// Starts more moves. Returns true when no actor with its home here can be moved any more.
    ///
    /// The home shard does this, since only it knows of an actor that is between two shards.
    pub(in crate::protocol) fn advance_drain(&mut self) -> bool {
        let (now, backoff) = (self.now, self.config().retry_backoff);
        let drain = &mut self.cluster().drain;
        if drain.waiting.is_empty() && drain.moving.get() == 0 && now >= drain.next_round {
            let rounds = if drain.hopeful.take() { 0 } else { drain.futile_rounds };
            let mut waiting = self.directory.ids();
            waiting.retain(|&id| self.slot_of(id).is_none_or(|slot| self.is_portable(slot)));
            if waiting.is_empty()
                || rounds >= FUTILE_ROUNDS
                || self.choose_host(ActorId::new(0)).is_err()
            {
                let Cluster { drain, deals, .. } = self.cluster();
                drain.closed = deals.len() == 0 && drain.passes > 1;
                return deals.len() == 0;
            }
            let next_round = after(now, backoff);
            self.alarms.set(next_round, Alarm::Phase);
            let drain = &mut self.cluster().drain;
            (drain.waiting, drain.next_round, drain.futile_rounds) =
                (waiting, next_round, rounds + 1);
        }
        while self.cluster().drain.moving.get() < MOVES_AT_ONCE
            && let Some(id) = self.cluster().drain.waiting.pop()
        {
            if self.directory.contains(id) {
                self.send_away(id);
            }
        }
        false
    }

    /// For an actor that is at home.
    fn slot_of(&self, id: ActorId) -> Option<u32> {
        let address = self.directory.address(id).filter(|address| address.port == self.port)?;
        self.actors.get(address.key).map(|_| address.key.index)
    }

    fn send_away(&mut self, id: ActorId) {
        let Drain { moving, hopeful, .. } = &self.cluster().drain;
        let (moving, hopeful) = (moving.clone(), hopeful.clone());
        moving.set(moving.get() + 1);
        let ended = move |answer: Answer| {
            use Error::{Encoding, NotPortable, Overloaded, UnknownType};
            moving.set(moving.get() - 1);
            let lasting = matches!(
                answer,
                Err(NotPortable(_) | UnknownType { .. } | Encoding(_) | Overloaded(_))
            );
            hopeful.set(hopeful.get() || !lasting);
        };
        let caller = self.insert_call(Awaits::Control, false, || Waiter::Callback(Box::new(ended)));
        let order = Order::Move(Place::ELSEWHERE).envelope(Some(caller));
        match self.slot_of(id) {
            Some(slot) => self.enqueue(slot, order),
            None => drop(self.send(id, 0, Limit::None, order)),
        }
    }

    pub(in crate::protocol) fn on_farewell(&mut self, from: Port) {
        let link = self.link(from);
        link.dismissed = true;
        if link.parting == Parting::No {
            link.outbox.push_back(Packet::Gone);
        } else {
            // Both are leaving, and each has heard the other's last word.
            link.parting = Parting::Gone;
            link.stream.ack_soon();
        }
    }

    pub(in crate::protocol) fn on_gone(&mut self, from: Port) {
        self.note("a peer that left in good order");
        let link = self.link(from);
        link.parting = Parting::Gone;
        link.stream.ack_soon();
    }

    /// Whether every peer has all that this shard sent, and will send no more.
    pub(in crate::protocol) fn advance_parting(&mut self) -> bool {
        // No message follows a `Goodbye`, so those that wait for an address get a little time.
        let (now, limit) = (self.now, after(self.now, self.config().shutdown_timeout / 8));
        let goodbye_by = self.cluster().drain.goodbye_by.unwrap_or_else(|| {
            self.alarms.set(limit, Alarm::Phase);
            limit
        });
        let waits =
            self.cluster().deals.len() > 0 || (self.senders.waits() > 0 && now < goodbye_by);
        self.cluster().drain.goodbye_by = Some(if waits { goodbye_by } else { now });
        if waits {
            return false;
        }
        // Also where no link is open yet, since a peer may have an address that it has not used.
        let mut ports = self.ports_abroad();
        ports.extend(self.cluster().links.keys());
        for port in ports {
            if !self.cluster().links.get(&port).is_some_and(|link| link.warned) {
                self.link(port).warned = true;
                self.post(port, Packet::Goodbye);
            }
        }
        self.cluster().links.values().all(|link| match link.parting {
            // When both leave, neither has said `Gone`, and the last bounces may be on their way.
            Parting::Gone => !link.dismissed || link.stream.unacked() == 0,
            _ => link.dismissed && !link.has_unsent(),
        })
    }
}
