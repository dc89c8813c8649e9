//! The scenario `crash` on a real PostgreSQL.

use crate::support::{PASSWORD, PostgresServer, wait_until};
use std::process::Command;
use std::thread;

#[test]
fn no_answered_step_is_lost_to_kills_of_nodes_and_of_postgres() {
    let mut postgres = PostgresServer::start();
    let flags = "run --scenario crash --nodes 3 --kills 3 --connections 6 --lease-ms 1000";
    let mut command = Command::new(env!("CARGO_BIN_EXE_loadgen"));
    command.args(flags.split(' ')).args(["--store", &postgres.url()]);
    let run = thread::spawn(move || command.output().unwrap());

    // Before the first write a server that cannot start ends the run.
    wait_until("a player has been stored", || {
        let has_table =
            postgres.sql("postgres", "SELECT to_regclass('waypost_actors') IS NOT NULL");
        let count = || postgres.sql("postgres", "SELECT count(*) FROM waypost_actors");
        run.is_finished() || (has_table == "t" && count() != "0")
    });
    postgres.restart();

    let output = run.join().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && text.contains("3 servers were killed"), "{text}");
    assert!(!text.contains(PASSWORD), "{text}");
}
