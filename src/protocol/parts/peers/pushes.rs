//! Pushes that wait for a link. They never pause their actor, so a session with too many is closed,
//! as its gate would close it.

use crate::protocol::data::{Packet, Port, SessionOrder, SessionRef, Value, guarded};
use crate::protocol::env::{Env, RemoteOutbox};
use crate::protocol::link::Rendered;
use crate::protocol::store::Key;
use crate::wire::{Encode, Refusal, Status};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// About what a frame adds to its payload.
const FRAME_BYTES: usize = 12;

#[derive(Default)]
pub(super) struct Backlog {
    /// For each packet at the front of the outbox, the size of the frame that it pushes, or 0.
    sizes: VecDeque<usize>,
    sessions: BTreeMap<Key, usize>,
    /// A close for each of these is in the outbox, and no push may follow the gap before it.
    closing: BTreeSet<Key>,
    /// The memory of the pushes.
    bytes: usize,
}

/// The sessions that a packet writes to.
pub(super) fn sessions_in(packet: &Packet) -> impl Iterator<Item = Key> {
    let (one, many) = match packet {
        Packet::Session(at, SessionOrder::Push(..) | SessionOrder::Close(_)) => {
            (Some(at.key), &[][..])
        }
        Packet::Fanout(fanout) => (None, &fanout.sessions[..]),
        _ => (None, &[][..]),
    };
    one.into_iter().chain(many.iter().map(|session| session.0))
}

fn memory(packet: &Packet, size: usize) -> usize {
    size + size_of::<Packet>() + 32 * sessions_in(packet).count()
}

fn render(body: &dyn Encode) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    guarded(|| body.encode(&mut bytes)).ok().map(|()| bytes)
}

impl Backlog {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    /// The outbox's first packet has been taken.
    #[cold]
    pub fn on_taken(&mut self, outbox: &mut RemoteOutbox, packet: &Packet) {
        let size = self.sizes.pop_front().expect("the caller has checked");
        outbox.exempt -= usize::from(!packet.needs_backpressure());
        if size > 0 {
            self.bytes -= memory(packet, size);
            for key in sessions_in(packet) {
                let left = self.sessions.get_mut(&key).expect("it was counted");
                *left -= size;
                if *left == 0 {
                    self.sessions.remove(&key);
                }
            }
        } else if let Packet::Session(at, SessionOrder::Close(_)) = packet {
            self.closing.remove(&at.key);
        }
    }

    /// A reply has been put back at the front.
    pub fn on_put_back(&mut self, outbox: &mut RemoteOutbox) {
        self.sizes.push_front(0);
        outbox.exempt += 1;
    }

    /// Counts the packets that have come since the last call, and could not be written.
    #[cold]
    pub fn count(&mut self, env: &mut Env, port: Port) {
        let identity = env.view().identity(port.member());
        for mut packet in env.remote_outbox(port).packets.split_off(self.sizes.len()) {
            let size = match &mut packet {
                Packet::Session(at, SessionOrder::Push(..))
                    if identity.is_some_and(|own| own != at.identity) =>
                {
                    env.counters.dropped_pushes += 1;
                    continue;
                }
                // Encoded once and for all, since only that shows its size.
                Packet::Session(_, SessionOrder::Push(_, value, view)) => {
                    let bytes = view(value).ok().and_then(render);
                    let size = bytes.as_ref().map_or(0, Vec::len);
                    if let Some(bytes) = bytes {
                        (*value, *view) = (Value::new(Rendered(bytes.into())), Rendered::view);
                    }
                    FRAME_BYTES + size
                }
                Packet::Fanout(fanout) if let Some((_, _, view)) = fanout.sessions.first() => {
                    FRAME_BYTES + render(view(&fanout.payload)).map_or(0, |bytes| bytes.len())
                }
                _ => 0,
            };
            let is_wanted = match &mut packet {
                _ if size == 0 => true,
                Packet::Session(at, _) => self.admit(env, *at, size),
                Packet::Fanout(fanout) => {
                    let identity = identity.unwrap_or_default();
                    fanout.sessions.retain(|&(key, ..)| {
                        self.admit(env, SessionRef { port, key, identity }, size)
                    });
                    !fanout.sessions.is_empty() || !fanout.actors.is_empty()
                }
                _ => true,
            };
            if is_wanted {
                self.append(env, port, packet, size)
            } else {
                env.defer(|| drop(packet))
            }
        }
    }

    fn append(&mut self, env: &mut Env, port: Port, packet: Packet, size: usize) {
        self.bytes += if size > 0 { memory(&packet, size) } else { 0 };
        self.sizes.push_back(size);
        let outbox = env.remote_outbox(port);
        outbox.exempt += usize::from(!packet.needs_backpressure());
        outbox.packets.push_back(packet);
    }

    fn admit(&mut self, env: &mut Env, session: SessionRef, size: usize) -> bool {
        let (config, waiting) =
            (env.config(), self.sessions.get(&session.key).copied().unwrap_or(0));
        // The links to one node share the budget.
        let links = env.view().members.get(&session.port.member()).map_or(1, |peer| peer.shards);
        let has_room = waiting < config.max_output_bytes
            && self.bytes < config.max_buffer_bytes.div_ceil(links);
        if has_room && !self.closing.contains(&session.key) {
            self.sessions.insert(session.key, waiting + size);
            return true;
        }
        env.counters.dropped_pushes += 1;
        if self.closing.insert(session.key) {
            let cause =
                Refusal::new(Status::Overloaded, "too many pushes waited for the link to its gate");
            self.append(env, session.port, Packet::Session(session, SessionOrder::Close(cause)), 0);
        }
        false
    }
}
