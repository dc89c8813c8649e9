//! A shard's requests to the cluster directory. Each is repeated until it is answered.
//!
//! A swap that fails or times out decides nothing, since it may still be applied. Its repeat either
//! applies it, or finds the epoch changed and so reads back who won.

use super::{Alarm, Env};
use crate::ActorId;
use crate::protocol::data::{
    DirectoryStatus, Entry, Lookup, Owner, Request, Resource, Response, Ticket, after, is_outage,
};
use crate::protocol::store::AlarmKey;
use std::collections::{BTreeMap, VecDeque};

/// The rest wait here, so that the repeats of a million cannot swamp the directory.
const MAX_IN_FLIGHT: usize = 2048;
/// A query's number is below this bit, and its round above.
const ROUND_BIT: u32 = 48;

/// Who gets the answer.
#[derive(Clone)]
pub enum Asking {
    /// For the change that is open on this id.
    Swap(ActorId),
    Lookup(Lookup),
    Lock(u64),
    /// Whether a session's actor has died.
    Session(ActorId),
    Present,
}

impl Asking {
    /// In the order in which they are sent.
    fn lane(&self) -> usize {
        match self {
            Self::Present => 0,
            Self::Session(_) => 2,
            _ => 1,
        }
    }
}

struct Query {
    request: Request,
    asking: Asking,
    repeats: u32,
    /// That of the view when it was made.
    revision: u64,
    /// `None` while it is in its lane.
    alarm: Option<AlarmKey>,
    in_flight: bool,
}

#[derive(Default)]
pub(super) struct Queries {
    open: BTreeMap<u64, Query>,
    lanes: [VecDeque<u64>; 3],
    in_flight: usize,
    /// Answers from an earlier lease, or an earlier run of the directory, are ignored.
    round: u16,
}

impl Env {
    /// The request gets its ticket when it is sent.
    pub fn ask(&mut self, request: Request, asking: Asking) -> u64 {
        let (number, revision) = (self.serial(), self.view().revision);
        self.queries.lanes[asking.lane()].push_back(number);
        let query = Query { request, asking, repeats: 0, revision, alarm: None, in_flight: false };
        self.queries.open.insert(number, query);
        number
    }

    pub fn read_entry(&mut self, id: ActorId, asking: Asking) {
        self.ask(Request::Read(Ticket::default(), Resource::Actor(id)), asking);
    }

    /// Tries to make the entry this shard's, or with `own` false to remove it. Returns the query, and
    /// the owner whose place in the answer means a win.
    pub fn swap_entry(
        &mut self,
        resource: Resource,
        expect: u64,
        own: bool,
    ) -> (u64, Option<Owner>) {
        let attempt = own.then(|| self.serial());
        self.swap_entry_as(resource, expect, attempt)
    }

    /// No other swap of this shard may have that attempt.
    pub fn swap_entry_as(
        &mut self,
        resource: Resource,
        expect: u64,
        attempt: Option<u64>,
    ) -> (u64, Option<Owner>) {
        let owner = attempt.map(|attempt| Owner { attempt, ..self.as_owner() });
        let asking = match resource {
            Resource::Actor(id) => Asking::Swap(id),
            Resource::Lock(key) => Asking::Lock(key),
        };
        (
            self.ask(Request::Swap { ticket: Ticket::default(), resource, expect, owner }, asking),
            owner,
        )
    }

    pub fn as_owner(&self) -> Owner {
        Owner { home: self.port, node: self.node(), attempt: 0 }
    }

    /// The request may still be applied, and its answer is ignored.
    pub fn forget_query(&mut self, number: u64) -> Option<Asking> {
        self.recall_query(number)?;
        Some(self.queries.open.remove(&number)?.asking)
    }

    /// Forgets those that `is_over`, and returns them.
    pub fn forget_queries(&mut self, is_over: impl Fn(&Asking) -> bool) -> Vec<Asking> {
        let over = self.queries.open.iter().filter(|(_, query)| is_over(&query.asking));
        let numbers: Vec<_> = over.map(|(&number, _)| number).collect();
        numbers.into_iter().filter_map(|number| self.forget_query(number)).collect()
    }

    fn recall_query(&mut self, number: u64) -> Option<&mut Query> {
        let query = self.queries.open.get_mut(&number)?;
        self.alarms.cancel(query.alarm.take());
        self.queries.in_flight -= usize::from(std::mem::take(&mut query.in_flight));
        Some(query)
    }

