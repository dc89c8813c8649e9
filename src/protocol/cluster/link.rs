//! The link from this shard to one shard of another node, and what becomes of it when that node ends.

use super::shipments::Shipments;
use super::stream::Stream;
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::core::NOBODY;
use crate::protocol::delivery::Located;
use crate::protocol::packet::FenceFor;
use crate::protocol::session::SessionOrder;
use crate::protocol::{Core, Packet, Port, Time, after};
use crate::{ActorId, Error};
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

/// How often a link with something outstanding is looked at.
const TICK: Duration = Duration::from_millis(10);
const MAX_REDIAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Connection {
    #[default]
    Down,
    Dialling,
    Up,
}

/// How far the peer's orderly exit has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Parting {
    #[default]
    No,
    /// Our `Farewell` is written, and nothing more will be.
    Silent,
    /// The peer has answered all before it.
    Gone,
}

#[derive(Default)]
pub(super) struct Link {
    /// Not encoded yet, and so certain not to have arrived.
    pub outbox: VecDeque<Packet>,
    pub shipments: Shipments,
    /// When the peer last took bytes while an actor was waiting, or gave a verdict; and how many it
    /// had taken when that was last looked at.
    pub shipping: (Time, u64),
    pub pieces: Vec<u8>,
    pub stream: Stream,
    /// Written and unanswered. The peer's end answers them.
    pub fences: VecDeque<FenceFor>,
    pub lookups: BTreeSet<ActorId>,
    /// The link fences itself now and then. So an actor that wrote to it long ago can move with no
    /// fence of its own, also while this peer is out of reach.
    pub written_at: Option<Time>,
    pub fenced_at: Option<Time>,
    pub confirmed_before: Time,
    pub parting: Parting,
    /// In our own exit: the peer has been told `Goodbye`, and then `Gone`.
    pub warned: bool,
    pub dismissed: bool,
    /// That `Goodbye` is written. A message behind it could not bounce, and so would be lost.
    pub said_goodbye: bool,

    pub connection: Connection,
    pub failures: u32,
    pub redial_at: Time,
    /// When the peer was last heard, or last owed us nothing.
    pub heard_at: Time,
    pub tick: Option<AlarmKey>,
    pub dirty: bool,
}

impl Link {
    fn needs_fence(&self) -> bool {
        let open = self.parting == Parting::No && !self.warned;
        open && self.written_at.is_some() && self.fenced_at.is_none()
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty() || !self.shipments.is_empty() || self.stream.unacked() > 0
    }
}

impl Core {
    /// The link, which the driver will be asked to serve.
    #[inline]
    pub(super) fn link(&mut self, port: Port) -> &mut Link {
        let cluster = self.cluster();
        let link = cluster.links.entry(port).or_default();
        if !std::mem::replace(&mut link.dirty, true) {
            cluster.dirty.push(port);
        }
        link
    }

    #[inline(never)]
    pub(in crate::protocol) fn post_remote(&mut self, to: Port, packet: Packet) {
        // A handle that was decoded by a lone engine can name another node.
        if self.cluster.is_none() {
            return self.answer_for_the_dead(to, packet);
        }
        self.note_written(self.current, to);
        let (limit, now) = (self.config().link_backlog, self.now);
        let link = self.link(to);
        if !matches!(packet, Packet::Fenced(_)) {
            link.written_at = Some(now);
        }
        link.outbox.push_back(packet);
        if link.outbox.len() > limit {
            self.written |= Port::REMOTE;
            self.congested |= Port::REMOTE;
        }
    }

    /// Exact for other nodes, so that a dead one delays only the actors that wrote to it.
    #[inline(always)]
    pub(in crate::protocol) fn note_written(&mut self, slot: u32, to: Port) {
        if slot == NOBODY {
        } else if to.member() == self.port.member() {
            self.note_links(slot, to.bit());
        } else {
            let written = &mut self.actors[slot].extras.get_or_insert_default().written_remote;
            match written.iter_mut().find(|(port, _)| *port == to) {
                Some((_, at)) => *at = self.now,
                None => written.push((to, self.now)),
            }
        }
    }

    /// Those of an actor's written links on which its packets may still be under way.
    pub(in crate::protocol) fn unconfirmed_links(&self, written: Vec<(Port, Time)>) -> Vec<Port> {
        let link = |port: &Port| self.cluster.as_ref()?.links.get(port);
        let open = |(port, at): &_| link(port).is_none_or(|link| link.confirmed_before <= *at);
        written.into_iter().filter(open).map(|(port, _)| port).collect()
    }

    pub(in crate::protocol) fn on_link_fenced(&mut self, port: Port) {
        if let Some(link) = self.cluster.as_mut().and_then(|cluster| cluster.links.get_mut(&port)) {
            link.confirmed_before = link.fenced_at.take().unwrap_or(link.confirmed_before);
        }
    }

    pub(in crate::protocol) fn take_unwritten(&mut self) -> Vec<Packet> {
        let Some(cluster) = &mut self.cluster else { return Vec::new() };
        let outboxes = cluster.links.values_mut().flat_map(|link| std::mem::take(&mut link.outbox));
        outboxes.chain(cluster.early.drain(..)).collect()
    }

    pub(in crate::protocol) fn congested_remote(&self) -> bool {
        let mut links = self.cluster.iter().flat_map(|cluster| cluster.links.values());
        links.any(|link| link.outbox.len() > self.config().link_backlog)
    }

