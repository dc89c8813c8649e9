//! A shard's turn, and the bookkeeping of its sockets. It is generic over [`Io`], so the runtime and
//! the simulator run the same code.

mod clients;
mod commands;
mod handshake;
mod peers;
mod slice;
mod socket;
mod turn;

pub use clients::{Adoption, Origin};
pub use commands::{DriverCommand, DriverCommands};
pub use handshake::{HANDSHAKE_TIMEOUT, Handshake};
pub use turn::Worker;

use crate::protocol::transport::HandshakeStep;
use crate::protocol::{Core, Dial, Job, Key, Port, Request, Time};
use std::io::{self, Read, Write};

/// What a turn needs of the world: sockets, the links between shards, a clock, and its budgets.
pub trait Io: Sized {
    /// It never blocks. Dropping it closes it, and ends its events.
    type Stream: Read + Write;
    /// A read that does not fill its buffer has emptied the socket, so the next bytes raise an event.
    const SHORT_READ_EMPTIES: bool;

    fn now(&self) -> Time;
    /// Whether a step may go on. The simulator's clock stands still in a turn, so it throws dice.
    fn has_time(&mut self, used: Time, allowed: Time) -> bool;
    /// How many commands or handlers the next slice may take.
    fn budget(&mut self, usual: usize) -> usize;

    /// Looks for events, without waiting.
    fn poll(&mut self);
    /// Events are edge-triggered.
    fn take_events(&mut self, on_event: impl FnMut(Readiness));
    fn watch(&mut self, stream: &mut Self::Stream, owner: SocketOwner) -> io::Result<()>;
    /// Ends the stream's events here, so that another shard can watch it.
    fn release(&mut self, stream: Self::Stream) -> Self::Stream;
    fn end_output(stream: &mut Self::Stream);
    /// New clients come back as [`DriverCommand::Adopt`].
    fn accept(&mut self, now: Time, is_running: bool);
    /// Its end comes back through [`Core::on_handshake_step`]. Returns false if too many wait.
    fn run_handshake(&self, session: Key, step: HandshakeStep) -> bool;

    /// Gives the shard packets from the other shards, and returns how many.
    fn receive(&mut self, core: &mut Core) -> usize;
    fn flush(&mut self, core: &mut Core);
    /// Whether `receive` or `flush` would move a packet.
    fn has_packets(&self, core: &mut Core) -> bool;

    /// The result comes back as [`DriverCommand::Link`].
    fn dial(&mut self, dial: Dial);
    fn ask_directory(&mut self, query: u64, request: Request);
    /// Lets the node's other threads run, which serve the directory and may be waiting for this core.
    fn yield_to_node(&mut self, core: &Core);
    /// Its packet comes back through [`Core::on_job_ended`].
    fn offload(&mut self, job: Job);
    fn on_bad_input(&mut self, from: Port, cause: &'static str);
}

#[derive(Clone, Copy)]
pub enum SocketOwner {
    /// The session with this index.
    Client(usize),
    Peer(Port),
}

#[derive(Clone, Copy)]
pub struct Readiness {
    pub owner: SocketOwner,
    pub readable: bool,
    pub writable: bool,
    /// The other end has closed its side.
    pub hung_up: bool,
    pub failed: bool,
}
