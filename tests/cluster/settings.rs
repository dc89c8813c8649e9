//! Settings that no node could run with are refused by name.

use crate::support::*;
use serde::{Deserialize, Serialize};
use waypost::cluster::{Cluster, Portable};
use waypost::{Actor, StartError};

#[track_caller]
fn assert_refused(expected: &str, change: impl FnOnce(&mut Cluster)) {
    let mut cluster = Node::new(1).cluster;
    change(&mut cluster);
    match Engine::builder().shards(1).cluster(cluster).start() {
        Err(StartError::Setting { key, .. }) => assert_eq!(key, expected),
        other => panic!("{other:?}"),
    }
}

#[test]
fn values_out_of_range() {
    assert_refused("secret's length", |cluster| *cluster = Cluster::new(1, cluster.link, [7; 15]));
    assert_refused("advertise", |cluster| cluster.advertise = Some(([0; 4], 1).into()));
    assert_refused("advertise", |cluster| cluster.advertise = Some(cluster.link));
}

#[derive(Serialize, Deserialize)]
struct Namesake;

impl Actor for Namesake {}

impl Portable for Namesake {
    const NAME: &'static str = Probe::NAME;
}

#[test]
fn two_types_with_one_name_and_version() {
    assert_refused("schema", |cluster| cluster.schema = schema().actor::<Namesake>());
}

#[test]
fn a_gate_that_the_schema_lacks() {
    let [one] = nodes_with(|node| node.cluster.schema = waypost::cluster::Schema::new());
    let error = one.listen("127.0.0.1:0", gate()).unwrap_err().to_string();
    assert!(
        error.contains(&format!("opcode {STEP} ")) && error.contains("Schema::gate"),
        "{error}"
    );
}
