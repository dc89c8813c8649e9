//! Several nodes under one seed: `plan` draws the limits and odds, `operator` starts, stops and
//! breaks the nodes, `workload` plays the users, and `model` judges what they see.

mod model;
mod operator;
mod plan;
mod regressions;
mod run;
mod scripts;
mod seeds;
mod workload;
