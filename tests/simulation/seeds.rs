//! The random runs of one node.

use crate::suite::{Covers, Suite};

const SUITE: Suite = Suite {
    run: super::run::run,
    fixed_runs: if cfg!(debug_assertions) { 2_400 } else { 20_000 },
    covers: Covers::OtherCode,
};

#[test]
fn every_seed_keeps_the_promises() {
    SUITE.check_seeds();
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    SUITE.check_determinism(0..12);
}
