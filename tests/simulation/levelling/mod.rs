//! Nodes that join and leave under traffic to named and numbered actors, some of which follow others, are
//! in a group, or were placed by hand. The cluster must come level, lose nothing, and then come to rest.
//! In a third of the runs nodes also die or lose their leases, which excuses losses but nothing else.

mod resident;
mod scale;

use crate::dice::{below, one_in, pick};
use crate::journal;
use crate::run::Totals;
use crate::suite::{Covers, Suite};
use futures_util::FutureExt;
use resident::*;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use waypost::cluster::Cluster;
use waypost::simulation::{Client, Conditions, Network, Observation, Process, VirtualGate};
use waypost::{Config, Engine, Handle, Pending, Place};

const SUITE: Suite = Suite {
    run: |seed, tracing, totals| journal::record(seed, tracing, || play(seed, totals)),
    fixed_runs: if cfg!(debug_assertions) { 40 } else { 1_000 },
    covers: Covers::LevellingCode,
};

#[test]
fn every_changing_cluster_comes_level_and_loses_nothing() {
    SUITE.check_seeds();
}

#[test]
fn levelling_gives_the_same_trace_every_time() {
    SUITE.check_determinism(0..2);
}

fn observe(now: Duration, news: Observation) {
    journal::set_now(now);
    match news {
        Observation::Step(line) => trace!("{line}"),
        Observation::BadInput(process, cause) => ensure!(false, "{process:?} refused: {cause}"),
        _ if HAS_DEATHS.get() => {}
        Observation::Exited(process, result) => ensure!(result.is_ok(), "{process:?}: {result:?}"),
        Observation::ActorLost(process, id) => ensure!(false, "{process:?} lost {id}"),
        _ => {}
    }
}

struct Town {
    network: Network,
    /// It takes no actors and has no factories. It stays to the end, and so does the first host.
    gate: Process,
    /// By number, with their shards.
    hosts: BTreeMap<u32, (Process, usize)>,
    next_node: u32,
    /// By target and source.
    sent: BTreeMap<(u32, u32), u32>,
    open: Vec<Pending<u32>>,
    client: (Client, usize),
}

fn start(network: &mut Network, node: u32, is_host: bool) -> (Process, usize) {
    let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
    let (mut config, mut builder) = (Config::default(), Engine::builder());
    (cluster.schema, cluster.hosts_actors, cluster.encrypt) = (schema(), is_host, false);
    (config.shards, config.window) = (1 + below(3), pick(&[4, 1024]));
    if is_host {
        builder = builder
            .activate(..u64::from(FIRST_CLIENT), |_| Resident::default())
            .activate_named(|name| Resident { name: Some(name.into()), ..Resident::default() });
    }
    let shards = config.shards;
    (network.start(builder.config(config), cluster, 1000).expect("valid settings"), shards)
}

fn frame(opcode: u16, fields: &[u32]) -> Vec<u8> {
    let head = [8 + 4 * fields.len() as u32, opcode.into(), 1];
    head.iter().chain(fields).flat_map(|field| field.to_le_bytes()).collect()
}

impl Town {
    fn new(seed: u64) -> Self {
        let mut network = Network::new(seed, Conditions::FAIR, observe, journal::is_tracing());
        let (host, (gate, _)) = (start(&mut network, 1, true), start(&mut network, 2, false));
        while !(network.knows(gate, host.0) && network.knows(host.0, gate)) {
            network.step(Duration::MAX);
        }
        let end = network.now() + Duration::from_millis(50);
        while network.step(end) {}
        let client = network.connect(gate, 0, VirtualGate::new(resident::gate()).unwrap());
        network.client_write(client, &frame(LOGIN, &[FIRST_CLIENT]));
        let (hosts, sent, open) = ([(1, host)].into(), BTreeMap::new(), Vec::new());
        Self { network, gate, hosts, next_node: 3, sent, open, client: (client, 0) }
    }

    fn pass(&mut self, time: Duration) {
        let end = self.network.now() + time;
        let steps = (0..1_000_000).take_while(|_| !journal::has_failed() && self.network.step(end));
        ensure!(steps.count() < 1_000_000, "the nodes never come to rest");
    }

    fn finish<T: Send + 'static>(&mut self, mut pending: Pending<T>) -> T {
        loop {
            if let Some(result) = (&mut pending).now_or_never() {
                ensure!(result.is_ok(), "a request failed: {:?}", result.as_ref().err());
                return result.unwrap();
            }
            assert!(!journal::has_failed());
            self.pass(Duration::from_millis(2));
        }
    }

    fn ask<T: Send + 'static>(&mut self, request: impl FnOnce(Handle) -> Pending<T>) -> T {
        let pending = self.network.outside(self.gate, request);
        self.finish(pending)
    }

    fn step(&mut self, target: u32) {
        let source = pick(&[1, 2, if target % 2 == 1 { FIRST_CLIENT } else { 1 }]);
        let count = self.sent.entry((target, source)).or_default();
        let step = std::mem::replace(count, *count + 1);
        if source == FIRST_CLIENT {
            self.client.1 += 1;
            return self.network.client_write(self.client.0, &frame(STEP, &[target, source, step]));
        }
        let from = if source == 1 { self.hosts[&1].0 } else { self.gate };
        let call = |engine| Target::of(engine, target).call(Step(target, source, step));
        self.open.push(self.network.outside(from, call));
    }

    fn look(&mut self, residents: u32) -> Vec<(Resident, (u32, usize))> {
        (0..residents).map(|target| self.ask(|it| Target::of(it, target).call(Look()))).collect()
    }

    fn check_answers(&mut self) {
        std::mem::take(&mut self.open).into_iter().for_each(|call| _ = self.finish(call));
        let mut input = Vec::new();
        ensure!(self.network.client_read(self.client.0, &mut input), "the session has closed");
        let replies = input[12..].chunks(16);
        let good = replies.filter(|reply| reply[..8] == frame(STEP, &[0])[..8]).count();
        ensure!(
            good == self.client.1,
            "{good} of the client's {} steps were answered",
            self.client.1
        );
    }
}

