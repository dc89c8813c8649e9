use super::*;
use crate::fixture::node_info;
use crate::protocol::data::Owner;

const PERIOD: Duration = Duration::from_secs(8);
const SECOND: Time = 1_000_000_000;
const ID: Resource = Resource::Actor(crate::ActorId::new(7));

/// A directory, and the time.
struct Run(DirectoryState, Time);

impl Run {
    fn start(wait: Duration, base: u64) -> Self {
        Self(DirectoryState::new(0, wait, base, base), 0)
    }

    fn ask(&mut self, request: Request) -> Response {
        self.0.handle(self.1, request)
    }

    /// With no pause, and with a renewal of each of those leases every second.
    fn pass(&mut self, seconds: u64, renewed: &[Ticket]) {
        for _ in 0..seconds {
            self.1 += SECOND;
            self.0.expire(self.1);
            renewed.iter().for_each(|&ticket| _ = self.ask(Request::Renew(ticket)));
        }
    }

    fn join(&mut self, node: u32) -> Ticket {
        let (info, lease) = (NodeInfo { node, ..node_info() }, self.0.epoch);
        let Response::Joined { member, view, .. } =
            self.ask(Request::Join { info, lease, period: PERIOD, earlier: None })
        else {
            panic!("refused")
        };
        Ticket::new(member, lease, &view)
    }

    fn take(&mut self, ticket: Ticket, expect: u64) -> Entry {
        let owner = Some(Owner { home: Port::of(ticket.member, 0), node: 1, attempt: 1 });
        self.ask(Request::Swap { ticket, resource: ID, expect, owner });
        self.0.entry(ID).unwrap()
    }

    fn ask_to_return(&mut self, ticket: Ticket, view: &View) -> Response {
        self.ask(Request::Return {
            ticket: Ticket { base: self.0.view.base, ..ticket },
            period: PERIOD,
            view: view.clone(),
        })
    }

    fn present(&mut self, ticket: Ticket, view: &View, entry: Option<Entry>, last: bool) {
        assert_eq!(self.ask_to_return(ticket, view), Response::Later);
        let (ticket, entries) = (
            Ticket { base: self.0.view.base, ..ticket },
            entry.into_iter().map(|entry| (ID, entry)).collect(),
        );
        assert_eq!(
            self.ask(Request::Present { ticket, shard: 0, entries, last }),
            Response::Renewed
        );
    }

    fn members(&self) -> Vec<MemberId> {
        self.0.view.members.keys().copied().collect()
    }
}

#[test]
fn its_own_pause_ends_no_lease() {
    let mut run = Run::start(Duration::ZERO, 1);
    let ticket = run.join(1);
    run.1 += 1000 * SECOND;
    assert_eq!(run.ask(Request::Renew(ticket)), Response::Renewed);
    run.pass(8, &[]);
    assert_eq!(run.ask(Request::Renew(ticket)), Response::Ended);
}

#[test]
fn a_vacant_entry_stays_for_an_hour_and_a_living_members_for_good() {
    let mut run = Run::start(Duration::ZERO, 1);
    let (gone, stays) = (run.join(1), run.join(2));
    let entry = run.take(gone, 0);
    run.pass(VACANCY.as_secs(), &[stays]);
    assert_eq!((run.members(), run.0.entry(ID)), (vec![2], Some(entry)));
    run.pass(1000, &[stays]);
    assert_eq!(run.0.entry(ID), None);
    let entry = run.take(stays, 0);
    run.join(3);
    run.pass(2 * VACANCY.as_secs(), &[stays]);
    assert_eq!(run.0.entry(ID), Some(entry));
}

#[test]
fn a_rebuild_keeps_the_cluster_and_the_higher_epoch_whatever_the_wall_clock_says() {
    let mut old = Run::start(Duration::ZERO, 1000);
    let (first, second) = (old.join(1), old.join(2));
    let before = old.take(first, 0);
    let (after, view) = (old.take(second, before.epoch), old.0.view.clone());
    for claims in [[after, before], [before, after]] {
        let mut new = Run::start(PERIOD, 5);
        assert_eq!(new.ask(Request::Renew(first)), Response::Restarted(5));
        [first, second]
            .into_iter()
            .zip(claims)
            .for_each(|(ticket, entry)| new.present(ticket, &view, Some(entry), true));
        new.pass(8, &[]);
        assert_eq!(
            (new.0.entry(ID), new.0.view.cluster, &new.0.view.members),
            (Some(after), view.cluster, &view.members)
        );
        let newcomer = new.join(3);
        assert!(newcomer.member > 2 && new.take(newcomer, after.epoch).epoch > after.epoch);
    }
}

#[test]
fn a_member_that_another_saw_end_or_that_missed_a_whole_run_does_not_return() {
    let mut old = Run::start(Duration::ZERO, 1000);
    let (stale, fresh) = (old.join(1), old.join(2));
    let early = old.0.view.clone();
    old.pass(8, &[fresh]);
    for late in [old.0.view.clone(), View { base: 1500, ..early.clone() }] {
        let mut new = Run::start(PERIOD, 2000);
        new.pass(6, &[]);
        new.present(stale, &early, None, true);
        new.present(fresh, &late, None, true);
        // It was told to wait, and so counts on its ids for one more period.
        new.pass(7, &[]);
        assert_eq!((new.ask_to_return(stale, &early), new.members()), (Response::Ended, vec![]));
        new.pass(1, &[]);
        assert_eq!((new.ask_to_return(stale, &early), new.members()), (Response::Ended, vec![2]));
    }
}

#[test]
fn a_rebuild_waits_for_a_member_that_is_still_presenting_and_not_for_one_that_fell_silent() {
    let mut old = Run::start(Duration::ZERO, 1000);
    let (slow, silent) = (old.join(1), old.join(2));
    let (view, mut new) = (old.0.view.clone(), Run::start(PERIOD, 2000));
    new.present(silent, &view, None, false);
    for round in 0..5 {
        new.present(slow, &view, None, round == 4);
        new.pass(6, &[]);
    }
    assert_eq!(new.members(), [1]);
}

#[test]
fn a_late_repeat_of_a_join_does_not_revive_the_ticket_that_has_ended() {
    let mut run = Run::start(Duration::ZERO, 1);
    let old = run.join(1);
    run.ask(Request::Leave(old));
    let (info, earlier) = (node_info(), Some(old));
    run.ask(Request::Join { info, lease: old.lease, period: PERIOD, earlier });
    assert_eq!((run.members(), run.ask(Request::Renew(old))), (vec![old.member], Response::Ended));
}
