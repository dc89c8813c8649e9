//! What an actor can do to itself.

use super::named::ping_parcel;
use super::request::request_at_once;
use super::{Actor, Addr, Broadcast, Group, Handle, Handles, Message, Pending, Scheduled};
use super::{Recipient, Requester, Session};
use crate::hub::current;
use crate::protocol::{
    Awaits, Core, Envelope, GroupUse, Limit, Order, Parcel, Repeat, RunInfo, StopReason, Stopped,
    Token, Wrap, after, following,
};
use crate::{ActorId, Error, Place, Result};
use std::marker::PhantomData;
use std::time::Duration;

/// Given to each handler and hook. It dereferences to the engine's [`Handle`], for addresses,
/// spawns, sleeps, locks, groups and blocking jobs.
#[derive(derive_more::Debug, derive_more::Deref)]
#[debug("Context<{}>({id})", std::any::type_name::<A>())]
pub struct Context<A> {
    #[deref]
    handle: Handle,
    id: ActorId,
    /// Not `Send`: it speaks for whichever actor this thread is running.
    actor: PhantomData<*const A>,
}

/// Names a timer of one actor, also after a move. It never names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Timer(Token);

impl Message for Stopped {
    type Reply = ();
}

impl<A: Actor> Context<A> {
    #[inline]
    pub(super) fn new(turn: &RunInfo) -> Self {
        Self { handle: Handle::new(turn.engine), id: turn.id, actor: PhantomData }
    }

    pub(super) fn with<T>(&self, step: impl FnOnce(&mut Core) -> T) -> Result<T, Error> {
        let settled = |core: &mut Core, ()| (step(core), core.settle()).0;
        current::with(self.engine, (), settled).map_err(|()| Error::ShuttingDown)
    }

    /// This actor's id.
    pub fn id(&self) -> ActorId {
        self.id
    }

    /// This actor's name, if it is [named](Handle::named).
    pub fn name(&self) -> Option<String> {
        self.with(|core| Some(core.actors.name(core.env.current)?.text().into())).ok()?
    }

    /// The client that has sent the message which is being handled, if that came through
    /// [`Gate::call_to`](crate::gate::Gate::call_to).
    pub fn requester(&self) -> Option<Requester> {
        let client = self.with(|core| core.actors.client(core.env.current)).ok()??;
        Some(Requester::new(self.engine, client))
    }

    /// This actor's address.
    pub fn me(&self) -> Addr<A> {
        self.addr(self.id)
    }

    /// A copy of the engine's handle, to keep or to pass on.
    #[inline]
    pub fn engine(&self) -> Handle {
        self.handle
    }

    /// The index of the shard that runs this actor now.
    pub fn shard(&self) -> usize {
        current::any().map_or(0, |shard| shard.index)
    }

    /// A fencing token for effects outside the cluster. It is higher for each later owner of this
    /// id, so a database can refuse a write from a node that has lost the actor. 0 outside a cluster.
    pub fn epoch(&self) -> u64 {
        self.with(|core| core.actors.epoch(core.env.current)).unwrap_or(0)
    }

    /// The session of the client that is logged in under this id.
    pub fn session(&self) -> Option<Session> {
        let session = self.with(|core| core.actors.current_session(&core.env)).ok()??;
        Some(Session::new(self.engine, session.session))
    }

    /// The address of that session's client, as of its login or its last resume. Behind a balancer
    /// that sends PROXY headers, it is the one in the header.
    pub fn peer(&self) -> Option<std::net::SocketAddr> {
        Some(self.with(|core| core.actors.current_session(&core.env)).ok()??.peer)
    }

    /// Moves this actor when the handler ends, before its next message.
    ///
    /// The actor hears how it went in [`moved`](Actor::moved) or [`move_failed`](Actor::move_failed).
    /// To answer a caller only then, use [`Scheduled::then`]. From then on it is not rebalanced, and
    /// [follows](Self::follow) nobody.
    pub fn migrate(&mut self, to: Place) -> Scheduled {
        self.order(Order::Move(to))
    }

    /// Keeps this actor on the shard of `leader`, which is started if it is activated on demand. This one
    /// moves there now and after each move of the leader, and rebalancing treats them as one.
    ///
    /// The result is ready once the leader knows. It is `MoveFailed` if one actor would both follow and be
    /// followed. Following ends with [`unfollow`](Self::unfollow), with another `follow`, with a move by hand,
    /// and when either stops.
    pub fn follow<Leader>(&mut self, leader: impl Recipient<Leader>) -> Pending<()> {
        let (id, (leader, name)) = (self.id, leader.into_parts());
        request_at_once(self.engine, Awaits::Actor(leader), move |core, caller| {
            let Core { env, actors, .. } = core;
            let me = actors.current_key(env).ok_or(Error::NotFound(id));
            if let Err(error) = me.and_then(|me| following::follow(actors, env, me.index, leader)) {
                return core.reply(caller, Err(error));
            }
            core.settle();
            let ping = Envelope { parcel: ping_parcel(name), caller: None };
            for envelope in [ping, Order::Follow(id).envelope(Some(caller))] {
                core.send(leader, 0, Limit::Backlog, envelope).ok();
            }
        })
    }

