//! Opening a connection. Each end finishes its handshake in its own time, so dials cross and overtake.

use super::wires::EndId;
use super::{Network, Process, SimEvent};
use crate::driver::{DriverCommand, HANDSHAKE_TIMEOUT, Handshake};
use crate::protocol::link::Cipher;
use crate::protocol::link::handshake::{Agreement, Purpose};
use crate::protocol::{Dial, LinkEnd, Time, after};
use crate::simulation::stream::VirtualStream;
use std::io::ErrorKind;

pub(super) struct Opening {
    handshake: Handshake,
    stream: VirtualStream,
    /// A dialler's own port and its peer's.
    dialling: Option<(LinkEnd, LinkEnd)>,
}

impl Network {
    pub(super) fn dial(&mut self, dialler: Process, dial: Dial) {
        self.trace(format_args!("{dialler:?} as {:?} dials {:?}", dial.from.port, dial.to.port));
        self.send(SimEvent::Dial(dialler, Box::new(dial), after(self.now, HANDSHAKE_TIMEOUT)));
    }

    pub(super) fn advance_dial(&mut self, dialler: Process, dial: Box<Dial>, deadline: Time) {
        let Dial { from, to, ref address } = *dial;
        let Some(site) = self.running(dialler).map(|node| node.site) else { return };
        let listens = |&p: &Process| self.running(p).is_some_and(|node| node.address == *address);
        let acceptor =
            (0..self.nodes.len()).map(Process).find(listens).filter(|_| deadline > self.now);
        let Some(acceptor) = acceptor else { return self.hand_over(dialler, (from, to), None) };
        if let Some(until) = self.partitioned_until(site, self.node(acceptor).site) {
            self.schedule(until.min(deadline), SimEvent::Dial(dialler, dial, deadline));
            return;
        }
        let near = self.lay_wire([(dialler, from.port.shard()), (acceptor, to.port.shard())]);
        for (id, dialling) in [(near, Some((from, to))), (near.opposite(), None)] {
            let handshake = match dialling {
                Some((from, to)) => Handshake::dial(Purpose::Link { from, to }),
                None => Handshake::accept(std::array::from_fn(|_| self.chance.dice.any() as u8)),
            };
            let stream = VirtualStream(self.end(id).socket.clone());
            self.end(id).opening = Some(Opening { handshake, stream, dialling });
            self.schedule(after(self.now, HANDSHAKE_TIMEOUT), SimEvent::Handshake(id, true));
        }
        self.advance_handshake(near.opposite(), false);
    }

    /// It runs beside the shards, and pauses only with the whole process.
    pub(super) fn advance_handshake(&mut self, id: EndId, is_overdue: bool) {
        let end = &mut self.wires[id.wire].ends[id.side];
        let (process, Some(node), Some(opening)) =
            (end.process, &self.nodes[end.process.0], &mut end.opening)
        else {
            return;
        };
        if node.membership_thread.paused_until > self.now {
            self.schedule(node.membership_thread.paused_until, SimEvent::Handshake(id, is_overdue));
            return;
        }
        let result = opening.handshake.advance(&node.own, &mut opening.stream);
        let waits = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let ended = end.opening.take_if(|_| !waits || is_overdue);
        self.transmit(id);
        let Some(Opening { stream, dialling, .. }) = ended else { return };
        match (result, dialling) {
            (Ok(agreed), Some(ports)) => {
                self.hand_over(process, ports, Some((stream, agreed.cipher)))
            }
            // A peer may have dialled a shard that only an earlier process at this address had.
            (Ok(Agreement { purpose: Purpose::Link { from, to }, cipher, .. }), None)
                if to.port.shard() < self.node(process).threads.len() =>
            {
                self.hand_over(process, (to, from), Some((stream, cipher)))
            }
            _ => {
                self.close(id);
                dialling.into_iter().for_each(|ports| self.hand_over(process, ports, None));
            }
        }
    }

    fn hand_over(
        &mut self,
        at: Process,
        (own, peer): (LinkEnd, LinkEnd),
        connection: Option<(VirtualStream, Option<Cipher>)>,
    ) {
        self.trace(format_args!(
            "{at:?} as {:?} has reached {:?}: {}",
            own.port,
            peer.port,
            connection.is_some()
        ));
        self.node(at)
            .sim
            .commands
            .send(own.port.shard(), DriverCommand::Link { peer, own, connection });
        self.wake(at, own.port.shard());
    }
}
