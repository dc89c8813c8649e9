//! Runs with `--store`, on SQLite.

use std::fs;

use crate::process::{Run, Server, loadgen};
use crate::refusals::assert_refused;

const SMALL: &str = "--seconds 0.3 --connections 4";

#[test]
fn stored_players_move_quit_and_return_and_their_commits_are_timed() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("--store {}/world.db", folder.path().display());
    for flags in ["--scenario retry --shards 2", "--scenario churn --nodes 2"] {
        let run = Run::clean(&format!("{flags} {store} {SMALL}"));
        assert_eq!((run.count("not_found"), &run.summary["store"]), (0, &"sqlite".into()));
        assert!(run.count("paths/commit/count") > 0 && run.report.contains("\ncommit "));
        for (file, words) in [("latency.svg", "commit ("), ("latency.hlog", "Tag=commit,")] {
            assert!(fs::read_to_string(run.out.join(file)).unwrap().contains(words), "{file}");
        }
        let fixture = "tests/commands/fixtures/summary-format-1.json";
        let table = loadgen("compare").arg(fixture).arg(&run.out).output().unwrap().stdout;
        assert!(String::from_utf8(table).unwrap().contains("\ncommit path "));
    }
    let server = Server::with(&format!("--shards 2 {store}"));
    Run::clean(&format!("--scenario retry --target {} {store} {SMALL}", server.gate));
}

#[test]
fn what_cannot_be_a_store_is_refused_and_no_password_is_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "some notes, which are no store").unwrap();
    let path = file.path().to_str().unwrap();
    assert_refused(loadgen("serve --store").arg(path), path);

    let postgres = if cfg!(feature = "postgres") { "127.0.0.1" } else { "feature `postgres`" };
    for (store, cause) in [
        ("postgres://game:hunter2@127.0.0.1:0/game?connect_timeout=1", postgres),
        ("postgre://game:hunter2@127.0.0.1:0/game", "starts with postgres://"),
        ("host=127.0.0.1 password=hunter2", "starts with postgres://"),
        ("", "--store"),
    ] {
        for command in ["serve", "run", "run --scenario crash"] {
            let mut command = loadgen(command);
            assert_refused(command.args(["--store", store]), cause);
            assert!(
                !String::from_utf8(command.output().unwrap().stderr).unwrap().contains("hunter2")
            );
        }
    }
}

#[test]
fn no_answered_step_is_lost_to_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("world.db");
    let flags = "--scenario crash --kills 8 --connections 4 --shards 2";
    let run = Run::clean(&format!("{flags} --store {}", store.display()));
    assert_eq!(run.count("kills"), 8);
    assert!(run.count("cut_off") > 0, "no kill found a request in flight");
}

/// Copies a player's state at its first load after a kill, and puts that copy back at each later one.
const RESTORE_AT_EACH_LOAD: &str = "
    CREATE TABLE backup (id, state);
    CREATE TRIGGER restore AFTER UPDATE OF owner ON waypost_actors WHEN new.wake_at IS NULL BEGIN
        INSERT INTO backup SELECT new.id, new.state WHERE new.id NOT IN (SELECT id FROM backup);
        UPDATE waypost_actors SET state = (SELECT state FROM backup WHERE id = new.id)
            WHERE id = new.id;
    END";

#[test]
fn a_backup_that_is_restored_between_kills_is_a_fault() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("world.db");
    drop(waypost::durable::Sqlite::open(&store).unwrap());
    rusqlite::Connection::open(&store).unwrap().execute_batch(RESTORE_AT_EACH_LOAD).unwrap();
    let flags = format!("--scenario crash --kills 50 --connections 1 --store {}", store.display());
    let run = Run::expect_exit(1, &flags);
    assert_eq!(run.faults(), [1, 0, 0, 0], "{}", run.report);
    assert!(run.report.contains("but a reply has shown"), "{}", run.report);
}
