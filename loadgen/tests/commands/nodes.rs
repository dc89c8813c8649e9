//! Runs against several server processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::process::{Run, loadgen};

const SMALL: &str = "--seconds 0.4 --connections 6";

#[test]
fn the_moves_of_all_nodes_are_added_up() {
    // With one shard each, every move is between nodes.
    let run = Run::clean(&format!("--scenario migrate --nodes 3 --shards 1 {SMALL}"));
    assert!(run.report.contains("3 nodes of 1 shard\n"), "{}", run.report);
    assert_eq!((run.count("nodes"), &run.summary["paths_timed_by"]), (3, &"server".into()));
    assert!(run.count("moves") > 0);
    assert_eq!(run.count("paths/migration/count"), run.count("moves"));
    assert!(run.summary["resident"].is_null());
}

#[test]
fn requests_chase_moved_and_missing_players_across_nodes_and_shards() {
    let run = Run::clean(&format!("--scenario retry --nodes 2 --shards 2 {SMALL}"));
    for key in ["not_found", "paths/forward/count", "paths/retry/count", "paths/migration/max_ns"] {
        assert!(run.count(key) > 0, "{key}");
    }
}

/// A node that ends when it is dropped, since that closes its standard input.
fn supervised(flags: &str, secret: &std::path::Path) -> (Child, Value) {
    let mut command = loadgen(&format!("serve --supervised --link 127.0.0.1:0 {flags}"));
    command.arg("--secret-file").arg(secret).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut child, mut line) = (command.spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, serde_json::from_str(&line).expect("a ready line"))
}

#[test]
fn players_move_between_the_nodes_of_a_target() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "the tests' own secret").unwrap();
    let (host, ready) = supervised("--shards 2", secret.path());
    let join = format!("--node 2 --shards 1 --join {}", ready["link"].as_str().unwrap());
    let (guest, ready) = supervised(&join, secret.path());

    let target = ready["gate"].as_str().unwrap();
    let run = Run::clean(&format!("--scenario migrate --nodes 2 --target {target} {SMALL}"));
    assert_eq!([run.count("nodes"), run.count("shards")], [2, 1]);
    assert!(run.count("moves") > 0);
    for node in [guest, host] {
        let output = node.wait_with_output().unwrap();
        assert!(output.status.success());
        let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(figures["migration"].is_array(), "{figures}");
    }
}

#[cfg(target_os = "linux")]
mod processes {
    use std::fs;
    use std::time::{Duration, Instant};

    use rustix::process::{Pid, Signal, kill_process};

    use super::*;

    #[track_caller]
    fn until(mut condition: impl FnMut() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !condition() {
            assert!(Instant::now() < deadline, "the condition never came true");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The state and the parent of a process.
    fn status(pid: i32) -> Option<(String, u32)> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        Some((fields.next()?.into(), fields.next()?.parse().ok()?))
    }

    fn has_ended(pid: i32) -> bool {
        status(pid).is_none_or(|(state, _)| state == "Z")
    }

    /// A run whose two nodes have started and whose secret is gone, with the nodes' process ids.
    fn start_run(seconds: u32) -> (Child, Vec<i32>) {
        let temporary = tempfile::tempdir().unwrap();
        let flags =
            format!("run --nodes 2 --shards 1 --connections 2 --rate 100 --seconds {seconds}");
        let mut command = loadgen(&flags);
        command.env("TMPDIR", temporary.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let run = command.spawn().unwrap();
        let children = || {
            let entries = fs::read_dir("/proc").unwrap().flatten();
            let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            pids.filter(|&pid| status(pid).is_some_and(|(_, parent)| parent == run.id())).collect()
        };
        let mut nodes = Vec::new();
        until(|| {
            nodes = children();
            nodes.len() == 2 && fs::read_dir(&temporary).unwrap().count() == 0
        });
        (run, nodes)
    }

    #[test]
    fn a_run_that_is_killed_leaves_no_node_and_no_secret() {
        let (mut run, nodes) = start_run(60);
        run.kill().unwrap();
        run.wait().unwrap();
        until(|| nodes.iter().all(|&node| has_ended(node)));
    }

    #[test]
    fn a_node_that_dies_fails_the_run_and_the_other_is_stopped() {
        let (run, nodes) = start_run(3);
        kill_process(Pid::from_raw(nodes[1]).unwrap(), Signal::KILL).unwrap();
        let output = run.wait_with_output().unwrap();
        // 2 if it died before every player had logged in.
        assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
        assert!(nodes.into_iter().all(has_ended));
    }
}

#[test]
fn spread_players_are_checked_too_and_none_is_ever_missing() {
    let run = Run::clean(&format!("--scenario retry --spread --nodes 2 --shards 2 {SMALL}"));
    assert!(run.count("moves") > 0 && run.count("round_trips/missing/count") > 0);
    assert_eq!(run.count("not_found"), 0);
}
