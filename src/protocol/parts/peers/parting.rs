//! The end of a node's orderly exit: it takes leave of every peer.
//!
//! On each link it says `Goodbye`. The peer answers `Farewell` and writes no more. This node answers
//! `Gone`, behind its last bounce, and the peer takes back whatever it had not written.

use super::{Parting, Peers};
use crate::protocol::data::{Port, Signal, after};
use crate::protocol::env::{Alarm, Env, STALL};

impl Peers {
    pub fn acknowledged_bytes(&self) -> u64 {
        self.links.values().map(|link| link.stream.acked()).sum()
    }

    pub fn on_farewell(&mut self, env: &mut Env, from: Port) {
        let link = self.link(env, from);
        link.dismissed = true;
        if link.parting == Parting::No {
            env.remote_outbox(from).packets.push_back(Signal::Gone.into());
        } else {
            // Both are leaving, and each has had the other's last packet.
            link.parting = Parting::Gone;
            link.stream.ack_soon();
        }
    }

    pub fn on_gone(&mut self, env: &mut Env, from: Port) {
        env.note("a peer that left in good order");
        let link = self.link(env, from);
        link.parting = Parting::Gone;
        link.stream.ack_soon();
    }

    /// Whether every peer has all that this shard sent, and will send no more. It waits for
    /// the changes of owner that are open, and a little for senders that are paused.
    pub fn advance_parting(&mut self, env: &mut Env, changes: bool, paused: bool) -> bool {
        // No message follows a `Goodbye`, so those that wait for an address get a little time.
        let (now, limit) = (env.now, after(env.now, env.config().shutdown_timeout.min(STALL) / 8));
        let goodbye_by = self.goodbye_by.unwrap_or_else(|| {
            env.alarms.set(limit, Alarm::Phase);
            limit
        });
        let waits = changes || (paused && now < goodbye_by);
        self.goodbye_by = Some(if waits { goodbye_by } else { now });
        if waits {
            return false;
        }
        // Also where no link is open yet, since a peer may have an address that it has not used.
        let mut ports = env.remote_ports();
        ports.extend(env.remote_outboxes().keys());
        for port in ports {
            if !self.links.get(&port).is_some_and(|link| link.warned) {
                self.link(env, port).warned = true;
                env.signal(port, Signal::Goodbye);
            }
        }
        self.links.iter().all(|(port, link)| match link.parting {
            // When both leave, neither has said `Gone`, and the last bounces may be on their way.
            Parting::Gone => !link.dismissed || link.stream.unacked() == 0,
            _ => link.dismissed && !link.has_unsent(&env.remote_outboxes()[port]),
        })
    }
}
