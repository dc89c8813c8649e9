//! A node's membership: it joins, renews its lease, returns to a restarted directory, and joins again
//! as a new incarnation.
//!
//! Only the directory can end a lease. While it is silent the node pauses, for however long.

use crate::id::mix;
use crate::protocol::data::{
    DirectoryStatus, LeaseState, MemberId, NodeInfo, Request, Response, Ticket, Time, View, after,
    is_outage,
};
use std::sync::Arc;
use std::time::Duration;

/// A new node cannot tell whether an outage has just ended. The others would be back by then.
const FIRST_WAIT: Duration = Duration::from_secs(3);

/// What is known of a directory that does not answer.
#[derive(Clone, Copy, PartialEq)]
enum Absence {
    Nothing,
    /// Its port has refused since the lease still ran.
    Refusing,
    SaidGoodbye,
}

pub struct Agent {
    info: NodeInfo,
    period: Duration,
    lease: u64,
    state: LeaseState,
    changed: bool,
    next_request: Time,
    /// Answers to requests from before this are for an earlier lease or directory.
    asked_since: Time,
    /// Peers may take this node to be dead from then on.
    lease_ends: Time,
    /// Until then no directory can have given its ids away.
    kept_until: Time,
    /// When callers have waited long enough for the lease to prove alive.
    gives_up: Time,

    absence: Absence,
    /// When a dial last showed that no directory is there.
    unreachable_at: Time,
    /// When the directory was seen to stop while it still had this node as a member.
    stopped_at: Option<Time>,
    /// The first run that it has heard of since then. Its stop is no licence to return to a later one.
    next_run: Option<u64>,
    awake_at: Time,
    /// It has not run for a lease period since its last renewal, so a host may have come and gone unseen.
    has_slept: bool,
    /// The base of the restarted directory that it is returning to.
    returning: Option<u64>,
    /// The last lease, whose number it keeps when it joins again.
    earlier: Option<Ticket>,
    stopping: bool,
    /// The last view heard while joining or returning, which may overtake the answer.
    early_view: View,
    /// Why the last attempt to join failed.
    pub refusal: Option<Response>,
}

impl Agent {
    /// `seed` must be random.
    pub fn new(info: NodeInfo, period: Duration, durable: bool, seed: u64) -> Self {
        let state = LeaseState { is_durable: durable, ..LeaseState::default() };
        Self {
            info,
            period,
            lease: lease_id(seed),
            state,
            changed: false,
            next_request: 0,
            asked_since: 0,
            lease_ends: 0,
            kept_until: 0,
            gives_up: 0,
            absence: Absence::Nothing,
            unreachable_at: 0,
            stopped_at: None,
            next_run: None,
            awake_at: 0,
            has_slept: false,
            returning: None,
            earlier: None,
            stopping: false,
            early_view: View::default(),
            refusal: None,
        }
    }

    pub fn lease_state(&self) -> &LeaseState {
        &self.state
    }

    /// The lease state, if the shards have not been told of it yet. Call it after each event.
    pub fn take_change(&mut self) -> Option<LeaseState> {
        self.state.serial += u64::from(self.changed);
        std::mem::take(&mut self.changed).then(|| self.state.clone())
    }

    /// When `poll` next has something to do.
    pub fn next_due(&self) -> Time {
        self.next_request
    }

    /// Pass `now` back with the answer, as `sent`.
    pub fn poll(&mut self, now: Time) -> Option<Request> {
        self.wake(now);
        if self.state.generation > 0 {
            self.review_absence(now);
        }
        if now < self.next_request {
            return None;
        }
        // Brisk until the answer comes; that puts the next renewal further off.
        self.next_request = after(now, self.period / 16);
        let Self { lease, period, earlier, .. } = *self;
        Some(match (self.state.ticket, self.returning) {
            (None, _) => Request::Join { info: self.info.clone(), lease, period, earlier },
            (Some(ticket), Some(base)) if !self.is_gone() => Request::Return {
                ticket: Ticket { base, ..ticket },
                period,
                view: View::clone(&self.state.view),
            },
            (Some(ticket), _) => Request::Renew(ticket),
        })
    }

    fn wake(&mut self, now: Time) {
        if now > after(std::mem::replace(&mut self.awake_at, now), self.period) {
            (self.has_slept, self.absence, self.stopped_at) = (true, Absence::Nothing, None);
        }
    }