fn play(seed: u64, totals: &mut Totals) {
    HAS_DEATHS.set(one_in(3));
    let mut town = Town::new(seed);
    let residents = pick(&[12, 60, 150]);
    town.look(residents);
    // The first four lead, the next four may follow, and the one after them is placed by hand.
    let ties: Vec<_> = (4..8).filter(|_| one_in(2)).map(|it| (it, below(4) as u32)).collect();
    let members: BTreeSet<_> = (0..residents).filter(|_| one_in(8)).collect();
    let arrange = |town: &mut Town| {
        for &(follower, leader) in &ties {
            town.ask(|it| Target::of(it, follower).call(Follow(leader))).unwrap();
        }
        town.ask(|it| it.addr::<Resident>(8).migrate(Place::node(1).with_shard(0)));
        for &member in &members {
            town.ask(|it| Target::of(it, member).call(Join())).unwrap();
        }
    };
    arrange(&mut town);

    town.network.set_conditions(Conditions {
        latency: Duration::from_micros(pick(&[50, 500, 2_000])),
        delay_odds: pick(&[0, 30]),
        delay: Duration::from_millis(20),
        cut_odds: pick(&[0, 0, 200]),
        ..Conditions::FAIR
    });
    for round in 0..60 {
        (0..below(8)).for_each(|_| town.step(below(residents as usize) as u32));
        if one_in(3) {
            let hold = |engine| Target::of(engine, below(8) as u32).call(Hold());
            town.open.push(town.network.outside(town.gate, hold));
        }
        match if round == 0 { 0 } else { below(40) } {
            0..3 if town.hosts.len() < 4 => {
                town.hosts.insert(town.next_node, start(&mut town.network, town.next_node, true));
                town.next_node += 1;
            }
            3..5 if town.hosts.len() > 1 => {
                let node = *town.hosts.keys().nth(1 + below(town.hosts.len() - 1)).unwrap();
                if town.network.has_joined(town.hosts[&node].0) {
                    town.network.shut_down(town.hosts.remove(&node).unwrap().0);
                }
            }
            5 => town.network.cut(false),
            6 => town.network.delay_views(town.hosts[&1].0, Duration::from_millis(300)),
            7..10 if HAS_DEATHS.get() && town.hosts.len() > 1 => {
                let (&node, &(process, _)) =
                    town.hosts.iter().nth(1 + below(town.hosts.len() - 1)).unwrap();
                match one_in(2) {
                    true => town.network.pause(process, None, Duration::from_secs(pick(&[1, 7]))),
                    false => town.hosts.remove(&node).map_or((), |_| town.network.kill(process)),
                }
            }
            _ => {}
        }
        town.pass(Duration::from_millis(pick(&[1, 30, 250])));
        // So that messages are under way while actors move.
        for _ in 0..if one_in(12) { 60 } else { 0 } {
            (0..4).for_each(|_| town.step(below(residents as usize) as u32));
            town.pass(Duration::from_millis(4));
        }
    }
    town.network.set_conditions(Conditions::FAIR);
    town.pass(Duration::from_secs(40));
    if HAS_DEATHS.get() {
        town.look(residents);
        arrange(&mut town);
        town.pass(Duration::from_secs(30));
    } else {
        town.check_answers();
    }

    let settled = town.look(residents);
    let (newest, _) = *town.hosts.values().last().unwrap();
    let broadcast = town.network.outside(newest, |it| it.group::<News>(0).broadcast(News()));
    town.finish(broadcast);
    town.pass(Duration::from_secs(20));
    for (target, (resident, at)) in (0..).zip(town.look(residents)) {
        let sent = town.sent.range((target, 0)..=(target, u32::MAX)).map(|(key, &n)| (key.1, n));
        ensure!(
            HAS_DEATHS.get() || sent.eq(resident.steps.clone()),
            "{target} has got {:?}",
            resident.steps
        );
        let heard = resident.broadcasts;
        ensure!(heard == u32::from(members.contains(&target)), "{target} heard {heard} broadcasts");
        ensure!(resident.moves == settled[target as usize].0.moves, "{target} went on to {at:?}");
    }
    let place = |target: u32| settled[target as usize].1;
    ensure!(place(8) == (1, 0), "the one that was placed by hand is at {:?}", place(8));
    for (follower, leader) in ties {
        ensure!(place(follower) == place(leader), "{follower} is not beside {leader}");
    }
    let shards: usize = town.hosts.values().map(|host| host.1).sum();
    for (&node, &(process, own)) in &town.hosts {
        let count = settled.iter().filter(|it| it.1.0 == node).count() as f64;
        let held: u64 = town.network.tables(process).map(|tables| tables.actors).sum();
        ensure!(held as f64 >= count, "node {node} has {held} actors, of which {count} answer");
        let share = f64::from(residents) * own as f64 / shards as f64;
        // A leader and its followers cannot be parted.
        ensure!(
            (count - share).abs() <= (share / 10.0).max(5.0),
            "node {node} has {count}, not {share}"
        );
    }
    town.network.count_rare_events(totals);
}
