//! What stays fixed through a run, worked out from the flags and the server.

use std::io;
use std::net::SocketAddr;

use mio::net::TcpStream;
use mio::{Registry, Token};

use super::flags::RunFlags;
use super::scenario::Scenario;
use super::socket::Socket;
use super::transport::Dialer;

/// What a run is aimed at.
pub struct Layout {
    pub gates: Vec<SocketAddr>,
    /// They are numbered from 1. With `None`, a player stays on whichever node it starts on.
    pub nodes: Option<u32>,
    /// On each node.
    pub shards: usize,
}

pub struct Plan {
    layout: Layout,
    pub dialer: Dialer,
    pub connections: usize,
    pub depth: usize,
    /// `None` if the scenario has no moves, or there is nowhere to move to.
    pub requests_between_moves: Option<usize>,
    pub resumable: bool,
    /// A stored player keeps its tally over a Quit, and any request brings it back.
    pub is_stored: bool,
    /// The server may move a player until a Move has placed it, and any request starts one.
    pub is_spread: bool,
    first_player_id: u64,
    /// Every Echo's payload is a window into this, so none is built or stored.
    noise: Vec<u8>,
    payload_bytes: usize,
}

impl Layout {
    fn places(&self) -> usize {
        self.nodes.unwrap_or(1) as usize * self.shards
    }
}

impl Plan {
    pub fn new(flags: &RunFlags, layout: Layout, dialer: Dialer) -> Self {
        let places = layout.places();
        let mut noise = vec![0; flags.payload + usize::from(u8::MAX)];
        fastrand::Rng::new().fill(&mut noise);
        Self {
            layout,
            dialer,
            connections: flags.connections,
            depth: flags.depth(),
            requests_between_moves: flags.scenario.requests_between_moves().filter(|_| places > 1),
            resumable: flags.scenario == Scenario::Churn,
            is_stored: flags.store.is_some(),
            is_spread: flags.spread,
            first_player_id: fresh_player_id(),
            noise,
            payload_bytes: flags.payload,
        }
    }

    /// Always the same for one player, since only its own gate knows a missing player's session.
    pub fn gate(&self, index: usize) -> SocketAddr {
        self.layout.gates[index % self.layout.gates.len()]
    }

    /// Starts the run's transport on a connection to that player's gate.
    pub fn socket(
        &self,
        index: usize,
        stream: TcpStream,
        registry: &Registry,
    ) -> io::Result<Socket> {
        Socket::new(stream, self.dialer.stack(index, self.gate(index))?, registry, Token(index))
    }

    pub fn player_id(&self, index: usize) -> u64 {
        self.first_player_id + index as u64
    }

    pub fn echo(&self, variant: u8) -> &[u8] {
        &self.noise[usize::from(variant)..][..self.payload_bytes]
    }

    /// On `node`, unless the run knows its nodes.
    pub fn any_place(&self, node: u32) -> (u32, u32) {
        let Layout { nodes, shards, .. } = self.layout;
        (nodes.map_or(node, |nodes| fastrand::u32(1..=nodes)), fastrand::u32(..shards as u32))
    }

    /// A node and a shard, drawn evenly from all but the one given.
    pub fn another_place(&self, node: u32, shard: u32) -> (u32, u32) {
        loop {
            let place = self.any_place(node);
            if place != (node, shard) {
                return place;
            }
        }
    }
}

/// Players outlive their sessions, so a run keeps clear of the ids of any other run on the target.
pub fn fresh_player_id() -> u64 {
    fastrand::u64(1 << 32..1 << 62)
}
