//! A directory that has lost its table takes it back from the members of its earlier run.

use crate::protocol::data::{Entry, MemberId, Resource, Ticket, Time, View, after};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Numbers that are skipped, for members that joined so late that no survivor has heard of them.
pub const UNHEARD_MEMBERS: MemberId = 64;

/// Whether the member that `view` shows as `member` may go on, given all the `views` presented.
pub fn may_return<'a>(
    member: MemberId,
    view: &View,
    views: impl IntoIterator<Item = &'a View>,
) -> bool {
    let Some(incarnation) = view.incarnation(member) else { return false };
    // Otherwise its ids may have had other owners, whose entries are lost.
    views.into_iter().all(|other| {
        other.base < view.base
            || (other.base == view.base && !other.has_ended_as(member, incarnation))
    })
}

pub(super) struct Returning {
    pub ticket: Ticket,
    pub period: Duration,
    pub view: View,
    pub entries: Vec<(Resource, Entry)>,
    /// The shards that have yet to present their last entries.
    shards: BTreeSet<usize>,
    /// It is waited for until then.
    patience: Time,
    /// Another member's view shows that its ids may have had other owners.
    is_refused: bool,
}

impl Returning {
    fn is_admitted(&self) -> bool {
        self.shards.is_empty() && !self.is_refused
    }
}

pub(super) struct Rebuild {
    /// By then the members of the earlier run have paused.
    opens: Time,
    /// By lease.
    members: BTreeMap<u64, Returning>,
}

impl Rebuild {
    pub fn new(opens: Time) -> Self {
        Self { opens, members: BTreeMap::new() }
    }

    /// Returns false if the member cannot go on. Otherwise its ids go to nobody else for one period, which
    /// is what lets it save its actors should this run stop too.
    pub fn on_return(&mut self, now: Time, ticket: Ticket, period: Duration, view: View) -> bool {
        // The earlier run may have granted longer leases than this one would.
        self.opens = self.opens.max(after(0, period));
        if !self.members.contains_key(&ticket.lease) {
            let shards =
                (0..view.members.get(&ticket.member).map_or(0, |info| info.shards)).collect();
            let is_refused =
                !may_return(ticket.member, &view, self.members.values().map(|other| &other.view));
            for other in self.members.values_mut() {
                other.is_refused |= !may_return(other.ticket.member, &other.view, [&view]);
            }
            let new = Returning {
                ticket,
                period,
                view,
                entries: Vec::new(),
                shards,
                patience: 0,
                is_refused,
            };
            self.members.insert(ticket.lease, new);
        }
        let member = self.members.get_mut(&ticket.lease).filter(|member| !member.is_refused);
        member.map(|member| member.patience = after(now, period)).is_some()
    }

    /// Returns false if that member has not asked to return.
    pub fn present(
        &mut self,
        ticket: Ticket,
        entries: Vec<(Resource, Entry)>,
        finished: Option<usize>,
    ) -> bool {
        let Some(member) = self.members.get_mut(&ticket.lease) else { return false };
        member.entries.extend(entries);
        member.shards.retain(|&shard| Some(shard) != finished);
        true
    }

    /// When the wait ends, unless a member that is still presenting is heard again.
    pub fn ends(&self) -> Time {
        let unfinished = self.members.values().filter(|member| !member.is_admitted());
        unfinished.map(|member| member.patience).fold(self.opens, Time::max)
    }

    /// The members that go on.
    pub fn finish(self) -> Vec<Returning> {
        self.members.into_values().filter(Returning::is_admitted).collect()
    }
}
