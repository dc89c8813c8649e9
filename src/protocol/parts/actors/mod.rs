//! The actors on this shard: their mailboxes, and how they start, move, fail and stop.

pub mod background;
mod dormant;
mod drain;
mod encoding;
pub mod following;
pub mod late_followers;
mod mobility;
mod moving;
mod orders;
mod runs;
mod slot;
mod starting;
mod stopping;
mod timers;
mod watches;

pub use mobility::Mobility;
pub use orders::Step;

use crate::protocol::data::{
    ActorName, Address, Caller, DurableRecord, Envelope, Order, Packet, Principal, Ready, Time,
};
use crate::protocol::env::Env;
use crate::protocol::store::{Key, Queue, QueuePool, Segmented, Slots, by_slot, prefetch};
use crate::{ActorId, Mailbox, Tables};
use slot::{ActorRef, ActorSlot, ActorStatus, Attention};
use std::any::TypeId;
use std::collections::BTreeSet;

pub struct Actors {
    slots: Slots<ActorSlot>,
    /// The slots by their actors' ids, so that a send within the shard needs no sender.
    by_id: Segmented<u32>,
    mail: QueuePool<Envelope>,
    /// By slot: the upper half of the links that each has written.
    written_far: Vec<u32>,
    /// By slot: when one with an idle timeout last had a message, if that is later than its own record.
    stamps: Vec<Time>,
    /// By slot, in a cluster: the epoch, and whether the type is known not to be portable.
    epochs: Vec<u64>,
    not_portable: Vec<bool>,
    rests: mobility::Rests,
    late_followers: late_followers::LateFollowers,
    /// The sum of [`following::surplus`].
    surplus: isize,
    /// The slots whose actors may have something to do when a node joins.
    sociable: BTreeSet<u32>,
    /// Those that wait for full links, with those links.
    throttled: Vec<(u32, u64)>,
    /// The watches that they hold, at either end.
    watches: usize,
    /// Those whose move or stop waits for the replies that they owe, and when one last gave a reply.
    postponed: Vec<Key>,
    last_reply: Time,
    running_hooks: u64,
    /// Idle actors that wait for other `stopped` hooks to end.
    deferred_idle_stops: BTreeSet<Key>,
    /// The timers' messages that have been logged as missing from the schema.
    named_timers: BTreeSet<TypeId>,
}

/// Slots and messages that one piece of a search looks at, before it finishes its last mailbox.
const PIECE: usize = 2048;

/// A mailbox is a list that keeps no length, so counting it has to stop somewhere.
const MAX_DEPTH: usize = 1 << 16;

impl Actors {
    pub fn new(seed: u64) -> Self {
        let (slots, mail, written_far, stamps, epochs, not_portable, throttled) =
            Default::default();
        let (watches, postponed, last_reply, running_hooks, deferred_idle_stops, named_timers) =
            Default::default();
        Self {
            slots,
            by_id: Segmented::new(seed),
            mail,
            written_far,
            stamps,
            epochs,
            not_portable,
            rests: Default::default(),
            sociable: BTreeSet::new(),
            throttled,
            watches,
            postponed,
            late_followers: Default::default(),
            surplus: 0,
            last_reply,
            running_hooks,
            deferred_idle_stops,
            named_timers,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Fills in the tables that are this part's.
    pub fn count(&self, tables: &mut Tables) {
        (tables.actors, tables.queued) = (self.len() as u64, self.mail.len() as u64);
        tables.watches = self.watches as u64;
        let surplus = |key: Key| following::surplus(self, key.index);
        debug_assert_eq!(self.surplus, self.keys().into_iter().map(surplus).sum::<isize>());
    }

    pub fn keys(&self) -> Vec<Key> {
        self.slots.keys()
    }

    pub fn key_at(&self, slot: u32) -> Option<Key> {
        self.slots.key_at(slot)
    }

    /// The key of the actor whose code is running.
    pub fn current_key(&self, env: &Env) -> Option<Key> {
        self.slots.key_at(env.current)
    }

    pub fn contains(&self, key: Key) -> bool {
        self.slots.get(key).is_some()
    }

    #[inline(always)]
    pub fn id(&self, slot: u32) -> ActorId {
        self.slots[slot].id
    }

    /// Absent before the actor starts, and while a handler has it.
    #[cfg(feature = "simulation")]
    pub fn state(&self, slot: u32) -> Option<&dyn crate::protocol::data::State> {
        self.slots[slot].state.as_deref()
    }

    #[inline(always)]
    pub fn prefetch(&self, key: Key) {
        self.slots.prefetch(key.index);
    }

    /// The actor at an address, if that is live. No other accepts.
    #[inline(always)]
    pub fn at(&mut self, key: Key) -> Option<ActorRef<'_>> {
        Some(ActorRef { actor: self.slots.get_mut(key)?, mail: &mut self.mail, slot: key.index })
    }

    /// The slot of the actor with that id, if it is on this shard.
    #[inline(always)]
    pub fn find(&mut self, id: ActorId) -> Option<u32> {
        self.by_id.get_mut(id.get(), |&slot| self.slots[slot].id.get()).copied()
    }

    /// The same, for an actor that will run soon.
    #[inline(always)]
    pub fn find_and_prefetch(&mut self, id: ActorId) -> Option<u32> {
        let slot = self.find(id)?;
        self.slots[slot].state.as_deref().map(prefetch);
        Some(slot)
    }

    /// For a new sender: the actor's key, and the messages that the sender must count from now on.
    pub fn take_uncounted(&mut self, id: ActorId) -> Option<(Key, u8)> {
        let slot = self.find(id)?;
        let (key, actor) = self.slots.at(slot)?;
        Some((key, (actor.unhandled(), actor.uncounted = 0).0))
    }

    fn unlist(&mut self, slot: u32) {
        let id_of = |&slot: &u32| self.slots[slot].id.get();
        self.by_id.remove(id_of(&slot), |&listed| listed == slot, id_of);
    }

    /// Retires its address.
    fn remove(&mut self, slot: u32) -> ActorSlot {
        self.unlist(slot);
        self.rests.fix(slot);
        self.slots.key_at(slot).and_then(|key| self.slots.remove(key)).expect("the actor is here")
    }

    /// An actor that is known to be here.
    #[inline(always)]
    pub fn open(&mut self, slot: u32) -> ActorRef<'_> {
        ActorRef { actor: &mut self.slots[slot], mail: &mut self.mail, slot }
    }

