//! A node's membership: it joins, renews its lease, and joins again as a new incarnation.
//!
//! Only the directory can end a lease. While it is silent the node pauses, for however long.

use crate::id::mix;
use crate::protocol::data::{LeaseState, NodeInfo, Request, Response, Ticket, Time, View, after};
use std::sync::Arc;
use std::time::Duration;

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
    /// Answers to requests from before this belong to an earlier lease.
    lease_began: Time,
    /// Peers may take this node to be dead from then on.
    lease_ends: Time,
    /// When callers have waited long enough for the lease to prove alive.
    gives_up: Time,
    /// The directory comes back from a restart with its entries.
    durable: bool,
    absence: Absence,
    /// When a dial last showed that no directory is there.
    unreachable_at: Time,
    stopping: bool,
    /// The newest view heard while joining, which may overtake the answer.
    early_view: View,
    /// Why the last attempt to join failed.
    pub refusal: Option<Response>,
}

impl Agent {
    /// `seed` must be random.
    pub fn new(info: NodeInfo, period: Duration, durable: bool, seed: u64) -> Self {
        let (state, early_view) = Default::default();
        Self {
            info,
            period,
            lease: lease_id(seed),
            state,
            changed: false,
            next_request: 0,
            lease_began: 0,
            lease_ends: 0,
            gives_up: 0,
            durable,
            absence: Absence::Nothing,
            unreachable_at: 0,
            stopping: false,
            early_view,
            refusal: None,
        }
    }

    pub fn lease_state(&self) -> &LeaseState {
        &self.state
    }

    /// The lease state, if the shards have not been told of it yet.
    pub fn take_change(&mut self) -> Option<LeaseState> {
        std::mem::take(&mut self.changed).then(|| self.state.clone())
    }

    /// When `poll` next has something to do.
    pub fn next_due(&self) -> Time {
        self.next_request
    }

    /// Pass `now` back with the answer, as `sent`.
    pub fn poll(&mut self, now: Time) -> Option<Request> {
        if self.state.ticket.is_some() {
            self.review_absence(now);
        }
        if now < self.next_request {
            return None;
        }
        // Brisk until the answer comes; that puts the next renewal further off.
        self.next_request = after(now, self.period / 16);
        Some(match self.state.ticket {
            Some(ticket) => Request::Renew(ticket),
            None => {
                Request::Join { info: self.info.clone(), lease: self.lease, period: self.period }
            }
        })
    }

    pub fn on_response(&mut self, now: Time, sent: Time, response: Response) {
        match (response, self.state.ticket) {
            _ if sent < self.lease_began => {}
            (Response::Joined { member, period, view }, None) => {
                self.period = period;
                self.state.generation += 1;
                self.state.ticket = Some(Ticket { member, lease: self.lease });
                self.state.view = Arc::new(view);
                self.extend(now, sent);
                let early = std::mem::take(&mut self.early_view);
                self.on_view(now, early);
            }
            (Response::Renewed, Some(_)) => self.extend(now, sent),
            (Response::Ended, Some(_)) => self.lose_lease(now),
            (refusal @ (Response::Taken(_) | Response::Later), None) => {
                self.refusal = Some(refusal)
            }
            _ => {}
        }
    }

    pub fn on_view(&mut self, now: Time, view: View) {
        match self.state.ticket {
            None => self.early_view = view,
            Some(_) if self.state.directory_gone => {}
            Some(_) if view.revision <= self.state.view.revision => {}
            Some(ticket) if view.has_ended(ticket.member) => self.lose_lease(now),
            Some(_) => (self.state.view, self.changed) = (Arc::new(view), true),
        }
    }

    /// The embedded directory's host has stopped. It has sent its last view before this.
    pub fn on_goodbye(&mut self, now: Time) {
        if self.state.ticket.is_some() {
            (self.absence, self.unreachable_at) = (Absence::SaidGoodbye, now);
        }
    }

    /// No connection to the directory could be made. Call it for each try.
    pub fn on_unreachable(&mut self, now: Time, refused: bool) {
        self.unreachable_at = now;
        self.absence = match self.absence {
            Absence::SaidGoodbye => Absence::SaidGoodbye,
            Absence::Refusing if refused => Absence::Refusing,
            Absence::Nothing if refused && now < self.lease_ends => Absence::Refusing,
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
        let before = (state.valid_until, state.cut_off, state.directory_gone);
        state.directory_gone |= match self.absence {
            Absence::Nothing => false,
            // A refusal may pass, so only a node that is ending anyway acts on it.
            Absence::Refusing => self.stopping && (!self.durable || now >= self.gives_up),
            Absence::SaidGoodbye => true,
        };
        if state.directory_gone && self.stopping && self.absence != Absence::Nothing {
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
        state.cut_off = now >= state.valid_until && (now >= self.gives_up || state.directory_gone);
        self.changed |= before != (state.valid_until, state.cut_off, state.directory_gone);
    }

    /// Leaves an eighth for a slow clock.
    fn usable_period(&self) -> Duration {
        self.period - self.period / 8
    }

    /// Counts from when the request was sent.
    fn extend(&mut self, now: Time, sent: Time) {
        let valid_until = after(sent, self.usable_period());
        self.state.valid_until = self.state.valid_until.max(valid_until);
        self.lease_ends = self.lease_ends.max(valid_until);
        // An answer that is stale when it comes still shows that the directory is back.
        self.gives_up = after(self.state.valid_until.max(now), 2 * self.period);
        self.state.cut_off = false;
        self.next_request = self.next_request.max(after(sent, self.period / 4));
        self.changed = true;
    }

    fn lose_lease(&mut self, now: Time) {
        self.state = LeaseState { generation: self.state.generation + 1, ..LeaseState::default() };
        (self.lease, self.lease_ends, self.absence) = (lease_id(self.lease), 0, Absence::Nothing);
        (self.lease_began, self.next_request) = (now + 1, now + 1);
        self.changed = true;
    }
}

fn lease_id(seed: u64) -> u64 {
    (mix(seed.wrapping_add(1)) >> 1).max(1)
}

#[cfg(all(test, not(waypost_loom)))]
mod tests;
