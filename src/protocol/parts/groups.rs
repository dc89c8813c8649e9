//! Groups. Every shard has every member list, so a broadcast fans out where it is made, through
//! the same senders as any message. That is what keeps it in order with them, across moves.

use crate::ActorId;
use crate::protocol::data::{
    GroupChange, GroupKey, GroupMember, GroupPush, MemberId, Packet, Port, SessionRef, Wrap,
};
use crate::protocol::env::Env;
use std::collections::BTreeMap;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct ActorMember {
    pub wrap: Wrap,
    /// So that it can be forgotten when that node ends.
    host: MemberId,
    /// Only the node that it has left says that it is there.
    is_moving: bool,
}

#[derive(Clone, Default)]
pub struct GroupMembers {
    pub actors: BTreeMap<ActorId, ActorMember>,
    pub sessions: BTreeMap<SessionRef, GroupPush>,
}

impl GroupMembers {
    fn len(&self) -> usize {
        self.actors.len() + self.sessions.len()
    }
}

#[derive(Default)]
pub struct Groups {
    /// Shared with a broadcast while that runs.
    lists: BTreeMap<GroupKey, Rc<GroupMembers>>,
    /// The members of all groups.
    len: usize,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn list(&self, group: GroupKey) -> Option<Rc<GroupMembers>> {
        self.lists.get(&group).cloned()
    }

    pub fn apply(&mut self, change: GroupChange) {
        self.change(change, false)
    }

    fn change(&mut self, GroupChange { group, member }: GroupChange, is_moving: bool) {
        let members = Rc::make_mut(self.lists.entry(group).or_default());
        self.len -= members.len();
        match member {
            GroupMember::Actor(id, Some((wrap, host))) => {
                _ = members.actors.insert(id, ActorMember { wrap, host, is_moving })
            }
            GroupMember::Actor(id, None) => drop(members.actors.remove(&id)),
            GroupMember::Session(session, Some(push)) => _ = members.sessions.insert(session, push),
            GroupMember::Session(session, None) => drop(members.sessions.remove(&session)),
        }
        self.len += members.len();
        if members.len() == 0 {
            self.lists.remove(&group);
        }
    }

    /// Applies it here and tells the other shards. Returns those of them that are on other nodes.
    pub fn publish(&mut self, env: &mut Env, change: GroupChange) -> Vec<Port> {
        self.apply(change);
        let crosses = env.in_cluster() && !env.schema().is_local(change.group);
        let (here, remote) = (env.port, if crosses { env.remote_ports() } else { Vec::new() });
        for port in env.ports().filter(|&port| port != here).chain(remote.iter().copied()) {
            env.post(port, Packet::GroupChange(Box::new(change)));
        }
        remote
    }

    /// An actor has left the node of `from` for the incarnation `to`, or has never arrived if `to` is
    /// that node again. A report from the actor itself is newer, and stands.
    pub fn rehost(
        &mut self,
        env: &Env,
        from: Port,
        group: GroupKey,
        id: ActorId,
        to: (MemberId, u64),
    ) {
        let known = self.lists.get(&group).and_then(|members| members.actors.get(&id));
        let is_meant = |known: &&ActorMember| {
            known.host == from.member() && (known.is_moving || to.0 != known.host)
        };
        if let Some(&ActorMember { wrap, .. }) = known.filter(is_meant) {
            let joins = (!env.view().has_ended_as(to.0, to.1)).then_some((wrap, to.0));
            self.change(GroupChange { group, member: GroupMember::Actor(id, joins) }, true);
        }
    }

    pub fn forget(&mut self, node: MemberId) {
        self.lists.retain(|_, members| {
            let members = Rc::make_mut(members);
            members.sessions.retain(|session, _| session.port.member() != node);
            members.actors.retain(|_, actor| actor.host != node);
            members.len() > 0
        });
        self.len = self.lists.values().map(|members| members.len()).sum();
    }
}