    /// Gives `id` a slot and publishes it. The caller fills the mailbox before anything else can.
    fn settle_in(&mut self, env: &mut Env, id: ActorId, epoch: u64) -> u32 {
        let key = self.slots.insert(ActorSlot {
            id,
            state: None,
            mailbox: Queue::EMPTY,
            status: ActorStatus::Idle,
            mailbox_closed: false,
            attention: Attention::Full,
            written: 0,
            uncounted: 0,
            extras: None,
        });
        self.by_id.insert(key.index, |&slot| self.slots[slot].id.get());
        self.slots[key.index].wake(Ready::actor(key.index), &mut env.ready);
        if env.in_cluster() {
            (*by_slot(&mut self.epochs, key.index), *by_slot(&mut self.not_portable, key.index)) =
                (epoch, false);
            self.reclaim(env, key);
        }
        let home = env.home(id.get());
        if home != env.port {
            self.note_links(key.index, home.bit());
        }
        env.deliver(home, Packet::Publish(id, Address { port: env.port, key }));
        key.index
    }

    /// Appends to the mailbox of an actor that is known to be here.
    fn enqueue(&mut self, env: &mut Env, slot: u32, envelope: Envelope) {
        let actor = &mut self.slots[slot];
        self.mail.push(&mut actor.mailbox, || envelope);
        actor.wake(Ready::actor(slot), &mut env.ready);
    }

    /// Has the actor obey `order` before anything else.
    pub fn order_first(&mut self, slot: u32, order: Order) {
        self.slots[slot].extras().orders.push_front(order.envelope(None));
    }

    #[inline(always)]
    pub fn record(&mut self, slot: u32) -> Option<&mut DurableRecord> {
        self.slots[slot].extras.as_mut()?.durable.as_deref_mut()
    }

    pub fn name(&self, slot: u32) -> Option<&ActorName> {
        self.slots.peek(slot)?.extras.as_ref()?.name.as_ref()
    }

    /// The client whose request the actor is handling, if a route has chosen it for that.
    pub fn client(&self, slot: u32) -> Option<Principal> {
        self.slots.peek(slot)?.extras.as_ref()?.client
    }

    /// In place of a run, until [`Actors::resume`].
    pub fn pause(&mut self, slot: u32) {
        self.slots[slot].status = ActorStatus::Paused;
    }

    /// Lets the actor run again.
    pub fn resume(&mut self, env: &mut Env, slot: u32) {
        self.slots[slot].resume(slot, &mut env.ready);
    }

    /// Everything that waits for the actor, in the order it will be handled.
    fn waiting_for(&self, slot: u32) -> impl Iterator<Item = &Envelope> {
        let actor = &self.slots[slot];
        let orders = actor.extras.iter().flat_map(|extras| &extras.orders);
        orders.chain(self.mail.iter(&actor.mailbox))
    }

    /// The callers that wait for the actor, or for its `stopped` hook.
    pub fn callers(&self, slot: u32) -> impl Iterator<Item = Caller> {
        let stopping = self.slots[slot].extras.iter().flat_map(|extras| &extras.stopping);
        let stoppers = stopping.flat_map(|stopping| stopping.callers.iter().copied());
        self.waiting_for(slot).filter_map(|envelope| envelope.caller).chain(stoppers)
    }

    /// One piece of a search: the mailboxes with messages from slot `from` on, and where to go on.
    pub fn search_mailboxes(&self, env: &Env, from: u32) -> (Vec<Mailbox>, Option<u32>) {
        let (mut found, mut work) = (Vec::new(), 0);
        for slot in from..self.slots.capacity() {
            if work >= PIECE {
                return (found, Some(slot));
            }
            work += 1;
            let Some(actor) = self.slots.peek(slot) else {
                continue;
            };
            let queued = self.mail.iter(&actor.mailbox).inspect(|_| work += 1);
            let messages = queued.filter(|next| !next.is_order());
            if let depth @ 1.. = messages.take(MAX_DEPTH).count() {
                found.push(Mailbox { id: actor.id, shard: env.port.shard(), depth });
            }
        }
        (found, None)
    }

    /// Removes them all. Returns those whose `stopped` hooks had not ended, and all their mail. The
    /// slots keep their generations, so that no old address comes to name another actor.
    pub fn remove_all(&mut self, env: &mut Env) -> (Vec<ActorId>, Vec<(ActorId, Envelope)>) {
        let (mut unsaved, mut unhandled) = (Vec::new(), Vec::new());
        for key in self.keys() {
            background::end_all(self, env, key.index);
            let mut actor = self.slots.remove(key).expect("listed above");
            let is_saved =
                actor.has_stopped() && actor.record().is_none_or(DurableRecord::is_settled);
            unsaved.extend((!is_saved).then_some(actor.id));
            unhandled
                .extend(self.mail.drain(&mut actor.mailbox).into_iter().map(|e| (actor.id, e)));
            env.defer(|| drop(actor));
        }
        *self = Self { slots: std::mem::take(&mut self.slots), ..Self::new(env.setup.hash_seed) };
        (unsaved, unhandled)
    }
}
