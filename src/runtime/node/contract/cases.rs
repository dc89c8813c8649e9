//! What `Request` and `Backend` promise, seen from two nodes.

use super::client::{Client, LONG_LEASE, PATIENCE, actor, entry, info, join, owner, swap};

use crate::protocol::{Asker, NodeInfo, Request, Resource, Response, Ticket};
use std::time::{Duration, Instant};

pub fn a_repeated_join_gives_the_same_member(first: &Client, second: &Client) {
    for response in first.ask_all(&vec![join(5, i64::MAX as u64, LONG_LEASE); 4]) {
        let Response::Joined { member, period, view } = response else { panic!("{response:?}") };
        assert_eq!((member, period, view.granted), (1, LONG_LEASE, 1));
        assert_eq!(view.members, [(1, NodeInfo { incarnation: view.newest, ..info(5) })].into());
    }
    assert_eq!(second.join(6, 1).member, 2);
    assert_eq!(first.join(5, i64::MAX as u64).member, 1);
}

pub fn a_node_number_is_taken_until_its_member_leaves(first: &Client, second: &Client) {
    let ticket = first.join(5, 1);
    let before = second.wait_for_view(|view| view.members.contains_key(&ticket.member));
    assert_eq!(
        second.ask(join(5, 2, LONG_LEASE)),
        Response::Taken(before.members[&ticket.member].clone())
    );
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

pub fn an_entry_outlives_its_owner_who_comes_back_under_the_same_number(
    first: &Client,
    second: &Client,
) {
    let (ours, theirs) = (first.join(1, 1), second.join(2, 2));
    let [kept, lost] = [7, 8].map(|id| first.take(ours, id, 0));
    first.ask(Request::Leave(ours));
    assert!(second.wait_for_view(|view| view.has_ended(ours.member)).revision >= lost.epoch);
    assert_eq!(second.read(7), Some(kept));
    let taken = second.take(theirs, 8, lost.epoch);

    let rejoin = Request::Join { info: info(1), lease: 3, period: LONG_LEASE, earlier: Some(ours) };
    let Response::Joined { member, view, .. } = first.ask(rejoin) else { panic!("refused") };
    let (again, incarnation) = (Ticket::new(member, 3, &view), view.incarnation(member).unwrap());
    assert!(member == ours.member && incarnation > taken.epoch);
    assert!(first.take(again, 7, kept.epoch).epoch >= incarnation);
    assert_eq!(entry(first.ask(swap(again, 8, lost.epoch, Some(1)))), Some(taken));
}

pub fn locks_and_actors_have_keys_of_their_own(first: &Client, _: &Client) {
    let ticket = first.join(1, 1);
    let (resource, owner) = (Resource::Lock(7), Some(owner(ticket, 1)));
    assert_eq!(
        entry(first.ask(Request::Swap { ticket, resource, expect: 0, owner }))
            .map(|entry| entry.owner),
        owner
    );
    assert_eq!(first.read(7), None);
}

pub fn epochs_start_at_the_wall_clock(first: &Client, _: &Client) {
    let a_moment_ago = crate::runtime::node::wall_clock() - PATIENCE.as_nanos() as u64;
    let epoch = first.take(first.join(1, 1), 7, 0).epoch;
    assert!((a_moment_ago..crate::runtime::node::wall_clock()).contains(&epoch));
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
    let rejoin =
        Request::Join { info: info(1), lease: 1, period: LONG_LEASE, earlier: Some(ended) };
    let Response::Joined { member, view, .. } = first.ask(rejoin) else { panic!("refused") };
    let again = Ticket::new(member, 1, &view);
    assert_powerless(ended);
    assert_powerless(Ticket { lease: 2, ..again });
    assert_eq!(first.ask(Request::Renew(again)), Response::Renewed);
}

pub fn a_lease_ends_unless_it_is_renewed(first: &Client, second: &Client) {
    let asked = Duration::from_millis(3500);
    let enter = |client: &Client, node: u32| match client.ask(join(node, node.into(), asked)) {
        Response::Joined { member, period, view } => {
            (Ticket::new(member, node.into(), &view), period)
        }
        other => panic!("{other:?}"),
    };
    // These two are older, so without their renewals they would end first.
    let ((renewed, _), (rejoined, _)) = (enter(first, 1), enter(first, 2));
    let began = Instant::now();
    let (idle, period) = enter(second, 3);
    assert!(period >= asked);
    loop {
        let ended = second.ask(Request::Read(idle, actor(7))) == Response::Ended;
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
        first.send(&Request::Read(ticket, actor(id as u64)));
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

pub fn a_stale_swap_among_many_loses_alone(first: &Client, second: &Client) {
    let ours = first.join(1, 1);
    let mut entries: Vec<_> = (0..20).map(|id| first.take(ours, id, 0)).collect();
    let theirs = second.join(2, 2);
    for stale in [3, 4] {
        let taken = second.take(theirs, stale, entries[stale as usize].epoch);
        let swaps = (0..).zip(&entries).map(|(id, old)| swap(ours, id, old.epoch, Some(stale)));
        entries = first.ask_all(&Vec::from_iter(swaps)).into_iter().filter_map(entry).collect();
        for (id, &new) in (0..).zip(&entries) {
            assert_eq!(new.owner, if id == stale { taken.owner } else { owner(ours, stale) });
            assert_eq!(second.read(id), Some(new));
        }
    }
}
