//! Two nodes of one shard each, joined by a wire that a test can read and damage.

use super::Simulation;
use crate::protocol::Port;
use crate::protocol::link::handshake::{self, HELLO_BYTES};
use crate::protocol::{Agent, DirectoryState, NodeInfo};
use crate::{Builder, Handle, StartError};
use std::time::Duration;

const LEASE: Duration = Duration::from_secs(3600);

/// Nodes 1 and 2, at indexes 0 and 1. Their directory is perfect, and their leases do not end.
pub struct Wiretap {
    nodes: [Simulation; 2],
    directory_state: DirectoryState,
}

impl Wiretap {
    /// Each builder must have one shard and a cluster.
    pub fn new([first, second]: [Builder; 2]) -> Result<Self, StartError> {
        let nodes = [Simulation::new(first, 1)?, Simulation::new(second, 2)?];
        let mut directory_state = DirectoryState::new(0, 0, 0);
        let agents = [1, 2].map(|node| {
            let link = ([127, 0, 0, 1], 1).into();
            let mut agent = Agent::new(
                NodeInfo { node, link, shards: 1, hosts_actors: true },
                LEASE,
                false,
                node.into(),
            );
            let join = agent.poll(0).expect("an agent starts by joining");
            agent.on_response(0, 0, directory_state.handle(0, join));
            agent
        });
        for (node, mut agent) in nodes.iter().zip(agents) {
            agent.on_view(0, directory_state.view().clone());
            node.on_core(0, |core| core.on_lease_state(agent.lease_state().clone()));
        }
        let mut tap = Self { nodes, directory_state };
        tap.reconnect();
        Ok(tap)
    }

    fn port(node: usize) -> Port {
        Port::of(node as u32 + 1, 0)
    }

    /// The handle of an outside thread on one node.
    pub fn handle(&self, node: usize) -> Handle {
        self.nodes[node].handle()
    }

    /// Replaces the connection.
    pub fn reconnect(&mut self) {
        for (index, node) in self.nodes.iter().enumerate() {
            node.on_core(0, |core| {
                core.peers.on_link_connected(
                    &mut core.env,
                    Self::port(1 - index),
                    Self::port(index),
                )
            });
        }
    }

    /// Moves a node's clock on, runs the node, and returns what it has written to the other.
    pub fn speak(&mut self, node: usize, after: Duration) -> Vec<u8> {
        let (peer, simulation) = (Self::port(1 - node), &mut self.nodes[node]);
        simulation.advance(after);
        simulation.fire_alarms(0);
        simulation.take_commands(0, 1024);
        simulation.run(0, 1024);
        simulation.on_core(0, |core| {
            for (number, request) in core.home.take_queries() {
                core.home.on_directory_answer(
                    &mut core.env,
                    number,
                    self.directory_state.handle(0, request),
                );
            }
            core.serve_links(&mut Vec::new());
            let written = core.peers.link_output(peer).to_vec();
            core.peers.on_link_output(peer, written.len());
            written
        })
    }

    /// Gives a node bytes from the other. After an error, reconnect.
    pub fn hear(&mut self, node: usize, bytes: &[u8]) -> Result<(), &'static str> {
        self.nodes[node].on_core(0, |core| core.on_link_input(Self::port(1 - node), bytes))
    }

    /// What a dialler that has `secret` answers to the challenge of [`Wiretap::admits`].
    pub fn hello(secret: &[u8]) -> Vec<u8> {
        let purpose = handshake::Purpose::Link { from: Self::port(0), to: Self::port(1) };
        handshake::hello(secret, &handshake::greeting([7; 32]), [9; 32], purpose)
            .expect("the greeting is this version's")
    }

    /// Whether a link port would let in a dialler that answers its challenge with `hello`.
    pub fn admits(secret: &[u8], hello: &[u8]) -> bool {
        let greeting = handshake::greeting([7; 32]);
        let whole =
            hello.first_chunk::<HELLO_BYTES>().filter(|_| handshake::check_prefix(hello).is_ok());
        whole.is_some_and(|hello| handshake::welcome(secret, &greeting, hello).is_ok())
    }
}
