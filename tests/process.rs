//! What an engine takes from its process: processor time, threads and descriptors.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tracing::{Event, Metadata, Subscriber, span};
use waypost::cluster::{Cluster, Directory};
use waypost::gate::{Bytes, Gate, Native};
use waypost::{Actor, Config, Engine, StartError};

const PATIENCE: Duration = Duration::from_secs(60);
const PING: [u8; 12] = [8, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0];

/// Runs the calling test again as a process of its own, with this limit on descriptors.
fn alone(descriptors: u32, test: impl FnOnce()) {
    const MARK: &str = "WAYPOST_TEST_NAME";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let output = Command::new("sh")
        .args(["-c", &format!(r#"ulimit -Sn {descriptors} && exec "$0" --exact "$1""#)])
        .arg(std::env::current_exe().unwrap())
        .arg(&name)
        .env(MARK, &name)
        .output()
        .unwrap();
    let report = [output.stdout, output.stderr].concat();
    let report = String::from_utf8_lossy(&report);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
}

#[track_caller]
fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

struct Idle;

impl Actor for Idle {}

fn serve() -> (Engine, SocketAddr) {
    let engine = Engine::builder().shards(2).start().unwrap();
    let gate = Gate::new(Native).answer(1, |payload: Bytes| payload);
    let address = engine.listen("127.0.0.1:0", gate).unwrap();
    (engine, address)
}

fn ping(mut client: &TcpStream) {
    let mut reply = [0; 12];
    client.set_read_timeout(Some(PATIENCE)).unwrap();
    client.write_all(&PING).unwrap();
    client.read_exact(&mut reply).unwrap();
    assert_eq!(reply, PING);
}

fn connect(address: SocketAddr) -> TcpStream {
    let client = TcpStream::connect(address).unwrap();
    ping(&client);
    client
}

/// The process's own figures. Opened once, since a test may leave no descriptor to do it later.
struct Usage(File);

impl Usage {
    fn open() -> Self {
        Self(File::open("/proc/self/stat").unwrap())
    }

    /// User and system time, in hundredths of a second.
    fn ticks(&self) -> u64 {
        let mut line = [0; 1024];
        let len = std::os::unix::fs::FileExt::read_at(&self.0, &mut line, 0).unwrap();
        let fields = str::from_utf8(&line[..len]).unwrap().rsplit_once(") ").unwrap().1;
        fields.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
    }

    /// In percent of one core. Other load on the machine can only lower it.
    fn share_over(&self, seconds: u64) -> f64 {
        let before = self.ticks();
        std::thread::sleep(Duration::from_secs(seconds));
        (self.ticks() - before) as f64 / seconds as f64
    }
}

#[test]
fn silent_sessions_and_idle_actors_take_under_one_percent_of_a_core() {
    alone(2300, || {
        let (engine, address) = serve();
        let spawns: Vec<_> = (0..10_000).map(|id| engine.spawn(id, || Idle)).collect();
        spawns.into_iter().for_each(|spawn| _ = spawn.wait().unwrap());
        let clients: Vec<_> = (0..1000).map(|_| connect(address)).collect();
        let tables = engine.stats().unwrap().tables;
        assert_eq!((tables.actors, tables.sessions), (10_000, 1000));
        let share = Usage::open().share_over(3);
        assert!(share < 1.0, "{share}%");
        clients.iter().for_each(ping);
    });
}

static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Keeps the lines of one target.
struct Recorder(&'static str);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == self.0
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

#[test]
fn without_descriptors_the_gate_logs_once_does_not_spin_and_resumes_by_itself() {
    alone(64, || {
        tracing::subscriber::set_global_default(Recorder("waypost::runtime::listener")).unwrap();
        let ((_engine, address), usage) = (serve(), Usage::open());
        let served = connect(address);
        // Made now: a descriptor freed for it later could go to the gate's next `accept`.
        let waiting = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let (waiting, mut hoard) = (waiting.unwrap(), Vec::new());
        // Twice, since an `accept` that finds nothing holds a descriptor for a moment.
        let mut fill = || hoard.extend(std::iter::from_fn(|| usage.0.try_clone().ok()));
        fill();
        ping(&served);
        fill();
        waiting.connect(&address.into()).unwrap();
        until(|| !LOG.lock().unwrap().is_empty());

        let share = usage.share_over(1);
        assert!(share < 10.0, "{share}%");
        ping(&served);
        drop(hoard);
        ping(&waiting.into());
        let log = LOG.lock().unwrap().clone();
        assert!(log.len() == 1 && log[0].contains("cannot accept"), "{log:?}");
        assert!(log[0].contains("os error 24"), "{log:?}");
    });
}

#[test]
fn clients_that_misbehave_leave_nothing_in_the_log() {
    alone(256, || {
        tracing::subscriber::set_global_default(Recorder("waypost::runtime::listener")).unwrap();
        let (engine, address) = serve();
        let unknown_opcode = [8, 0, 0, 0, 9, 0, 0, 0, 1, 0, 0, 0].repeat(1000);
        for bytes in [&[0; 4][..], &[255; 4], &PING[..7], &unknown_opcode].repeat(25) {
            let mut client = connect(address);
            client.write_all(bytes).unwrap();
            socket2::SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
        }
        until(|| engine.stats().unwrap().tables.sessions == 0);
        assert_eq!(*LOG.lock().unwrap(), [""; 0]);
    });
}

#[test]
fn a_start_that_runs_out_of_descriptors_is_an_error_and_leaks_nothing() {
    alone(64, || {
        let before = threads_and_descriptors();
        let refused = Engine::builder().shards(40).start();
        assert!(matches!(refused, Err(StartError::System { .. })), "{refused:?}");
        until(|| threads_and_descriptors() == before);
    });
}

fn threads_and_descriptors() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|path| fs::read_dir(path).unwrap().count())
}

#[test]
fn dropping_an_engine_leaves_no_thread_and_no_descriptor() {
    alone(256, || {
        let before = threads_and_descriptors();
        // Handles, results and guards outlive their engines, and must keep nothing open.
        let mut kept = Vec::new();
        for _ in 0..3 {
            let (engine, address) = serve();
            let client = connect(address);
            let actor = engine.spawn(1, || Idle).wait().unwrap();
            (0..4).for_each(|_| engine.blocking(|| ()).wait().unwrap());
            kept.push((actor, engine.lock(1).wait().unwrap(), engine.lock(1)));
            let during = threads_and_descriptors();
            assert!(during[0] > before[0] && during[1] > before[1]);
            drop(engine);
            drop(client);
            // A joined thread stays listed for a moment.
            until(|| threads_and_descriptors() == before);
        }
    });
}

fn node(number: u32, secret: &str, host: Option<&Engine>) -> Result<Engine, StartError> {
    let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), secret);
    cluster.directory = host.map_or(Directory::Host, |host| Directory::Join(host.link().unwrap()));
    let mut config = Config::default();
    (config.shards, config.lease) = (2, PATIENCE);
    Engine::builder().config(config).on_member(drop).cluster(cluster).start()
}

