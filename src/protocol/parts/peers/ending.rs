//! The end of a link, when either node's lease has ended or the peer has left.
//!
//! What was written is never replayed, since it may have been handled. What was not bounces.

use super::pushes::sessions_in;
use super::{Link, LinkState, Parting, Peers};
use crate::Error;
use crate::protocol::data::{Activate, MemberId, Packet, Port, SessionOrder, SessionRef, Signal};
use crate::protocol::env::{DeadLetter, Env, Event, NO_DIRECTORY};
use crate::wire::{Refusal, Status};

impl Peers {
    /// Has every link served, and ends those to these members. Call it until it returns false, since the
    /// answers in those members' name may cause more packets for them.
    pub fn reap_ended(&mut self, env: &mut Env, ended: &[MemberId]) -> bool {
        for port in env.remote_outboxes().keys().copied().collect::<Vec<_>>() {
            let link = self.link(env, port);
            if ended.contains(&port.member()) {
                (link.connection, link.has_ended) = (LinkState::Down, true);
                self.reap_link(env, port);
            }
        }
        !env.events.is_empty()
    }

    /// Answers in the name of a peer that never will.
    pub(super) fn reap_link(&mut self, env: &mut Env, port: Port) {
        let link = self.link(env, port);
        link.shipments.take_unfinished().into_iter().for_each(|id| env.emit(Event::Unshipped(id)));
        let outbox = env.remote_outbox(port);
        let unwritten = std::mem::take(&mut outbox.packets);
        (link.backlog, outbox.exempt) = Default::default();
        unwritten.iter().for_each(|packet| link.note_gaps(env, port, packet));
        let fences = link.fences.drain(..).map(|asker| Signal::Fence { asker });
        let lookups = std::mem::take(&mut link.lookups).into_iter();
        let lookups =
            lookups.map(|id| Signal::Lookup { id, refused: None, activate: Activate::No });
        for packet in fences.chain(lookups).map(Packet::Signal).chain(unwritten) {
            match packet {
                // A peer that has left in good order has given every verdict.
                Packet::Withdraw(id, attempt)
                    if link.parting == Parting::Gone && !link.has_ended =>
                {
                    let verdict = Signal::Verdict { id, attempt, result: Err(NO_DIRECTORY) };
                    env.emit(Event::Packet(port, verdict.into()));
                }
                packet => env.answer_for_the_dead(port, packet),
            }
        }
    }

    /// Follows [`Peers::reap_ended`]. A later link to the same shard begins with nothing.
    pub fn remove_ended(&mut self, env: &mut Env) {
        for (port, mut link) in self.links.extract_if(.., |_, link| link.has_ended) {
            env.alarms.cancel(link.tick);
            link.report_unacknowledged(env, port);
            // Their gate goes on if it is this node that has lost its lease.
            let Some(identity) = env.view().identity(port.member()) else { continue };
            for key in link.gaps {
                env.note("a session closed for pushes that may be lost");
                let cause = Refusal::new(
                    Status::OutcomeUnknown,
                    "pushes may have been lost between two nodes",
                );
                env.post(
                    port,
                    Packet::Session(SessionRef { port, key, identity }, SessionOrder::Close(cause)),
                );
            }
        }
    }

    /// The shard ends, perhaps before a peer has taken all that was written to it.
    pub fn abandon(&mut self, env: &mut Env) {
        for (port, mut link) in std::mem::take(&mut self.links) {
            link.report_unacknowledged(env, port);
        }
    }
}

impl Link {
    fn report_unacknowledged(&mut self, env: &mut Env, port: Port) {
        if self.parting == Parting::Gone {
            return;
        }
        for frame in self.stream.take_unacknowledged() {
            let Some(packet) = env.schema().read_own(frame, env.setup.engine) else { continue };
            self.note_gaps(env, port, &packet);
            for letter in DeadLetter::all_in(packet, Error::OutcomeUnknown) {
                env.note("a message that was unacknowledged when its link ended");
                env.dead_letter(letter);
            }
        }
    }

    fn note_gaps(&mut self, env: &Env, port: Port, packet: &Packet) {
        let is_foreign = |at: &SessionRef| env.view().identity(port.member()) != Some(at.identity);
        if self.has_ended && !matches!(packet, Packet::Session(at, _) if is_foreign(at)) {
            self.gaps.extend(sessions_in(packet));
        }
    }
}
