//! Scripted runs of a cluster, for exact faults and times.

mod delivery;
mod drain;
mod lease;
mod sessions;
mod stage;
mod stop;
mod survival;