#[test]
fn nodes_that_leave_or_fail_to_join_leave_no_thread_and_no_descriptor() {
    const SECRET: &str = "the secret of this test";
    alone(256, || {
        let before = threads_and_descriptors();
        let host = node(1, SECRET, None).unwrap();
        let with_host = threads_and_descriptors();
        for (number, secret) in [(1, SECRET), (2, "the secret of another")] {
            let refused = node(number, secret, Some(&host));
            assert!(matches!(refused, Err(StartError::Join(_))), "{refused:?}");
            until(|| threads_and_descriptors().iter().zip(with_host).all(|(&now, was)| now <= was));
        }
        let guest = node(2, SECRET, Some(&host)).unwrap();
        for id in 0..8 {
            host.spawn(id, || Idle).wait().unwrap();
            assert_eq!(guest.locate(id).wait().unwrap().node, 1, "this opens a link");
        }
        pollster::block_on(guest.shutdown_async()).unwrap();
        drop(host);
        until(|| threads_and_descriptors() == before);
    });
}

#[test]
fn an_engine_whose_shard_has_died_leaves_no_thread_and_no_descriptor() {
    alone(256, || {
        let before = threads_and_descriptors();
        let (engine, address) = serve();
        let clients = [connect(address), connect(address)];
        waypost::simulation::kill_shard(engine.handle(), 0);
        until(|| engine.stats().is_err());
        drop((clients, engine));
        until(|| threads_and_descriptors() == before);
    });
}

#[test]
fn the_watchdog_logs_a_block_once_and_wakes_no_idle_shard() {
    struct Sleeper(std::sync::mpsc::Receiver<()>);

    impl Actor for Sleeper {
        async fn started(&mut self, _: &mut waypost::Context<Self>) -> waypost::HookResult {
            Ok(self.0.recv()?)
        }
    }

    let sleeps_of_the_shard = || {
        let threads = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
        let mut all = threads.map(|path| fs::read_to_string(path.join("status")).unwrap());
        let status = all.find(|status| status.contains("waypost-0")).unwrap();
        status.lines().find(|line| line.starts_with("voluntary_ctxt")).unwrap().to_owned()
    };
    alone(64, || {
        tracing::subscriber::set_global_default(Recorder("waypost::runtime::watchdog")).unwrap();
        let mut config = Config::default();
        (config.shards, config.blocked_after) = (1, Duration::from_millis(10));
        let engine = Engine::builder().config(config).start().unwrap();
        let (wake, woken) = std::sync::mpsc::channel();
        let spawned = engine.spawn(77, || Sleeper(woken));
        let logged = |text| LOG.lock().unwrap().iter().filter(|line| line.contains(text)).count();
        until(|| logged("an actor blocks its shard 0 77") > 0);
        std::thread::sleep(Duration::from_millis(50));
        assert_eq!(logged("77"), 1);
        wake.send(()).unwrap();
        spawned.wait().unwrap();
        until(|| logged("no longer blocked") > 0);
        // A shard that the watchdog woke would never go through 40 of its looks asleep.
        until(|| {
            let before = sleeps_of_the_shard();
            std::thread::sleep(Duration::from_millis(100));
            sleeps_of_the_shard() == before
        });
    });
}
