//! What stays fixed through a run, worked out from the flags and the server.

use std::net::SocketAddr;

use crate::cli::RunFlags;

pub struct Plan {
    pub gate: SocketAddr,
    pub connections: usize,
    pub depth: usize,
    /// `None` if the scenario has no moves, or there is nowhere to move to.
    pub requests_between_moves: Option<usize>,
    shards: u32,
    first_player_id: u64,
    /// Every Echo's payload is a window into this, so none is built or stored.
    noise: Vec<u8>,
    payload_bytes: usize,
}

impl Plan {
    pub fn new(flags: &RunFlags, gate: SocketAddr, shards: usize) -> Self {
        let mut noise = vec![0; flags.payload + usize::from(u8::MAX)];
        fastrand::Rng::new().fill(&mut noise);
        Self {
            gate,
            connections: flags.connections,
            depth: flags.depth(),
            requests_between_moves: flags.scenario.requests_between_moves().filter(|_| shards > 1),
            shards: shards as u32,
            first_player_id: fresh_player_id(),
            noise,
            payload_bytes: flags.payload,
        }
    }

    pub fn player_id(&self, index: usize) -> u64 {
        self.first_player_id + index as u64
    }

    pub fn echo(&self, variant: u8) -> &[u8] {
        &self.noise[usize::from(variant)..][..self.payload_bytes]
    }

    pub fn another_shard(&self, shard: u32) -> u32 {
        // A target may have more shards than the run was told to use.
        (shard % self.shards + fastrand::u32(1..self.shards)) % self.shards
    }
}

/// Players outlive their sessions, so a run keeps clear of the ids of any other run on the target.
pub fn fresh_player_id() -> u64 {
    fastrand::u64(1 << 32..1 << 62)
}
