//! Runs the shipped protocol under schedules, workloads and faults that one seed decides.
//!
//! `plan` turns a seed into limits and odds, `scheduler` picks the shard or link that goes next,
//! `workload` plays the users, and `checks` judges what they see. `docs/guarantees.md` has the rest.

#[macro_use]
mod journal;

mod checks;
mod cluster;
mod dice;
mod directed;
mod durable;
mod levelling;
mod plan;
mod roaming;
mod run;
mod scale;
mod scheduler;
mod seeds;
mod suite;
mod workload;
