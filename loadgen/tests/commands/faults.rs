//! One mistreated frame in a whole run must fail it, under the right name.

use crate::process::{Run, Server};
use crate::proxy::Mischief::{self, Cut, Drop, FlipLastBit, Repeat, Swap};
use crate::proxy::Victim::{self, OneWay, Reply, Request};
use crate::proxy::{ECHO, Proxy, QUIT, STEP};

/// The first requests of each connection hold every kind of victim, however slow the machine is.
const LOAD: &str = "--scenario migrate --seconds 0.2 --connections 3";

/// Returns the counts of lost, repeated, reordered and otherwise wrong.
#[track_caller]
fn faults_under(load: &str, mischief: Mischief, victim: Victim) -> [u64; 4] {
    let server = Server::start(2);
    let proxy = Proxy::start(server.gate, Some((mischief, victim)));
    let run = Run::expect_exit(1, &format!("{load} --target {}", proxy.address));
    assert!(proxy.has_struck());
    assert!(run.report.contains("FAILED"), "{}", run.report);
    run.faults()
}

#[test]
fn the_proxy_alone_causes_no_fault() {
    let server = Server::start(2);
    let proxy = Proxy::start(server.gate, None);
    Run::clean(&format!("{LOAD} --target {}", proxy.address));
}

#[test]
fn one_dropped_frame_is_lost() {
    for victim in [Request(ECHO), OneWay(STEP), Reply(ECHO), Reply(STEP)] {
        assert_eq!(faults_under(LOAD, Drop, victim), [1, 0, 0, 0]);
    }
}

#[test]
fn one_repeated_frame_is_repeated() {
    for victim in [Request(ECHO), OneWay(STEP), Reply(ECHO), Reply(STEP)] {
        assert_eq!(faults_under(LOAD, Repeat, victim), [0, 1, 0, 0]);
    }
}

#[test]
fn one_swapped_pair_is_reordered() {
    for victim in [Request(ECHO), OneWay(STEP), Reply(ECHO)] {
        assert_eq!(faults_under(LOAD, Swap, victim), [0, 0, 1, 0]);
    }
}

#[test]
fn a_mistreated_step_call_shows_in_both_the_replies_and_the_tally() {
    assert_eq!(faults_under(LOAD, Drop, Request(STEP)), [2, 0, 0, 0]);
    assert_eq!(faults_under(LOAD, Repeat, Request(STEP)), [0, 2, 0, 0]);
}

#[test]
fn the_last_stats_catches_a_step_that_no_later_step_would() {
    // Four requests in all, and the one-way Steps ride with the fourth.
    let load = "--scenario forward --seconds 0.2 --rate 20 --connections 1";
    assert_eq!(faults_under(load, Drop, OneWay(STEP)), [1, 0, 0, 0]);
}

#[test]
fn a_repeat_of_a_sessions_very_last_reply_is_seen() {
    assert_eq!(
        faults_under("--scenario forward --seconds 0.05 --connections 2", Repeat, Reply(QUIT)),
        [0, 1, 0, 0]
    );
}

#[test]
fn a_loss_that_blocks_the_only_slot_does_not_hang_the_run() {
    let load = "--scenario forward --seconds 0.2 --connections 1 --depth 1";
    assert_eq!(faults_under(load, Drop, Reply(STEP)), [1, 0, 0, 0]);
}

#[test]
fn a_reply_that_nothing_follows_is_given_up_after_a_silence() {
    let load = "--scenario forward --seconds 0.05 --connections 2";
    assert_eq!(faults_under(load, Drop, Reply(QUIT)), [1, 0, 0, 1]);
}

#[test]
fn a_changed_payload_is_wrong() {
    assert_eq!(faults_under(LOAD, FlipLastBit, Reply(ECHO)), [0, 0, 0, 1]);
}

#[test]
fn a_broken_connection_loses_its_calls() {
    let [lost, repeated, reordered, wrong] = faults_under(LOAD, Cut, Reply(ECHO));
    assert!(lost > 0);
    assert_eq!([repeated, reordered, wrong], [0, 0, 1]);
}