    fn is_in(&self, view: &View) -> bool {
        self.state.ticket.is_some_and(|own| view.incarnation(own.member) == Some(own.incarnation))
    }

    fn is_gone(&self) -> bool {
        self.state.directory == DirectoryStatus::Gone
    }

    pub fn on_response(&mut self, now: Time, sent: Time, response: Response) {
        self.wake(now);
        match (response, self.state.ticket, self.returning) {
            _ if sent < self.asked_since => {}
            (Response::Joined { member, period, view }, None, _) => {
                let is_same = |old: Ticket| (old.member, old.base) == (member, view.base);
                self.state.generation += u64::from(!self.earlier.is_some_and(is_same));
                self.admit(now, sent, (member, period), view);
            }
            (refusal @ (Response::Taken(_) | Response::Later), None, _) => {
                self.refusal = Some(refusal)
            }
            (Response::Renewed, Some(_), None) => self.extend(now, sent),
            (Response::Ended, Some(_), _) => self.lose_lease(now),
            (Response::Restarted(_), ..) if self.is_gone() => self.absence = Absence::Nothing,
            _ if self.is_gone() => {}
            (Response::Restarted(base), Some(_), _) => self.on_restart(now, base),
            (Response::Later, Some(ticket), Some(base)) => {
                (self.kept_until, self.stopped_at) =
                    (self.kept_until.max(after(sent, self.usable_period())), None);
                self.changed |= ticket.base != base;
                (self.state.ticket, self.state.directory) =
                    (Some(Ticket { base, ..ticket }), DirectoryStatus::Rebuilding);
            }
            (Response::Joined { member, period, view }, _, Some(_)) => {
                self.asked_since = now;
                self.admit(now, sent, (member, period), view);
            }
            _ => {}
        }
    }

    fn admit(&mut self, now: Time, sent: Time, (member, period): (MemberId, Duration), view: View) {
        (self.period, self.returning, self.stopped_at, self.next_run) = (period, None, None, None);
        self.state.ticket = Some(Ticket::new(member, self.lease, &view));
        (self.state.view, self.state.directory) = (Arc::new(view), DirectoryStatus::Present);
        self.extend(now, sent);
        // After the shards have heard of this incarnation, if it has ended already.
        let early = std::mem::take(&mut self.early_view);
        if early.incarnation(member) == self.state.view.incarnation(member) {
            self.on_view(now, early);
        }
    }

    /// A node that the earlier run may have ended cannot know who has had its ids since.
    fn on_restart(&mut self, now: Time, base: u64) {
        let has_missed_a_run = *self.next_run.get_or_insert(base) < base;
        if (self.stopped_at.is_none() || has_missed_a_run) && now >= self.kept_until {
            return self.lose_lease(now);
        }
        (self.returning, self.stopped_at, self.absence) = (Some(base), Some(now), Absence::Nothing);
        (self.asked_since, self.next_request) = (now + 1, now + 1);
    }

    pub fn on_view(&mut self, now: Time, view: View) {
        let known = &self.state.view;
        if view.base > known.base {
            self.absence = Absence::Nothing;
            self.next_run.get_or_insert(view.base);
        }
        match self.state.ticket {
            Some(_) if self.is_gone() => {}
            Some(Ticket { member, .. }) if view.base == known.base => {
                match view.revision > known.revision {
                    true if view.incarnation(member) != known.incarnation(member) => {
                        self.lose_lease(now)
                    }
                    true if self.returning.is_none() => {
                        (self.state.view, self.changed) = (Arc::new(view), true)
                    }
                    _ => {}
                }
            }
            // Another run of the directory has no members yet, and must be asked at once.
            _ => (self.early_view, self.next_request) = (view, self.next_request.min(now + 1)),
        }
    }

    /// The embedded directory's host has stopped. It has sent its last view before this.
    pub fn on_goodbye(&mut self, now: Time) {
        self.wake(now);
        // A later run may have had members, and have given them this node's ids.
        let is_other_run = self.early_view.base > self.state.view.base
            && self.early_view.revision > 0
            && !self.is_in(&self.early_view);
        if self.state.ticket.is_some() && !is_other_run && !self.has_slept && !self.is_gone() {
            (self.absence, self.stopped_at, self.next_run) =
                (Absence::SaidGoodbye, Some(now), None);
            (self.state.directory, self.changed) = (DirectoryStatus::SaidGoodbye, true);
        }
    }

