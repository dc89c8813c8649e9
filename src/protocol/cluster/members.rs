//! What a shard does when its lease changes, and when other nodes come and go.

use super::link::{Connection, Link};
use super::{Cluster, LeaseState, MemberId, NO_LEASE, View};
use crate::id::{home_shard, mix};
use crate::protocol::incidents::Incident;
use crate::protocol::{Core, Order, Packet, Phase, Port, Time};
use crate::{ActorId, Error, UndoneKind};

const LOST_LEASE: Error = Error::Unavailable("this node lost its lease");

impl Core {
    /// Check it before running handlers, and again before writing to another node. While it is false,
    /// give the shard nothing from other nodes, and call `run_without_actors`.
    #[inline]
    pub fn may_act(&self) -> bool {
        self.now < self.valid_until
    }

    #[inline]
    pub fn life(&self) -> u64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.lease_state.life)
    }

    pub fn on_lease_state(&mut self, lease_state: LeaseState) {
        if lease_state.life > self.life() {
            self.begin_life(&lease_state);
        }
        let known = &mut self.cluster().lease_state;
        if lease_state.life < known.life {
            return;
        }
        known.valid_until = known.valid_until.max(lease_state.valid_until);
        let valid_until = if known.ticket.is_some() { known.valid_until } else { Time::MAX };
        if lease_state.directory_gone && !std::mem::replace(&mut known.directory_gone, true) {
            self.on_directory_gone();
        }
        let known = &mut self.cluster().lease_state;
        if lease_state.view.revision > known.view.revision {
            let earlier = std::mem::replace(&mut known.view, lease_state.view.clone());
            self.on_view(&earlier, &lease_state.view);
        }
        let was_paused = !self.may_act();
        self.valid_until = valid_until;
        if was_paused && self.may_act() {
            self.unpark_actors();
            self.release_output();
        }
        // A lease state that came by way of another shard may be older than the last.
        let cut_off = lease_state.cut_off && lease_state.valid_until >= valid_until;
        if cut_off && !self.refuses_calls {
            self.note("a node that has long been without a lease");
            self.discard_output();
            self.close_all_sessions(NO_LEASE);
        }
        self.refuses_calls =
            cut_off || self.shutdown.abandoned || self.phase() >= Phase::AwaitReplies;
    }

    /// Drops everything, and tells the other shards where on each link the new life begins.
    fn begin_life(&mut self, lease_state: &LeaseState) {
        self.note("a new incarnation");
        let (shards, seed) = (self.config().shards, self.setup.hash_seed);
        let (unwritten, mut dropped) = (self.take_unwritten(), self.unsettled_moves());
        let fresh = Cluster::new(self.cluster().setup.clone(), shards, seed);
        let mut old = std::mem::replace(self.cluster(), *fresh);
        dropped.extend(self.start_over(unwritten, LOST_LEASE));
        self.report_lost_with_lease(&dropped);

        self.port =
            Port::of(lease_state.ticket.map_or(0, |ticket| ticket.member), self.port.shard());
        let (here, cluster) = (self.port, self.cluster());
        (cluster.links, cluster.dirty) = Default::default();
        cluster.lease_state = lease_state.clone();
        cluster.link_lives = std::mem::take(&mut old.link_lives);
        cluster.link_lives[here.shard()] = lease_state.life;
        self.stale_links = shards > 1;
        self.defer(|| drop(old));
        for port in self.ports().filter(|&port| port != here) {
            self.post(port, Packet::Reborn(Box::new(lease_state.clone())));
        }
    }

    fn report_lost_with_lease(&self, ids: &[ActorId]) {
        let cause = "this node lost its lease, so other nodes may have taken their ids";
        self.setup.report.add(UndoneKind::NotStopped, cause, ids);
        ids.iter().for_each(|&id| self.log_actor(Incident::LostActor, id, cause));
    }

    /// The slow way in from another shard of this node, while their lives may differ.
    #[cold]
    pub(in crate::protocol) fn receive_across_lives(&mut self, from: usize, packet: Packet) {
        let current = self.cluster().link_lives[from] == self.life();
        match packet {
            Packet::Reborn(lease_state) => {
                self.cluster().link_lives[from] = lease_state.life;
                self.on_lease_state(*lease_state);
            }
            packet if current => self.receive(self.local(from), packet),
            packet => {
                self.report_lost_with_lease(packet.moving_actor().as_slice());
                self.discard_packet(packet, &LOST_LEASE);
            }
        }
        let life = self.life();
        self.stale_links = self.cluster().link_lives.iter().any(|&other| other != life);
    }

    fn on_view(&mut self, earlier: &View, view: &View) {
        let links: Vec<_> = self.cluster().links.keys().copied().collect();
        for &port in &links {
            self.link(port);
        }
        // A member may have come and gone between two views, and been written to all the same.
        let candidates = earlier.members.keys().copied().chain(earlier.granted + 1..=view.granted);
        let ended: Vec<_> = candidates.filter(|&member| view.has_ended(member)).collect();
        // First, since the end of a link lets the actors that were flushing it leave.
        let joined = view.members.keys().any(|member| !earlier.members.contains_key(member));
        for key in self.actors.keys() {
            self.catch_up(key.index, !ended.is_empty(), joined);
        }
        for port in links.into_iter().filter(|port| ended.contains(&port.member())) {
            self.link(port).connection = Connection::Down;
            self.reap_link(port);
        }
        // That may write to them again. All of it must bounce while its sender still has the dead
        // address, or the bounce would be taken for a refusal by the next one.
        let unreaped = |(port, link): (&Port, &Link)| {
            (ended.contains(&port.member()) && !link.outbox.is_empty()).then_some(*port)
        };
        while let Some(port) = self.cluster().links.iter().find_map(unreaped) {
            self.reap_link(port);
        }
        if !ended.is_empty() {
            self.forget_addresses_on(&ended);
        }
        for &member in &ended {
            self.on_member_ended(member);
        }
        if joined {
            self.announce_sessions();
            if self.phase() >= Phase::Drain {
                self.announce_drain();
            }
        }
        for packet in std::mem::take(&mut self.cluster().early) {
            self.receive(self.port, packet);
        }
    }

    /// Receives `packet` again when the members have changed.
    pub(in crate::protocol) fn after_next_view(&mut self, packet: Packet) {
        self.cluster().early.push(packet);
    }

    pub(in crate::protocol) fn newest_member(&self) -> MemberId {
        self.cluster.as_ref().map_or(0, |cluster| cluster.lease_state.view.granted)
    }

    fn on_member_ended(&mut self, member: MemberId) {
        self.note("a member that ended");
        for call in self.calls.located_at(member) {
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
        self.reclaim_from(member);
        self.cluster().draining.remove(&member);
        self.groups.forget(member);
    }

    /// Brings one actor up to date with the members, after a change or a move.
    pub(in crate::protocol) fn catch_up(&mut self, slot: u32, some_ended: bool, some_joined: bool) {
        if self.actors[slot].extras.is_none() {
            return;
        }
        // In the actor's name, so that its flush covers what is sent here.
        let running =
            (std::mem::replace(&mut self.current, slot), std::mem::take(&mut self.written));
        if some_ended {
            self.confirm_watches(slot);
            if let Some(session) =
                self.session_of(slot).filter(|s| self.member_has_ended(s.port.member()))
            {
                self.enqueue(slot, Order::SessionClosed(session).envelope(None));
            }
        }
        if some_joined {
            self.announce_actor(slot);
        }
        self.note_links(slot, self.written);
        (self.current, self.written) = running;
    }

    pub(in crate::protocol) fn member_has_ended(&self, member: MemberId) -> bool {
        member != self.port.member()
            && self.cluster.as_ref().is_none_or(|cluster| cluster.has_ended(member))
    }

    /// Changes whenever the members do.
    pub(in crate::protocol) fn view_revision(&self) -> u64 {
        self.cluster.as_ref().map_or(0, |cluster| cluster.lease_state.view.revision)
    }

    /// Every shard of every other member.
    pub(in crate::protocol) fn remote_ports(&self) -> Vec<Port> {
        let members = self.cluster.iter().flat_map(|cluster| &cluster.lease_state.view.members);
        let others = members.filter(|&(&member, _)| member != self.port.member());
        others
            .flat_map(|(&member, info)| (0..info.shards).map(move |shard| Port::of(member, shard)))
            .collect()
    }

    /// The id's home shard on `member`, or on this node if that member is not known.
    pub(in crate::protocol) fn home_on(&self, member: MemberId, id: ActorId) -> Port {
        match self
            .cluster
            .as_ref()
            .and_then(|cluster| cluster.lease_state.view.members.get(&member))
        {
            Some(info) => Port::of(member, home_shard(id.get(), info.shards)),
            None => self.home(id.get()),
        }
    }

    /// Whether actors may stay on this node.
    pub(in crate::protocol) fn hosts_actors(&self) -> bool {
        self.cluster.as_ref().is_none_or(|c| c.setup.hosts_actors && self.phase() < Phase::Drain)
    }

    /// The other members that take actors.
    pub(super) fn other_hosts(&self) -> impl Iterator<Item = MemberId> {
        let hosts = self.cluster.iter().flat_map(|cluster| {
            let members = cluster.lease_state.view.members.iter();
            members.filter(|(member, info)| info.hosts_actors && !cluster.draining.contains(member))
        });
        hosts.map(|(&member, _)| member).filter(|&member| member != self.port.member())
    }

    /// One of them for `id`. Nodes with the same view choose the same one.
    pub(in crate::protocol) fn choose_host(&self, id: ActorId) -> Result<MemberId, Error> {
        let chosen =
            self.other_hosts().max_by_key(|&member| mix(mix(id.get()) ^ u64::from(member)));
        chosen.ok_or(Error::Unavailable("no other node takes actors"))
    }

    pub(in crate::protocol) fn member_numbered(&self, node: u32) -> Option<MemberId> {
        let mut members = self.cluster.iter().flat_map(|cluster| &cluster.lease_state.view.members);
        members.find(|(_, info)| info.node == node).map(|(&member, _)| member)
    }
}
