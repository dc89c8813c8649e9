//! Runs over PROXY, TLS and WebSocket, alone and stacked.

use std::net::{SocketAddr, TcpListener};
use std::thread;

use tungstenite::Message;

use crate::certificates::Files;
use crate::process::{Run, Server, loadgen};
use crate::refusals::assert_refused;

const LOAD: &str = "--seconds 0.2 --connections 4";
const ALL: &str = "--proxy-protocol --tls --websocket";

#[test]
fn every_stack_carries_both_wires_through_moves() {
    for (flags, name) in [
        ("--proxy-protocol", "proxy"),
        ("--tls", "tls"),
        ("--websocket", "websocket"),
        ("--proxy-protocol --tls", "proxy+tls"),
        ("--proxy-protocol --websocket", "proxy+websocket"),
        ("--tls --websocket", "tls+websocket"),
        (ALL, "proxy+tls+websocket"),
    ] {
        for codec in ["native", "et5"] {
            let run = Run::clean(&format!(
                "{LOAD} --shards 2 --scenario migrate --codec {codec} {flags}"
            ));
            assert_eq!(run.summary["transport"], name);
            assert!(run.report.contains(&format!("over {name}")), "{}", run.report);
        }
    }
}

#[test]
fn every_scenario_runs_over_all_layers() {
    for scenario in ["forward", "retry", "mixed"] {
        Run::clean(&format!("{LOAD} --shards 2 --scenario {scenario} {ALL}"));
    }
}

#[test]
fn sessions_resume_from_the_middle_of_a_record_or_a_message() {
    for flags in
        ["--tls --shards 2", "--websocket --shards 2", &format!("{ALL} --nodes 2 --shards 1")]
    {
        let run = Run::clean(&format!("--scenario churn --seconds 0.5 --connections 6 {flags}"));
        assert!(run.count("resumes") > 0, "{}", run.report);
        assert!(run.count("resent") >= run.count("resumes"), "{}", run.report);
    }
}

#[test]
fn the_largest_payloads_cross_all_layers() {
    for wire in ["--payload 1048576", "--codec et5 --payload 65000"] {
        Run::clean(&format!("--seconds 0.2 --connections 2 --depth 2 --shards 2 {wire} {ALL}"));
    }
}

#[test]
fn a_target_is_probed_and_loaded_over_all_layers() {
    let (files, layers) = (Files::naming("127.0.0.1"), "--proxy-protocol --websocket");
    let server = Server::with(&format!("{} {layers}", files.to_serve()));
    let run = Run::clean(&format!("{LOAD} {} {layers}", files.to_trust(&server)));
    assert_eq!(run.count("shards"), 2);
}

#[test]
fn a_target_with_other_layers_is_refused() {
    let files = Files::naming("127.0.0.1");
    let (tls, websocket) =
        (Server::with(&files.to_serve()), Server::with("--shards 1 --websocket"));
    for flags in [format!("--target {} --websocket", tls.gate), files.to_trust(&websocket)] {
        assert_refused(&mut loadgen(&format!("run {LOAD} {flags}")), "does not answer");
    }
}

/// Answers a connection's first message with `reply`.
fn websocket_saying(reply: Message) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let mut socket = tungstenite::accept(listener.accept().unwrap().0).unwrap();
        socket.read().unwrap();
        socket.send(reply).unwrap();
        while socket.read().is_ok() {}
    });
    address
}

#[test]
fn a_message_must_be_binary_and_exactly_one_frame() {
    let logged_in = [8, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0];
    for (reply, cause) in [
        (Message::binary(logged_in.repeat(2)), "exactly one frame"),
        (Message::binary(logged_in[..11].to_vec()), "exactly one frame"),
        (Message::text("hello"), "not binary"),
    ] {
        let flags = format!("run --websocket --target {}", websocket_saying(reply));
        assert_refused(&mut loadgen(&flags), cause);
    }
}