    /// Sends every query anew, under the ticket that the node has next.
    pub fn restart_queries(&mut self) {
        (self.queries.round, self.queries.lanes) =
            (self.queries.round.wrapping_add(1), Default::default());
        for number in self.queries.open.keys().copied().collect::<Vec<_>>() {
            let lane = self.recall_query(number).expect("listed above").asking.lane();
            self.queries.lanes[lane].push_back(number);
        }
    }

    #[inline]
    pub fn open_queries(&self) -> usize {
        self.queries.open.len()
    }

    fn next_lane(&self) -> Option<usize> {
        let lease = &self.members.lease;
        let lanes = match lease.directory {
            _ if lease.ticket.is_none() || self.queries.in_flight >= MAX_IN_FLIGHT => return None,
            DirectoryStatus::Rebuilding => 0..1,
            DirectoryStatus::Present if self.may_act() => 1..3,
            _ => return None,
        };
        lanes.into_iter().find(|&lane| !self.queries.lanes[lane].is_empty())
    }

    #[inline]
    pub fn has_queries(&self) -> bool {
        self.open_queries() > 0 && self.next_lane().is_some()
    }

    /// The next request to send. Pass its number back with the answer.
    pub fn next_query(&mut self) -> Option<(u64, Request)> {
        let (ticket, patience) = (self.members.lease.ticket?, self.node_setup().lease / 4);
        loop {
            let number = self.queries.lanes[self.next_lane()?].pop_front()?;
            let queued = self.queries.open.get_mut(&number).filter(|query| query.alarm.is_none());
            let Some(query) = queued else { continue };
            // Slower each time, so that repeats do not swamp a directory that is merely busy.
            let due = after(self.now, patience * (1 << query.repeats.min(2)));
            (query.alarm, query.in_flight) =
                (Some(self.alarms.set(due, Alarm::Query(number))), true);
            self.queries.in_flight += 1;
            query.request.ticket().into_iter().for_each(|own| *own = ticket);
            return Some((
                u64::from(self.queries.round) << ROUND_BIT | number,
                query.request.clone(),
            ));
        }
    }

    pub fn repeat_query(&mut self, number: u64) {
        self.note("a directory request repeated");
        let may_act = self.may_act();
        let query = self.recall_query(number).expect("it outlives its alarm");
        query.repeats = if may_act { query.repeats + 1 } else { 0 };
        let lane = query.asking.lane();
        self.queries.lanes[lane].push_front(number);
    }

    /// Returns who has its answer now.
    pub fn take_answer(
        &mut self,
        tagged: u64,
        response: Response,
    ) -> Option<(Asking, Option<Entry>)> {
        let number = tagged ^ u64::from(self.queries.round) << ROUND_BIT;
        let presents = matches!(self.queries.open.get(&number)?.asking, Asking::Present);
        let entry = match (presents, response) {
            (true, Response::Renewed) => None,
            (_, Response::Entry(entry)) if !entry.is_some_and(|entry| self.awaits_owner(entry)) => {
                entry
            }
            // If the lease has ended, the agent will soon find that out too.
            _ => {
                let soon = after(self.now, self.node_setup().lease / 32);
                let alarm = self.alarms.set(soon, Alarm::Query(number));
                let query = self.recall_query(number)?;
                (query.repeats, query.alarm) = (0, Some(alarm));
                return None;
            }
        };
        // The actor may have left its owner between the read and that owner's end.
        let query = &self.queries.open[&number];
        if let Request::Read(_, Resource::Actor(id)) = query.request
            && query.revision != self.view().revision
            && entry.is_some_and(|entry| self.is_vacant(entry))
        {
            self.note("a read that may be older than its owner's end");
            let asking = self.forget_query(number)?;
            self.read_entry(id, asking);
            return None;
        }
        Some((self.forget_query(number)?, entry))
    }

    /// A vacant entry's owner may be coming back from the outage that this node has just had. It is
    /// not, if another process has its node's number.
    fn awaits_owner(&mut self, entry: Entry) -> bool {
        let in_outage = is_outage(self.now, self.members.valid_until, self.node_setup().lease);
        let waits = (in_outage || self.now < self.members.lease.takes_from)
            && self.is_vacant(entry)
            && self.member_numbered(entry.owner.node).is_none();
        if waits {
            self.note("a vacant entry left alone after an outage");
        }
        waits
    }
}
