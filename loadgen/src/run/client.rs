//! What a crowd needs of a player, whichever wire it speaks.

use std::fmt::Display;
use std::io;

use mio::Registry;
use mio::event::Event;
use mio::net::TcpStream;

use super::findings::Findings;
use super::plan::Plan;
use super::scenario::Mishap;
use super::session::Workspace;

pub trait Client: Sized {
    /// Starts to log in. The sockets' token is `index`.
    fn join(index: usize, stream: TcpStream, plan: &Plan, registry: &Registry) -> io::Result<Self>;

    fn is_joining(&self) -> bool;

    fn is_done(&self) -> bool;

    /// Whether it can take one more request of the load.
    fn has_room(&self, plan: &Plan) -> bool;

    /// Whether it has more to read or write without waiting for an event.
    fn is_ready(&self) -> bool;

    fn note(&mut self, event: &Event);

    /// Whether it is in the middle of a mishap.
    fn is_troubled(&self) -> bool {
        false
    }

    /// Starts a mishap if it can, and says whether it did.
    fn suffer(&mut self, _: Mishap) -> bool {
        false
    }

    /// Ends the player for good, after any mishap that has begun.
    fn retire(&mut self);

    fn send_next(&mut self, plan: &Plan, due_ns: u64, found: &mut Findings);

    /// Reads once, checks the replies, and goes on to the next phase if this one is over.
    fn receive(&mut self, plan: &Plan, registry: &Registry, workspace: &mut Workspace);

    fn flush(&mut self, plan: &Plan, registry: &Registry, found: &mut Findings);

    /// Closes the books. Before the player has hung up, that is a fault in itself.
    fn end(&mut self, cause: impl Display, found: &mut Findings);
}
