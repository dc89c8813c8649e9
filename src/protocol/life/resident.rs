//! An actor's slot and its mailbox.

use super::State;
use super::debts::{Debts, Postponed};
use super::idle::Idle;
use super::moving::OpenMove;
use super::stopping::{StopReason, Stopping};
use super::supervision::{Restarting, Restarts};
use super::timers::Timer;
use super::watches::Watch;
use crate::protocol::cluster::MemberId;
use crate::protocol::packet::Address;
use crate::protocol::ready::{Ready, ReadyQueue};
use crate::protocol::store::Queue;
use crate::protocol::{
    Core, Envelope, GroupKey, Key, Order, Phase, Port, Run, SessionRef, Time, Token, Wrap,
};
use crate::{ActorId, Error};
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
    /// Waits for a full link, for the backoff before a restart, or for the replies that it owes.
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
    pub(super) open_move: Option<OpenMove>,
    pub(super) stopping: Option<Box<Stopping>>,
    pub(super) restarts: Option<Restarts>,
    pub(super) restarting: Option<Restarting>,
    pub(super) idle: Option<Idle>,
    pub(super) debts: Option<Debts>,
    pub(super) postponed: Option<Box<Postponed>>,
    /// A drain waits for the mailbox, so each message that is handled is progress.
    pub(super) awaits_evacuation: bool,
    /// Why the drain's last try failed.
    pub(super) drain_error: Option<Box<Error>>,
    pub(super) timers: BTreeMap<Token, Timer>,
    pub(super) watchers: BTreeMap<Token, ActorId>,
    pub(super) watching: BTreeMap<ActorId, Watch>,
    pub(super) session: Option<SessionRef>,
    /// The serial of the last login through each of the nodes that were used last.
    pub(super) logins: SmallVec<[(MemberId, u64); 1]>,
    pub groups: BTreeMap<GroupKey, Wrap>,
    /// Links to other nodes that this actor has written since it last fenced them, and when last.
    pub written_remote: Vec<(Port, Time)>,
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
        orders.any(|order| matches!(order.parcel.get(), Some(Order::Stop(StopReason::Requested))))
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.stopping.is_some())
    }

    /// Whether its `stopped` hook has ended or was skipped, so that it has nothing left to save.
    pub fn has_stopped(&self) -> bool {
        let stopping = self.extras.as_ref().and_then(|extras| extras.stopping.as_ref());
        stopping.is_some_and(|stopping| stopping.result.is_some())
    }

    pub fn is_restarting(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.restarting.is_some())
    }

    pub(super) fn postponed(&mut self) -> Option<&mut Postponed> {
        self.extras.as_mut()?.postponed.as_deref_mut()
    }

    /// For a log.
    pub fn type_name(&self) -> &'static str {
        self.state.as_ref().map_or("an actor's factory", |state| state.type_name())
    }

    #[inline(always)]
    pub(super) fn has_orders(&self) -> bool {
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
        let Self {
            orders, open_move, stopping, restarts, idle, timers, watchers, watching, ..
        } = self;
        (orders.is_empty() && timers.is_empty() && watchers.is_empty() && watching.is_empty())
            && (open_move.is_none() && stopping.is_none() && restarts.is_none() && idle.is_none())
            && (self.logins.is_empty() && self.groups.is_empty() && self.written_remote.is_empty())
            && (self.postponed.is_none() && self.drain_error.is_none() && !self.awaits_evacuation)
            && !self.debts.as_ref().is_some_and(Debts::is_open)
    }
}

impl Core {
    /// Gives `id` a slot and publishes it. The caller fills the mailbox before anything else can.
    pub(super) fn settle_in(&mut self, id: ActorId) -> u32 {
        let key = self.actors.insert(Resident {
            id,
            state: None,
            mailbox: Queue::EMPTY,
            status: Status::Idle,
            mailbox_closed: false,
            special: true,
            written: 0,
            fencing: false,
            extras: None,
        });
        self.actors[key.index].wake(Ready::actor(key.index), &mut self.ready);
        self.set_rooted(key.index, false);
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
        let leaving = self.phase() >= Phase::Drain;
        let owes = leaving && self.review_departure(slot);
        let actor = &mut self.actors[slot];
        let (has_orders, next) = (actor.has_orders(), self.mail.front(&actor.mailbox));
        let watched = leaving
            && actor.extras.as_ref().is_some_and(|x| x.postponed.is_some() || x.awaits_evacuation);
        let idle = actor.extras.as_mut().and_then(|extras| extras.idle.as_mut());
        let held_up = has_orders || actor.mailbox_closed || owes;
        actor.special = held_up || idle.is_some() || watched;
        if let Some(idle) = idle
            && next.is_some_and(|next| !matches!(next.parcel.meta().run, Run::Order))
        {
            idle.since = self.now;
        }
        !held_up
    }

    #[cold]
    fn review_departure(&mut self, slot: u32) -> bool {
        if self.actors[slot].extras.as_ref().is_some_and(|extras| extras.awaits_evacuation) {
            self.count_step(Phase::Drain..=Phase::DrainRest);
        }
        self.review_debts(slot)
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
