//! What the tests share.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracing::{Event, Metadata, Subscriber, span};
use waypost::cluster::{Cluster, Directory};
use waypost::gate::{Bytes, Gate, Native};
use waypost::{Actor, Config, Engine, StartError};

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const PING: [u8; 12] = [8, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0];

/// Runs the calling test again as a process of its own, with this limit on descriptors. Gives what
/// that process has printed, and `None` inside it.
pub fn alone(descriptors: u32, test: impl FnOnce()) -> Option<String> {
    const MARK: &str = "WAYPOST_TEST_NAME";
    if std::env::var_os(MARK).is_some() {
        test();
        return None;
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let output = Command::new("sh")
        .args(["-c", &format!(r#"ulimit -Sn {descriptors} && exec "$0" --nocapture --exact "$1""#)])
        .arg(std::env::current_exe().unwrap())
        .arg(&name)
        .env(MARK, &name)
        .output()
        .unwrap();
    let report = [output.stdout, output.stderr].concat();
    let report = String::from_utf8_lossy(&report);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
    Some(report.into())
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub struct Idle;

impl Actor for Idle {}

pub fn serve() -> (Engine, SocketAddr) {
    let engine = Engine::builder().shards(2).start().unwrap();
    let gate = Gate::new(Native).answer(1, |payload: Bytes| payload);
    let address = engine.listen("127.0.0.1:0", gate).unwrap();
    (engine, address)
}

pub fn ping(mut client: &TcpStream) {
    let mut reply = [0; 12];
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.write_all(&PING).unwrap();
    client.read_exact(&mut reply).unwrap();
    assert_eq!(reply, PING);
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let client = TcpStream::connect(address).unwrap();
    ping(&client);
    client
}

pub static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Keeps the lines of the targets that start with this.
pub struct Recorder(pub &'static str);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!("{value:?} ");
        });
        LOG.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

pub fn node(number: u32, secret: &str, host: Option<&Engine>) -> Result<Engine, StartError> {
    let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), secret);
    cluster.directory = host.map_or(Directory::Host, |host| Directory::Join(host.link().unwrap()));
    let mut config = Config::default();
    (config.shards, config.lease) = (2, PATIENCE);
    Engine::builder().config(config).on_member(drop).cluster(cluster).start()
}
