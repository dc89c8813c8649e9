//! A node's orderly exit: it moves its actors away, and then takes leave of every peer.
//!
//! On each link it says `Goodbye`. The peer answers `Farewell` and writes no more. This node answers
//! `Gone`, behind its last bounce, and the peer takes back whatever it had not written.

use super::link::Parting;
use crate::protocol::alarms::Alarm;
use crate::protocol::calls::Waiter;
use crate::protocol::{Awaits, Core, Key, Order, Packet, Port, Time, after};
use crate::{ActorId, Place};
use std::cell::Cell;
use std::rc::Rc;

const MOVES_AT_ONCE: usize = 256;
/// Rounds that move nothing, after which the actors that are left are stopped here.
const FUTILE_ROUNDS: u32 = 8;

#[derive(Default)]
pub(super) struct Drain {
    waiting: Vec<Key>,
    moving: Rc<Cell<usize>>,
    moved: Rc<Cell<bool>>,
    futile_rounds: u32,
    next_round: Time,
}

impl Core {
    pub(in crate::protocol) fn begin_drain(&mut self) {
        self.cluster().drain = Drain::default();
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

    /// Starts more moves. Returns true when no actor here can be moved any more.
    pub(in crate::protocol) fn advance_drain(&mut self) -> bool {
        let (now, backoff) = (self.now, self.config().retry_backoff);
        let drain = &mut self.cluster().drain;
        if drain.waiting.is_empty() && drain.moving.get() == 0 && now >= drain.next_round {
            drain.futile_rounds = if drain.moved.take() { 0 } else { drain.futile_rounds + 1 };
            let (rounds, next_round) = (drain.futile_rounds, after(now, backoff));
            let mut waiting = self.actors.keys();
            waiting.retain(|key| self.is_portable(key.index));
            if waiting.is_empty()
                || rounds > FUTILE_ROUNDS
                || self.choose_host(ActorId::new(0)).is_err()
            {
                return self.cluster().deals.len() == 0;
            }
            self.alarms.set(next_round, Alarm::Phase);
            let drain = &mut self.cluster().drain;
            (drain.waiting, drain.next_round) = (waiting, next_round);
        }
        while self.cluster().drain.moving.get() < MOVES_AT_ONCE
            && let Some(key) = self.cluster().drain.waiting.pop()
        {
            if self.actors.get(key).is_some() {
                self.send_away(key.index);
            }
        }
        false
    }

    fn send_away(&mut self, slot: u32) {
        let Drain { moving, moved, .. } = &self.cluster().drain;
        let (moving, moved) = (moving.clone(), moved.clone());
        moving.set(moving.get() + 1);
        let ended = move |answer: crate::protocol::Answer| {
            moving.set(moving.get() - 1);
            moved.set(moved.get() || answer.is_ok());
        };
        let caller = self.insert_call(Awaits::Control, Waiter::Callback(Box::new(ended)));
        self.enqueue(slot, Order::Move(Place::ELSEWHERE).envelope(Some(caller)));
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
        if self.cluster().deals.len() > 0 {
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
        let mut links = self.cluster().links.values();
        links.all(|link| link.parting == Parting::Gone || (link.dismissed && !link.has_unsent()))
    }
}
