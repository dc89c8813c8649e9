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
use crate::protocol::store::{AlarmKey, IdMap, Slots};
use crate::{ActorId, Error, Result, Tables};
use fences::Barrier;
use reroute::Pause;
use window::Waiters;

pub struct Router {
    table: IdMap<Sender>,
    pauses: IdMap<Pause>,
    waiters: IdMap<Waiters>,
    /// For the slot of each actor that has letters in paused senders, how many.
    held: IdMap<u32>,
    barriers: Slots<Barrier>,
    window: u32,
    backlog: u32,
    unit_bytes: usize,
    /// The messages that an actor on this shard may have unhandled before it needs a sender.
    local_limit: u8,
    sweep: Option<AlarmKey>,
}

pub struct Sender {
    /// `None` while the sender is paused, or until its next message looks the actor up.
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

pub enum QuickRoute<'a> {
    /// Call [`Sender::count_one`] if it is taken.
    Known(&'a mut Sender, Address),
    /// There is no sender, so nothing is under way. An actor on this shard may have so many.
    Local(u8),
    /// It needs [`Router::reserve`].
    Other,
}

/// What a new sender starts from.
#[derive(Default)]
pub struct SenderStart {
    pub address: Option<Address>,
    pub unhandled: u8,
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
            table: IdMap::new(setup.hash_seed),
            pauses: IdMap::new(setup.hash_seed),
            waiters: IdMap::new(setup.hash_seed),
            held: IdMap::new(setup.hash_seed),
            barriers: Slots::default(),
            window: setup.config.window,
            backlog: setup.config.backlog,
            unit_bytes: setup.config.window_unit(),
            local_limit: (setup.config.window / 2).saturating_sub(1).min(u8::MAX.into()) as u8,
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

    #[inline(always)]
    pub fn local_limit(&self) -> u8 {
        self.local_limit
    }

    #[inline(always)]
    pub fn has_room_for(&self, env: &Env, senders: usize) -> bool {
        self.table.len() + senders <= env.config().max_senders
    }

    /// The route for a small message that needs no marker, within the window.
    #[inline(always)]
    pub fn admit(&mut self, id: ActorId, bytes: usize) -> QuickRoute<'_> {
        if bytes > self.unit_bytes {
            return QuickRoute::Other;
        } else if self.table.len() == 0 {
            return QuickRoute::Local(self.local_limit);
        }
        let Some(sender) = self.table.get_mut(id.get()) else {
            return QuickRoute::Local(self.local_limit);
        };
        let fits = sender.sent.wrapping_sub(sender.handled) < self.window
            && u32::from(sender.unmarked) + 1 < self.window / 2;
        match sender.address {
            Some(address) if fits => QuickRoute::Known(sender, address),
            _ => QuickRoute::Other,
        }
    }

    /// Counts a message of `bytes` against the target's window, unless it has reached `limit`. A new
    /// sender starts from what is `known`.
    #[inline]
    pub fn reserve(
        &mut self,
        env: &mut Env,
        id: ActorId,
        bytes: usize,
        limit: Limit,
        known: impl FnOnce(&Env) -> SenderStart,
    ) -> Result<Reservation> {
        let (&Self { window, backlog, unit_bytes, .. }, senders) = (&*self, self.table.len());
        let sender = match self.table.get_mut(id.get()) {
            Some(sender) => sender,
            None if env.shutdown.abandoned => return Err(Error::ShuttingDown),
            None if senders >= env.config().max_senders && limit != Limit::None => {
                return Err(Error::Overloaded("max_senders"));
            }
            None => {
                let known = known(env);
                self.create_sender(env, id, known)
            }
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
    fn create_sender(&mut self, env: &mut Env, id: ActorId, known: SenderStart) -> &mut Sender {
        // Starts far from the totals of an earlier sender, whose markers may still be answered.
        let total = crate::id::mix(env.serial()) as u32;
        let SenderStart { address, unhandled } = known;
        let (sent, unmarked) = (total.wrapping_add(unhandled.into()), unhandled.into());
        let sender = Sender { address, sent, handled: total, unmarked, age: 0 };
        self.table.insert(id.get(), sender);
        self.schedule_sweep(env);
        self.table.get_mut(id.get()).expect("just inserted")
    }

    pub fn address(&self, id: ActorId) -> Option<Address> {
        self.table.get(id.get())?.address
    }

    /// Counts the messages that an actor has taken along from this shard.
    pub fn count_unhandled(&mut self, env: &mut Env, id: ActorId, unhandled: u8) {
        if !self.has_sender(id) {
            self.create_sender(env, id, SenderStart { address: None, unhandled });
        }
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
