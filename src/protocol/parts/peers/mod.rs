//! The links from this shard to the shards of other nodes. A link outlives its connections.

mod ending;
mod input;
mod output;
mod parting;
mod pushes;
mod shipments;

use crate::ActorId;
use crate::protocol::data::{Dial, FenceFor, LinkEnd, Port, Shipment, Signal, Time, after};
use crate::protocol::env::{Alarm, Env, Incident, RemoteOutbox};
use crate::protocol::link::Stream;
use crate::protocol::store::{AlarmKey, Key};
use pushes::Backlog;
use shipments::Shipments;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use std::time::Duration;

/// How often a link with something outstanding is looked at.
const TICK: Duration = Duration::from_millis(10);

/// A peer that has acknowledged nothing for this long gets no new actors.
const SILENCE: Duration = Duration::from_secs(1);

const MAX_REDIAL: Duration = Duration::from_millis(500);
/// These take about two seconds, in which a node that has only left is gone from the view.
const LOGGED_FAILURES: u32 = 8;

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
    has_ended: bool,
    backlog: Backlog,
    /// The sessions whose pushes may be lost with the link.
    gaps: BTreeSet<Key>,
    /// The largest frame that both nodes take.
    frame_limit: usize,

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
    dials: Vec<Dial>,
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
            let to = LinkEnd {
                port,
                identity: env.view().identity(port.member()).expect("it is a member"),
            };
            self.dials.push(Dial { from: env.link_end(), to, address: peer.address() });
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
    /// Each end must be the incarnation that the other knows. An unknown one dials again: it may be in
    /// another cluster, or be a node's next, whose messages would overtake those of the last.
    pub fn on_link_connected(&mut self, env: &mut Env, from: LinkEnd, to: LinkEnd) -> bool {
        let member = from.port.member();
        let is_known =
            env.view().identity(member) == Some(from.identity) && member != env.port.member();
        if to != env.link_end() || !is_known || env.members.lease.ticket.is_none() {
            return false;
        }
        let link = self.link(env, from.port);
        let (peer, own) = (&env.view().members[&member], env.node_setup());
        link.frame_limit = own.max_transfer_bytes.min(peer.max_transfer_bytes) + HEAD_BYTES;

        (link.connection, link.heard_at) = (LinkState::Up, env.now);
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
        if link.failures >= LOGGED_FAILURES
            && let Some(peer) = env.view().members.get(&port.member())
        {
            let cause = format_args!("node {} at {}", peer.node, peer.address());
            env.setup.incidents.record(now, Incident::Unreachable, None, cause);
        }
    }

    /// Whether packets for `port` wait for a connection that has failed more than once, or has fallen silent.
    pub fn is_unreachable(&self, env: &Env, port: Port) -> bool {
        let is_silent =
            |link: &Link| link.stream.unacked() > 0 && after(link.heard_at, SILENCE) <= env.now;
        let link = self.links.get(&port).filter(|link| link.failures > 1 || is_silent(link));
        link.zip(env.remote_outboxes().get(&port)).is_some_and(|(link, out)| link.has_unsent(out))
    }

    /// Whether the driver should keep its connection for `port`.
    pub fn link_is_up(&self, port: Port) -> bool {
        self.links.get(&port).is_some_and(|link| link.connection == LinkState::Up)
    }
}
