//! The thread that watches the shards and answers queries about them, so that no answer depends
//! on any one shard.

use super::memory::{self, Shrinkage};
use super::node::MemberList;
use super::owned_thread::{OwnedThread, spawn};
use super::system::{DriverCommand, DriverCommands};
use super::watchdog::Watchdog;
use crate::hub::{Hub, Inquiry, Reply, Shard};
use crate::protocol::Value;
use crate::{Mailbox, ShardSnapshot, ShardState, Snapshot, Stats};
use crossbeam::channel::{Receiver, unbounded};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a shard has to answer.
const PATIENCE: Duration = Duration::from_secs(1);
const DEEPEST: usize = 100;

pub struct Monitor {
    hub: Arc<Hub>,
    commands: DriverCommands,
    member_list: Option<MemberList>,
    watchdog: Watchdog,
}

/// A search for the deepest mailboxes.
struct Search {
    askers: Vec<Reply>,
    /// For each shard, where its next piece begins.
    next: Vec<Option<u32>>,
    deepest: Vec<Mailbox>,
}

impl Monitor {
    pub fn start(commands: DriverCommands, members: Option<MemberList>) -> io::Result<OwnedThread> {
        let hub = commands.hub.clone();
        let ((inquiries, incoming), watchdog) = (unbounded(), Watchdog::new(hub.clone()));
        let monitor = Self { hub: hub.clone(), commands, member_list: members, watchdog };
        let thread = spawn("monitor", move || monitor.run(&incoming))?;
        hub.monitor.get_or_init(|| inquiries.clone());
        Ok(OwnedThread::new(thread, move || drop(inquiries.send(Inquiry::End))))
    }

    /// All who wait share one round of queries, so a crowd of them costs the shards no more.
    fn run(mut self, incoming: &Receiver<Inquiry>) {
        let (mut search, mut for_search) = (None, Vec::new());
        let [mut actors, mut senders]: [Shrinkage; 2] = Default::default();
        loop {
            let beats = || self.hub.shards.iter().map(|shard| &shard.heartbeat);
            if Instant::now() >= self.watchdog.next_look
                && actors.has_ended(beats().map(|beat| beat.actors()).sum())
                    | senders.has_ended(beats().map(|beat| beat.senders()).sum())
            {
                memory::trim();
            }
            self.watchdog.look_if_due();
            self.hub.setup.incidents.flush(self.hub.clock.now());
            let wake = self.watchdog.next_look.min(Instant::now() + PATIENCE);
            let idle = search.is_none() && for_search.is_empty();
            let first = idle.then(|| incoming.recv_deadline(wake).ok());
            let mut for_snapshot = Vec::new();
            let waiting = incoming.try_iter().take(incoming.len());
            for inquiry in first.flatten().into_iter().chain(waiting) {
                match inquiry {
                    Inquiry::Snapshot(reply) => for_snapshot.push(reply),
                    Inquiry::Mailboxes(reply) => for_search.push(reply),
                    Inquiry::End => return,
                }
            }
            if !for_snapshot.is_empty() {
                answer(for_snapshot, &self.snapshot());
            }
            if search.is_none() && !for_search.is_empty() {
                let (askers, next) =
                    (std::mem::take(&mut for_search), vec![Some(0); self.hub.shards.len()]);
                search = Some(Search { askers, next, deepest: Vec::new() });
            }
            search = search.and_then(|search| self.advance(search));
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        let began = self.hub.clock.now();
        self.ask(|_| Some(Shard::leave_figures));
        let now = self.hub.clock.now();
        let mut is_reclaiming = false;
        let shard = |index: usize| {
            let handle = &self.hub.shards[index];
            let figures = handle.figures.lock().clone();
            is_reclaiming |= figures.as_ref().is_some_and(|figures| figures.is_reclaiming);
            let (taken, mut stats) =
                figures.map_or((0, Stats::empty()), |figures| (figures.taken, *figures.stats));
            stats.queues.inbox = handle.inbox.len() as u64;
            let age = Duration::from_nanos(if taken < began { now - taken } else { 0 });
            ShardSnapshot { state: self.watchdog.state(index), stats, age }
        };
        let mut shards: Vec<_> = (0..self.hub.shards.len()).map(shard).collect();
        shards[0].stats.counters.add(&self.hub.counters());
        let mut total = Stats::empty();
        shards.iter().for_each(|shard| total.add(&shard.stats));
        let members = self.member_list.as_ref().map_or_else(Vec::new, MemberList::members);
        let has_lease =
            !is_reclaiming && self.member_list.as_ref().is_none_or(|list| list.has_lease(now));
        let shutting_down = self.hub.setup.report.has_begun();
        let store_outage = self.hub.store.get().and_then(|store| store.outage(now));
        let overdue_timers = self.hub.store.get().map_or(0, |store| store.overdue());
        Snapshot { total, shards, members, has_lease, store_outage, overdue_timers, shutting_down }
    }

    /// Takes the next piece from each shard. Gives the search back, unless that has ended it.
    fn advance(&mut self, mut search: Search) -> Option<Search> {
        let piece = |from| {
            move |shard: &Shard| {
                let core = shard.core.borrow();
                core.actors.search_mailboxes(&core.env, from)
            }
        };
        for (shard, (found, next)) in self.ask(|shard| search.next[shard].map(piece)) {
            search.next[shard] = next;
            search.deepest.extend(found);
        }
        search.deepest.sort_by_key(|mailbox| (std::cmp::Reverse(mailbox.depth), mailbox.id));
        search.deepest.truncate(DEEPEST);
        if (0..search.next.len()).any(|shard| search.next[shard].is_some() && self.runs(shard)) {
            return Some(search);
        }
        answer(search.askers, &search.deepest);
        None
    }

    fn runs(&self, shard: usize) -> bool {
        self.watchdog.state(shard) == ShardState::Running
    }

    /// Has each running shard answer its query, if it has one, at the start of its next turn.
    fn ask<T: Send + 'static, Q: FnOnce(&Shard) -> T + Send + 'static>(
        &mut self,
        query: impl Fn(usize) -> Option<Q>,
    ) -> Vec<(usize, T)> {
        let ((give, given), mut asked) = (unbounded(), Vec::new());
        for index in (0..self.hub.shards.len()).filter(|&index| self.runs(index)) {
            if let Some((query, give)) = query(index).zip(Some(give.clone())) {
                let ask = move |shard: &Shard| drop(give.send((index, query(shard))));
                self.commands.send(index, DriverCommand::Inspect(Box::new(ask)));
                asked.push(index);
            }
        }
        drop(give);
        let (deadline, mut answers) = (Instant::now() + PATIENCE, Vec::new());
        while asked.iter().any(|&index| self.runs(index)) && Instant::now() < deadline {
            match given.recv_deadline(deadline.min(self.watchdog.next_look)) {
                Ok(answer) => {
                    asked.retain(|&index| index != answer.0);
                    answers.push(answer);
                }
                Err(error) if error.is_disconnected() => break,
                Err(_) => self.watchdog.look_if_due(),
            }
        }
        answers
    }
}

fn answer<T: Clone + Send + 'static>(askers: Vec<Reply>, value: &T) {
    askers.into_iter().for_each(|reply| reply(Ok(Value::new(value.clone()))));
}
