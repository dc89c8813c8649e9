//! `loadgen` as its users meet it: real processes, talking over loopback.

mod faults;
mod nodes;
mod process;
mod proxy;
mod refusals;
mod scenarios;
mod signals;
