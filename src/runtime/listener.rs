//! Accepts connections, and assigns them to the shards round-robin.

use super::platform::check_descriptors;
use super::system::{DriverCommand, DriverCommands, LISTENERS};
use crate::Handle;
use crate::driver::{Adoption, Origin};
use crate::hub::Hub;
use crate::protocol::Time;
use crate::protocol::sessions::{GateTable, Peer};
use mio::{Interest, Registry};
use socket2::{Domain, Socket, Type};
use std::io::{self, ErrorKind::*};
use std::net::SocketAddr;
use std::sync::Arc;

/// mio's own backlog of 128 would drop connections in a burst. The system may lower this.
const BACKLOG: i32 = 4096;
const ACCEPTS_PER_TURN: usize = 64;
/// A failed accept raises no second event, so it is tried again on a timer.
const RETRY_NS: Time = 50_000_000;
const LOG_INTERVAL_NS: Time = 60_000_000_000;

pub struct Listener {
    pub socket: mio::net::TcpListener,
    gate: Arc<GateTable>,
    next_shard: usize,
    /// When to call `accept` next, if no event comes first.
    pub due: Option<Time>,
    quiet_until: Time,
}

pub fn bind(address: SocketAddr) -> io::Result<mio::net::TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(super::platform::REUSE_ADDRESS)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(mio::net::TcpListener::from_std(socket.into()))
}

/// What clients must leave for the files of blocking jobs, the directory, and the links to every
/// shard of the other nodes and of one that has yet to join. Two dials may cross, so each counts twice.
fn descriptor_reserve(hub: &Hub) -> u64 {
    let members = Handle::new(hub.setup.engine).members();
    let links = hub.shards.len() * members.iter().map(|member| member.shards).sum::<usize>();
    (64 + hub.setup.config.blocking_threads + 2 * (links + members.len())) as u64
}

impl Listener {
    /// Registers from the caller's thread, so that a failure can be reported there.
    pub fn bind(address: SocketAddr, gate: GateTable, registry: &Registry) -> io::Result<Self> {
        let mut socket = bind(address)?;
        registry.register(&mut socket, LISTENERS, Interest::READABLE)?;
        // Due at once, since its first event may reach the shard before it does.
        Ok(Self { socket, gate: Arc::new(gate), next_shard: 0, due: Some(0), quiet_until: 0 })
    }

    pub fn accept(&mut self, now: Time, commands: &DriverCommands) {
        self.due = Some(now);
        let (hub, reserve) = (&commands.hub, descriptor_reserve(&commands.hub));
        for _ in 0..ACCEPTS_PER_TURN {
            match check_descriptors(&self.socket, reserve).and_then(|()| self.socket.accept()) {
                Ok((stream, address)) => {
                    // The clock orders the connections of all listeners.
                    let origin = Origin::Accepted(Peer { address, order: hub.clock.now() });
                    let new = Adoption { gate: self.gate.clone(), origin };
                    commands.send(self.next_shard, DriverCommand::Adopt(stream, new));
                    self.next_shard = (self.next_shard + 1) % hub.shards.len();
                }
                Err(error) if error.kind() == WouldBlock => return self.due = None,
                Err(error) if matches!(error.kind(), Interrupted | ConnectionAborted) => {}
                Err(error) => {
                    if now >= self.quiet_until {
                        self.quiet_until = now + LOG_INTERVAL_NS;
                        tracing::warn!(%error, "cannot accept connections; they wait until that passes");
                    }
                    return self.due = Some(now + RETRY_NS);
                }
            }
        }
    }
}
