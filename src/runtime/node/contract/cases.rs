//! What `Request` and `Backend` promise, seen from two nodes.

use super::client::{Client, LONG_LEASE, PATIENCE, entry, info, join, owner, swap};
use crate::ActorId;
use crate::protocol::{Asker, Request, Response, Ticket};
use std::time::{Duration, Instant};

pub fn a_repeated_join_gives_the_same_member(first: &Client, second: &Client) {
    for response in first.ask_all(&vec![join(5, i64::MAX as u64, LONG_LEASE); 4]) {
        let Response::Joined { member, period, view } = response else { panic!("{response:?}") };
        assert_eq!((member, period, view.granted), (1, LONG_LEASE, 1));
        assert_eq!(view.members, [(1, info(5))].into());
    }
    assert_eq!(second.join(6, 1).member, 2);
    assert_eq!(first.join(5, i64::MAX as u64).member, 1);
}

pub fn a_node_number_is_taken_until_its_member_leaves(first: &Client, second: &Client) {
    let ticket = first.join(5, 1);
    let before = second.wait_for_view(|view| view.members.contains_key(&ticket.member));
    assert_eq!(second.ask(join(5, 2, LONG_LEASE)), Response::Taken(info(5)));
    for _ in 0..2 {
        assert_eq!(first.ask(Request::Leave(ticket)), Response::Ended);
    }
    let after = second.wait_for_view(|view| view.has_ended(ticket.member));
    assert!(after.revision > before.revision);
    assert_eq!(second.join(5, 2).member, ticket.member + 1);
}

pub fn joins_at_once_get_distinct_members_and_one_wins_a_number(first: &Client, second: &Client) {
    let joins: Vec<_> = (0..12).map(|i| join(i % 4, u64::from(i) + 1, LONG_LEASE)).collect();
    let mut members = Vec::new();
    for response in first.ask_all(&joins) {
        match response {
            Response::Joined { member, .. } => members.push(member),
            refusal => assert!(matches!(refusal, Response::Taken(_)), "{refusal:?}"),
        }
    }
    members.sort();
    assert_eq!(members, [1, 2, 3, 4]);
    let view = second.wait_for_view(|view| view.granted == 4);
    let mut nodes: Vec<_> = view.members.values().map(|info| info.node).collect();
    nodes.sort();
    assert_eq!(nodes, [0, 1, 2, 3]);
}

pub fn a_swap_needs_the_current_epoch(first: &Client, second: &Client) {
    let (ours, theirs, id) = (first.join(1, 1), second.join(2, 2), u64::MAX);
    assert_eq!(first.read(id), None);
    assert_eq!(entry(first.ask(swap(ours, id, 9, Some(1)))), None);
    let claimed = first.take(ours, id, 0);
    assert_ne!(claimed.epoch, 0);
    assert_eq!(first.take(ours, id, 0), claimed, "a repeat reads back its own win");
    assert_eq!(second.read(id), Some(claimed));
    assert_eq!(entry(second.ask(swap(theirs, id, 0, Some(1)))), Some(claimed));

    let moved = second.take(theirs, id, claimed.epoch);
    assert!(moved.epoch > claimed.epoch);
    for attempt in [Some(2), None] {
        assert_eq!(entry(first.ask(swap(ours, id, claimed.epoch, attempt))), Some(moved));
    }
    assert_eq!(entry(second.ask(swap(theirs, id, moved.epoch, None))), None);
    assert!(first.take(ours, id, 0).epoch > moved.epoch, "an epoch never repeats");
}

pub fn one_of_many_swaps_at_once_wins(first: &Client, second: &Client) {
    let (ours, theirs) = (first.join(1, 1), second.join(2, 2));
    second.send(&swap(theirs, 7, 0, Some(0)));
    let swaps: Vec<_> = (0..32).map(|attempt| swap(ours, 7, 0, Some(attempt))).collect();
    let responses = first.ask_all(&swaps);
    let winner = second.read(7).unwrap();
    assert!(winner.owner == owner(theirs, 0) || winner.owner.home.member() == ours.member);
    assert_eq!(responses, vec![Response::Entry(Some(winner)); 32]);
}

pub fn entries_end_with_their_last_owner(first: &Client, second: &Client) {
    let (ours, theirs) = (first.join(1, 1), second.join(2, 2));
    first.take(ours, 7, 0);
    let moved = second.take(theirs, 8, first.take(ours, 8, 0).epoch);
    first.ask(Request::Leave(ours));
    assert_eq!((second.read(7), second.read(8)), (None, Some(moved)));
    second.take(theirs, 7, 0);
}

pub fn an_ended_ticket_stays_ended_when_its_lease_id_returns(first: &Client, second: &Client) {
    let ended = first.join(1, 1);
    let kept = second.take(second.join(2, 2), 7, 0);
    let assert_powerless = |ticket| {
        let changes = [swap(ticket, 7, kept.epoch, None), swap(ticket, 8, 0, Some(1))];
        for request in changes.into_iter().chain([Request::Renew(ticket), Request::Leave(ticket)]) {
            assert_eq!(first.ask(request.clone()), Response::Ended, "{request:?}");
        }
        assert_eq!((second.read(7), second.read(8)), (Some(kept), None));
    };
    first.ask(Request::Leave(ended));
    assert_powerless(ended);
    let again = first.join(1, 1);
    assert!(again.member > ended.member);
    assert_powerless(ended);
    assert_powerless(Ticket { lease: 2, ..again });
    assert_eq!(first.ask(Request::Renew(again)), Response::Renewed);
}

pub fn a_lease_ends_unless_it_is_renewed(first: &Client, second: &Client) {
    let asked = Duration::from_millis(3500);
    let enter = |client: &Client, node: u32| match client.ask(join(node, node.into(), asked)) {
        Response::Joined { member, period, .. } => (Ticket { member, lease: node.into() }, period),
        other => panic!("{other:?}"),
    };
    // These two are older, so without their renewals they would end first.
    let ((renewed, _), (rejoined, _)) = (enter(first, 1), enter(first, 2));
    let began = Instant::now();
    let (idle, period) = enter(second, 3);
    assert!(period >= asked);
    second.take(idle, 7, 0);
    loop {
        let ended = first.read(7).is_none();
        assert_eq!(first.ask(Request::Renew(renewed)), Response::Renewed);
        assert_eq!(enter(first, 2).0, rejoined);
        if ended {
            break;
        }
        assert!(began.elapsed() < PATIENCE, "the lease never ended");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(began.elapsed() >= period, "the lease ended early");
    assert_eq!(first.wait_for_view(|view| view.has_ended(idle.member)).members.len(), 2);
    assert_eq!(second.ask(Request::Renew(idle)), Response::Ended);
}

/// The reporter holds the back end at the flood's first answer, so no race decides the order.
pub fn a_renewal_overtakes_a_flood_of_queries(first: &Client, _: &Client) {
    const FLOOD: usize = 100_000;
    let ticket = first.join(1, 1);
    let hold = first.hold.lock();
    for id in 0..FLOOD {
        first.send(&Request::Read(ActorId::new(id as u64)));
    }
    let renewal = first.send(&Request::Renew(ticket));
    drop(hold);
    let mut answers = std::iter::from_fn(|| first.answers.recv_timeout(PATIENCE).ok());
    let mut overtaken_by = 0;
    let renewed = answers.find(|(asker, _)| {
        overtaken_by += usize::from(matches!(asker, Asker::Shard { .. }));
        *asker == renewal
    });
    assert_eq!(renewed, Some((renewal, Response::Renewed)));
    assert!(overtaken_by < FLOOD, "the renewal waited for the whole flood");
}