    /// Leaves this actor where it is when its leader moves.
    pub fn unfollow(&mut self) {
        let end = |Core { env, actors, .. }: &mut Core| {
            actors.current_key(env).map(|me| following::unfollow(actors, env, me.index))
        };
        self.with(end).ok();
    }

    /// Stops this actor when the handler ends. The result is ready once its id is free, and is an
    /// error if the `stopped` hook failed.
    ///
    /// The messages in its mailbox fail with `NotFound`, unless its id is
    /// [activated](crate::Builder::activate) on demand: then a new actor gets them.
    pub fn stop(&mut self) -> Scheduled {
        self.order(Order::Stop(StopReason::Requested))
    }

    /// Makes all later messages fail with [`Error::NoMailbox`], also those already in the mailbox.
    pub fn close_mailbox(&mut self) -> Scheduled {
        self.order(Order::CloseMailbox)
    }

    fn order(&self, order: Order) -> Scheduled {
        let id = self.id;
        Scheduled(request_at_once(self.engine, Awaits::Actor(id), move |core, caller| {
            core.actors.order_self(&mut core.env, id, order, Some(caller));
            core.settle();
        }))
    }

    /// Gives this actor `message` after `delay`, wherever it is then.
    ///
    /// Until then the actor can move to another node only if `M` is in
    /// [`Schema::message`](crate::cluster::Schema::message). If it is not, that is logged now.
    pub fn after<M: Message, Via>(&mut self, delay: Duration, message: M) -> Result<Timer, Error>
    where
        A: Handles<M, Via>,
    {
        self.set_timer(delay, None, A::pack(message))
    }

    /// Gives this actor a clone of `message` at every multiple of `period` from now, at least 1 µs.
    /// Late ticks cause no drift, and missed ones merge into one.
    ///
    /// While the timer runs, the actor can move to another node only if `M` is in
    /// [`Schema::message`](crate::cluster::Schema::message). If it is not, that is logged now.
    pub fn every<M: Message + Clone, Via>(
        &mut self,
        period: Duration,
        message: M,
    ) -> Result<Timer, Error>
    where
        A: Handles<M, Via>,
    {
        let period = period.max(Duration::from_micros(1));
        let clone =
            |parcel: &Parcel| A::pack(parcel.get::<M>().expect("it was packed below").clone());
        let repeat = Repeat { period: after(0, period), clone: Some(clone) };
        self.set_timer(period, Some(repeat), A::pack(message))
    }

    fn set_timer(&self, delay: Duration, repeat: Option<Repeat>, message: Parcel) -> Result<Timer> {
        let due = after(current::any().map_or(0, |shard| shard.hub.clock.now()), delay);
        self.with(|core| core.actors.set_timer(&mut core.env, due, repeat, message))?.map(Timer)
    }

    /// Makes sure that `timer` does not fire again, even if it is already due. Returns false if it
    /// had fired for the last time, was cancelled before, or is another actor's.
    pub fn cancel(&mut self, timer: Timer) -> bool {
        self.with(|core| core.actors.cancel_timer(&mut core.env, timer.0)).unwrap_or(false)
    }

    /// Gives this actor one [`Stopped`] when `target` stops, or at once if it does not exist. It
    /// comes after all that the target sent here. Watching twice changes nothing.
    pub fn watch<Via>(&mut self, target: impl Into<ActorId>) -> Result<(), Error>
    where
        A: Handles<Stopped, Via>,
    {
        let target = target.into();
        self.with(|core| core.watch(target, A::pack))?
    }

    /// Ends a watch. No [`Stopped`] comes for it after this.
    pub fn unwatch(&mut self, target: impl Into<ActorId>) {
        let target = target.into();
        self.with(|core| core.actors.unwatch(&mut core.env, target)).ok();
    }

    /// Joins `group`. This actor's own broadcasts include it at once, and everyone's do once the
    /// result is ready.
    pub fn join<M: Send + Sync + 'static, Via>(&mut self, group: Group<M>) -> Pending<()>
    where
        A: Handles<Broadcast<M>, Via>,
    {
        self.set_membership(group, Some(super::group::wrap::<A, M, Via>()))
    }

    /// Leaves `group`. Broadcasts that were made before the result is ready may still arrive.
    pub fn leave<M: Send + Sync + 'static>(&mut self, group: Group<M>) -> Pending<()> {
        self.set_membership(group, None)
    }

    fn set_membership<M: 'static>(&self, group: Group<M>, wrap: Option<Wrap>) -> Pending<()> {
        if group.engine != self.engine {
            return Pending::ready(self.engine, Err(Error::OtherEngine));
        }
        request_at_once(self.engine, Awaits::Other, move |core, caller| {
            let name = std::any::type_name::<M>();
            let usage = wrap.map_or(GroupUse::Broadcast, GroupUse::Actor);
            match core.env.check_group(group.key(), name, usage) {
                Ok(()) => core.actors.set_group(&mut core.env, group.key(), wrap, caller),
                Err(error) => core.reply(caller, Err(error)),
            }
            core.settle();
        })
    }
}
