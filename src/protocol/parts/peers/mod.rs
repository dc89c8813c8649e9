//! The links from this shard to the shards of other nodes. A link outlives its connections.

mod input;
mod output;
mod parting;
mod shipments;

use crate::ActorId;
use crate::protocol::data::{FenceFor, MemberId, Packet, Port, Shipment, Signal, Time, after};
use crate::protocol::env::{Alarm, Env, Event, RemoteOutbox};
use crate::protocol::link::Stream;
use crate::protocol::store::AlarmKey;
use shipments::Shipments;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

/// How often a link with something outstanding is looked at.
const TICK: Duration = Duration::from_millis(10);

const MAX_REDIAL: Duration = Duration::from_millis(500);

/// Room for a frame's head beside the largest payload.
const HEAD_BYTES: usize = 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LinkState {
    #[default]
    Down,
    Dialling,
    Up,
}

/// How far the peer's orderly exit has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Parting {
    #[default]
    No,
    /// Our `Farewell` is written, and nothing more will be.
    Silent,
    /// The peer has answered all before it.
    Gone,
}

#[derive(Default)]
struct Link {
    shipments: Shipments,
    /// When the peer last took bytes while an actor was waiting, or gave a verdict; and how many it
    /// had taken when that was last looked at.
    shipping: (Time, u64),
    pieces: Vec<u8>,
    stream: Stream,
    /// Written and unanswered. The peer's end answers them.
    fences: VecDeque<FenceFor>,
    lookups: BTreeSet<ActorId>,
    /// The link fences itself now and then. So an actor that wrote to it long ago can move with no
    /// fence of its own, also while this peer is out of reach.
    fenced_at: Option<Time>,
    confirmed_before: Time,
    parting: Parting,
    /// In our own exit: the peer has been told `Goodbye`, and then `Gone`.
    warned: bool,
    dismissed: bool,
    /// That `Goodbye` is written. A message behind it could not bounce, and so would be lost.
    said_goodbye: bool,

    connection: LinkState,
    failures: u32,
    redial_at: Time,
    /// When the peer was last heard, or last owed us nothing.
    heard_at: Time,
    tick: Option<AlarmKey>,
}

impl Link {
    fn needs_fence(&self, outbox: &RemoteOutbox) -> bool {
        let open = self.parting == Parting::No && !self.warned;
        open && outbox.written_at.is_some() && self.fenced_at.is_none()
    }

    fn has_unsent(&self, outbox: &RemoteOutbox) -> bool {
        !outbox.packets.is_empty() || !self.shipments.is_empty() || self.stream.unacked() > 0
    }
}

/// Each link has its outbox in the [`Env`].
#[derive(Default)]
pub struct Peers {
    links: BTreeMap<Port, Link>,
    dials: Vec<(Port, SocketAddr)>,
    goodbye_by: Option<Time>,
}

impl Peers {
    /// The link, which the driver will be asked to serve.
    fn link(&mut self, env: &mut Env, port: Port) -> &mut Link {
        env.remote_outbox(port);
        self.links.entry(port).or_default()
    }

    /// The bytes that other nodes have yet to acknowledge.
    pub fn unacknowledged(&self) -> usize {
        self.links.values().map(|link| link.shipments.queued_bytes() + link.stream.unacked()).sum()
    }

    /// The links on which packets of the actor in `slot` may still be under way. It must fence them.
    pub fn take_unconfirmed(&self, env: &mut Env, slot: u32) -> Vec<Port> {
        let open =
            |(port, at): &_| self.links.get(port).is_none_or(|link| link.confirmed_before <= *at);
        env.take_remote_links(slot).into_iter().filter(open).map(|(port, _)| port).collect()
    }

    pub fn on_link_fenced(&mut self, port: Port) {
        if let Some(link) = self.links.get_mut(&port) {
            link.confirmed_before = link.fenced_at.take().unwrap_or(link.confirmed_before);
        }
    }

    pub fn ship(&mut self, env: &mut Env, to: Port, shipment: Box<Shipment>) {
        self.link(env, to).shipments.push(shipment);
    }

    /// Frees what the link still has of the actor. Returns true if none of it was written.
    pub fn recall(&mut self, env: &mut Env, to: Port, id: ActorId) -> bool {
        self.link(env, to).shipments.cancel(id)
    }

    /// When that node last took actors, and whether all of this one is still unwritten.
    pub fn shipping(&self, to: Port, id: ActorId) -> (Time, bool) {
        let to_node = self.links.range(Port::of(to.member(), 0)..=Port::of(to.member(), 255));
        let unwritten = self.links.get(&to).is_some_and(|link| link.shipments.is_queued(id));
        (to_node.map(|(_, link)| link.shipping.0).fold(0, Time::max), unwritten)
    }

