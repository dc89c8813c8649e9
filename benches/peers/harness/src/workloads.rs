//! The rows of the comparison, and the growth curves.

use crate::units::Unit::{self, Bytes, Nanos, PerSecond, Share};

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub unit: Unit,
    /// One for a row, and several for a curve.
    pub sizes: &'static [u64],
    /// Multiplies the length of a round. A percentile needs more samples than a rate.
    pub weight: f64,
}

impl Workload {
    pub fn is_curve(&self) -> bool {
        self.sizes.len() > 1
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        all().find(|workload| workload.name == name)
    }
}

pub fn all() -> impl Iterator<Item = &'static Workload> {
    ROWS.iter().chain(CURVES)
}

const fn workload(
    name: &'static str,
    unit: Unit,
    weight: f64,
    sizes: &'static [u64],
    about: &'static str,
) -> Workload {
    Workload { name, about, unit, sizes, weight }
}

const K: u64 = 1000;
const M: u64 = K * K;

#[rustfmt::skip]
pub const ROWS: &[Workload] = &[
    workload("tokens", PerSecond, 1.0, &[10 * K], "10,000 actors on one thread pass 1,000 tokens to random others, by id"),
    workload("tokens_idle", PerSecond, 1.0, &[10 * K], "the same, and each actor has an idle timeout"),
    workload("tokens_async", PerSecond, 1.0, &[10 * K], "the same, with an async handler that does not wait"),
    workload("tokens_all", PerSecond, 1.0, &[10 * K], "10,000 actors on all cores pass 1,000 tokens"),
    workload("send", PerSecond, 1.0, &[0], "one actor streams to another on the same thread"),
    workload("send_across", PerSecond, 1.0, &[0], "one actor streams to another on a second core"),
    workload("call", Nanos, 1.0, &[0], "one actor calls another on the same thread, one call at a time"),
    workload("call_across", Nanos, 1.0, &[0], "one actor calls another on a second core, one call at a time"),
    workload("tree", PerSecond, 1.0, &[M], "actors that start and stop on one thread, in a ten-way tree with a million leaves"),
    workload("idle_actor", Bytes, 1.0, &[M], "resident memory for each actor with 8 bytes of state, directory included"),
    workload("gate", PerSecond, 2.0, &[0], "one shard; 100 connections x 16 in flight; 64-byte frames"),
    workload("gate_idle", PerSecond, 2.0, &[0], "the same, and each actor has an idle timeout"),
    workload("gate_async", PerSecond, 2.0, &[0], "the same, with an async handler that does not wait"),
    workload("gate_all", Share, 2.0, &[0], "all shards; 100 x 16; the share of steady requests that cross a core"),
    workload("gate_256b", PerSecond, 2.0, &[0], "one shard; 100 x 16; 256-byte frames"),
    workload("gate_1k", PerSecond, 2.0, &[0], "one shard; 100 x 16; 1 KiB frames"),
    workload("gate_16k", PerSecond, 2.0, &[0], "one shard; 100 x 16; 16 KiB frames"),
    workload("gate_x64", PerSecond, 2.0, &[0], "one shard; 100 x 64; 64-byte frames"),
    workload("gate_x256", PerSecond, 2.0, &[0], "one shard; 100 x 256; 64-byte frames"),
    workload("gate_crowd", PerSecond, 2.0, &[0], "one shard; 2,000 x 1; 64-byte frames"),
    workload("gate_p99", Nanos, 2.0, &[0], "p99 of a round trip through the gate, at 1 x 1"),
    workload("ws", PerSecond, 2.0, &[0], "one shard; WebSocket; 100 x 16; 64-byte frames"),
    workload("ws_16k", PerSecond, 2.0, &[0], "one shard; WebSocket; 100 x 1; 16 KiB frames"),
    workload("tls", PerSecond, 2.0, &[0], "one shard; TLS; 100 x 16; 64-byte frames"),
    workload("tls_16k", PerSecond, 2.0, &[0], "one shard; TLS; 100 x 1; 16 KiB frames"),
    workload("wss_idle", Bytes, 1.0, &[10 * K], "resident memory for each of 10,000 idle sessions over WebSocket and TLS, with its player"),
    workload("storm", Nanos, 5.0, &[500], "p99 of established TLS clients while 500 full handshakes arrive each second; ECDSA P-256"),
    workload("storm_rsa", Nanos, 5.0, &[500], "the same with RSA-2048"),
    workload("broadcast", PerSecond, 2.0, &[0], "frames that a room of 1,000 sessions hears, one broadcast at a time; 64 bytes"),
    workload("broadcast_4k", PerSecond, 2.0, &[0], "the same with 4 KiB"),
    workload("relay", PerSecond, 2.0, &[0], "gate and actor in two processes; 100 x 16"),
    workload("relay_p99", Nanos, 2.0, &[0], "p99 of a round trip through two processes, at 1 x 1"),
    workload("move", Nanos, 2.0, &[0], "p99 from freeze to running again, between two busy shards"),
    workload("move_node", Nanos, 4.0, &[0], "p99 from freeze to running again, between two busy nodes with the embedded directory"),
];

#[rustfmt::skip]
pub const CURVES: &[Workload] = &[
    workload("actors", PerSecond, 1.0, &[K, 10 * K, 100 * K, M, 10 * M], "1,000 tokens among more and more actors on one thread"),
    workload("payload", PerSecond, 1.0, &[16, 64, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20], "requests through one shard's gate, by bytes of payload"),
    workload("load", Nanos, 1.0, &[10 * K, 30 * K, 100 * K, 300 * K, 600 * K, M, 1500 * K, 2 * M, 3 * M, 4 * M, 6 * M, 8 * M, 12 * M, 16 * M, 24 * M], "p99 of an open loop against one shard's gate, by requests offered each second"),
    workload("moves", Nanos, 2.5, &[0, K, 2 * K, 4 * K, 7 * K, 10 * K], "p99 of the forward path at 20,000 requests a second, by moves each second"),
    workload("stall", Nanos, 1.0, &[10 * K, 100 * K, M, 2 * M], "a bystander's longest call while one shard grows, by the actors that it grows to"),
];
