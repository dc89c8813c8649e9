//! An actor's slot and its mailbox.

use super::State;
use super::moving::Journey;
use super::stopping::{Idle, Stopping};
use super::supervision::Restarts;
use super::timers::Timer;
use super::watches::Watch;
use crate::ActorId;
use crate::protocol::cluster::MemberId;
use crate::protocol::core::Ready;
use crate::protocol::packet::Address;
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
    /// The task with this index has the state.
    Suspended(u32),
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
    /// Links that this actor has written since it last fenced them.
    pub written: u64,
    pub fencing: bool,
    /// Its letters that wait in paused senders.
    pub held: u32,
    pub extras: Option<Box<Extras>>,
}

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
        self.extras.get_or_insert_default()
    }

    pub fn watches(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.watchers.len() + extras.watching.len())
    }

    pub(super) fn is_stopping_itself(&self) -> bool {
        let mut orders = self.extras.iter().flat_map(|extras| &extras.orders);
        orders.any(|order| matches!(order.parcel.get(), Some(Order::Stop(_))))
    }

    #[inline]
    fn has_mail(&self) -> bool {
        !self.mailbox.is_empty() || self.extras.as_ref().is_some_and(|x| !x.orders.is_empty())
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
            status: Status::Ready,
            mailbox_closed: false,
            written: 0,
            fencing: false,
            held: 0,
            extras: None,
        });
        self.ready.push_back(Ready::Actor(key.index));
        self.publish(id, Address { port: self.port, key });
        key.index
    }

    /// The one place where a message is accepted or refused.
    #[inline(always)]
    pub(in crate::protocol) fn accept(
        &mut self,
        key: Key,
        envelope: Envelope,
    ) -> Result<(), Envelope> {
        let Some(actor) = self.actors.get_mut(key) else { return Err(envelope) };
        self.mail.push(&mut actor.mailbox, envelope);
        if actor.status == Status::Idle {
            actor.status = Status::Ready;
            self.ready.push_back(Ready::Actor(key.index));
        }
        Ok(())
    }

    /// Appends to the mailbox of an actor that is known to be here.
    pub(in crate::protocol) fn enqueue(&mut self, slot: u32, envelope: Envelope) {
        self.mail.push(&mut self.actors[slot].mailbox, envelope);
        if self.actors[slot].status == Status::Idle {
            self.resume(slot);
        }
    }

    /// Has the actor obey `order` before anything else.
    pub(super) fn order_first(&mut self, slot: u32, order: Order) {
        self.actors[slot].extras().orders.push_front(order.envelope(None));
    }

    /// Lets the actor run again.
    #[inline(always)]
    pub(in crate::protocol) fn resume(&mut self, slot: u32) {
        let actor = &mut self.actors[slot];
        if actor.has_mail() {
            actor.status = Status::Ready;
            self.ready.push_back(Ready::Actor(slot));
        } else {
            actor.status = Status::Idle;
        }
    }

    /// The next thing to handle, and whether the mailbox is open.
    #[inline(always)]
    pub(in crate::protocol) fn next_envelope(&mut self, slot: u32) -> Option<(Envelope, bool)> {
        let actor = &mut self.actors[slot];
        let open = !actor.mailbox_closed;
        let Some(extras) = &mut actor.extras else {
            return Some((self.mail.pop(&mut actor.mailbox)?, open));
        };
        let envelope = extras.orders.pop_front().or_else(|| self.mail.pop(&mut actor.mailbox))?;
        if let Some(idle) = &mut extras.idle
            && !matches!(envelope.parcel.meta().run, Run::Order)
        {
            idle.since = self.now;
        }
        Some((envelope, open))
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
