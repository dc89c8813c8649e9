//! After a shard's own code has panicked: what its remains and its neighbours do, so that nobody
//! waits for it.

use super::delivery::Located;
use super::{Awaits, Core, Packet};
use crate::Error;

impl Core {
    /// Takes the place of [`Core::receive_from`] on a shard that has died and been abandoned.
    pub fn turn_away(&mut self, shard: usize, packet: Packet) {
        let (from, error) = (self.local(shard), Error::ShuttingDown);
        match packet {
            Packet::Fence(asker) => self.post(from, Packet::Fenced(asker)),
            Packet::Lookup { id, .. } => {
                self.post(from, Packet::Located { id, result: Located::Failed(error) });
            }
            Packet::Claim(birth) | Packet::Install(birth) => self.refuse_birth(birth, error),
            Packet::Release(release) => self.announce_stop(*release),
            Packet::Lock { caller, .. } => self.reply(caller, Err(error)),
            packet => {
                for (id, envelope) in packet.into_messages() {
                    self.fail(id, envelope, error.clone());
                }
            }
        }
    }

    /// Another shard has died. No call knows which shard has its request, so they all end.
    pub fn on_neighbour_died(&mut self) {
        self.shutdown.shard_died = true;
        for call in self.calls.keys() {
            if let Some(Awaits::Actor(_) | Awaits::Window(_) | Awaits::Lock(_)) =
                self.calls.open(call).map(|call| call.awaits)
            {
                self.end_call(call, false, Err(Error::OutcomeUnknown));
            }
        }
    }
}
