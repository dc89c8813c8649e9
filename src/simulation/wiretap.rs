//! Two nodes of one shard each, joined by an unencrypted wire that a test can read and damage.

use super::Simulation;
use super::io::NodeRequest;
use super::stream::{Remote, VirtualStream};
use crate::cluster::Cluster;
use crate::driver::{DriverCommand, Handshake};
use crate::protocol::link::handshake::{self, Credentials, Purpose};
use crate::protocol::{Agent, DirectoryState, LinkEnd};
use crate::{Builder, Handle, StartError};
use std::time::Duration;

const LEASE: Duration = Duration::from_secs(3600);

/// Nodes 1 and 2, at indexes 0 and 1. Their directory is perfect, and their leases do not end.
pub struct Wiretap {
    nodes: [Simulation; 2],
    sockets: [Remote; 2],
    directory_state: DirectoryState,
}

impl Wiretap {
    /// Each builder must have one shard and a cluster.
    pub fn new([first, second]: [Builder; 2]) -> Result<Self, StartError> {
        let mut nodes = [Simulation::new(first, 1)?, Simulation::new(second, 2)?];
        let mut directory_state = DirectoryState::new(0, Duration::ZERO, 1, 0);
        let agents = [1, 2].map(|node| {
            let setup = &nodes[node as usize - 1].hub.setup;
            let cluster = Cluster::new(node, ([127, 0, 0, 1], 1).into(), []);
            let info = cluster.node_info(setup, cluster.link);
            let mut agent = Agent::new(info, LEASE, false, node.into());
            let join = agent.poll(0).expect("an agent starts by joining");
            agent.on_response(0, 0, directory_state.handle(0, join));
            agent
        });
        for (node, mut agent) in nodes.iter_mut().zip(agents) {
            agent.on_view(0, directory_state.view().clone());
            node.on_core(0, |core| {
                core.on_lease_state(agent.take_change().expect("it has joined"))
            });
        }
        let mut tap = Self { nodes, sockets: Default::default(), directory_state };
        tap.reconnect();
        Ok(tap)
    }

    fn end(&self, node: usize) -> LinkEnd {
        self.nodes[node].core(0).env.link_end()
    }

    /// The handle of an outside thread on one node.
    pub fn handle(&self, node: usize) -> Handle {
        self.nodes[node].handle()
    }

    /// Replaces the connection.
    pub fn reconnect(&mut self) {
        self.sockets = Default::default();
        for (index, node) in self.nodes.iter().enumerate() {
            let (peer, own) = (self.end(1 - index), self.end(index));
            let connection = Some((VirtualStream(self.sockets[index].clone()), None));
            node.commands.send(0, DriverCommand::Link { peer, own, connection });
        }
    }

    /// Moves a node's clock on, runs the node, and returns what it has written to the other.
    pub fn speak(&mut self, node: usize, after: Duration) -> Vec<u8> {
        self.nodes[node].advance(after);
        self.turn(node).ok();
        std::mem::take(&mut self.sockets[node].borrow_mut().outbound)
    }

    fn turn(&mut self, node: usize) -> Result<(), &'static str> {
        let node = &mut self.nodes[node];
        node.on(0, |worker| worker.turn());
        let mut result = Ok(());
        for request in std::mem::take(&mut node.workers[0].io.requests) {
            match request {
                NodeRequest::Ask(query, request) => {
                    node.hub.answer_query(0, query, self.directory_state.handle(0, request))
                }
                NodeRequest::BadInput(cause) => result = Err(cause),
                NodeRequest::Dial(..) => {}
                NodeRequest::Job(job) => {
                    let packet = job();
                    node.hub.run_on(0, |core| core.on_job_ended(packet))
                }
            }
        }
        result
    }

    /// Gives a node bytes from the other. After an error, reconnect.
    pub fn hear(&mut self, node: usize, bytes: &[u8]) -> Result<(), &'static str> {
        self.sockets[node].borrow_mut().deliver(bytes);
        self.turn(node)?;
        while !self.sockets[node].borrow().closed && !self.sockets[node].borrow().inbound.is_empty()
        {
            self.turn(node)?;
        }
        Ok(())
    }

    /// What a dialler that has `secret` answers to the challenge of [`Wiretap::admits`].
    pub fn hello(secret: &[u8]) -> Vec<u8> {
        let own = Credentials::new(secret, (1, 0), true);
        handshake::hello(&own, &handshake::greeting([7; 32]), Purpose::Directory)
            .expect("the greeting is this version's")
            .1
    }

    /// Whether a link port would let in a dialler that answers its challenge with `hello`.
    pub fn admits(secret: &[u8], hello: &[u8]) -> bool {
        let mut stream = VirtualStream(Remote::default());
        stream.0.borrow_mut().deliver(hello);
        Handshake::accept([7; 32])
            .advance(&Credentials::new(secret, (2, 0), true), &mut stream)
            .is_ok()
    }
}
