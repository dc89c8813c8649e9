//! An actor's slot and its mailbox.

use super::State;
use super::moving::Journey;
use super::stopping::{Idle, Stopping};
use super::supervision::Restarts;
use super::timers::Timer;
use super::watches::Watch;
use crate::ActorId;
use crate::protocol::cluster::MemberId;
use crate::protocol::packet::Address;
use crate::protocol::ready::{Ready, ReadyQueue};
use crate::protocol::store::Queue;
use crate::protocol::{Core, Envelope, GroupKey, Key, Order, Port, Run, SessionRef, Token, Wrap};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Nothing to do. Only this status is woken by a message.
    Idle,
    /// In the ready queue.
    Ready,
    Running,
    /// A task has the state.
    Suspended,
    /// Waits for a full link, or for the backoff before a restart.
    Paused,
    /// Accepts, and waits for its own messages to arrive so that it can move or stop.
    Frozen,
}

pub struct Resident {
    pub id: ActorId,
    /// Absent while users' code has it, and before the actor starts.
    pub state: Option<Box<dyn State>>,
    pub mailbox: Queue,
    pub status: Status,
    pub mailbox_closed: bool,
    /// Its next run must first look for orders, a closed mailbox and an idle timeout.
    pub special: bool,
    /// Links that this actor has written since it last fenced them. See [`Core::note_links`].
    pub written: u32,
    pub fencing: bool,
    pub extras: Option<Box<Extras>>,
}

// With its state and its directory entry, this is all that an idle actor costs.
const _: () = assert!(size_of::<Option<Resident>>() <= 48);

/// What only some actors need. It moves with the actor.
#[derive(Default)]
pub struct Extras {
    /// The actor's orders to itself, which go before its mailbox.
    pub(super) orders: VecDeque<Envelope>,
    pub(super) journey: Option<Journey>,
    pub(super) stopping: Option<Box<Stopping>>,
    pub(super) restarts: Option<Restarts>,
    pub(super) idle: Option<Idle>,
    pub(super) timers: BTreeMap<Token, Timer>,
    pub(super) watchers: BTreeMap<Token, ActorId>,
    pub(super) watching: BTreeMap<ActorId, Watch>,
    pub(super) session: Option<SessionRef>,
    /// The serial of the last login through each of the nodes that were used last.
    pub(super) logins: SmallVec<[(MemberId, u64); 1]>,
    pub groups: BTreeMap<GroupKey, Wrap>,
    /// Links to other nodes that this actor has written since it last fenced them.
    pub written_abroad: Vec<Port>,
}

impl Resident {
    pub fn extras(&mut self) -> &mut Extras {
        self.special = true;
        self.extras.get_or_insert_default()
    }

    pub fn watches(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.watchers.len() + extras.watching.len())
    }

    pub(super) fn is_stopping_itself(&self) -> bool {
        let mut orders = self.extras.iter().flat_map(|extras| &extras.orders);
        orders.any(|order| matches!(order.parcel.get(), Some(Order::Stop(_))))
    }

    #[inline(always)]
    fn has_orders(&self) -> bool {
        self.special && self.extras.as_ref().is_some_and(|extras| !extras.orders.is_empty())
    }

    /// Lets the actor, which is in `slot`, run again.
    #[inline(always)]
    pub(in crate::protocol) fn resume(&mut self, slot: u32, ready: &mut ReadyQueue) {
        self.status = Status::Idle;
        if !self.mailbox.is_empty() || self.has_orders() {
            self.wake(Ready::actor(slot), ready);
        }
    }

    /// Follows each push to the mailbox. An idle actor's was empty, so `run` is for its next message.
    #[inline(always)]
    pub(in crate::protocol) fn wake(&mut self, run: Ready, ready: &mut ReadyQueue) {
        if self.status == Status::Idle {
            self.status = Status::Ready;
            ready.push(|| run);
        }
    }
}

