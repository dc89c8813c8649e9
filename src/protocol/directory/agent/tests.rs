use super::*;
use crate::protocol::DirectoryState;

/// The lease is valid until 700, and callers wait until 2,300.
const PERIOD: Duration = Duration::from_nanos(800);

fn info() -> NodeInfo {
    NodeInfo { node: 1, link: ([127, 0, 0, 1], 1).into(), shards: 1, hosts_actors: true }
}

fn member(durable: bool) -> Agent {
    let info = info();
    let members = [(1, info.clone()), (2, NodeInfo { node: 2, ..info })].into();
    let (mut agent, view) =
        (Agent::new(info, PERIOD, durable, 0), View { revision: 1, granted: 2, members });
    agent.on_response(0, 0, Response::Joined { member: 1, period: PERIOD, view });
    agent
}

/// Whether a shutdown may run hooks at `now`, just after a dial was refused.
fn may_save(agent: &mut Agent, now: Time) -> bool {
    agent.begin_shutdown();
    agent.on_unreachable(now, true);
    agent.poll(now);
    agent.lease_state().valid_until > now
}

#[test]
fn a_join_that_is_answered_late_is_renewed_and_not_given_up() {
    let (mut agent, late) = (Agent::new(info(), PERIOD, false, 0), 10_000);
    let join = agent.poll(0).unwrap();
    agent.on_response(late, 0, DirectoryState::new(0, 0, 0).handle(late, join));
    assert!(agent.lease_state().valid_until < late, "the answer is too old to act on");
    assert!(matches!(agent.poll(late), Some(Request::Renew(_))));
    assert!(!agent.lease_state().cut_off);
}

#[test]
fn silence_of_any_length_pauses_a_member_and_a_renewal_ends_that() {
    let (mut agent, late) = (member(false), 1_000_000);
    agent.poll(2_299);
    assert!(!agent.lease_state().cut_off);
    agent.poll(late);
    assert!(agent.lease_state().cut_off && agent.lease_state().generation == 1);
    agent.on_response(late, late, Response::Renewed);
    assert!(!agent.lease_state().cut_off && agent.lease_state().valid_until > late);
}

#[test]
fn a_goodbye_lets_only_a_shutdown_act_and_only_while_no_directory_answers() {
    let mut agent = member(false);
    agent.on_goodbye(100);
    agent.on_unreachable(50_000, false);
    agent.poll(50_000);
    assert!(agent.lease_state().directory_gone && agent.lease_state().valid_until == 700);
    assert!(may_save(&mut agent, 60_000));
    assert_eq!(agent.lease_state().view.members.len(), 1, "the peer has paused");
    agent.poll(70_000);
    assert_eq!(agent.lease_state().valid_until, 60_700);
}

#[test]
fn a_refusing_port_counts_only_if_it_has_refused_since_the_lease_still_ran() {
    let saves = |history: fn(&mut Agent)| {
        let mut agent = member(false);
        history(&mut agent);
        may_save(&mut agent, 60_000)
    };
    assert!(saves(|agent| agent.on_unreachable(699, true)));
    assert!(!saves(|agent| agent.on_unreachable(700, true)), "the lease had run out");
    assert!(!saves(|agent| agent.on_unreachable(100, false)), "it was only silent");
    assert!(!saves(|agent| [true, false].into_iter().for_each(|r| agent.on_unreachable(100, r))));
    assert!(!saves(|agent| {
        agent.on_unreachable(100, true);
        agent.on_connected();
    }));
}

#[test]
fn a_shutdown_gives_a_directory_that_keeps_its_entries_time_to_restart() {
    let mut agent = member(true);
    agent.on_unreachable(100, true);
    assert!(!may_save(&mut agent, 2_299) && !agent.lease_state().directory_gone);
    assert!(may_save(&mut agent, 2_300));
}
