//! Starts, drains and restarts the nodes, and breaks things.

use super::model;
use super::plan::{Plan, Refusal};
use super::workload;
use crate::dice::{below, one_in, pick};
use std::net::SocketAddr;
use waypost::cluster::Cluster;
use waypost::simulation::{Network, Process, Site};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Cut,
    SilentCut,
    PartitionNodes,
    StallShard,
    LateViews,
    Drain,
    Kill,
    Pause,
    PauseInTurn,
    PartitionDirectory,
    /// A node loses its lease and joins again, while its last words and that news are both late.
    UnnoticedRejoin,
    /// The directory runs on, and no node can reach it.
    Outage,
    PauseDirectory,
    RestartDirectory,
}

impl Fault {
    pub const WEIGHTS: &[(Self, usize)] = &[
        (Self::Cut, 3),
        (Self::SilentCut, 1),
        (Self::PartitionNodes, 2),
        (Self::StallShard, 2),
        (Self::LateViews, 1),
        (Self::Drain, 3),
        (Self::Kill, 2),
        (Self::Pause, 1),
        (Self::PauseInTurn, 1),
        (Self::PartitionDirectory, 2),
        (Self::UnnoticedRejoin, 1),
        (Self::Outage, 2),
        (Self::PauseDirectory, 1),
        (Self::RestartDirectory, 3),
    ];

    /// Whether no actor may be lost to it, in fair conditions.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Drain | Self::Outage | Self::PauseDirectory | Self::RestartDirectory)
    }

    pub fn can_end_a_lease(self) -> bool {
        use Fault::{Kill, PartitionDirectory, Pause, PauseInTurn, UnnoticedRejoin};
        matches!(
            self,
            Kill | Pause
                | PauseInTurn
                | PartitionDirectory
                | UnnoticedRejoin
                | Self::Outage
                | Self::RestartDirectory
        )
    }
}

/// One node's place, whichever process is in it.
#[derive(Clone, Copy)]
pub struct Seat {
    pub node: u32,
    pub process: Process,
    pub shards: usize,
    hosts_actors: bool,
    refuses: bool,
}

pub struct Operator {
    pub seats: Vec<Seat>,
}

impl Operator {
    pub fn new(network: &mut Network, plan: &Plan) -> Self {
        let seats = (1..).zip(&plan.hosts).map(|(node, &hosts)| start(network, plan, node, hosts));
        Self { seats: seats.collect() }
    }

    /// Those whose process has not ended.
    pub fn running(&self) -> Vec<Seat> {
        let runs = |seat: &Seat| model::with(|model| !model.node(seat.process).ended);
        self.seats.iter().copied().filter(runs).collect()
    }

    /// Fills each empty seat, with the given odds.
    pub fn restart(&mut self, network: &mut Network, plan: &Plan, odds: usize) {
        for seat in &mut self.seats {
            if model::with(|model| model.node(seat.process).ended) && one_in(odds) {
                *seat = start(network, plan, seat.node, seat.hosts_actors);
            }
        }
    }

    pub fn all_know_each_other(&self, network: &Network) -> bool {
        let knows_all = |a: &Seat| self.seats.iter().all(|b| network.knows(a.process, b.process));
        self.seats.iter().all(knows_all)
    }

