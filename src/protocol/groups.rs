//! Groups. Every shard has every member list, so a broadcast fans out where it is made, through
//! the same senders as any message. That is what keeps it in order with them, across moves.

use super::cluster::MemberId;
use super::delivery::{DeadLetter, Letter, Then};
use super::packet::Address;
use super::session::SharedView;
use super::{Caller, Core, Envelope, Key, Limit, Packet, Parcel, Port, SessionRef};
use crate::{ActorId, Error};
use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A broadcast's payload.
pub type Shared = Arc<dyn Any + Send + Sync>;
pub type Wrap = &'static Wrapper;

/// Makes a group's payload into a message for one type of actor.
pub struct Wrapper {
    pub route: TypeId,
    pub message: TypeId,
    pub name: fn() -> &'static str,
    pub pack: fn(Shared) -> Parcel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub number: u64,
    pub message: TypeId,
}

/// A member, with the way to give it a payload. Without one, it leaves.
#[derive(Clone, Copy)]
pub enum GroupMember {
    Actor(ActorId, Option<(Wrap, MemberId)>),
    Session(SessionRef, Option<(u16, SharedView)>),
}

#[derive(Clone, Copy)]
pub struct Membership {
    pub group: GroupKey,
    pub member: GroupMember,
}

#[derive(Default)]
struct Members {
    /// Each with its node, so that it can be forgotten when that ends.
    actors: BTreeMap<ActorId, (Wrap, MemberId)>,
    sessions: BTreeMap<SessionRef, (u16, SharedView)>,
}

impl Members {
    fn len(&self) -> usize {
        self.actors.len() + self.sessions.len()
    }
}

/// With the number of all their members.
#[derive(Default)]
pub struct Groups(BTreeMap<GroupKey, Members>, usize);

/// One broadcast for all the members behind one link.
pub struct Fanout {
    pub payload: Shared,
    pub source: u32,
    pub actors: Vec<(ActorId, Key, Wrap)>,
    pub sessions: Vec<(Key, u16, SharedView)>,
}

impl Fanout {
    pub fn letters(&self) -> impl Iterator<Item = (ActorId, Key, Letter)> {
        self.actors.iter().map(|&(id, key, wrap)| {
            let envelope = Envelope { parcel: (wrap.pack)(self.payload.clone()), caller: None };
            (id, key, Letter { envelope, source: self.source })
        })
    }
}

impl Groups {
    pub fn apply(&mut self, &Membership { group, member }: &Membership) {
        let members = self.0.entry(group).or_default();
        self.1 -= members.len();
        match member {
            GroupMember::Actor(id, Some(wrap)) => drop(members.actors.insert(id, wrap)),
            GroupMember::Actor(id, None) => drop(members.actors.remove(&id)),
            GroupMember::Session(session, Some(push)) => {
                members.sessions.insert(session, push);
            }
            GroupMember::Session(session, None) => drop(members.sessions.remove(&session)),
        }
        self.1 += members.len();
        if members.len() == 0 {
            self.0.remove(&group);
        }
    }

    /// The way to give an actor the group's payload, and the node that it is taken to be on.
    pub fn actor(&self, group: GroupKey, id: ActorId) -> Option<(Wrap, MemberId)> {
        self.0.get(&group)?.actors.get(&id).copied()
    }

    pub fn forget(&mut self, node: MemberId) {
        self.0.retain(|_, members| {
            members.sessions.retain(|session, _| session.port.member() != node);
            members.actors.retain(|_, (_, host)| *host != node);
            members.len() > 0
        });
        self.1 = self.0.values().map(Members::len).sum();
    }

    pub fn len(&self) -> usize {
        self.1
    }
}

/// What someone is about to do with a group.
#[derive(Clone, Copy)]
pub enum GroupUse {
    Broadcast,
    Actor(Wrap),
    Session,
}

impl Core {
    /// In a cluster, a group must reach every node or be declared local. `name` is its type's.
    pub fn check_group(
        &self,
        group: GroupKey,
        name: &'static str,
        usage: GroupUse,
    ) -> Result<(), Error> {
        let Some(schema) = self.cluster.as_ref().map(|cluster| &cluster.setup.schema) else {
            return Ok(());
        };
        let crosses = match usage {
            GroupUse::Broadcast => schema.wire_group(group).is_ok(),
            GroupUse::Actor(wrap) => schema.member_actors.contains_key(&wrap.route),
            GroupUse::Session => schema.member_sessions.contains_key(&group.message),
        };
        if crosses || schema.is_local(group) { Ok(()) } else { Err(Error::NotPortable(name)) }
    }

