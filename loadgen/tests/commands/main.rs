//! `loadgen` as its users meet it: real processes, talking over loopback.

mod admin;
mod certificates;
mod churn;
mod et5;
mod faults;
mod nodes;
mod outputs;
mod process;
mod proxy;
mod refusals;
mod scenarios;
mod settings;
mod signals;
mod stores;
mod transports;