    pub fn inflict(&self, network: &mut Network, plan: &Plan, fault: Fault, victim: Seat) {
        let Seat { process, shards, .. } = victim;
        let (site, lease) = (Site::Node(victim.node), plan.lease);
        let length = pick(&[lease / 20, lease / 4, lease * 3 / 4, lease, lease * 3 / 2, lease * 3]);
        let mut partition = |other| {
            let ways = pick(&[0..1, 1..2, 0..2].each_ref()).clone();
            for &(from, to) in &[(site, other), (other, site)][ways] {
                network.partition(from, to, length);
            }
        };
        match fault {
            Fault::PartitionNodes => partition(Site::Node(pick(&self.seats).node)),
            Fault::PartitionDirectory => partition(Site::Directory),
            Fault::LateViews => network.delay_views(process, length),
            Fault::UnnoticedRejoin => {
                network.stall_connections(process, lease * 3 / 2);
                network.partition(site, Site::Directory, lease);
                for other in self.running().iter().filter(|other| other.process != process) {
                    network.delay_views(other.process, lease * 7 / 4);
                }
            }
            Fault::Outage => {
                for seat in &self.seats {
                    network.partition(Site::Node(seat.node), Site::Directory, length);
                    network.partition(Site::Directory, Site::Node(seat.node), length);
                }
            }
            Fault::PauseDirectory if network.directory_is_open() => network.pause_directory(length),
            Fault::RestartDirectory
                if network.directory_is_known() && (network.directory_is_open() || one_in(3)) =>
            {
                let running = self.running();
                let is_known =
                    |a: &Seat| running.iter().all(|b| network.knows(a.process, b.process));
                let is_calm = network.now() > network.disturbed_until() + lease / 2
                    && running.iter().all(is_known);
                let may_come_late =
                    [Fault::Outage, Fault::Drain].iter().any(|fault| plan.faults.contains(fault));
                model::with(|model| model.directory_restarts(is_calm && !may_come_late));
                network.restart_directory(one_in(2), length, lease);
            }
            Fault::PauseDirectory | Fault::RestartDirectory => {}
            Fault::Cut => network.cut(false),
            Fault::SilentCut => network.cut(true),
            Fault::StallShard => network.pause(process, Some(below(shards)), length / 2),
            Fault::Pause => network.pause(process, None, length),
            Fault::PauseInTurn => network.pause_in_next_turn(process, Some(length)),
            Fault::Drain if network.has_joined(process) => self.drain(network, process),
            Fault::Drain => {}
            Fault::Kill => {
                model::with(|model| model.killed(process));
                network.kill(process);
            }
        }
    }

    /// For a node that may have no other left to take its actors.
    pub fn shut_down(&self, network: &mut Network, process: Process) {
        if model::with(|model| model.begin_drain(process, false)) {
            network.shut_down(process);
        }
    }

    /// Like any operator, it usually waits until the others know a node that can take the actors.
    fn drain(&self, network: &mut Network, process: Process) {
        let running = self.running();
        let stays = |seat: &Seat| model::with(|model| !model.node(seat.process).leaving);
        let has_heir = running.iter().filter(|seat| stays(seat)).any(|heir| {
            let known = running.iter().all(|seat| network.knows(seat.process, heir.process));
            heir.process != process && heir.hosts_actors && !heir.refuses && known
        });
        if (has_heir || one_in(16)) && model::with(|model| model.begin_drain(process, has_heir)) {
            network.shut_down(process);
            model::with(|model| model.heir_may_be_unknown |= network.has_shard_behind());
        }
    }
}

fn start(network: &mut Network, plan: &Plan, node: u32, hosts_actors: bool) -> Seat {
    let link = SocketAddr::from(([127, 0, 0, 1], node as u16));
    let mut cluster = Cluster::new(node, link, [0; 16]);
    (cluster.hosts_actors, cluster.encrypt) = (hosts_actors, one_in(8));
    let refusal = plan.refuser.filter(|refuser| refuser.0 == node).map(|refuser| refuser.1);
    cluster.schema = workload::schema(refusal != Some(Refusal::Old));
    let mut config = plan.config.clone();
    config.lease = plan.lease;
    if refusal == Some(Refusal::Full) {
        config.max_actors = 1;
    }
    // The agent's margin is an eighth.
    let rate = if plan.drift { pick(&[876, 950, 1000, 1124]) } else { 1000 };
    let shards = pick(&[1, 1, 2, 2, 3]);
    let builder = workload::builder(plan).config(config).shards(shards);
    let process = network.start(builder, cluster, rate).expect("the plan is valid");
    let engine = network.outside(process, |engine| engine);
    model::with(|model| model.started(engine, refusal == Some(Refusal::Old)));
    Seat { node, process, shards, hosts_actors, refuses: refusal.is_some() }
}