    /// Has the running actor join `group`, or leave it if `wrap` is `None`.
    pub fn set_membership(&mut self, group: GroupKey, wrap: Option<Wrap>, caller: Caller) {
        let Some(key) = self.current_key() else {
            return self.reply(caller, Err(Error::ShuttingDown));
        };
        let actor = &mut self.actors[key.index];
        let (id, groups) = (actor.id, &mut actor.extras().groups);
        match wrap {
            None => groups.remove(&group),
            Some(wrap)
                if groups.len() < self.setup.config.max_per_actor
                    || groups.contains_key(&group) =>
            {
                groups.insert(group, wrap)
            }
            Some(_) => return self.reply(caller, Err(Error::Overloaded("max_per_actor"))),
        };
        self.announce(
            group,
            GroupMember::Actor(id, wrap.map(|wrap| (wrap, self.port.member()))),
            Some(caller),
        );
    }

    /// Tells new members of the actor's groups, and old ones of its node.
    pub(super) fn announce_actor(&mut self, slot: u32) {
        let (id, node) = (self.actors[slot].id, self.port.member());
        for (group, wrap) in self.actors[slot].extras().groups.clone() {
            self.announce(group, GroupMember::Actor(id, Some((wrap, node))), None);
        }
    }

    pub(super) fn announce_leave(&mut self, group: GroupKey, id: ActorId) {
        self.announce(group, GroupMember::Actor(id, None), None);
    }

    /// Tells every shard, and then `caller`. Only the member's own shard may call this, so that
    /// all shards see its changes in one order.
    pub(super) fn announce(
        &mut self,
        group: GroupKey,
        member: GroupMember,
        caller: Option<Caller>,
    ) {
        let change = Membership { group, member };
        self.groups.apply(&change);
        let here = self.port;
        let crosses = self.cluster.as_ref().is_some_and(|c| !c.setup.schema.is_local(group));
        let remote = if crosses { self.remote_ports() } else { Vec::new() };
        for port in self.ports().filter(|&port| port != here).chain(remote.iter().copied()) {
            self.post(port, Packet::Membership(Box::new(change)));
        }
        if let Some(caller) = caller {
            self.fence_links(u64::MAX, remote, Then::Acknowledge(caller));
        }
    }

    /// Returns the number of members that it was sent to.
    pub fn broadcast(
        &mut self,
        group: GroupKey,
        payload: &Shared,
        bytes: usize,
        from_hook: bool,
    ) -> usize {
        let Some(members) = self.groups.0.remove(&group) else { return 0 };
        let source = self.current;
        let mut fanouts = BTreeMap::new();
        let empty =
            || Fanout { payload: payload.clone(), source, actors: vec![], sessions: vec![] };
        let (mut markers, mut reached) = (Vec::new(), members.sessions.len());
        for (&id, &(wrap, _)) in &members.actors {
            let ticket = match self.reserve(id, bytes, Limit::Backlog) {
                Ok(ticket) => ticket,
                Err(error) => {
                    self.note("a broadcast that skipped a slow member");
                    let letter = DeadLetter::new(id, error, (wrap.pack)(payload.clone()));
                    if from_hook {
                        self.log_dead_letter(letter)
                    } else {
                        self.dead_letter(letter)
                    }
                    continue;
                }
            };
            reached += 1;
            markers.extend(ticket.marker.map(|total| (id, total)));
            match ticket.address {
                Some(Address { port, key }) if port != self.port => {
                    fanouts.entry(port).or_insert_with(empty).actors.push((id, key, wrap));
                }
                address => {
                    let envelope = Envelope { parcel: (wrap.pack)(payload.clone()), caller: None };
                    self.transmit(id, address, Letter { envelope, source });
                }
            }
        }
        for (session, &(opcode, view)) in &members.sessions {
            fanouts.entry(session.port).or_insert_with(empty).sessions.push((
                session.key,
                opcode,
                view,
            ));
        }
        // Back before any session is written to, since one that overflows leaves its groups.
        self.groups.0.insert(group, members);
        for (port, fanout) in fanouts {
            match port == self.port {
                true => self.on_fanout(port, fanout),
                false => self.post(port, Packet::Fanout(Box::new(fanout))),
            }
        }
        for (id, total) in markers {
            self.send_marker(id, total);
        }
        reached
    }

    pub(super) fn on_fanout(&mut self, from: Port, fanout: Fanout) {
        for (id, key, letter) in fanout.letters() {
            self.on_data(from, id, key, letter);
        }
        for &(key, opcode, view) in &fanout.sessions {
            self.push_to_client(key, opcode, view(&fanout.payload));
        }
        self.defer(|| drop(fanout));
    }
}
