//! An actor's slot and its mailbox.

use crate::ActorId;
use crate::protocol::data::{
    DurableRecord, Envelope, Extras, NOBODY, Order, Parcel, Postponed, Ready, ReadyQueue, Run,
    Runner, State, StopReason, What,
};
use crate::protocol::env::Env;
use crate::protocol::store::{Queue, QueuePool};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ActorStatus {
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

/// What an actor's next run must do first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attention {
    None,
    /// Note the time, for its idle timeout.
    Stamp,
    /// Look for orders and a closed mailbox.
    Full,
}

pub(super) struct ActorSlot {
    pub id: ActorId,
    /// Absent while users' code has it, and before the actor starts.
    pub state: Option<Box<dyn State>>,
    pub mailbox: Queue,
    pub status: ActorStatus,
    pub mailbox_closed: bool,
    pub attention: Attention,
    /// Links that this actor has written since it last fenced them. See `Actors::note_links`.
    pub written: u32,
    /// Messages that this shard has sent it without a sender, since it was last idle.
    pub uncounted: u8,
    pub extras: Option<Box<Extras>>,
}

impl ActorSlot {
    pub fn extras(&mut self) -> &mut Extras {
        self.attention = Attention::Full;
        self.extras.get_or_insert_default()
    }

    /// At most this many messages that no sender has counted are still to be handled.
    #[inline(always)]
    pub fn unhandled(&self) -> u8 {
        if self.status == ActorStatus::Idle { 0 } else { self.uncounted }
    }

    pub fn watches(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.watchers.len() + extras.watching.len())
    }

    pub fn is_stopping_itself(&self) -> bool {
        let mut orders = self.extras.iter().flat_map(|extras| &extras.orders);
        orders.any(|order| matches!(order.parcel.get(), Some(Order::Stop(StopReason::Requested))))
    }

    pub fn is_stopping(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.stopping.is_some())
    }

    /// Whether its `stopped` hook has ended or was skipped, so that it has nothing left to save.
    pub fn has_stopped(&self) -> bool {
        let stopping = self.extras.as_ref().and_then(|extras| extras.stopping.as_ref());
        stopping.is_some_and(|stopping| stopping.result.is_some())
    }

    pub fn record(&self) -> Option<&DurableRecord> {
        self.extras.as_ref()?.durable.as_deref()
    }

    pub fn is_restarting(&self) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.restarting.is_some())
    }

    pub fn postponed(&mut self) -> Option<&mut Postponed> {
        self.extras.as_mut()?.postponed.as_deref_mut()
    }

    /// For a log.
    pub fn type_name(&self) -> &'static str {
        self.state.as_ref().map_or("an actor's factory", |state| state.type_name())
    }

    #[inline(always)]
    pub fn has_orders(&self) -> bool {
        self.attention == Attention::Full
            && self.extras.as_ref().is_some_and(|extras| !extras.orders.is_empty())
    }

    /// Lets the actor, which is in `slot`, run again.
    #[inline(always)]
    pub fn resume(&mut self, slot: u32, ready: &mut ReadyQueue) {
        self.status = ActorStatus::Idle;
        if self.has_orders() {
            self.wake(Ready::actor(slot), ready);
            run_next(slot, ready);
        } else if !self.mailbox.is_empty() {
            self.wake(Ready::actor(slot), ready);
        }
    }

    /// Follows each push to the mailbox. An idle actor's was empty, so `run` is for its next message.
    #[inline(always)]
    pub fn wake(&mut self, run: Ready, ready: &mut ReadyQueue) {
        if self.status == ActorStatus::Idle {
            self.status = ActorStatus::Ready;
            ready.push(|| run);
        }
    }
}

/// Has an actor that has just been woken go on while it is in the cache. Otherwise a crowd that starts
/// or stops is fetched from memory again for each step.
#[inline(never)]
pub fn run_next(slot: u32, ready: &mut ReadyQueue) {
    ready.advance_last(|last| (last.what, last.index) == (What::Actor, slot));
}

// With its state and its directory entry, this is all that an idle actor costs.
const _: () = assert!(size_of::<Option<ActorSlot>>() <= 48);

/// One actor with its mailbox, so that the hot path looks for its slot only once.
pub struct ActorRef<'a> {
    pub(super) actor: &'a mut ActorSlot,
    pub(super) mail: &'a mut QueuePool<Envelope>,
    pub(super) slot: u32,
}