impl Extras {
    pub(super) fn is_empty(&self) -> bool {
        let Self { orders, journey, stopping, restarts, idle, timers, watchers, watching, .. } =
            self;
        (orders.is_empty() && timers.is_empty() && watchers.is_empty() && watching.is_empty())
            && (journey.is_none() && stopping.is_none() && restarts.is_none() && idle.is_none())
            && (self.logins.is_empty() && self.groups.is_empty() && self.written_abroad.is_empty())
    }
}

impl Core {
    /// Gives `id` a slot and publishes it. The caller fills the mailbox before anything else can.
    pub(super) fn settle_in(&mut self, id: ActorId, state: Option<Box<dyn State>>) -> u32 {
        let key = self.actors.insert(Resident {
            id,
            state,
            mailbox: Queue::EMPTY,
            status: Status::Idle,
            mailbox_closed: false,
            special: true,
            written: 0,
            fencing: false,
            extras: None,
        });
        self.actors[key.index].wake(Ready::actor(key.index), &mut self.ready);
        self.publish(id, Address { port: self.port, key });
        key.index
    }

    /// Only a live address accepts.
    #[inline(always)]
    pub(in crate::protocol) fn accept(
        &mut self,
        key: Key,
        envelope: Envelope,
    ) -> Result<(), Envelope> {
        let Some(actor) = self.actors.get_mut(key) else { return Err(envelope) };
        let run = envelope.parcel.meta().ready(key.index);
        self.mail.push(&mut actor.mailbox, || envelope);
        actor.wake(run, &mut self.ready);
        Ok(())
    }

    /// Appends to the mailbox of an actor that is known to be here.
    pub(in crate::protocol) fn enqueue(&mut self, slot: u32, envelope: Envelope) {
        let actor = &mut self.actors[slot];
        self.mail.push(&mut actor.mailbox, || envelope);
        actor.wake(Ready::actor(slot), &mut self.ready);
    }

    /// Has the actor obey `order` before anything else.
    pub(super) fn order_first(&mut self, slot: u32, order: Order) {
        self.actors[slot].extras().orders.push_front(order.envelope(None));
    }

    /// Lets the actor run again.
    pub(in crate::protocol) fn resume(&mut self, slot: u32) {
        self.actors[slot].resume(slot, &mut self.ready);
    }

    /// Looks at what makes an actor special, and says whether its next message may be handled.
    #[inline(never)]
    pub(in crate::protocol) fn prepare_special(&mut self, slot: u32) -> bool {
        let actor = &mut self.actors[slot];
        let (has_orders, next) = (actor.has_orders(), self.mail.front(&actor.mailbox));
        let idle = actor.extras.as_mut().and_then(|extras| extras.idle.as_mut());
        let held_up = has_orders || actor.mailbox_closed;
        actor.special = held_up || idle.is_some();
        if let Some(idle) = idle
            && next.is_some_and(|next| !matches!(next.parcel.meta().run, Run::Order))
        {
            idle.since = self.now;
        }
        !held_up
    }

    /// The next thing to handle.
    pub(in crate::protocol) fn next_envelope(&mut self, slot: u32) -> Option<Envelope> {
        let actor = &mut self.actors[slot];
        let order = actor.extras.as_mut().and_then(|extras| extras.orders.pop_front());
        order.or_else(|| self.mail.pop(&mut actor.mailbox))
    }

    pub(in crate::protocol) fn take_state(&mut self, slot: u32) -> Box<dyn State> {
        self.actors[slot].state.take().expect("a started actor has its state between runs")
    }

    /// Everything that waits for the actor, in the order it will be handled.
    pub(in crate::protocol) fn waiting_for(&self, slot: u32) -> impl Iterator<Item = &Envelope> {
        let actor = &self.actors[slot];
        let orders = actor.extras.iter().flat_map(|extras| &extras.orders);
        orders.chain(self.mail.iter(&actor.mailbox))
    }
}
