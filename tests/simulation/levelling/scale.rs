//! What each node pays as nodes and shards are added.

use super::resident::{Join, Resident, schema};
use std::time::Duration;
use waypost::cluster::Cluster;
use waypost::simulation::{Conditions, Network, Process};
use waypost::{Engine, Place};

const SECOND: Duration = Duration::from_secs(1);

struct Fleet {
    network: Network,
    nodes: Vec<Process>,
    shards: usize,
}

impl Fleet {
    fn add_node(&mut self) {
        let node = self.nodes.len() as u32 + 1;
        let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
        cluster.schema = schema();
        let builder = Engine::builder().shards(self.shards).activate(..1, |_| Resident::default());
        self.nodes.push(self.network.start(builder, cluster, 1000).unwrap());
    }

    /// Gives the bytes that the first node has written meanwhile, and the KiB by which the heap has grown.
    fn pass(&mut self, time: Duration, first: impl FnOnce(&mut Self)) -> (usize, i64) {
        let written =
            |fleet: &Self| fleet.nodes.first().map_or(0, |&it| fleet.network.traffic(it).1);
        let (before, end) = (written(self), self.network.now() + time);
        let heap = allocation_counter::measure(|| {
            first(self);
            while self.network.step(end) {}
        });
        (written(self) - before, heap.bytes_current / 1024)
    }

    fn connections(&self) -> usize {
        self.network.traffic(self.nodes[0]).0
    }
}

/// Prints a row of the table, and gives the bytes of a join.
fn measure(nodes: usize, shards: usize) -> usize {
    let network = Network::new(1, Conditions::FAIR, |_, _| (), false);
    let mut fleet = Fleet { network, nodes: Vec::new(), shards };
    let (_, heap) = fleet.pass(3 * SECOND, |it| (0..nodes).for_each(|_| it.add_node()));
    let (connections, (idle_bytes, _)) = (fleet.connections(), fleet.pass(SECOND, |_| ()));
    assert_eq!((connections, idle_bytes), (nodes - 1, 0));

    // A spawn changes its node's load, and crosses no link.
    let mut ids = 1..;
    let mut change = |fleet: &mut Fleet| {
        for (&node, id) in fleet.nodes.iter().zip(&mut ids) {
            fleet.network.outside(node, |it| drop(it.spawn(id, Resident::default)));
        }
    };
    let reports: Vec<_> = (0..20).map(|_| fleet.pass(SECOND / 10, &mut change).0).collect();
    let report_bytes: usize = reports[10..].iter().sum();
    fleet.pass(SECOND, |_| ());

    // A group's member on each shard has that shard write to all others.
    let (_, mesh_heap) = fleet.pass(3 * SECOND, |fleet| {
        for (shard, id) in (0..shards).zip(1_000_000..) {
            fleet.network.outside(fleet.nodes[0], |it| {
                it.spawn_at(id, Place::shard(shard), Resident::default);
                it.addr::<Resident>(id).send(Join());
            });
        }
    });
    let mesh = fleet.connections();
    assert_eq!(mesh, shards * shards * (nodes - 1));
    let (join_bytes, _) = fleet.pass(3 * SECOND, Fleet::add_node);
    println!(
        "{nodes} x {shards} | {connections} | {} | {report_bytes} | {mesh} | {} | {join_bytes}",
        heap / nodes as i64,
        mesh_heap / 2,
    );
    join_bytes
}

fn print_head() {
    println!(
        "nodes | connections | KiB | report bytes/s | meshed connections | their KiB | join bytes"
    );
}

#[test]
fn a_join_costs_no_more_in_a_larger_cluster_than_its_load_reports() {
    print_head();
    let (few, many) = (measure(2, 8), measure(8, 8));
    assert!(many - few < 6 * 300, "{few} bytes, and then {many}");
}

#[test]
#[ignore = "it takes minutes without --release"]
fn sixty_four_nodes_of_thirty_two_shards() {
    print_head();
    [(4, 8), (16, 8), (16, 32), (64, 32)]
        .into_iter()
        .for_each(|(nodes, shards)| _ = measure(nodes, shards));
}