    /// No connection to the directory could be made. Call it for each try.
    pub fn on_unreachable(&mut self, now: Time, refused: bool) {
        self.unreachable_at = now;
        self.absence = match self.absence {
            Absence::SaidGoodbye => Absence::SaidGoodbye,
            Absence::Refusing if refused => Absence::Refusing,
            Absence::Nothing if refused && now < self.kept_until => {
                (self.stopped_at, self.next_run) = (Some(now), None);
                Absence::Refusing
            }
            _ => Absence::Nothing,
        };
    }

    pub fn on_connected(&mut self) {
        if self.absence == Absence::Refusing {
            self.absence = Absence::Nothing;
        }
    }

    pub fn begin_shutdown(&mut self) {
        self.stopping = true;
    }

    /// Lets a shutdown run its hooks without a lease, if no other node can have been given their ids.
    fn review_absence(&mut self, now: Time) {
        let (margin, state) = (self.usable_period(), &mut self.state);
        let before = (state.valid_until, state.cut_off, state.directory);
        // The directory may come back, so only a node that is ending anyway goes on without it.
        let is_patient = state.is_durable && now < self.gives_up;
        if self.stopping && self.absence != Absence::Nothing && !is_patient {
            state.directory = DirectoryStatus::Gone;
            // A directory that starts now ends no lease and grants none for one period.
            state.valid_until = state.valid_until.max(after(self.unreachable_at, margin));
            // The peers have paused by now, so no wait for them could help.
            if now >= self.lease_ends && state.view.members.len() > 1 {
                let (view, own) = (Arc::make_mut(&mut state.view), state.ticket);
                view.members.retain(|&member, _| own.is_some_and(|own| own.member == member));
                view.revision += 1;
                self.changed = true;
            }
        }
        let is_hopeless = now >= self.gives_up || state.directory == DirectoryStatus::Gone;
        state.cut_off = now >= state.valid_until && is_hopeless;
        self.changed |= before != (state.valid_until, state.cut_off, state.directory);
    }

    /// Leaves an eighth for a slow clock.
    fn usable_period(&self) -> Duration {
        self.period - self.period / 8
    }

    /// Counts from when the request was sent.
    fn extend(&mut self, now: Time, sent: Time) {
        if is_outage(now, self.lease_ends, self.period) {
            let is_first = self.state.takes_from == 0;
            self.state.takes_from =
                after(now, if is_first { self.period.min(FIRST_WAIT) } else { self.period });
        }
        let valid_until = after(sent, self.usable_period());
        self.state.valid_until = self.state.valid_until.max(valid_until);
        (self.lease_ends, self.kept_until) =
            (self.lease_ends.max(valid_until), self.kept_until.max(valid_until));
        // An answer that is stale when it comes still shows that the directory is back.
        self.gives_up = after(self.state.valid_until.max(now), 2 * self.period);
        self.stopped_at.take_if(|stopped_at| *stopped_at < sent);
        (self.state.cut_off, self.has_slept) = (false, self.has_slept && now >= valid_until);
        self.next_request = self.next_request.max(after(sent, self.period / 4));
        self.changed = true;
    }

    fn lose_lease(&mut self, now: Time) {
        // A node that has settled its moves without the directory no longer agrees with its entries.
        let keeps_entries =
            self.state.directory == DirectoryStatus::Present && self.returning.is_none();
        self.earlier = self.state.ticket.take().filter(|_| keeps_entries);
        (self.state.valid_until, self.state.directory) = (0, DirectoryStatus::Present);
        (self.lease, self.lease_ends, self.absence) = (lease_id(self.lease), 0, Absence::Nothing);
        (self.asked_since, self.next_request) = (now + 1, now + 1);
        (self.returning, self.stopped_at, self.kept_until, self.changed) = (None, None, 0, true);
    }
}

fn lease_id(seed: u64) -> u64 {
    (mix(seed.wrapping_add(1)) >> 1).max(1)
}

#[cfg(all(test, not(waypost_loom)))]
mod tests;
