//! Connections that break and resume: a sound gate passes, and one that miscounts does not.

use crate::process::{Run, Server};
use crate::proxy::Mischief::{self, Drop, Lessen, Raise, Repeat};
use crate::proxy::Victim::{self, AfterResume, Reply, Request};
use crate::proxy::{Proxy, RESUME};

const LOAD: &str = "--scenario churn --seconds 0.5 --connections 6";

#[test]
fn sessions_resume_and_players_log_in_afresh() {
    for setting in ["--shards 2", "--nodes 2 --shards 1", "--shards 2 --rate 3000 --payload 5000"] {
        let run = Run::clean(&format!("{LOAD} {setting}"));
        assert!(run.count("resumes") > 0 && run.count("logins") > 0, "{}", run.report);
        assert!(run.count("resent") >= run.count("resumes"), "{}", run.report);
    }
}

#[track_caller]
fn faults_under(mischief: Mischief, victim: Victim) -> [u64; 4] {
    let server = Server::start(2);
    let proxy = Proxy::start(server.gate, Some((mischief, victim)));
    let run = Run::expect_exit(1, &format!("{LOAD} --target {}", proxy.address));
    assert!(proxy.has_struck());
    run.faults()
}

#[test]
fn the_proxy_alone_causes_no_fault() {
    let server = Server::start(2);
    let proxy = Proxy::start(server.gate, None);
    assert!(Run::clean(&format!("{LOAD} --target {}", proxy.address)).count("resumes") > 0);
}

#[test]
fn a_frame_that_the_gate_does_not_send_again_or_sends_twice_is_seen() {
    // The client's count is then off by one, which its next resume turns into the opposite fault.
    let [lost, repeated, ..] = faults_under(Drop, AfterResume);
    assert!(lost + repeated > 0);
    let [_, repeated, ..] = faults_under(Repeat, AfterResume);
    assert!(repeated > 0);
}

#[test]
fn a_wrong_count_in_either_direction_is_seen() {
    for (mischief, victim) in [
        (Raise, Reply(RESUME)),
        (Lessen, Reply(RESUME)),
        (Raise, Request(RESUME)),
        (Lessen, Request(RESUME)),
    ] {
        assert_ne!(faults_under(mischief, victim), [0; 4]);
    }
}
