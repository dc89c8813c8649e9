//! A home shard's requests to the cluster directory. Each is repeated until it is answered.
//!
//! A swap that fails or times out decides nothing, since it may still be applied. Its repeat either
//! applies it, or finds the epoch changed and so reads back who won.

use super::{Request, Response};
use crate::ActorId;
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::{Core, Port, after};
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub(super) enum Asking {
    /// For the change that is open on this id.
    Swap(ActorId),
    Lookup {
        from: Port,
        id: ActorId,
        activate: bool,
    },
}

struct Query {
    request: Request,
    asking: Asking,
    repeats: u32,
    alarm: AlarmKey,
}

#[derive(Default)]
pub(super) struct Queries {
    open: BTreeMap<u64, Query>,
    unsent: Vec<(u64, Request)>,
}

impl Queries {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.open.keys().copied().collect()
    }

    pub fn asking(&self, number: u64) -> Option<Asking> {
        Some(self.open.get(&number)?.asking)
    }
}

impl Core {
    pub(super) fn ask(&mut self, request: Request, asking: Asking) -> u64 {
        let (number, patience) = (self.serial(), self.cluster().setup.lease / 4);
        let alarm = self.alarms.set(after(self.now, patience), Alarm::Query(number));
        let queries = &mut self.cluster().queries;
        queries.unsent.push((number, request.clone()));
        queries.open.insert(number, Query { request, asking, repeats: 0, alarm });
        number
    }

    /// The request may still be applied, and its answer is ignored.
    pub(super) fn forget_query(&mut self, number: u64) {
        let query = self.cluster().queries.open.remove(&number);
        self.alarms.cancel(query.map(|query| query.alarm));
    }

    /// Requests for the directory. Pass each number back to `on_directory_answer`.
    pub fn take_queries(&mut self) -> Vec<(u64, Request)> {
        std::mem::take(&mut self.cluster().queries.unsent)
    }

    pub(in crate::protocol) fn repeat_query(&mut self, number: u64) {
        self.note("a directory request repeated");
        let may_act = self.may_act();
        let cluster = self.cluster.as_mut().expect("only a node asks");
        let query = cluster.queries.open.get_mut(&number).expect("it outlives its alarm");
        // Slower each time, so that repeats do not swamp a directory that is merely busy.
        query.repeats = if may_act { query.repeats + 1 } else { 0 };
        let patience = cluster.setup.lease / 4 * (1 << query.repeats.min(2));
        query.alarm = self.alarms.set(after(self.now, patience), Alarm::Query(number));
        // Nothing is sent without a lease, and the repeats must not pile up meanwhile.
        cluster.queries.unsent.extend(may_act.then(|| (number, query.request.clone())));
    }

    pub fn on_directory_answer(&mut self, number: u64, response: Response) {
        let cluster = self.cluster.as_mut().expect("only a node asks");
        let Some(query) = cluster.queries.open.get_mut(&number) else { return };
        self.alarms.cancel(Some(query.alarm));
        let Response::Entry(entry) = response else {
            // If the lease has ended, the agent will soon find that out too.
            query.repeats = 0;
            let soon = after(self.now, cluster.setup.lease / 32);
            return query.alarm = self.alarms.set(soon, Alarm::Query(number));
        };
        match cluster.queries.open.remove(&number).expect("found above").asking {
            Asking::Swap(id) => self.on_swapped(id, entry),
            Asking::Lookup { from, id, activate } => self.on_read(from, id, activate, entry),
        }
    }
}
