//! The test kit, and through it the derives and the ready payloads.

mod support;

mod clients;
mod derives;
mod faults;
mod levelling;
mod payloads;
mod seeds;
mod trade;
mod waiting;
