//! The random runs of a cluster.

use crate::suite::{Covers, Suite};

const SUITE: Suite = Suite {
    run: super::run::run,
    fixed_runs: if cfg!(debug_assertions) { 400 } else { 5_000 },
    covers: Covers::ClusterCode,
};

#[test]
fn every_cluster_keeps_the_promises() {
    SUITE.check_seeds();
}

#[test]
fn a_cluster_gives_the_same_trace_every_time() {
    SUITE.check_determinism(0..4);
}
