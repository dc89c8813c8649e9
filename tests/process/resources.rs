//! What an engine takes from its process: processor time, threads and descriptors.

use crate::support::*;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;
use waypost::{Actor, Config, Engine, StartError};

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

#[test]
fn clients_leave_a_reserve_of_descriptors_so_that_a_node_can_still_open_a_link() {
    const SECRET: &str = "the secret of this test";
    alone(512, || {
        tracing::subscriber::set_global_default(Recorder("waypost::runtime::listener")).unwrap();
        let host = node(1, SECRET, None).unwrap();
        let guest = node(2, SECRET, Some(&host)).unwrap();
        let gate = waypost::gate::Gate::new(waypost::gate::Native);
        let address = guest.listen("127.0.0.1:0", gate).unwrap();
        // Together with the gate's ends, these would take every descriptor.
        let new = || socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let clients: Vec<_> = (0..300).map(|_| new().unwrap()).collect();
        clients.iter().for_each(|client| client.connect(&address.into()).unwrap());
        until(|| !LOG.lock().unwrap().is_empty());
        assert!(LOG.lock().unwrap()[0].contains("raise `ulimit -n`"));

        for id in 0..8 {
            host.spawn(id, || Idle).wait().unwrap();
            assert_eq!(guest.locate(id).wait().unwrap().node, 1, "this opens a link");
        }
        drop(clients);
        until(|| guest.stats().unwrap().counters.sessions == 300);
    });
}

#[test]
fn a_clients_socket_is_probed_after_a_minute_of_silence() {
    let (_engine, address) = serve();
    let client: TcpStream = connect(address);
    let ports =
        format!(":{:04X} 0100007F:{:04X} ", address.port(), client.local_addr().unwrap().port());
    // Until the last reply is acknowledged, the timer is that of its retransmission.
    until(|| {
        let table = fs::read_to_string("/proc/net/tcp").unwrap();
        let Some((_, row)) = table.split_once(&ports) else { return false };
        let (kind, due) = row.split(' ').nth(2).unwrap().split_once(':').unwrap();
        kind == "02" && u64::from_str_radix(due, 16).unwrap() <= 60 * 100
    });
}
