//! `loadgen serve --admin` serves metrics and health.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::process::{Run, Server, loadgen};

const PATIENCE: Duration = Duration::from_secs(45);

fn server() -> (Server, SocketAddr) {
    let server = Server::with("--shards 2 --admin 127.0.0.1:0");
    let admin = server.admin.unwrap();
    (server, admin)
}

fn exchange(admin: SocketAddr, request: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(admin).unwrap(), String::new());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// The status and the body.
fn get(admin: SocketAddr, path: &str) -> (u16, String) {
    let response = exchange(admin, &format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n"));
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
}

#[track_caller]
fn wait_for_health(admin: SocketAddr, status: u16, body: &str) {
    let deadline = Instant::now() + PATIENCE;
    while get(admin, "/health") != (status, body.into()) {
        assert!(Instant::now() < deadline, "{:?}", get(admin, "/health"));
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn metrics_after_a_run() -> (Run, String) {
    let (server, admin) = server();
    let flags =
        format!("--target {} --scenario migrate --seconds 0.2 --connections 4", server.gate);
    let run = Run::clean(&flags);
    let (status, text) = get(admin, "/metrics");
    assert_eq!(status, 200);
    (run, text)
}

#[test]
fn metrics_count_what_the_clients_did() {
    let (run, text) = metrics_after_a_run();
    let sum = |name: &str| -> u64 {
        let series = text.lines().filter(|line| line.starts_with(&format!("waypost_{name}{{")));
        series.map(|line| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum()
    };
    assert!(sum("handled_total") >= run.count("sent"), "{text}");
    assert!(sum("path_seconds_count") >= run.count("sent"), "{text}");
    assert!(sum("moves_total") >= run.count("moves") && sum("sessions_total") >= 4, "{text}");
}

#[test]
#[ignore = "needs promtool on the PATH"]
fn promtool_finds_no_fault_in_the_metrics() {
    let mut command = Command::new("promtool");
    let command = command.args(["check", "metrics"]).stdin(Stdio::piped());
    let mut promtool = command.spawn().expect("promtool is on the PATH");
    promtool.stdin.take().unwrap().write_all(metrics_after_a_run().1.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());
}

#[test]
fn wrong_requests_and_silent_connections_keep_nobody_out() {
    let (server, admin) = server();
    let silent: Vec<_> = (0..70).map(|_| TcpStream::connect(admin).unwrap()).collect();
    wait_for_health(admin, 200, "ok\n");
    assert_eq!((&silent[0]).read(&mut [0]).unwrap(), 0, "the oldest has made room");
    assert_eq!(get(admin, "/").0, 404);
    assert!(exchange(admin, "POST /health HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 405"));
    assert!(exchange(admin, "no request\r\n\r\n").starts_with("HTTP/1.1 400"));
    let head = exchange(admin, "HEAD /metrics?a=b HTTP/1.1\r\n\r\n");
    assert!(head.contains("text/plain; version=0.0.4") && head.ends_with("\r\n\r\n"), "{head}");
    assert_eq!(server.stop_with(Signal::TERM).code(), Some(0));
}

#[test]
fn health_fails_once_the_node_has_no_lease() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "the secret of this test").unwrap();
    let node = |flags: &str| {
        let mut command = loadgen("serve --shards 1 --link 127.0.0.1:0 --lease-ms 2000");
        command.args(flags.split(' ')).arg("--secret-file").arg(secret.path());
        Server::of(command)
    };
    let host = node("--node 1");
    let guest = node(&format!("--node 2 --admin 127.0.0.1:0 --join {}", host.link.unwrap()));
    wait_for_health(guest.admin.unwrap(), 200, "ok\n");
    drop(host);
    wait_for_health(guest.admin.unwrap(), 503, "the node has no lease\n");
}
