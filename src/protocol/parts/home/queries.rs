//! A home shard's requests to the cluster directory. Each is repeated until it is answered.
//!
//! A swap that fails or times out decides nothing, since it may still be applied. Its repeat either
//! applies it, or finds the epoch changed and so reads back who won.

use super::{Home, Lookup};
use crate::ActorId;
use crate::protocol::data::{Request, Response, after};
use crate::protocol::env::{Alarm, Env};
use crate::protocol::store::AlarmKey;

#[derive(Clone, Copy)]
pub(super) enum Asking {
    /// For the change that is open on this id.
    Swap(ActorId),
    Lookup(Lookup),
}

pub(super) struct Query {
    request: Request,
    pub asking: Asking,
    repeats: u32,
    alarm: AlarmKey,
}

impl Home {
    pub(super) fn ask(&mut self, env: &mut Env, request: Request, asking: Asking) -> u64 {
        let (number, patience) = (env.serial(), env.node_setup().lease / 4);
        let alarm = env.alarms.set(after(env.now, patience), Alarm::Query(number));
        self.unsent.push((number, request.clone()));
        self.queries.insert(number, Query { request, asking, repeats: 0, alarm });
        number
    }

    /// The request may still be applied, and its answer is ignored.
    pub(super) fn forget_query(&mut self, env: &mut Env, number: u64) {
        let query = self.queries.remove(&number);
        env.alarms.cancel(query.map(|query| query.alarm));
    }

    /// Requests for the directory. Pass each number back to `on_directory_answer`.
    pub fn take_queries(&mut self) -> Vec<(u64, Request)> {
        std::mem::take(&mut self.unsent)
    }

    #[inline]
    pub fn has_queries(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn repeat_query(&mut self, env: &mut Env, number: u64) {
        env.note("a directory request repeated");
        let may_act = env.may_act();
        let query = self.queries.get_mut(&number).expect("it outlives its alarm");
        // Slower each time, so that repeats do not swamp a directory that is merely busy.
        query.repeats = if may_act { query.repeats + 1 } else { 0 };
        let patience = env.node_setup().lease / 4 * (1 << query.repeats.min(2));
        query.alarm = env.alarms.set(after(env.now, patience), Alarm::Query(number));
        // Nothing is sent without a lease, and the repeats must not pile up meanwhile.
        self.unsent.extend(may_act.then(|| (number, query.request.clone())));
    }

    pub fn on_directory_answer(&mut self, env: &mut Env, number: u64, response: Response) {
        let Some(query) = self.queries.get_mut(&number) else { return };
        env.alarms.cancel(Some(query.alarm));
        let Response::Entry(entry) = response else {
            // If the lease has ended, the agent will soon find that out too.
            query.repeats = 0;
            let soon = after(env.now, env.node_setup().lease / 32);
            return query.alarm = env.alarms.set(soon, Alarm::Query(number));
        };
        match self.queries.remove(&number).expect("found above").asking {
            Asking::Swap(id) => self.on_swapped(env, id, entry),
            Asking::Lookup(lookup) => self.on_read(env, lookup, entry),
        }
    }
}
