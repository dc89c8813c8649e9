//! One seed: requests and faults, then calm until every timer has fired and every actor has gone.

use super::ledger::{self, ACT, Act, Defer, IDS, LOGIN, Ledger, Panic, Read, Slow};
use super::model;
use super::store::{FaultyStore, Flaw};
use crate::dice::{self, below, one_in, pick};
use crate::journal::{self, Journal};
use crate::run::Totals;
use crate::workload::{take_frame, write_frame};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use waypost::cluster::Cluster;
use waypost::simulation::{Client, Conditions, Network, Observation, Process, Site, VirtualGate};
use waypost::{Config, Engine, Place, Tables};

const LEASE: Duration = Duration::from_millis(100);
/// Longer than a call's deadline, and than a shutdown that makes no progress.
const MAX_SETTLING: Duration = Duration::from_secs(90);

struct Run {
    network: Network,
    store: Arc<FaultyStore>,
    config: Config,
    /// By number, less one: the process that runs, unless it is shutting down.
    nodes: Vec<Option<Process>>,
    /// A process that is shutting down still holds its port.
    ports: [u16; 3],
    clients: Vec<(Client, Vec<u8>)>,
    /// One event in so many is followed by a kill, or none.
    kill_odds: usize,
    kills: u64,
}

pub fn run(seed: u64, tracing: bool, totals: &mut Totals, flaw: Flaw) -> Journal {
    journal::open(tracing);
    dice::seed(seed);
    let is_calm = one_in(5);
    model::begin(is_calm);
    let mut config = Config::default();
    (config.lease, config.call_timeout) = (LEASE, Duration::from_secs(4));
    (config.window, config.max_held_outputs) = (pick(&[2, 1024]), pick(&[2, 1 << 18, 1 << 18]));
    config.move_timeout = Duration::from_millis(pick(&[3, 50]));
    (config.linger, config.sender_idle) = (Duration::from_millis(1), Duration::from_millis(20));
    let mut run = Run {
        network: Network::new(seed, Conditions::FAIR, observe, tracing),
        store: Arc::new(FaultyStore::new(pick(&[0, 4, 20]), flaw)),
        config,
        nodes: vec![None; pick(&[1, 1, 2, 2, 3])],
        ports: [1, 2, 3],
        clients: Vec::new(),
        kill_odds: 0,
        kills: 0,
    };
    // The journal has recorded any panic.
    catch_unwind(AssertUnwindSafe(|| run.play(is_calm))).ok();
    *totals.entry("(kills)").or_default() += run.kills;
    *totals.entry("(commits)").or_default() += run.store.rows.inside().commits.len() as u64;
    *totals.entry("(outputs seen)").or_default() += model::with(|model| model.outputs);
    journal::close()
}

fn observe(now: Duration, news: Observation) {
    journal::set_now(now);
    match news {
        Observation::Step(line) => trace!("{line}"),
        Observation::OutputWithoutLease(process) => {
            ensure!(false, "{process:?} wrote after its lease")
        }
        Observation::BadInput(process, cause) => {
            ensure!(false, "{process:?} refused a peer: {cause}")
        }
        Observation::Exited(process, _) => {
            model::with(|model| model.open.retain(|_, from| *from != process))
        }
        _ => {}
    }
}

impl Run {
    fn play(&mut self, is_calm: bool) {
        self.until("the nodes join", Self::all_have_joined);
        let micros = |choices: &[u64]| Duration::from_micros(pick(choices));
        let (latency, wake) = (micros(&[50, 500, 2_000]), micros(&[20, 500]));
        let (delay_odds, delay) = (pick(&[0, 20]), LEASE / 5);
        self.network.set_conditions(Conditions {
            latency,
            wake,
            delay_odds,
            delay,
            ..Conditions::FAIR
        });
        self.kill_odds = if is_calm { 0 } else { pick(&[0, 40, 150]) };
        let pace = micros(&[200, 2_000, 15_000]);
        for _ in 0..pick(&[10, 30]) {
            self.restart();
            let node = below(self.nodes.len());
            match self.nodes[node].filter(|&process| self.network.has_joined(process)) {
                Some(process) if !is_calm && one_in(10) => self.inflict(node, process),
                Some(process) => self.request(process, is_calm),
                None => self.pass(LEASE / 3),
            }
            self.pass(pace * below(100) as u32 / 100);
        }
        self.heal();
    }

    fn all_have_joined(&mut self) -> bool {
        self.restart();
        let nodes = || self.nodes.iter().flatten();
        nodes().all(|&one| nodes().all(|&other| self.network.knows(one, other)))
    }

    fn restart(&mut self) {
        for (node, number) in self.nodes.iter_mut().zip(1..).filter(|(node, _)| node.is_none()) {
            let address = ([127, 0, 0, 1], self.ports[number as usize - 1]);
            let mut cluster = Cluster::new(number, address.into(), [0; 16]);
            (cluster.schema, cluster.encrypt) = (ledger::schema(), false);
            let builder = Engine::builder().config(self.config.clone()).shards(1 + below(2));
            let builder = ledger::register(builder.store(self.store.clone()));
            *node = Some(self.network.start(builder, cluster, 1000).expect("valid settings"));
        }
    }

