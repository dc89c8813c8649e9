//! A node's membership: it joins, renews its lease, and joins again as a new incarnation.

use super::records::{NodeInfo, Request, Response, Ticket, View};
use crate::id::mix;
use crate::protocol::{Time, after};
use std::sync::Arc;
use std::time::Duration;

/// Where the node stands. Each shard is told of every change, in order.
#[derive(Clone, Default)]
pub struct Standing {
    /// Counts joins and losses of the lease. At each, a shard drops all that it had.
    pub life: u64,
    /// `None` while the node is no member.
    pub ticket: Option<Ticket>,
    /// A member runs no handler and writes nothing from this time on.
    pub valid_until: Time,
    pub view: Arc<View>,
}

pub struct Agent {
    info: NodeInfo,
    period: Duration,
    lease: u64,
    standing: Standing,
    changed: bool,
    next_request: Time,
    /// Answers to requests from before this belong to an earlier lease.
    lease_began: Time,
    /// When to stop waiting for the lease to prove alive.
    gives_up: Time,
    /// The newest view heard while joining, which may overtake the answer.
    early_view: View,
    /// Why the last attempt to join failed.
    pub refusal: Option<Response>,
}

impl Agent {
    /// `seed` must be random.
    pub fn new(info: NodeInfo, period: Duration, seed: u64) -> Self {
        let (standing, early_view) = Default::default();
        Self {
            info,
            period,
            lease: lease_id(seed),
            standing,
            changed: false,
            next_request: 0,
            lease_began: 0,
            gives_up: 0,
            early_view,
            refusal: None,
        }
    }

    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    /// The standing, if the shards have not been told of it yet.
    pub fn take_change(&mut self) -> Option<Standing> {
        std::mem::take(&mut self.changed).then(|| self.standing.clone())
    }

    /// When `poll` next has something to do.
    pub fn next_due(&self) -> Time {
        self.next_request
    }

    /// Pass `now` back with the answer, as `sent`.
    pub fn poll(&mut self, now: Time) -> Option<Request> {
        // The lease may yet prove alive, but its callers cannot be kept waiting for ever.
        if self.standing.ticket.is_some() && now >= self.gives_up {
            self.lose_lease(now);
        }
        if now < self.next_request {
            return None;
        }
        // Brisk until the answer comes; that puts the next renewal further off.
        self.next_request = after(now, self.period / 16);
        Some(match self.standing.ticket {
            Some(ticket) => Request::Renew(ticket),
            None => {
                Request::Join { info: self.info.clone(), lease: self.lease, period: self.period }
            }
        })
    }

    pub fn on_response(&mut self, now: Time, sent: Time, response: Response) {
        match (response, self.standing.ticket) {
            _ if sent < self.lease_began => {}
            (Response::Joined { member, period, view }, None) => {
                self.period = period;
                self.standing.life += 1;
                self.standing.ticket = Some(Ticket { member, lease: self.lease });
                self.standing.view = Arc::new(view);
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
        match self.standing.ticket {
            None => self.early_view = view,
            Some(_) if view.revision <= self.standing.view.revision => {}
            Some(ticket) if view.has_ended(ticket.member) => self.lose_lease(now),
            Some(_) => (self.standing.view, self.changed) = (Arc::new(view), true),
        }
    }

    /// Counts from when the request was sent, and leaves an eighth for a slow clock.
    fn extend(&mut self, now: Time, sent: Time) {
        let valid_until = after(sent, self.period - self.period / 8);
        self.standing.valid_until = self.standing.valid_until.max(valid_until);
        // An answer that is stale when it comes still shows that the directory is back.
        self.gives_up = after(self.standing.valid_until.max(now), 2 * self.period);
        self.next_request = self.next_request.max(after(sent, self.period / 4));
        self.changed = true;
    }

    fn lose_lease(&mut self, now: Time) {
        self.standing = Standing { life: self.standing.life + 1, ..Standing::default() };
        self.lease = lease_id(self.lease);
        (self.lease_began, self.next_request) = (now + 1, now + 1);
        self.changed = true;
    }
}

fn lease_id(seed: u64) -> u64 {
    (mix(seed.wrapping_add(1)) >> 1).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::cluster::Ledger;

    #[test]
    fn a_join_that_is_answered_late_is_renewed_and_not_given_up() {
        let link = ([127, 0, 0, 1], 1).into();
        let info = NodeInfo { node: 1, link, shards: 1, hosts_actors: true };
        let (mut agent, late) = (Agent::new(info, Duration::from_nanos(800), 0), 10_000);
        let join = agent.poll(0).unwrap();
        agent.on_response(late, 0, Ledger::new(0, 0, 0).handle(late, join));
        assert!(agent.standing().valid_until < late, "the answer is too old to act on");
        assert!(matches!(agent.poll(late), Some(Request::Renew(_))));

        agent.poll(late + 2 * 800);
        assert_eq!(agent.standing().ticket, None, "two periods of silence end it");
    }
}
