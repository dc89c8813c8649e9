//! The result of a run, in the shape of `summary.json`.

use std::net::SocketAddr;
use std::time::SystemTime;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::findings::{Counts, Faults, PerPath};
use super::flags::RunFlags;
use super::load::Outcome;
use super::memory::Resident;
use super::scenario::Scenario;
use crate::serve::{Codec, StoreAddress};

/// Raised when a key changes its meaning or goes away, but not when one is added.
pub const FORMAT: u64 = 1;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Observer {
    Server,
    Client,
}

#[derive(Serialize)]
pub struct Summary {
    format: u64,
    pub scenario: Scenario,
    pub codec: Codec,
    pub transport: Option<String>,
    #[serde(skip)]
    pub started: SystemTime,
    pub seconds: f64,
    pub connections: usize,
    pub depth: usize,
    pub rate: Option<u64>,
    pub highest_rate: Option<u64>,
    pub payload_bytes: usize,
    pub shards: Option<usize>,
    pub nodes: Option<u32>,
    pub target: Option<SocketAddr>,
    pub store: Option<&'static str>,
    pub messages: u64,
    #[serde(flatten)]
    pub counts: Counts,
    pub faults: u64,
    #[serde(flatten)]
    pub by_kind: Faults,
    pub paths_timed_by: Observer,
    pub paths: PerPath<Latency>,
    pub round_trips: PerPath<Latency>,
    pub resident: Option<Resident>,
}

impl Summary {
    pub fn new(
        flags: &RunFlags,
        shards: Option<usize>,
        Outcome { found, started, seconds, resident }: Outcome,
        server_paths: Option<PerPath<Latency>>,
    ) -> Self {
        let round_trips = found.round_trips.map(Latency::of);
        Self {
            format: FORMAT,
            scenario: flags.scenario,
            codec: flags.codec,
            transport: flags.transport.name(),
            started,
            seconds,
            connections: flags.connections,
            depth: flags.depth(),
            rate: flags.rate,
            highest_rate: None,
            payload_bytes: flags.payload,
            shards,
            nodes: flags.nodes,
            target: flags.target,
            store: flags.store.as_ref().map(StoreAddress::kind),
            messages: found.counts.messages(),
            counts: found.counts,
            faults: found.faults.total(),
            by_kind: found.faults,
            paths_timed_by: if server_paths.is_some() {
                Observer::Server
            } else {
                Observer::Client
            },
            paths: server_paths.unwrap_or_else(|| round_trips.clone()),
            round_trips,
            // The client's memory alone would be mistaken for the server's.
            resident: resident.filter(|_| flags.target.is_none() && flags.nodes.is_none()),
        }
    }
}

#[derive(Clone, Serialize)]
pub struct Latency {
    pub count: u64,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub p9999_ns: u64,
    pub max_ns: u64,
    #[serde(skip)]
    pub histogram: Histogram<u64>,
}

impl Latency {
    pub fn of(histogram: &Histogram<u64>) -> Self {
        let at =
            |quantile| if histogram.is_empty() { 0 } else { histogram.value_at_quantile(quantile) };
        Self {
            count: histogram.len(),
            p50_ns: at(0.5),
            p90_ns: at(0.9),
            p99_ns: at(0.99),
            p999_ns: at(0.999),
            p9999_ns: at(0.9999),
            max_ns: at(1.0),
            histogram: histogram.clone(),
        }
    }
}
