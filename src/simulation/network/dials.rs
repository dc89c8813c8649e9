//! Opening a connection. Each end hears of it in its own time, so dials cross and overtake.

use super::process::Worker;
use super::wires::Socket;
use super::{Event, Network, Process};
use crate::protocol::{Port, Time, after};
use std::net::SocketAddr;
use std::time::Duration;

const DIAL_TIMEOUT: Duration = Duration::from_secs(2);

/// A connection that has passed its handshake, or the news that a dial failed.
pub(super) struct DialResult {
    peer: Port,
    own: Port,
    pub socket: Option<Socket>,
}

pub(super) enum Dial {
    Calling { dialler: Process, from: Port, to: Port, address: SocketAddr, deadline: Time },
    Ending(Process, DialResult),
}

impl Network {
    pub(super) fn dial(&mut self, dialler: Process, from: Port, to: Port, address: SocketAddr) {
        self.trace(format_args!("{dialler:?} as {from:?} dials {to:?}"));
        let deadline = after(self.now, DIAL_TIMEOUT);
        self.send(Event::Dial(Box::new(Dial::Calling { dialler, from, to, address, deadline })));
    }

    pub(super) fn advance_dial(&mut self, dial: Dial) {
        match dial {
            Dial::Calling { dialler, .. } if self.running(dialler).is_none() => {}
            Dial::Calling { dialler, from, to, address, deadline } => {
                let listens = |&p: &Process| self.running(p).is_some_and(|n| n.link == address);
                let acceptor = (0..self.nodes.len()).map(Process).find(listens);
                match acceptor.map(|acceptor| self.obstructed_until(dialler, acceptor)) {
                    Some(until) if until > self.now && deadline > self.now => {
                        self.schedule(until.min(deadline), Event::Dial(Box::new(dial)));
                    }
                    until => {
                        let acceptor = acceptor.filter(|_| until <= Some(self.now));
                        self.answer_dial(dialler, acceptor, from, to);
                    }
                }
            }
            Dial::Ending(process, dial_result) => match &mut self.nodes[process.0] {
                Some(node) if dial_result.own.shard() < node.workers.len() => {
                    let shard = dial_result.own.shard();
                    node.workers[shard].dial_results.push(dial_result);
                    self.wake(process, shard);
                }
                _ => dial_result.socket.into_iter().for_each(|socket| self.close(socket)),
            },
        }
    }

    /// A handshake needs both directions, and both processes awake.
    fn obstructed_until(&self, dialler: Process, acceptor: Process) -> Time {
        let (a, b) = (self.node(dialler), self.node(acceptor));
        let partition =
            self.partitioned_until(a.site, b.site).max(self.partitioned_until(b.site, a.site));
        partition
            .unwrap_or(0)
            .max(a.membership_thread.paused_until)
            .max(b.membership_thread.paused_until)
    }

    fn answer_dial(&mut self, dialler: Process, acceptor: Option<Process>, from: Port, to: Port) {
        let mut socket = None;
        if let Some(acceptor) = acceptor {
            let near = self.lay_wire([(dialler, from.shard()), (acceptor, to.shard())]);
            let dial_result = DialResult { peer: from, own: to, socket: Some(near.opposite()) };
            self.send(Event::Dial(Box::new(Dial::Ending(acceptor, dial_result))));
            // The acceptor's proof is the last word, so only the acceptor may think it has succeeded.
            match self.chance.one_in(self.chance.weather.cut_odds) {
                true => self.close(near),
                false => socket = Some(near),
            }
        }
        self.send(Event::Dial(Box::new(Dial::Ending(
            dialler,
            DialResult { peer: to, own: from, socket },
        ))));
    }

    pub(super) fn run_driver_commands(&mut self, process: Process, shard: usize) {
        for DialResult { peer, own, socket } in
            std::mem::take(&mut self.node_mut(process).workers[shard].dial_results)
        {
            self.check_life(process, shard);
            let adopted = self.node(process).core(shard, |core| {
                let adopted =
                    socket.filter(|_| core.peers.on_link_connected(&mut core.env, peer, own));
                if adopted.is_none() && own == core.env.port {
                    core.peers.on_dial_failed(&mut core.env, peer);
                }
                adopted
            });
            let verdict = if adopted.is_some() { "is" } else { "is not" };
            self.trace(format_args!("{process:?} as {own:?} {verdict} connected to {peer:?}"));
            let Worker { sockets, may_read, .. } = &mut self.node_mut(process).workers[shard];
            *may_read = true;
            let unwanted = adopted.map_or(socket, |socket| sockets.insert(peer, socket));
            unwanted.into_iter().for_each(|socket| self.close(socket));
        }
    }
}