impl ActorRef<'_> {
    #[inline(always)]
    pub fn id(&self) -> ActorId {
        self.actor.id
    }

    /// Appends to the mailbox. `make` runs straight into its place.
    #[inline(always)]
    pub fn accept(&mut self, env: &mut Env, make: impl FnOnce() -> Envelope) {
        let mut kind = None;
        self.mail.push(&mut self.actor.mailbox, || {
            let envelope = make();
            kind = Some(envelope.parcel.meta());
            envelope
        });
        self.actor.wake(kind.expect("it was made").ready(self.slot), &mut env.ready);
    }

    /// Notes a message that no sender counts, unless `limit` of them may be unhandled.
    #[inline(always)]
    pub fn count_local(&mut self, limit: u8) -> bool {
        let earlier = self.actor.unhandled();
        self.actor.uncounted = earlier + u8::from(earlier < limit);
        earlier < limit
    }

    /// With [`ActorRef::append`], the same as `accept` for a message that is already made.
    #[inline(always)]
    pub fn wake_for(&mut self, env: &mut Env, next: &Parcel) {
        self.actor.wake(next.meta().ready(self.slot), &mut env.ready);
    }

    /// Marks an idle actor as ready, for a caller that runs it at once. Returns whether it was idle.
    #[inline(always)]
    pub fn claim(&mut self) -> bool {
        let is_idle = self.actor.status == ActorStatus::Idle;
        if is_idle {
            self.actor.status = ActorStatus::Ready;
        }
        is_idle
    }

    #[inline(always)]
    pub fn append(&mut self, make: impl FnOnce() -> Envelope) {
        self.mail.push(&mut self.actor.mailbox, make);
    }

    /// Has the message be the next one.
    pub fn put_first(&mut self, envelope: Envelope) {
        self.mail.push_front(&mut self.actor.mailbox, envelope);
    }

    /// What runs the next message, if that is a user's.
    #[inline(always)]
    pub fn runner(&self) -> Option<Runner> {
        match self.mail.front(&self.actor.mailbox)?.parcel.meta().run {
            Run::Plain(run) | Run::Async(run, _) => Some(run),
            Run::Order => None,
        }
    }

    /// Whether a run must begin with `Actors::attend`. A running actor has been through it.
    #[inline(always)]
    pub fn needs_attention(&self) -> bool {
        self.actor.attention != Attention::None && self.actor.status == ActorStatus::Ready
    }

    /// Whether anything but a message may be its next business.
    #[inline(always)]
    pub fn is_special(&self) -> bool {
        self.actor.attention == Attention::Full
    }

    #[inline(always)]
    pub fn has_nothing_else(&self) -> bool {
        !self.is_special() && !self.has_mail()
    }

    /// Marks it as running, and lends out its state until [`ActorRef::put_state`].
    #[inline(always)]
    pub fn take_state(&mut self) -> Box<dyn State> {
        self.actor.status = ActorStatus::Running;
        self.actor.state.take().expect("a started actor has its state between runs")
    }

    #[inline(always)]
    pub fn put_state(&mut self, state: Box<dyn State>) {
        // The place is empty, so there is nothing to drop.
        std::mem::forget(self.actor.state.replace(state));
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Envelope {
        self.mail.pop(&mut self.actor.mailbox).expect("the caller saw it")
    }

    #[inline(always)]
    pub fn has_mail(&self) -> bool {
        !self.actor.mailbox.is_empty()
    }

    /// Whether the run may go straight on to the next message.
    #[inline(always)]
    pub fn continues_with(&self, is_alike: impl FnOnce(&Parcel) -> bool) -> bool {
        !self.is_special()
            && self.mail.front(&self.actor.mailbox).is_some_and(|next| is_alike(&next.parcel))
    }

    /// The usual case of `Actors::leave`. Returns false if it is not that.
    #[inline(always)]
    pub fn try_leave(&mut self, env: &mut Env) -> bool {
        let Ok(written) = u32::try_from(env.written) else { return false };
        if env.written & env.congested() != 0 {
            return false;
        }
        env.current = NOBODY;
        self.actor.written |= written;
        self.actor.resume(self.slot, &mut env.ready);
        true
    }
}
