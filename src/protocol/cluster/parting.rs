//! The end of a node's orderly exit: it takes leave of every peer.
//!
//! On each link it says `Goodbye`. The peer answers `Farewell` and writes no more. This node answers
//! `Gone`, behind its last bounce, and the peer takes back whatever it had not written.

use super::link::Parting;
use crate::protocol::alarms::Alarm;
use crate::protocol::shutdown::STALL;
use crate::protocol::{Core, Packet, Port, after};

impl Core {
    pub(in crate::protocol) fn acknowledged_bytes(&mut self) -> u64 {
        self.cluster().links.values().map(|link| link.stream.acked()).sum()
    }

    pub(in crate::protocol) fn on_farewell(&mut self, from: Port) {
        let link = self.link(from);
        link.dismissed = true;
        if link.parting == Parting::No {
            link.outbox.push_back(Packet::Gone);
        } else {
            // Both are leaving, and each has heard the other's last word.
            link.parting = Parting::Gone;
            link.stream.ack_soon();
        }
    }

    pub(in crate::protocol) fn on_gone(&mut self, from: Port) {
        self.note("a peer that left in good order");
        let link = self.link(from);
        link.parting = Parting::Gone;
        link.stream.ack_soon();
    }

    /// Whether every peer has all that this shard sent, and will send no more.
    pub(in crate::protocol) fn advance_parting(&mut self) -> bool {
        // No message follows a `Goodbye`, so those that wait for an address get a little time.
        let (now, limit) =
            (self.now, after(self.now, self.config().shutdown_timeout.min(STALL) / 8));
        let goodbye_by = self.cluster().goodbye_by.unwrap_or_else(|| {
            self.alarms.set(limit, Alarm::Phase);
            limit
        });
        let waits = self.cluster().owner_changes.len() > 0
            || (self.senders.waits() > 0 && now < goodbye_by);
        self.cluster().goodbye_by = Some(if waits { goodbye_by } else { now });
        if waits {
            return false;
        }
        // Also where no link is open yet, since a peer may have an address that it has not used.
        let mut ports = self.remote_ports();
        ports.extend(self.cluster().links.keys());
        for port in ports {
            if !self.cluster().links.get(&port).is_some_and(|link| link.warned) {
                self.link(port).warned = true;
                self.post(port, Packet::Goodbye);
            }
        }
        self.cluster().links.values().all(|link| match link.parting {
            // When both leave, neither has said `Gone`, and the last bounces may be on their way.
            Parting::Gone => !link.dismissed || link.stream.unacked() == 0,
            _ => link.dismissed && !link.has_unsent(),
        })
    }
}
