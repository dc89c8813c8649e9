//! Small scripted runs, for the bugs that seeds have found and for what the ledger does not judge.

mod cycles;
mod deadlines;
mod endings;
mod limits;
mod regressions;
mod stage;
mod staging;
mod traffic;