    /// Dials if the link needs a connection, and keeps it ticking while anything is outstanding.
    fn tend_link(&mut self, env: &mut Env, port: Port) {
        let (link, outbox) =
            (self.links.get_mut(&port).expect("it is being served"), &env.remote_outboxes()[&port]);
        if link.connection == LinkState::Down
            && link.has_unsent(outbox)
            && env.now >= link.redial_at
            && let Some(peer) = env.view().members.get(&port.member())
        {
            link.connection = LinkState::Dialling;
            self.dials.push((port, peer.link));
        }
        let owes_ack = link.connection == LinkState::Up && link.stream.owes_ack();
        if link.tick.is_none() && (link.has_unsent(outbox) || owes_ack || link.needs_fence(outbox))
        {
            link.tick = Some(env.alarms.set(after(env.now, TICK), Alarm::Link(port)));
        }
    }

    pub fn on_link_tick(&mut self, env: &mut Env, port: Port) {
        let (now, patience) = (env.now, env.node_setup().lease / 2);
        let link = self.link(env, port);
        link.tick = None;
        link.stream.ack_soon();
        let outbox = env.remote_outbox(port);
        if link.needs_fence(outbox) {
            // What is written later in this same moment is not before the fence.
            outbox.written_at.take_if(|at| *at < now);
            link.fenced_at = Some(now);
            outbox.packets.push_back(Signal::Fence { asker: FenceFor::link() }.into());
        }
        // A connection can die with no error. Dropping it is always safe.
        if link.connection == LinkState::Up
            && link.stream.unacked() > 0
            && after(link.heard_at, patience) <= now
        {
            env.note("a silent connection dropped");
            self.on_link_broken(env, port);
        }
    }

    /// A new, authenticated connection replaces any other. Returns false if it must be closed.
    ///
    /// A member that this shard has not heard of must dial again. It may be a node's next
    /// incarnation, whose messages would overtake those still to be read from the last.
    pub fn on_link_connected(&mut self, env: &mut Env, from: Port, to: Port) -> bool {
        let here = env.port;
        let known = env.view().members.contains_key(&from.member());
        if to != here || from.member() == here.member() || !known {
            return false;
        }
        let now = env.now;
        let link = self.link(env, from);
        (link.connection, link.heard_at) = (LinkState::Up, now);
        link.stream.reconnect();
        true
    }

    /// A dial has failed. The peer's own dial may have succeeded meanwhile.
    pub fn on_dial_failed(&mut self, env: &mut Env, port: Port) {
        if self.links.get(&port).is_some_and(|link| link.connection == LinkState::Dialling) {
            self.on_link_broken(env, port);
        }
    }

    pub fn on_link_broken(&mut self, env: &mut Env, port: Port) {
        if !self.links.contains_key(&port) {
            return;
        }
        // Two dials that cross close each other, so one end holds back.
        let (now, yields) = (env.now, env.port > port);
        let link = self.link(env, port);
        let wait = (TICK * (1 << link.failures.min(8))).min(MAX_REDIAL) - TICK;
        link.redial_at = after(now, if yields { wait + 2 * TICK } else { wait });
        (link.connection, link.failures) = (LinkState::Down, link.failures + 1);
    }

    /// Whether the driver should keep its connection for `port`.
    pub fn link_is_up(&self, port: Port) -> bool {
        self.links.get(&port).is_some_and(|link| link.connection == LinkState::Up)
    }

    /// Has every link served, and ends those to members that have ended. Call it until it returns
    /// false, since the answers in those members' name may cause more packets for them.
    pub fn reap_ended(&mut self, env: &mut Env, ended: &[MemberId]) -> bool {
        for port in env.remote_outboxes().keys().copied().collect::<Vec<_>>() {
            let link = self.link(env, port);
            if ended.contains(&port.member()) {
                link.connection = LinkState::Down;
                self.reap_link(env, port);
            }
        }
        !env.events.is_empty()
    }

    /// Answers in the name of a peer that never will. What was written is never replayed, since it
    /// may have been handled; what was not bounces.
    fn reap_link(&mut self, env: &mut Env, port: Port) {
        let link = self.link(env, port);
        link.shipments.take_unfinished().into_iter().for_each(|id| env.emit(Event::Unshipped(id)));
        let fences = link.fences.drain(..).map(|asker| Signal::Fence { asker });
        let lookups = std::mem::take(&mut link.lookups).into_iter();
        let lookups = lookups.map(|id| Signal::Lookup { id, refused: None, activate: false });
        let unwritten = std::mem::take(&mut env.remote_outbox(port).packets);
        for packet in fences.chain(lookups).map(Packet::Signal).chain(unwritten) {
            env.answer_for_the_dead(port, packet);
        }
    }
}
