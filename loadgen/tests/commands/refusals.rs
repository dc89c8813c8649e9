//! What cannot run says why in one line, and exits 2.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use crate::process::{Server, loadgen};

/// Nothing can listen on port 0.
const UNREACHABLE: &str = "127.0.0.1:0";

#[track_caller]
pub fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{command:?}: {error}");
    assert_eq!(error.lines().count(), 1, "{command:?}: {error}");
    assert!(error.contains(cause), "{command:?}: {error}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "", "{command:?}");
}

#[test]
fn bad_flags_are_named() {
    for (arguments, cause) in [
        ("", "subcommand"),
        ("walk", "'walk'"),
        ("run --speed 3", "--speed"),
        ("run --seconds", "--seconds"),
        ("run --scenario chaos", "forward, migrate, retry, mixed, churn"),
        ("run --seconds 0", "from 0.01 to 86400"),
        ("run --seconds NaN", "from 0.01 to 86400"),
        ("run --seconds -1", "from 0.01 to 86400"),
        ("run --rate 0", "--rate"),
        ("run --connections 10001", "from 1 to 10000"),
        ("run --depth 0", "--depth"),
        ("run --payload 1048577", "from 0 to 1048576"),
        ("run --shards 0", "--shards"),
        ("run --target 127.0.0.1", "--target"),
        ("run --connections 10000 --depth 4096", "--connections times --depth"),
        ("run --connections 1000 --payload 1048576", "--connections times --payload"),
        ("run --nodes 17", "from 1 to 16"),
        ("run --etcd http://127.0.0.1:0", "--nodes"),
        ("run --nodes 2 --etcd http://127.0.0.1:0 --target 127.0.0.1:0", "--target"),
        ("run --codec et6", "native, et5"),
        ("run --codec et5 --scenario churn", "cannot resume"),
        ("run --codec et5 --scenario retry", "cannot quit"),
        ("run --codec et5 --nodes 2", "only between shards"),
        ("run --codec et5 --payload 65001", "at most 65000"),
        ("run --scenario churn --payload 1048576", "--depth times"),
        ("run --codec et5 --store absent/world.db", "--store needs --codec native"),
        ("run --kills 3", "needs --scenario crash"),
        ("run --scenario crash", "needs --store"),
        ("run --scenario crash --store absent/world.db --target 127.0.0.1:0", "no --target"),
        ("run --scenario crash --store absent/world.db --rate 5", "no --rate"),
        ("run --scenario crash --store absent/world.db --seconds 5", "in place of --seconds"),
        ("run --scenario crash --store absent/world.db --tls", "plain TCP"),
        ("run --scenario crash --store absent/world.db --depth 65", "at most 64"),
        ("run --scenario crash --store absent/world.db", "absent/world.db"),
        ("serve --codec et5 --store absent/world.db", "--store needs --codec native"),
        ("compare one", "<B>"),
        ("serve --gate-address 127.0.0.1:1", "needs --codec et5"),
        ("serve --codec et5 --gate-address 127.0.0.1:0", "a client can dial"),
        ("serve --codec et5 --gate-address ws://127.0.0.1:1", "needs --websocket"),
        ("serve --codec et5 --gate-address nowhere", "--gate-address"),
        ("serve --tls-cert cert.pem", "--tls-key"),
        ("serve --tls-cert absent.pem --tls-key absent.pem", "absent.pem"),
        ("run --tls --target 127.0.0.1:0", "needs --tls-ca"),
        ("run --tls-ca ca.pem", "--target"),
        ("run --tls-ca absent.pem --target 127.0.0.1:0", "absent.pem"),
        ("run --tls-ca /dev/null --target 127.0.0.1:0", "no PEM certificate"),
        ("serve --shards 257", "from 1 to 256"),
        ("serve --listen 80", "--listen"),
    ] {
        assert_refused(&mut loadgen(arguments), cause);
    }
}

#[test]
fn help_is_no_error() {
    let output = loadgen("run --help").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("--scenario"));
}

#[test]
fn more_connections_than_open_files() {
    let script = r#"ulimit -n 100 && exec "$0" run --connections 60 --seconds 0.1"#;
    let mut shell = Command::new("sh");
    assert_refused(shell.args(["-c", script, env!("CARGO_BIN_EXE_loadgen")]), "ulimit -n");
}

#[test]
fn a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    assert_refused(&mut loadgen(&format!("serve --listen {address}")), "in use");
}

#[test]
fn an_unreachable_target_leaves_the_output_directory_as_it_was() {
    let out = tempfile::tempdir().unwrap();
    let summary = out.path().join("summary.json");
    let mut command = loadgen(&format!("run --target {UNREACHABLE} --out"));
    command.arg(out.path());

    assert_refused(&mut command, "cannot connect");
    assert_eq!(fs::read_dir(&out).unwrap().count(), 0);

    fs::write(&summary, "earlier").unwrap();
    assert_refused(&mut command, "cannot connect");
    assert_eq!(fs::read_to_string(&summary).unwrap(), "earlier");
}

#[test]
fn an_unwritable_output_directory_is_found_before_the_target_is_tried() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = loadgen(&format!("run --target {UNREACHABLE} --out"));
    assert_refused(command.arg(file.path()), "cannot write");
}

#[test]
fn a_target_with_fewer_shards_than_claimed() {
    let server = Server::start(2);
    assert_refused(&mut loadgen(&format!("run --shards 3 --target {}", server.gate)), "only 2");
}

#[test]
fn a_target_with_fewer_nodes_than_claimed() {
    let server = Server::start(2);
    assert_refused(
        &mut loadgen(&format!("run --nodes 2 --target {}", server.gate)),
        "--nodes is 2",
    );
}

#[test]
fn a_node_that_cannot_start_says_why() {
    let mut command = loadgen(&format!("run --nodes 2 --etcd http://{UNREACHABLE}"));
    assert_refused(&mut command, "node 1 did not start: ");
}

#[test]
fn a_target_that_speaks_another_protocol() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = client.read_to_end(&mut Vec::new());
        }
    });
    for scenario in ["forward", "mixed"] {
        let arguments = format!("run --scenario {scenario} --connections 1 --target {address}");
        assert_refused(&mut loadgen(&arguments), "impossible length");
    }
}
