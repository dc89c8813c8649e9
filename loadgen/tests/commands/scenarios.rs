//! Runs against a sound server: what each scenario and loop must have done.

use crate::process::{Run, Server};

const SMALL: &str = "--seconds 0.3 --connections 8";
const PATHS: [&str; 3] = ["forward", "retry", "migration"];

fn path_counts(run: &Run, group: &str) -> [u64; 3] {
    PATHS.map(|path| run.count(&format!("{group}/{path}/count")))
}

#[test]
fn forward_moves_nobody() {
    let run = Run::clean(&format!("--scenario forward --shards 2 {SMALL}"));
    assert!(run.count("one_way") > 0);
    assert!(run.count("paths/forward/count") > 0);
    assert_eq!([run.count("moves"), run.count("paths/migration/count")], [0, 0]);
    assert_eq!(path_counts(&run, "round_trips"), [run.count("sent"), 0, 0]);
}

#[test]
fn migrate_counts_the_same_moves_as_the_server() {
    let run = Run::clean(&format!("--scenario migrate --shards 3 {SMALL}"));
    assert!(run.count("moves") > 0);
    assert_eq!(run.count("paths/migration/count"), run.count("moves"));
    assert_eq!(run.count("not_found"), 0);
}

#[test]
fn retry_chases_moved_and_missing_players() {
    let run = Run::clean(&format!("--scenario retry --shards 2 {SMALL}"));
    for key in [
        "moves",
        "not_found",
        "paths/retry/count",
        "round_trips/retry/count",
        "paths/missing/count",
    ] {
        assert!(run.count(key) > 0, "{key}");
    }
    assert!(run.count("round_trips/missing/count") >= run.count("not_found"));
}

#[test]
fn the_default_is_mixed_and_its_summary_has_all_three_paths() {
    let run = Run::clean("--seconds 0.5 --shards 2");
    assert_eq!(run.count("format"), 1);
    assert_eq!(run.summary["scenario"], "mixed");
    assert_eq!(run.summary["seconds"], 0.5);
    assert_eq!(run.summary["paths_timed_by"], "server");
    assert_eq!(
        run.count("messages"),
        run.count("sent") + run.count("one_way") + run.count("cut_off")
    );
    let timed = path_counts(&run, "round_trips").iter().sum::<u64>();
    assert_eq!(timed + run.count("round_trips/missing/count"), run.count("answered"));
    for path in PATHS {
        assert!(run.report.contains(&format!("\n{path} ")), "{}", run.report);
        for group in ["paths", "round_trips"] {
            let figure = |key| run.count(&format!("{group}/{path}/{key}"));
            let times = ["p50_ns", "p99_ns", "p999_ns", "max_ns"].map(figure);
            assert!(figure("count") > 0 && figure("max_ns") > 0, "{group} {path}");
            assert!(times.is_sorted(), "{group} {path} {times:?}");
        }
    }
    if cfg!(target_os = "linux") {
        assert!(run.count("resident/early_bytes") > 0 && run.count("resident/end_bytes") > 0);
    }
}

#[test]
fn one_shard_says_that_no_move_is_possible() {
    let run = Run::clean(&format!("--shards 1 {SMALL}"));
    assert!(run.report.contains("no move is possible"), "{}", run.report);
    assert_eq!(run.count("paths/migration/count"), 0);
}

#[test]
fn a_target_takes_one_run_after_another() {
    let server = Server::start(3);
    for scenario in ["retry", "retry", "mixed"] {
        let run = Run::clean(&format!("--scenario {scenario} --target {} {SMALL}", server.gate));
        assert_eq!(run.count("shards"), 3);
        assert_eq!(run.summary["paths_timed_by"], "client");
        assert_eq!(run.summary["paths"], run.summary["round_trips"]);
        assert!(path_counts(&run, "paths").iter().all(|&count| count > 0));
        assert!(run.report.contains("what a client can see"), "{}", run.report);
    }
}

#[test]
fn with_no_pace_given_the_run_is_an_open_loop_at_half_of_the_highest_rate() {
    let run = Run::with_flags(0, &format!("--scenario forward {SMALL}"));
    assert_eq!(run.count("rate"), (run.count("highest_rate") / 2).max(1));
    assert!(
        run.report.contains("Highest rate") && run.report.contains("Open loop"),
        "{}",
        run.report
    );
    assert_eq!(run.count("round_trips/forward/count"), run.count("sent"));
}

#[test]
fn an_open_loop_sends_what_its_rate_says() {
    // So few that there is room for all of them even if none is answered in time.
    let run = Run::clean(&format!("--scenario migrate --shards 2 --rate 2000 {SMALL}"));
    assert_eq!([run.count("sent"), run.count("unsent")], [600, 0]);
}

#[test]
fn an_open_loop_that_falls_behind_counts_the_wait_and_the_rest() {
    let run = Run::clean(&format!("--scenario forward --rate 100000000 --depth 1 {SMALL}"));
    assert_eq!(run.count("sent") + run.count("unsent"), 30_000_000);
    assert!(run.report.contains("never sent"), "{}", run.report);
    // The last requests go out as the run ends, but were due in its first half.
    assert!(run.count("round_trips/forward/max_ns") > 150_000_000);
}

#[test]
fn the_smallest_and_largest_payloads_come_back_whole() {
    for payload in [0, 1 << 20] {
        Run::clean(&format!("--scenario retry --shards 2 --payload {payload} {SMALL}"));
    }
}
