use super::*;
use crate::fixture::node_info as info;
use crate::protocol::DirectoryState;

/// The lease is valid until 700, and callers wait until 2,300.
const PERIOD: Duration = Duration::from_nanos(800);

fn member(durable: bool) -> Agent {
    let info = info();
    let members = [(1, info.clone()), (2, NodeInfo { node: 2, ..info.clone() })].into();
    let (mut agent, view) = (
        Agent::new(info, PERIOD, durable, 0),
        View { revision: 1, granted: 2, members, ..View::default() },
    );
    agent.on_response(0, 0, Response::Joined { member: 1, period: PERIOD, view });
    agent
}

fn stay_awake(agent: &mut Agent, until: Time) {
    (agent.awake_at..=until).step_by(100).for_each(|now| agent.wake(now));
}

/// Whether a shutdown may run hooks at `now`, just after a dial was refused.
fn may_save(agent: &mut Agent, now: Time) -> bool {
    stay_awake(agent, now);
    agent.begin_shutdown();
    agent.on_unreachable(now, true);
    agent.poll(now);
    agent.lease_state().valid_until > now
}

#[test]
fn a_join_that_is_answered_late_is_renewed_and_not_given_up() {
    let (mut agent, late) = (Agent::new(info(), PERIOD, false, 0), 10_000);
    let join = agent.poll(0).unwrap();
    agent.on_response(late, 0, DirectoryState::new(0, Duration::ZERO, 1, 0).handle(late, join));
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
    stay_awake(&mut agent, 50_000);
    agent.on_unreachable(50_000, false);
    agent.poll(50_000);
    assert!(
        agent.lease_state().directory == DirectoryStatus::SaidGoodbye
            && agent.lease_state().valid_until == 700
    );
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
    assert!(!may_save(&mut agent, 2_299) && !agent.is_gone());
    assert!(may_save(&mut agent, 2_300));
}

#[test]
fn a_member_returns_to_a_restarted_directory_only_if_it_saw_the_last_stop_while_its_lease_ran() {
    let returns = |history: fn(&mut Agent)| {
        let mut agent = member(false);
        history(&mut agent);
        stay_awake(&mut agent, 60_000);
        agent.on_response(60_000, 59_000, Response::Restarted(5));
        matches!(agent.poll(60_001), Some(Request::Return { .. }))
    };
    assert!(returns(|agent| {
        stay_awake(agent, 50_000);
        agent.on_goodbye(50_000);
    }));
    assert!(!returns(|agent| agent.on_goodbye(50_000)), "it slept before it read that");
    assert!(returns(|agent| agent.on_unreachable(699, true)));
    assert!(!returns(|agent| agent.on_unreachable(700, true)), "the lease had run out");
    assert!(!returns(|agent| agent.on_unreachable(100, false)), "it was only silent");
    assert!(!returns(|agent| {
        agent.on_unreachable(100, true);
        agent.on_response(300, 200, Response::Renewed);
    }));
}

#[test]
fn a_goodbye_counts_no_more_after_a_sleep_in_which_another_host_may_have_come_and_gone() {
    let mut agent = member(false);
    agent.on_goodbye(100);
    agent.poll(901);
    assert!(!may_save(&mut agent, 1_000));
}

#[test]
fn a_member_does_not_return_past_a_run_that_it_heard_of_and_never_reached() {
    let returns_after = |runs: &[u64]| {
        let mut agent = member(false);
        agent.on_unreachable(100, true);
        for (now, &base) in (1..).map(|nth| nth * 10_000).zip(runs) {
            stay_awake(&mut agent, now);
            agent.on_response(now, now, Response::Restarted(base));
        }
        agent.lease_state().ticket.is_some()
    };
    assert!(returns_after(&[7]) && returns_after(&[7, 7]));
    assert!(!returns_after(&[7, 9]));
}
