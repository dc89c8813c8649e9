//! Durable actors on one to three nodes, any of which may be killed or paused between any two events,
//! over a store that is slow and unreliable.

mod ledger;
#[path = "../../support/memory_store.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod memory_store;
mod model;
mod run;
mod scripts;
mod store;

use crate::run::Totals;
use crate::suite::{Covers, Suite};
use store::Flaw;

const SUITE: Suite = Suite {
    run: |seed, tracing, totals| run::run(seed, tracing, totals, Flaw::None),
    fixed_runs: if cfg!(debug_assertions) { 300 } else { 5_000 },
    covers: Covers::Nothing,
};

#[test]
fn every_durable_actor_shows_only_what_is_committed_and_loses_none_of_it() {
    SUITE.check_seeds();
}

#[test]
fn durable_actors_give_the_same_trace_every_time() {
    SUITE.check_determinism(0..4);
}

#[test]
fn an_early_answer_and_a_missing_fence_are_each_caught() {
    for (flaw, words) in
        [(Flaw::AnswersEarly, "before its commit"), (Flaw::HasNoFence, "lost committed")]
    {
        let mut violations =
            (0..300).filter_map(|seed| run::run(seed, false, &mut Totals::new(), flaw).violation);
        assert!(violations.any(|violation| violation.contains(words)), "{flaw:?}");
    }
}
