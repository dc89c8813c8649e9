//! Narrow plans, each of which leaves only the ingredients of one bug.

use super::operator::Fault;
use super::plan::{Ending, Plan, Refusal};
use super::run::{run, run_with};
use super::workload::Action;
use crate::run::Totals;
use std::ops::Range;
use std::time::Duration;

const RUNS: u64 = if cfg!(debug_assertions) { 6 } else { 100 };

fn check(actions: &[Action], faults: &[Fault], adjust: fn(&mut Plan)) {
    check_seeds(0..RUNS, actions, faults, adjust);
}

fn check_seeds(seeds: Range<u64>, actions: &[Action], faults: &[Fault], adjust: fn(&mut Plan)) {
    for seed in seeds {
        let narrow = |plan: &mut Plan| {
            (plan.actions, plan.faults, plan.fault_odds) = (actions.into(), faults.into(), 8);
            (plan.hosts, plan.fuel, plan.pace) = (vec![true; 3], 40, Duration::from_micros(500));
            plan.conditions.delay = plan.lease / 20;
            (plan.refuser, plan.ending) = (None, Ending::Heal);
            (plan.panics, plan.idle_stops, plan.is_contested) = (false, false, false);
            adjust(plan);
        };
        let violation = run_with(seed, false, &mut Totals::new(), narrow).violation;
        assert_eq!(violation, None, "seed {seed}");
    }
}

#[test]
fn a_drain_moves_actors_that_are_between_shards_or_whose_moves_time_out() {
    check(&[Action::Move, Action::MoveSelf], &[Fault::Drain, Fault::PartitionNodes], |plan| {
        plan.config.move_timeout = Duration::from_millis(2);
    });
}

#[test]
fn a_leaving_node_loses_no_message_and_may_answer_a_lookup_late() {
    check(&[Action::Send, Action::Send, Action::Stop], &[Fault::Drain], |plan| plan.ids = 6);
}

#[test]
fn a_group_forgets_an_actor_whose_new_node_dies() {
    check(&[Action::Join, Action::Move], &[Fault::Kill, Fault::PauseInTurn], |plan| {
        plan.activated = plan.ids;
    });
}

#[test]
fn a_watcher_whose_flush_ends_with_its_targets_node_hears_of_that() {
    check(&[Action::Watch, Action::MoveSelf, Action::Send], &[Fault::Kill], |plan| {
        plan.config.move_timeout = 2 * plan.lease;
    });
}

#[test]
fn an_earlier_login_at_another_gate_never_replaces_a_later_one() {
    let actions = [Action::Client, Action::Client, Action::Client, Action::Move];
    check_seeds(0..4 * RUNS, &actions, &[Fault::PartitionNodes], |plan| {
        (plan.ids, plan.activated, plan.fuel) = (1, 1, 12);
    });
}

#[test]
fn a_session_is_replaced_also_behind_a_connection_that_died_in_silence() {
    check(&[Action::Client], &[Fault::SilentCut], |plan| {
        (plan.ids, plan.activated, plan.lease) = (1, 0, Duration::from_millis(400));
    });
}

#[test]
fn a_drain_takes_states_that_need_many_times_move_timeout_over_a_slow_link() {
    check(&[Action::Send, Action::Call], &[Fault::Drain], |plan| {
        (plan.large_states, plan.config.move_timeout) = (true, Duration::from_millis(10));
        (plan.conditions.link_rate, plan.conditions.socket_bytes) = (2_000, 1 << 20);
    });
}

#[test]
fn a_drain_goes_round_a_peer_that_is_full_or_too_old() {
    let actions = [Action::Call, Action::Spawn];
    check(&actions, &[Fault::Drain], |plan| {
        (plan.refuser, plan.ids) = (Some((2, Refusal::Full)), 6)
    });
    check(&actions, &[Fault::Drain], |plan| {
        (plan.refuser, plan.ids) = (Some((2, Refusal::Old)), 6)
    });
}

#[test]
fn a_drain_and_an_idle_stop_wait_for_owed_replies() {
    check(&[Action::CallLater], &[Fault::Drain], |plan| {
        (plan.idle_stops, plan.activated) = (true, plan.ids);
    });
}

#[test]
fn messages_that_cannot_cross_keep_no_actor_from_leaving() {
    check(&[Action::SendUnportable], &[Fault::Drain], |_| ());
}

#[test]
fn moves_that_are_under_way_when_the_directory_says_goodbye_are_settled_without_it() {
    check_seeds(0..4 * RUNS, &[Action::Move, Action::MoveSelf], &[], |plan| {
        plan.ending = Ending::DirectoryStops { goodbye: true };
        (plan.conditions.directory_odds, plan.conditions.delay_odds) = (0, 0);
    });
}

#[test]
fn a_restart_is_waited_for_when_its_backoff_has_doubled_to_many_seconds() {
    assert_eq!(run(7_479_055, false, &mut Totals::new()).violation, None);
}
