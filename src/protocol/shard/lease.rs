//! What follows a change of the node's lease or of the members.
//!
//! A node that loses its lease ends its links and sessions, and keeps its actors. When it has joined
//! again, each shard stays paused until it knows which of its actors and locks are still this node's.

use super::{Core, Durability};
use crate::Error;
use crate::protocol::data::{DirectoryStatus, LeaseState, Letter, MemberId, Packet, Port, View};
use crate::protocol::env::{DeadLetter, LOST_LEASE, NO_LEASE, Phase};
use crate::protocol::parts::sessions::relay;
use crate::protocol::store::Key;
use std::sync::Arc;

const NO_ENTRIES: &str =
    "the directory restarted without this node, so others may have taken their ids";

impl Core {
    pub fn on_lease_state(&mut self, lease: LeaseState) {
        self.unstage();
        // The first of a generation also comes by way of the other shards.
        if lease.serial <= self.env.members.lease.serial {
            return;
        } else if lease.generation > self.env.generation() {
            // It may also have overtaken the news that the last lease has ended.
            if self.env.members.lease.ticket.is_some() {
                self.on_lease_lost();
            }
            Durability(self).report_losses();
            self.start_over(&LOST_LEASE)
                .into_iter()
                .for_each(|id| self.env.lose_actor(id, NO_ENTRIES));
            self.membership.begin_generation(&mut self.env, &lease);
            self.balance.on_members_changed(&self.env);
        }
        let was_paused = !self.env.may_act();
        let change = self.membership.update(&mut self.env, &lease);
        if change.cut_off {
            self.env.note("a node that has long been without a lease");
        }
        if change.lost || change.cut_off {
            self.sessions.discard_output(&mut self.env);
            self.sessions
                .close_all_sessions(&mut self.env, if change.lost { LOST_LEASE } else { NO_LEASE });
            self.settle();
        }
        if change.lost {
            self.on_lease_lost();
        }
        change.directory.into_iter().for_each(|status| self.on_directory_status(status));
        if lease.view.revision > self.env.view().revision {
            self.on_view(lease.view, change.rejoined);
        }
        if change.rejoined {
            self.reclaim();
        }
        let resumed = was_paused && self.env.may_act();
        if resumed {
            self.balance.on_members_changed(&self.env);
        }
        if resumed || change.directory.is_some() {
            self.locks.review(&mut self.env);
            self.sessions.release_output();
        }
        self.settle();
        for packet in self.membership.take_early() {
            self.receive(self.env.port, packet);
        }
        self.unpark();
    }

    fn unpark(&mut self) {
        if self.env.may_run() {
            self.env.unpark_actors();
        }
    }

    /// The other members have failed its calls and ended its links, or will.
    fn on_lease_lost(&mut self) {
        self.env.note("a lease that ended");
        let members = self.membership.take_known_members(&self.env);
        self.end_links(&members);
        // A call may have moved with its actor to a member that was not known here yet.
        let own = self.env.port.member();
        self.calls.give_up(&mut self.env, |call| call.member != own);
        // They may be from a turn that outlasted the lease, of an actor whose id has been taken.
        for (id, Letter { envelope, source }) in self.router.take_actors_messages() {
            self.env.fail(id, envelope, LOST_LEASE);
            self.settle();
            self.release_letter(source, None);
        }
    }

    fn on_directory_status(&mut self, status: DirectoryStatus) {
        let Self { env, membership, home, locks, .. } = self;
        match status {
            DirectoryStatus::Present => {}
            DirectoryStatus::SaidGoodbye => home.on_goodbye(env),
            DirectoryStatus::Gone => {
                // A shutdown may have found the port closed before the goodbye came.
                if !env.members.lease.is_durable {
                    home.on_goodbye(env);
                }
                home.on_directory_gone(env)
            }
            DirectoryStatus::Rebuilding => {
                env.note("entries presented to a restarted directory");
                let mut entries = home.on_rebuild(env);
                entries.extend(locks.entries(env));
                membership.present(env, entries);
            }
        }
        self.settle();
    }