    /// Whether every other node has acknowledged all that this shard has for it.
    #[cfg(feature = "simulation")]
    pub fn links_are_idle(&self) -> bool {
        !self.cluster.iter().flat_map(|cluster| cluster.links.values()).any(Link::has_unsent)
    }

    /// Dials if the link needs a connection, and keeps it ticking while anything is outstanding.
    pub(super) fn tend_link(&mut self, port: Port) {
        let now = self.now;
        let cluster = self.cluster.as_mut().expect("a link is part of a cluster");
        let Some(link) = cluster.links.get_mut(&port) else { return };
        if link.connection == Connection::Down
            && link.has_unsent()
            && now >= link.redial_at
            && let Some(peer) = cluster.lease_state.view.members.get(&port.member())
        {
            link.connection = Connection::Dialling;
            cluster.dials.push((port, peer.link));
        }
        let owes_ack = link.connection == Connection::Up && link.stream.owes_ack();
        if link.tick.is_none() && (link.has_unsent() || owes_ack || link.needs_fence()) {
            link.tick = Some(self.alarms.set(after(now, TICK), Alarm::Link(port)));
        }
    }

    pub(in crate::protocol) fn on_link_tick(&mut self, port: Port) {
        let (now, patience) = (self.now, self.cluster().setup.lease / 2);
        let link = self.link(port);
        link.tick = None;
        link.stream.ack_soon();
        if link.needs_fence() {
            // What is written later in this same moment is not before the fence.
            link.written_at.take_if(|at| *at < now);
            link.fenced_at = Some(now);
            link.outbox.push_back(Packet::Fence(FenceFor::link()));
        }
        // A connection can die with no error. Dropping it is always safe.
        if link.connection == Connection::Up
            && link.stream.unacked() > 0
            && after(link.heard_at, patience) <= now
        {
            self.note("a silent connection dropped");
            self.on_link_broken(port);
        }
    }

    /// A new, authenticated connection replaces any other. Returns false if it must be closed.
    ///
    /// A member that this shard has not heard of must dial again. It may be a node's next
    /// incarnation, whose messages would overtake those still to be read from the last.
    pub fn on_link_connected(&mut self, from: Port, to: Port) -> bool {
        let here = self.port;
        let known = self.cluster().lease_state.view.members.contains_key(&from.member());
        if to != here || from.member() == here.member() || !known {
            return false;
        }
        let now = self.now;
        let link = self.link(from);
        (link.connection, link.heard_at) = (Connection::Up, now);
        link.stream.reconnect();
        true
    }

    /// A dial has failed. The peer's own dial may have succeeded meanwhile.
    pub fn on_dial_failed(&mut self, port: Port) {
        if self
            .cluster()
            .links
            .get(&port)
            .is_some_and(|link| link.connection == Connection::Dialling)
        {
            self.on_link_broken(port);
        }
    }

    pub fn on_link_broken(&mut self, port: Port) {
        if !self.cluster().links.contains_key(&port) {
            return;
        }
        // Two dials that cross close each other, so one end holds back.
        let (now, yields) = (self.now, self.port > port);
        let link = self.link(port);
        let wait = (TICK * (1 << link.failures.min(8))).min(MAX_REDIAL) - TICK;
        link.redial_at = after(now, if yields { wait + 2 * TICK } else { wait });
        (link.connection, link.failures) = (Connection::Down, link.failures + 1);
    }

    /// Whether the driver should keep its connection for `port`.
    pub fn link_is_up(&self, port: Port) -> bool {
        let link = self.cluster.as_ref().and_then(|cluster| cluster.links.get(&port));
        link.is_some_and(|link| link.connection == Connection::Up)
    }

    /// Answers in the name of a peer that never will. What was written is never replayed, since it
    /// may have been handled; what was not bounces.
    pub(super) fn reap_link(&mut self, port: Port) {
        let link = self.link(port);
        let (fences, lookups) =
            (std::mem::take(&mut link.fences), std::mem::take(&mut link.lookups));
        let outbox = std::mem::take(&mut link.outbox);
        for id in link.shipments.take_unfinished() {
            self.on_unshipped(id);
        }
        for asker in fences {
            self.answer_for_the_dead(port, Packet::Fence(asker));
        }
        for id in lookups {
            self.on_located(id, Located::Again);
        }
        for packet in outbox {
            self.answer_for_the_dead(port, packet);
        }
    }

    fn answer_for_the_dead(&mut self, port: Port, packet: Packet) {
        match packet {
            Packet::Data { id, letter, .. } => {
                self.note("an unwritten message taken back from a dead link");
                self.on_bounce(id, letter);
            }
            Packet::Fanout(fanout) => {
                fanout.letters().for_each(|(id, _, letter)| self.on_bounce(id, letter))
            }
            Packet::Fence(asker) => self.receive(port, Packet::Fenced(asker)),
            Packet::Lookup { id, .. } => self.on_located(id, Located::Again),
            // A peer that has left in good order has given every verdict.
            Packet::Withdraw { id, attempt } if !self.member_has_ended(port.member()) => {
                self.on_verdict(id, attempt, Err(super::NO_DIRECTORY))
            }
            Packet::Session { order: SessionOrder::Push { .. }, .. } => {
                self.counters.dropped_pushes += 1
            }
            Packet::Session { order: SessionOrder::Membership(change), .. } => {
                self.reply(change.2, Err(Error::SessionClosed))
            }
            _ => {}
        }
    }
}
