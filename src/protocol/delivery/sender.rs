//! A shard's cached route to each target, and the steady-state path along it.

use super::reroute::Pause;
use super::window::{Limit, Waiters};
use crate::protocol::alarms::AlarmKey;
use crate::protocol::cluster::MemberId;
use crate::protocol::core::NOBODY;
use crate::protocol::packet::Address;
use crate::protocol::store::{DirectMap, IdMap};
use crate::protocol::{Core, Envelope, Key, Order, Packet, Port, Setup};
use crate::{ActorId, Error};

/// A message on its way to a mailbox.
pub struct Letter {
    pub envelope: Envelope,
    /// The slot of the actor that sent it. That actor stays until the letter has arrived or failed.
    pub source: u32,
}

#[derive(Default)]
pub(super) struct Sender {
    /// `None` while the sender is paused.
    pub address: Option<Address>,
    /// Running totals in window units. They wrap.
    pub sent: u32,
    pub handled: u32,
    /// Units sent since the last marker.
    pub unmarked: u16,
    /// Sweeps since the last use.
    pub age: u8,
}

impl Sender {
    #[inline(always)]
    fn count_one(&mut self) {
        self.sent = self.sent.wrapping_add(1);
        (self.unmarked, self.age) = (self.unmarked + 1, 0);
    }
}

pub struct Senders {
    pub(super) table: DirectMap<Sender>,
    pub(super) pauses: IdMap<Pause>,
    pub(super) waiters: IdMap<Waiters>,
    /// For the slot of each actor that has letters in paused senders, how many.
    pub(super) held: IdMap<u32>,
    pub(super) window: u32,
    pub(super) backlog: u32,
    pub(super) unit_bytes: usize,
    pub(super) sweep: Option<AlarmKey>,
}