    fn reclaim(&mut self) {
        let Self { env, actors, home, .. } = self;
        home.reclaim_all(env);
        actors.keys().into_iter().for_each(|key| actors.reclaim(env, key));
        for port in env.ports() {
            env.members.reclaims += 1;
            env.post(port, Packet::ReclaimLocks(env.port, env.members.incarnation));
        }
    }

    pub(super) fn on_reclaimed(&mut self, key: Key, epoch: Option<u64>) {
        if self.actors.on_reclaimed(&mut self.env, key, epoch) {
            self.env.note("an actor reclaimed");
            self.actors.confirm_session(&mut self.env, key.index);
            self.catch_up(key.index, true, true);
        }
        self.end_reclaim();
    }

    pub(super) fn end_reclaim(&mut self) {
        let Self { env, actors, tasks, .. } = self;
        env.members.reclaims -= 1;
        if env.members.reclaims > 0 {
            return;
        }
        for (task, _) in tasks.of_actors() {
            let Some((slot, kind)) = tasks.owner(task).filter(|owner| actors.is_lost(owner.0))
            else {
                continue;
            };
            let caller = tasks.cancel(env, task);
            env.acknowledge(caller, Err(Error::OutcomeUnknown));
            actors.on_task_dropped(env, slot, kind);
        }
        self.unpark();
    }

    /// The slow way in from another shard of this node, while their generations may differ.
    #[cold]
    pub(super) fn receive_stale(&mut self, from: Port, packet: Packet) {
        if let Packet::NewGeneration(lease) = packet {
            self.membership.on_link_generation(&self.env, from.shard(), lease.generation);
            self.on_lease_state(*lease);
        } else if self.membership.is_stale(&self.env, from.shard()) {
            packet.moving_actor().into_iter().for_each(|id| self.env.lose_actor(id, NO_ENTRIES));
            DeadLetter::all_in(packet, LOST_LEASE).for_each(|letter| self.env.dead_letter(letter));
        } else {
            self.receive(from, packet);
        }
    }

    fn on_view(&mut self, view: Arc<View>, rejoined: bool) {
        let restarted = view.base != self.env.view().base;
        let before = self.env.members.lease.view.clone();
        let ended = self.membership.end_members(&mut self.env, &view);
        if !ended.is_empty() {
            self.env.note("a member that ended");
            // First, since the end of a link lets the actors that were flushing it leave.
            self.actors.keys().into_iter().for_each(|key| self.catch_up(key.index, true, false));
            self.end_links(&ended);
            self.sessions.check_actors(&mut self.env, restarted);
        }
        self.membership.add_members(&mut self.env, view);
        let is_new = |member| before.incarnation(member) != self.env.view().incarnation(member);
        let mut newcomers = self.env.remote_ports();
        newcomers.retain(|port| rejoined || is_new(port.member()));
        if !newcomers.is_empty() {
            for slot in self.actors.take_sociable() {
                self.act_for(slot, |actors, env| actors.greet(env, slot, &newcomers));
            }
            self.sessions.announce_sessions(&mut self.env, &newcomers);
            if self.env.phase() >= Phase::Drain {
                self.home.announce_drain(&mut self.env);
            }
        }
        self.balance.on_members_changed(&self.env);
        self.settle();
    }

    fn end_links(&mut self, members: &[MemberId]) {
        // All must bounce while its sender still has the dead address, or the bounce would be taken for
        // a refusal by the next one.
        while self.peers.reap_ended(&mut self.env, members) {
            self.settle();
        }
        self.peers.remove_ended(&mut self.env);
        let markers = self.router.forget_addresses_on(members);
        markers.into_iter().for_each(|(id, total)| self.send_marker(id, total));
        self.calls.give_up(&mut self.env, |call| members.contains(&call.member));
        relay::end_all_to(&mut self.sessions, &mut self.env, members);
        self.home.on_links_ended(&mut self.env, members);
        self.settle();
        members.iter().for_each(|&member| self.groups.forget(member));
    }
}
