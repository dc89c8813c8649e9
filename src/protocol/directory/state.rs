//! The embedded directory itself.

use super::rebuild::{Rebuild, Returning, UNHEARD_MEMBERS};
use crate::id::mix;
use crate::protocol::data::{
    Entry, MemberId, NodeInfo, Port, Request, Resource, Response, Ticket, Time, View, after,
};
use crate::protocol::store::IdMap;
use std::collections::BTreeMap;
use std::time::Duration;

/// How long the entries of a member that has ended wait for it to come back.
pub const VACANCY: Duration = Duration::from_secs(3600);

struct Lease {
    id: u64,
    period: Duration,
    ends: Time,
}

pub struct DirectoryState {
    view: View,
    leases: BTreeMap<MemberId, Lease>,
    /// Actors, and locks.
    entries: [IdMap<Entry>; 2],
    epoch: u64,
    rebuild: Option<Rebuild>,
    /// The members that have ended, and until when their entries stay.
    absent: BTreeMap<MemberId, Time>,
    /// The next segment to clear of entries that have been vacant for too long.
    sweep: Option<usize>,
    /// Every time above is on this clock, which stands still while the directory is paused.
    uptime: Time,
    awake_at: Time,
    shortest_lease: Duration,
}

impl DirectoryState {
    /// `base` is the wall clock, and `seed` random. For `wait` it grants nothing: the members of an
    /// earlier run pause meanwhile, and present their entries.
    pub fn new(now: Time, wait: Duration, base: u64, seed: u64) -> Self {
        let mut state = Self {
            view: View { cluster: mix(seed), base, ..View::default() },
            leases: BTreeMap::new(),
            entries: [seed; 2].map(IdMap::new),
            epoch: base,
            rebuild: Some(Rebuild::new(after(0, wait))),
            absent: BTreeMap::new(),
            sweep: None,
            uptime: 0,
            awake_at: now,
            shortest_lease: if wait.is_zero() { VACANCY } else { wait },
        };
        state.expire(now);
        state
    }

    /// Tell the members whenever its revision has changed.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// When `expire` must next be called. A much later call is taken for a pause.
    pub fn next_expiry(&self) -> Time {
        let ends = self.leases.values().map(|lease| lease.ends);
        let due = ends.chain(self.rebuild.as_ref().map(Rebuild::ends)).chain(self.sweep.map(|_| 0));
        let tick = after(self.uptime, self.shortest_lease / 8);
        self.awake_at + due.fold(tick, Time::min).saturating_sub(self.uptime)
    }

    pub fn expire(&mut self, now: Time) {
        // Nobody could renew during a pause, so it is not counted against them.
        let passed = now - std::mem::replace(&mut self.awake_at, now);
        self.uptime += passed.min(after(0, self.shortest_lease / 4));
        let now = self.uptime;
        if let Some(rebuild) = self.rebuild.take_if(|rebuild| rebuild.ends() <= now) {
            self.open(rebuild.finish());
        }
        while let Some((&member, _)) = self.leases.iter().find(|(_, lease)| lease.ends <= now) {
            self.end(member);
        }
        if self.absent.extract_if(.., |_, kept_until| *kept_until <= now).count() > 0 {
            self.sweep = Some(0);
        }
        self.sweep = self.sweep.filter(|&segment| self.sweep_segment(segment)).map(|done| done + 1);
    }

    /// Returns false past the last segment.
    fn sweep_segment(&mut self, segment: usize) -> bool {
        let is_kept =
            |member| self.leases.contains_key(&member) || self.absent.contains_key(&member);
        let mut found = false;
        for table in &mut self.entries {
            let ids = table.ids_in_segment(segment);
            found |= ids.is_some();
            for id in ids.into_iter().flatten() {
                if table.get(id).is_some_and(|entry| !is_kept(entry.owner.home.member())) {
                    table.remove(id);
                }
            }
        }
        found
    }

    fn open(&mut self, members: Vec<Returning>) {
        for Returning { ticket, period, view, entries, .. } in members {
            self.view.cluster = view.cluster;
            self.view.granted = self.view.granted.max(view.granted + UNHEARD_MEMBERS);
            self.view.members.insert(ticket.member, view.members[&ticket.member].clone());
            self.grant(ticket.member, ticket.lease, period);
            self.epoch = self.epoch.max(view.revision);
            for (resource, entry) in entries {
                self.epoch = self.epoch.max(entry.epoch);
                let (table, id) = self.table(resource);
                // The source of a move presents its actor until it has heard the verdict.
                if table.get(id).is_none_or(|known| known.epoch < entry.epoch) {
                    table.insert(id, entry);
                }
            }
        }
        self.view.newest = self.revise();
    }

