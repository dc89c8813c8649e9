//! A broadcast reaches each member once, in order with its source's other messages, and nobody else.

use super::{Ledger, Request, Source, Stamp};
use waypost::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    Actor(u64),
    Client(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Membership {
    /// The last request to join or leave, and what it asked for.
    asked: Stamp,
    joined: bool,
    /// When that was known to have taken effect everywhere.
    settled: Option<Stamp>,
}

pub(super) struct Shout {
    request: Request,
    group: u64,
    /// Those who were members from before it was made until it was known to be sent.
    owed: Vec<Member>,
    reached: Vec<Member>,
}

impl Ledger {
    pub fn changing_membership(&mut self, asked: Stamp, group: u64, member: Member, joined: bool) {
        self.memberships.insert((group, member), Membership { asked, joined, settled: None });
    }

    pub fn membership_changed(&mut self, asked: Stamp, group: u64, member: Member) {
        let stamp = self.stamp();
        if let Some(membership) = self.memberships.get_mut(&(group, member))
            && membership.asked == asked
        {
            membership.settled = Some(stamp);
        }
    }

    /// An actor is out of every group by the time that its successor is made.
    pub(super) fn forget_member(&mut self, member: Member) {
        let asked = self.stamp();
        let ended = Membership { asked, joined: false, settled: Some(asked) };
        for (_, membership) in self.memberships.iter_mut().filter(|((_, m), _)| *m == member) {
            *membership = ended;
        }
    }

    pub fn shouting(&mut self, request: Request, group: u64) {
        self.shouts.insert(request.stamp, Shout { request, group, owed: vec![], reached: vec![] });
    }

    pub fn shouted(&mut self, stamp: Stamp, count: usize) {
        let shout = self.shouts.get_mut(&stamp).expect("every broadcast is recorded");
        let members = self.memberships.iter().filter(|((group, _), membership)| {
            *group == shout.group
                && membership.joined
                && membership.settled.is_some_and(|s| s < stamp)
        });
        shout.owed = members.map(|(&(_, member), _)| member).collect();
        let actors = shout.owed.iter().filter(|member| matches!(member, Member::Actor(_))).count();
        let may_skip = self.is_tight("backlog") || self.is_tight("max_senders");
        ensure!(may_skip || count >= actors, "#{stamp} counted {count} of {actors} members");
    }

    fn account_for_shout(&mut self, member: Member, stamp: Stamp) -> Request {
        let shout = self.shouts.get_mut(&stamp).expect("every broadcast is recorded");
        ensure!(!shout.reached.contains(&member), "{member:?} got broadcast #{stamp} twice");
        shout.reached.push(member);
        let ever_joined = self.memberships.contains_key(&(shout.group, member));
        ensure!(ever_joined, "{member:?} got broadcast #{stamp} of a group that it never joined");
        shout.request
    }

    pub fn heard_shout(&mut self, member: Member, stamp: Stamp) {
        trace!("{member:?} gets broadcast #{stamp}");
        let Request { source, .. } = self.account_for_shout(member, stamp);
        let group = self.shouts[&stamp].group;
        let had_left = self.memberships.get(&(group, member)).is_some_and(|membership| {
            !membership.joined && membership.settled.is_some_and(|settled| settled < stamp)
        });
        ensure!(!had_left, "{member:?} got broadcast #{stamp} after it had left");
        let source = if source == Source::Outside { Source::OutsideTo(group) } else { source };
        self.check_order(source, member, stamp);
    }

    pub fn dead_shout(&mut self, id: u64, stamp: Stamp, cause: &Error) {
        trace!("broadcast #{stamp} for {id} is a dead letter: {cause:?}");
        self.counted.dead_letters += 1;
        let request = self.account_for_shout(Member::Actor(id), stamp);
        // Made before the actor was, it may have been meant for an earlier one.
        self.check_cause(Request { target: Some(id), ..request }, cause);
    }

    pub(super) fn check_shouts(&self) {
        for (stamp, shout) in &self.shouts {
            for member in shout.owed.iter().filter(|member| !shout.reached.contains(member)) {
                let gone = matches!(*member, Member::Client(client) if !self.is_listening(client));
                ensure!(gone, "{member:?} never got broadcast #{stamp}");
            }
        }
    }

    /// The fewest and the most memberships that there can be at rest.
    pub(super) fn count_members(&self) -> (u64, u64) {
        let (mut sure, mut unsure) = (0, 0);
        for (&(_, member), membership) in &self.memberships {
            if !matches!(member, Member::Client(client) if !self.is_listening(client)) {
                sure += u64::from(membership.joined && membership.settled.is_some());
                unsure += u64::from(membership.settled.is_none());
            }
        }
        (sure, sure + unsure)
    }
}