    fn request(&mut self, process: Process, is_calm: bool) {
        let (id, kind) = (pick(&[0, 0, 1, IDS - 1]), below(20));
        if kind < 3 {
            return self.client_request(process, id);
        }
        let place = Place::node(1 + below(self.nodes.len()) as u32).with_shard(below(2));
        self.network.outside(process, |engine| {
            let ledger = engine.addr::<Ledger>(id);
            match kind {
                3..6 => return drop(ledger.migrate(place)),
                6 => return drop(ledger.stop()),
                _ => {}
            }
            let stamp = model::with(|model| model.ask(process));
            trace!("#{stamp} is request {kind} of {process:?} for {id}");
            let answer = match kind {
                7 => ledger.call(Panic(stamp)),
                8..10 => ledger.call(Slow(stamp)),
                // A move to another node or a panic would drop its responder.
                10 if !is_calm => ledger.call(Defer(stamp)),
                11..13 => ledger.call(Read(stamp)),
                _ => ledger.call(Act(stamp)),
            };
            answer
                .then(move |answer| model::with(|model| model.answered(stamp, answer, kind == 7)));
        });
    }

    fn client_request(&mut self, process: Process, id: u64) {
        let mut bytes = Vec::new();
        if self.clients.is_empty() || one_in(3) {
            let gate = VirtualGate::new(ledger::gate()).expect("valid routes");
            self.clients.push((self.network.connect(process, 0, gate), Vec::new()));
            write_frame(&mut bytes, LOGIN, 1, &[id as u32]);
        }
        (0..1 + below(3))
            .for_each(|_| write_frame(&mut bytes, ACT, 1, &[model::with(|it| it.stamp())]));
        self.network.client_write(self.clients[self.clients.len() - 1].0, &bytes);
    }

    fn inflict(&mut self, node: usize, process: Process) {
        let (length, site) = (pick(&[LEASE / 2, 2 * LEASE]), Site::Node(node as u32 + 1));
        match below(6) {
            0 | 1 => self.network.pause(process, None, length),
            2 => self.network.pause_in_next_turn(process, Some(length)),
            3 => self.network.partition(site, Site::Directory, length),
            4 => {
                let rows = &mut self.store.rows.inside();
                rows.is_away = !rows.is_away;
            }
            _ => {
                self.nodes[node] = None;
                self.ports[node] += 3;
                self.network.shut_down(process);
            }
        }
    }

    fn pass(&mut self, time: Duration) {
        let (end, mut steps) = (self.network.now() + time, 0);
        while !journal::has_failed() && self.network.step(end) {
            steps += 1;
            ensure!(steps < 200_000, "the nodes never come to rest");
            self.read_clients();
            let node =
                (self.kill_odds > 0 && one_in(self.kill_odds)).then(|| below(self.nodes.len()));
            if let Some(process) =
                node.filter(|_| self.kills < 4).and_then(|it| self.nodes[it].take())
            {
                self.network.kill(process);
                self.kills += 1;
                model::with(|model| model.open.retain(|_, from| *from != process));
            }
        }
    }

    fn read_clients(&mut self) {
        self.clients.retain_mut(|(client, input)| {
            let is_open = self.network.client_read(*client, input);
            let shown =
                std::iter::from_fn(|| take_frame(input)).filter_map(|frame| frame.body.ok());
            shown.flatten().for_each(|shown| model::with(|model| model.see(shown)));
            is_open
        });
    }

    fn until(&mut self, goal: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let began = self.network.now();
        while !journal::has_failed() && !done(self) {
            let waited = self.network.now() - began;
            ensure!(waited < MAX_SETTLING, "never: {goal}: {:?}", self.tables());
            self.pass(Duration::from_millis(2).max(waited / 8));
        }
    }

    fn tables(&self) -> Vec<Tables> {
        self.nodes.iter().flatten().flat_map(|&process| self.network.tables(process)).collect()
    }

    fn heal(&mut self) {
        (self.kill_odds, *self.store.odds.lock().unwrap(), self.store.rows.inside().is_away) =
            (0, 0, false);
        self.network.set_conditions(Conditions::FAIR);
        self.nodes
            .iter()
            .flatten()
            .for_each(|&process| self.network.pause_in_next_turn(process, None));
        self.until("every node is a member", |run| {
            run.all_have_joined() && run.network.now() >= run.network.disturbed_until()
        });
        self.until("every call has ended", |_| model::with(|model| model.open.is_empty()));
        self.clients.drain(..).for_each(|(client, _)| self.network.disconnect(client));
        self.until("every timer has fired, and nothing waits", |run| {
            let waiting = |it: &Tables| it.held_outputs + it.store_requests + it.queued + it.tasks;
            model::with(|model| model.unfired_timers().is_empty())
                && run.tables().iter().all(|tables| waiting(tables) == 0)
        });
    }
}