    pub fn handle(&mut self, now: Time, mut request: Request) -> Response {
        self.expire(now);
        let ticket = request.ticket().copied();
        if ticket.is_some_and(|ticket| ticket.base != self.view.base) {
            return Response::Restarted(self.view.base);
        } else if self.rebuild.is_some() {
            return self.handle_in_rebuild(request);
        }
        let ticket = ticket.filter(|t| self.view.incarnation(t.member) == Some(t.incarnation));
        let lease =
            ticket.and_then(|t| self.leases.get(&t.member).filter(|lease| lease.id == t.lease));
        match (request, lease.map(|lease| lease.period)) {
            (Request::Join { info, lease, period, earlier }, _) => {
                self.join(info, lease, period, earlier)
            }
            (_, None) => Response::Ended,
            (Request::Renew(Ticket { member, lease, .. }), Some(period)) => {
                self.grant(member, lease, period);
                Response::Renewed
            }
            (Request::Return { ticket: Ticket { member, lease, .. }, .. }, Some(period)) => {
                self.grant(member, lease, period);
                Response::Joined { member, period, view: self.view.clone() }
            }
            (Request::Present { .. }, _) => Response::Renewed,
            (Request::Leave(ticket), _) => {
                self.end(ticket.member);
                Response::Ended
            }
            (Request::Read(_, resource), _) => Response::Entry(self.entry(resource)),
            (Request::Swap { resource, expect, owner, .. }, _) => {
                if self.entry(resource).map_or(0, |entry| entry.epoch) == expect {
                    self.epoch += 1;
                    let (epoch, (table, id)) = (self.epoch, self.table(resource));
                    match owner {
                        Some(owner) => table.insert(id, Entry { owner, epoch }),
                        None => table.remove(id),
                    };
                }
                Response::Entry(self.entry(resource))
            }
        }
    }

    fn handle_in_rebuild(&mut self, request: Request) -> Response {
        let rebuild = self.rebuild.as_mut().expect("the caller has checked");
        match request {
            Request::Return { ticket, period, view } => {
                let may_go_on = rebuild.on_return(self.uptime, ticket, period, view);
                return if may_go_on { Response::Later } else { Response::Ended };
            }
            Request::Present { ticket, shard, entries, last } => {
                let is_known = rebuild.present(ticket, entries, last.then_some(shard));
                return if is_known { Response::Renewed } else { Response::Later };
            }
            _ => {}
        }
        Response::Later
    }

    fn join(
        &mut self,
        info: NodeInfo,
        id: u64,
        period: Duration,
        earlier: Option<Ticket>,
    ) -> Response {
        let known = self.leases.iter().find(|(_, lease)| lease.id == id).map(|(&member, _)| member);
        let rival = self.view.members.values().find(|other| other.node == info.node);
        let member = match (known, rival) {
            (Some(member), _) => member,
            (None, Some(rival)) => return Response::Taken(rival.clone()),
            (None, None) => {
                let earlier = earlier.filter(|earlier| earlier.base == self.view.base);
                let member = earlier.map_or(self.view.granted + 1, |earlier| earlier.member);
                if member > Port::MAX_MEMBER {
                    return Response::Later;
                }
                (self.view.granted, self.view.newest) =
                    (self.view.granted.max(member), self.revise());
                self.view.members.insert(member, NodeInfo { incarnation: self.epoch, ..info });
                self.absent.remove(&member);
                member
            }
        };
        self.grant(member, id, period);
        Response::Joined { member, period, view: self.view.clone() }
    }

    fn grant(&mut self, member: MemberId, id: u64, period: Duration) {
        self.shortest_lease = self.shortest_lease.min(period);
        self.leases.insert(member, Lease { id, period, ends: after(self.uptime, period) });
    }

    fn table(&mut self, resource: Resource) -> (&mut IdMap<Entry>, u64) {
        match resource {
            Resource::Actor(id) => (&mut self.entries[0], id.get()),
            Resource::Lock(key) => (&mut self.entries[1], key),
        }
    }

    fn entry(&mut self, resource: Resource) -> Option<Entry> {
        let (table, id) = self.table(resource);
        table.get(id).copied()
    }

    fn revise(&mut self) -> u64 {
        self.epoch += 1;
        self.view.revision = self.epoch;
        self.epoch
    }

    fn end(&mut self, member: MemberId) {
        self.leases.remove(&member);
        self.view.members.remove(&member);
        self.absent.insert(member, after(self.uptime, VACANCY));
        self.revise();
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests;
