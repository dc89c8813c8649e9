//! A shard's cached route to each target, and what happens when it is stale.

mod fences;
mod reroute;
mod sweep;
mod window;

pub use fences::AfterFence;
pub use reroute::Rerouted;
pub use window::{Limit, WindowWaiter, window_cost};

use crate::protocol::data::{Address, MemberId};
use crate::protocol::env::{Env, Setup};
use crate::protocol::store::{AlarmKey, DirectMap, IdMap, Slots};
use crate::{ActorId, Error, Result, Tables};
use fences::Barrier;
use reroute::Pause;
use window::Waiters;

pub struct Router {
    table: DirectMap<Sender>,
    pauses: IdMap<Pause>,
    waiters: IdMap<Waiters>,
    /// For the slot of each actor that has letters in paused senders, how many.
    held: IdMap<u32>,
    barriers: Slots<Barrier>,
    window: u32,
    backlog: u32,
    unit_bytes: usize,
    sweep: Option<AlarmKey>,
}

#[derive(Default)]
pub struct Sender {
    /// `None` while the sender is paused.
    address: Option<Address>,
    /// Running totals in window units. They wrap.
    sent: u32,
    handled: u32,
    /// Units sent since the last marker.
    unmarked: u16,
    /// Sweeps since the last use.
    age: u8,
}

impl Sender {
    #[inline(always)]
    pub fn count_one(&mut self) {
        self.sent = self.sent.wrapping_add(1);
        (self.unmarked, self.age) = (self.unmarked + 1, 0);
    }
}

/// Room for one message in a sender. It must be used at once.
#[derive(Clone, Copy)]
pub struct Reservation {
    pub address: Option<Address>,
    /// The running total that a marker behind the message must carry.
    pub marker: Option<u32>,
    /// The message's place in the running total, if that is beyond the window.
    pub beyond_window: Option<u32>,
}

impl Router {
    pub fn new(setup: &Setup) -> Self {
        Self {
            table: DirectMap::new(setup.hash_seed),
            pauses: IdMap::new(setup.hash_seed),
            waiters: IdMap::new(setup.hash_seed),
            held: IdMap::new(setup.hash_seed),
            barriers: Slots::default(),
            window: setup.config.window,
            backlog: setup.config.backlog,
            unit_bytes: setup.config.window_unit(),
            sweep: None,
        }
    }

    /// Fills in the tables that are this part's.
    pub fn count(&self, tables: &mut Tables) {
        tables.senders = self.table.len() as u64;
        tables.waits += (self.waits() + self.barriers.len()) as u64;
    }

    pub fn waits(&self) -> usize {
        self.pauses.len() + self.waiters.len() + self.held.len()
    }

    /// The route for a small message that needs no marker, within the window, to a known address.
    /// Call [`Sender::count_one`] if it is taken. Any other message needs [`Router::reserve`].
    #[inline(always)]
    pub fn admit(&mut self, id: ActorId, bytes: usize) -> Option<(&mut Sender, Address)> {
        let sender = self.table.get_mut(id.get())?;
        let address = sender.address?;
        let fits = bytes <= self.unit_bytes
            && sender.sent.wrapping_sub(sender.handled) < self.window
            && u32::from(sender.unmarked) + 1 < self.window / 2;
        fits.then_some((sender, address))
    }

    /// Counts a message of `bytes` against the target's window, unless it has reached `limit`. A new
    /// sender starts from the `known` address.
    #[inline]
    pub fn reserve(
        &mut self,
        env: &mut Env,
        id: ActorId,
        bytes: usize,
        limit: Limit,
        known: impl FnOnce() -> Option<Address>,
    ) -> Result<Reservation> {
        let (&Self { window, backlog, unit_bytes, .. }, senders) = (&*self, self.table.len());
        let sender = match self.table.get_mut(id.get()) {
            Some(sender) => sender,
            None if env.shutdown.abandoned => return Err(Error::ShuttingDown),
            None if senders >= env.config().max_senders && limit != Limit::None => {
                return Err(Error::Overloaded("max_senders"));
            }
            None => self.create_sender(env, id, known()),
        };
        let (position, unhandled) = (sender.sent, sender.sent.wrapping_sub(sender.handled));
        match limit {
            Limit::Window if unhandled >= window => return Err(Error::Overloaded("window")),
            Limit::Backlog if unhandled >= backlog => return Err(Error::Overloaded("backlog")),
            _ => {}
        }
        let cost = window_cost(bytes, unit_bytes, backlog);
        sender.sent = position.wrapping_add(cost);
        sender.age = 0;
        let unmarked = u32::from(sender.unmarked) + cost;
        let marker = (unmarked >= window / 2).then_some(sender.sent);
        sender.unmarked = if marker.is_some() { 0 } else { unmarked as u16 };
        let beyond_window = (unhandled >= window).then_some(position);
        Ok(Reservation { address: sender.address, marker, beyond_window })
    }

    #[cold]
    fn create_sender(&mut self, env: &mut Env, id: ActorId, at: Option<Address>) -> &mut Sender {
        // Starts far from the totals of an earlier sender, whose markers may still be answered.
        let total = crate::id::mix(env.serial()) as u32;
        let sender = Sender { address: at, sent: total, handled: total, unmarked: 0, age: 0 };
        self.table.insert(id.get(), sender);
        self.schedule_sweep(env);
        self.table.get_mut(id.get()).expect("just inserted")
    }

    pub fn address(&self, id: ActorId) -> Option<Address> {
        self.table.get(id.get())?.address
    }

    /// For messages that are handled at once, and so need no place in the window.
    #[inline]
    pub fn use_address(&mut self, id: ActorId) -> Option<Address> {
        let sender = self.table.get_mut(id.get())?;
        sender.age = 0;
        sender.address
    }

    pub fn has_sender(&self, id: ActorId) -> bool {
        self.table.get(id.get()).is_some()
    }

    /// The node that this shard takes `id` to be on.
    pub fn presumed_member(&self, env: &Env, id: ActorId) -> MemberId {
        self.address(id).map_or(env.port, |address| address.port).member()
    }

    pub fn may_be_remote(&self, env: &Env, id: ActorId) -> bool {
        self.presumed_member(env, id) != env.port.member() || self.pauses.get(id.get()).is_some()
    }
}
