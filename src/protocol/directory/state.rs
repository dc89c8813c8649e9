//! The embedded directory itself.

use crate::protocol::data::{Entry, MemberId, Port, Request, Response, Ticket, Time, View, after};
use crate::protocol::store::IdMap;
use std::collections::BTreeMap;
use std::time::Duration;

struct Lease {
    id: u64,
    period: Duration,
    ends: Time,
}

pub struct DirectoryState {
    view: View,
    leases: BTreeMap<MemberId, Lease>,
    entries: IdMap<Entry>,
    epoch: u64,
    opens: Time,
    /// The next segment to clear of dead members' entries, which count as absent meanwhile.
    sweep: Option<usize>,
}

impl DirectoryState {
    /// Grants nothing before `opens`, by when the members of an earlier host have stopped. Epochs
    /// start above `first_epoch`, which must be beyond any of that host's.
    pub fn new(opens: Time, first_epoch: u64, hash_seed: u64) -> Self {
        let ((view, leases), entries) = (Default::default(), IdMap::new(hash_seed));
        Self { view, leases, entries, epoch: first_epoch, opens, sweep: None }
    }

    /// Tell the members whenever its revision has changed.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// When `expire` next has something to do.
    pub fn next_expiry(&self) -> Option<Time> {
        self.leases.values().map(|lease| lease.ends).chain(self.sweep.map(|_| 0)).min()
    }

    pub fn expire(&mut self, now: Time) {
        while let Some((&member, _)) = self.leases.iter().find(|(_, lease)| lease.ends <= now) {
            self.end(member);
        }
        if let Some(segment) = self.sweep {
            let ids = self.entries.ids_in_segment(segment);
            self.sweep = ids.as_ref().map(|_| segment + 1);
            for id in ids.into_iter().flatten() {
                if self.entry(id).is_none() {
                    self.entries.remove(id);
                }
            }
        }
    }

    pub fn handle(&mut self, now: Time, request: Request) -> Response {
        self.expire(now);
        match request {
            Request::Join { .. } if now < self.opens => Response::Later,
            Request::Join { info, lease: id, period } => {
                let known = self.leases.iter().find(|(_, lease)| lease.id == id).map(|(&m, _)| m);
                let rival = self.view.members.values().find(|other| other.node == info.node);
                let member = match (known, rival) {
                    (Some(member), _) => member,
                    (None, Some(rival)) => return Response::Taken(rival.clone()),
                    (None, None) if self.view.granted == Port::MAX_MEMBER => {
                        return Response::Later;
                    }
                    (None, None) => {
                        self.view.granted += 1;
                        self.view.revision += 1;
                        self.view.members.insert(self.view.granted, info);
                        self.view.granted
                    }
                };
                self.leases.insert(member, Lease { id, period, ends: after(now, period) });
                Response::Joined { member, period, view: self.view.clone() }
            }
            Request::Renew(ticket) => self.lease(ticket).map_or(Response::Ended, |lease| {
                lease.ends = after(now, lease.period);
                Response::Renewed
            }),
            Request::Leave(ticket) => {
                if self.lease(ticket).is_some() {
                    self.end(ticket.member);
                }
                Response::Ended
            }
            Request::Read(id) => Response::Entry(self.entry(id.get())),
            Request::Swap { ticket, .. } if self.lease(ticket).is_none() => Response::Ended,
            Request::Swap { id, expect, owner, .. } => {
                if self.entry(id.get()).map_or(0, |entry| entry.epoch) == expect {
                    self.epoch += 1;
                    let epoch = self.epoch;
                    match owner {
                        Some(owner) => self.entries.insert(id.get(), Entry { owner, epoch }),
                        None => self.entries.remove(id.get()),
                    };
                }
                Response::Entry(self.entry(id.get()))
            }
        }
    }

    fn lease(&mut self, ticket: Ticket) -> Option<&mut Lease> {
        self.leases.get_mut(&ticket.member).filter(|lease| lease.id == ticket.lease)
    }

    fn entry(&self, id: u64) -> Option<Entry> {
        self.entries.get(id).copied().filter(|e| self.leases.contains_key(&e.owner.home.member()))
    }

    fn end(&mut self, member: MemberId) {
        self.leases.remove(&member);
        self.view.members.remove(&member);
        self.view.revision += 1;
        self.sweep = Some(0);
    }
}