impl Senders {
    pub fn new(setup: &Setup) -> Self {
        Self {
            table: DirectMap::new(setup.hash_seed),
            pauses: IdMap::new(setup.hash_seed),
            waiters: IdMap::new(setup.hash_seed),
            held: IdMap::new(setup.hash_seed),
            window: setup.config.window,
            backlog: setup.config.backlog,
            unit_bytes: setup.config.window_unit(),
            sweep: None,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn waits(&self) -> usize {
        self.pauses.len() + self.waiters.len() + self.held.len()
    }
}

/// Room for one message in a sender. It must be used at once, in [`Core::dispatch`].
#[derive(Clone, Copy)]
pub struct Reservation {
    pub(in crate::protocol) address: Option<Address>,
    /// The running total that a marker behind the message must carry.
    pub(in crate::protocol) marker: Option<u32>,
    /// The message's place in the running total, if that is beyond the window.
    pub beyond_window: Option<u32>,
}

impl Core {
    /// Sends a small message that needs no marker, within the window, to a known address. Any
    /// other is handed back, for [`Core::reserve`] and [`Core::dispatch`].
    ///
    /// It goes through the same sender as they do. `wrap` runs last, straight into the queue.
    #[inline(always)]
    pub fn send_directly<M>(
        &mut self,
        id: ActorId,
        bytes: usize,
        message: M,
        wrap: impl FnOnce(M) -> Envelope,
    ) -> Result<(), M> {
        let Senders { ref mut table, window, unit_bytes, .. } = self.senders;
        let Some(sender) = table.get_mut(id.get()) else { return Err(message) };
        let Some(Address { port, key }) = sender.address else { return Err(message) };
        if bytes > unit_bytes
            || sender.sent.wrapping_sub(sender.handled) >= window
            || u32::from(sender.unmarked) + 1 >= window / 2
        {
            return Err(message);
        }
        if port == self.port {
            let Some(actor) = self.actors.get_mut(key) else { return Err(message) };
            sender.count_one();
            let run =
                self.mail.push(&mut actor.mailbox, || wrap(message)).parcel.meta().ready(key.index);
            actor.wake(run, &mut self.ready);
            return Ok(());
        }
        sender.count_one();
        let source = self.current;
        let packet =
            || Packet::Data { id, key, letter: Letter { envelope: wrap(message), source } };
        match self.outboxes.within_node(self.port, port) {
            Some(outbox) => {
                outbox.push(packet);
                self.written |= port.bit();
            }
            None => self.post_apart(port, packet()),
        }
        Ok(())
    }

    /// Counts a message of `bytes` against the target's window, unless it has reached `limit`.
    #[inline]
    pub fn reserve(
        &mut self,
        id: ActorId,
        bytes: usize,
        limit: Limit,
    ) -> Result<Reservation, Error> {
        let Senders { window, backlog, unit_bytes, .. } = self.senders;
        let sender = match self.senders.table.get_mut(id.get()) {
            Some(sender) => sender,
            None => self.create_sender(id, limit)?,
        };
        let (position, unhandled) = (sender.sent, sender.sent.wrapping_sub(sender.handled));
        match limit {
            Limit::Window if unhandled >= window => return Err(Error::Overloaded("window")),
            Limit::Backlog if unhandled >= backlog => return Err(Error::Overloaded("backlog")),
            _ => {}
        }
        let cost = super::window_cost(bytes, unit_bytes, backlog);
        sender.sent = position.wrapping_add(cost);
        sender.age = 0;
        let unmarked = u32::from(sender.unmarked) + cost;
        let marker = (unmarked >= window / 2).then_some(sender.sent);
        sender.unmarked = if marker.is_some() { 0 } else { unmarked as u16 };
        let beyond_window = (unhandled >= window).then_some(position);
        Ok(Reservation { address: sender.address, marker, beyond_window })
    }

    #[cold]
    fn create_sender(&mut self, id: ActorId, limit: Limit) -> Result<&mut Sender, Error> {
        if self.shutdown.abandoned {
            return Err(Error::ShuttingDown);
        } else if self.senders.len() >= self.config().max_senders && limit != Limit::None {
            return Err(Error::Overloaded("max_senders"));
        }
        // Starts far from the totals of an earlier sender, whose markers may still be answered.
        let total = crate::id::mix(self.serial()) as u32;
        let address = self.directory.address(id);
        let sender = Sender { address, sent: total, handled: total, unmarked: 0, age: 0 };
        self.senders.table.insert(id.get(), sender);
        self.schedule_sweep();
        Ok(self.senders.table.get_mut(id.get()).expect("just inserted"))
    }

    /// Sends the message that `ticket` was reserved for, on behalf of the running actor.
    #[inline]
    pub fn dispatch(&mut self, id: ActorId, ticket: Reservation, envelope: Envelope) {
        self.transmit(id, ticket.address, Letter { envelope, source: self.current });
        if let Some(total) = ticket.marker {
            self.send_marker(id, total);
        }
    }

    /// Sends a message, or fails it at once if `limit` is reached. Returns its place in the
    /// running total, if that is beyond the window.
    #[inline(never)]
    pub fn send(
        &mut self,
        id: ActorId,
        bytes: usize,
        limit: Limit,
        envelope: Envelope,
    ) -> Result<Option<u32>, Error> {
        match self.reserve(id, bytes, limit) {
            Ok(ticket) => {
                self.dispatch(id, ticket, envelope);
                Ok(ticket.beyond_window)
            }
            Err(error) => {
                self.fail(id, envelope, error.clone());
                Err(error)
            }
        }
    }

    /// For orders whose number is bounded by something other than the window.
    pub(in crate::protocol) fn send_order(&mut self, id: ActorId, order: Order) {
        self.send(id, 0, Limit::None, order.envelope(None)).ok();
    }

    /// The same shard is a link of length zero: its refusal is a bounce like any other.
    #[inline(always)]
    pub(in crate::protocol) fn transmit(
        &mut self,
        id: ActorId,
        to: Option<Address>,
        letter: Letter,
    ) {
        match to {
            Some(Address { port, key }) if port == self.port => {
                if let Err(envelope) = self.accept(key, letter.envelope) {
                    self.on_bounce(id, Letter { envelope, source: letter.source });
                }
            }
            Some(Address { port, key }) => self.post(port, Packet::Data { id, key, letter }),
            None => self.hold(id, letter),
        }
    }

    #[inline(always)]
    pub(in crate::protocol) fn on_data(
        &mut self,
        from: Port,
        id: ActorId,
        key: Key,
        letter: Letter,
    ) {
        if let Err(envelope) = self.accept(key, letter.envelope) {
            self.post_apart(
                from,
                Packet::Bounce { id, letter: Letter { envelope, source: letter.source } },
            );
        }
    }

    #[inline(never)]
    pub(in crate::protocol) fn send_marker(&mut self, id: ActorId, total: u32) {
        let address = self.senders.table.get(id.get()).and_then(|sender| sender.address);
        let envelope = Order::Marker { origin: self.port, total }.envelope(None);
        self.transmit(id, address, Letter { envelope, source: NOBODY });
    }

    /// The node that this shard takes `id` to be on.
    pub(in crate::protocol) fn presumed_member(&self, id: ActorId) -> MemberId {
        let address = self.senders.table.get(id.get()).and_then(|sender| sender.address);
        address.map_or(self.port, |address| address.port).member()
    }

    pub(in crate::protocol) fn may_be_remote(&self, id: ActorId) -> bool {
        self.presumed_member(id) != self.port.member()
            || self.senders.pauses.get(id.get()).is_some()
    }

    /// Keeps a faulty peer from reaching this shard's own invariants.
    pub(in crate::protocol) fn could_bounce(&self, id: ActorId, letter: &Letter) -> bool {
        self.senders.table.get(id.get()).is_some() && self.is_source(letter.source)
    }
}
