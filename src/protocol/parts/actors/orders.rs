//! What an actor does with each of the engine's orders.

use super::slot::{ActorSlot, Attention};
use super::{Actors, Mobility, background, following};
use crate::protocol::data::{
    Binding, Caller, GroupKey, GroupMember, Make, Notification, Order, Parcel, Port, ReplyTo,
    SessionRef, StopReason, Stopped, TaskKind, Wrap, set_group,
};
use crate::protocol::env::Env;
use crate::{ActorId, Error, Place};

/// The user's code that an order calls for.
pub enum Step {
    Done,
    Handle(Parcel, TaskKind),
    Start(Option<Make>),
    Stop(StopReason),
    Tell(Notification),
    DurableTimer,
}

impl Actors {
    pub(super) fn obey(&mut self, env: &mut Env, slot: u32, order: Order, caller: ReplyTo) -> Step {
        let id = self.slots[slot].id;
        match order {
            Order::Start(factory) => return Step::Start(factory.0),
            Order::Stop(reason) => return self.obey_stop(env, slot, reason, caller),
            Order::Evacuate(to) => return self.evacuate(env, slot, to),
            Order::Rebalance(node, shard) => Mobility(self).obey(env, slot, (node, shard), caller),
            #[cfg(feature = "simulation")]
            Order::Shuffle(place) => {
                let destination = Self::resolve(env, id, place).ok().flatten();
                destination.into_iter().for_each(|to| self.freeze(env, slot, to, None, None));
            }
            Order::Ping => env.acknowledge(caller, Ok(())),
            Order::Follow(follower) => following::on_follow(self, env, slot, follower, caller),
            Order::Unfollow(follower) => following::on_unfollow(self, slot, follower),
            Order::Lead(leader, at) => following::on_lead(self, env, slot, leader, at),
            Order::Moved => {
                following::after_move(self, env, slot, None);
                return self.end_move(slot, Notification::Moved);
            }
            Order::MoveFailed(error) => {
                following::after_move(self, env, slot, Some(&error));
                return self.tell_of_failure(env, slot, error);
            }
            Order::DurableTick => return Step::DurableTimer,
            Order::Tick(token) => return self.on_tick(env, slot, token),
            Order::Notice(id, token, reason) => {
                return self.on_notice(env, slot, token, Stopped { id, reason });
            }

            Order::SessionRemains(..) if self.session_of(slot).is_some() => {}
            Order::SessionOpened(binding) | Order::SessionRemains(binding) => {
                return self.attach(env, slot, binding);
            }
            Order::SessionReaddressed(news) => {
                let bound = self.slots[slot].extras.as_mut().and_then(|it| it.session.as_mut());
                bound.filter(|it| it.session == news.0).into_iter().for_each(|it| it.peer = news.1);
            }
            Order::SessionClosed(session) => return self.detach(env, slot, session),
            Order::Move(place) => match Self::resolve(env, id, place) {
                Ok(destination) => {
                    // What is moved by hand stays there.
                    if place != Place::ELSEWHERE {
                        self.rests.fix(slot);
                        following::unfollow(self, env, slot);
                    }
                    match destination {
                        Some(destination) => self.freeze(env, slot, destination, caller, None),
                        None => env.acknowledge(caller, Ok(())),
                    }
                }
                Err(error) => {
                    env.acknowledge(caller, Err(error.clone()));
                    return self.tell_of_failure(env, slot, Box::new(error));
                }
            },
            Order::CloseMailbox => {
                let actor = &mut self.slots[slot];
                (actor.mailbox_closed, actor.attention) = (true, Attention::Full);
                env.acknowledge(caller, Ok(()));
            }
            Order::Marker(origin, total) => env.answer_marker(id, origin, total),
            Order::Watch(watcher, token) => {
                let known = self.slots[slot].extras().watchers.insert(token, watcher);
                self.watches += usize::from(known.is_none());
            }
            Order::ConfirmWatch(watcher, token) => {
                if !self.slots[slot].extras().watchers.contains_key(&token) {
                    let reason = StopReason::NotFound;
                    env.send_order(watcher, Order::Notice(id, token, reason));
                }
            }
            Order::Unwatch(token) => {
                let known = self.slots[slot].extras().watchers.remove(&token);
                self.watches -= usize::from(known.is_some());
                env.acknowledge(caller, Ok(()));
            }
        }
        Step::Done
    }

    /// Only some failures come after the tasks have ended, and the hook could not tell which.
    fn tell_of_failure(&mut self, env: &mut Env, slot: u32, error: Box<Error>) -> Step {
        background::end_all(self, env, slot);
        self.end_move(slot, Notification::MoveFailed(error))
    }

    fn end_move(&mut self, slot: u32, event: Notification) -> Step {
        self.slots[slot].extras.take_if(|extras| extras.is_empty());
        Step::Tell(event)
    }

    /// Has the running actor obey `order` once its handler ends, before its next message.
    pub fn order_self(&mut self, env: &mut Env, id: ActorId, order: Order, caller: ReplyTo) {
        let limit = env.config().max_per_actor;
        let Some(key) = self.current_key(env) else {
            return env.acknowledge(caller, Err(Error::NotFound(id)));
        };
        let orders = &mut self.slots[key.index].extras().orders;
        if orders.len() >= limit && !matches!(order, Order::Stop(_)) {
            return env.acknowledge(caller, Err(Error::Overloaded("max_per_actor")));
        }
        orders.push_back(order.envelope(caller));
    }

    pub fn own_orders(&self, slot: u32) -> usize {
        self.slots[slot].extras.as_ref().map_or(0, |extras| extras.orders.len())
    }

    /// For the orders after the first `earlier`, which `move_failed` has given. A move that fails at
    /// once would otherwise call that hook again and again, and the mailbox would never be reached.
    pub fn put_moves_behind_mailbox(&mut self, env: &mut Env, slot: u32, earlier: usize) {
        let Some(extras) = &mut self.slots[slot].extras else { return };
        for order in extras.orders.split_off(earlier) {
            match order.parcel.get() {
                Some(Order::Move(_)) => self.enqueue(env, slot, order),
                _ => self.slots[slot].extras().orders.push_back(order),
            }
        }
    }

    /// Has the running actor join `group`, or leave it if `wrap` is `None`.
    pub fn set_group(&mut self, env: &mut Env, group: GroupKey, wrap: Option<Wrap>, to: Caller) {
        let Some(key) = self.current_key(env) else {
            return env.reply(to, Err(Error::ShuttingDown));
        };
        let actor = &mut self.slots[key.index];
        let (id, groups) = (actor.id, &mut actor.extras().groups);
        if !set_group(groups, group, wrap, env.config().max_per_actor) {
            return env.reply(to, Err(Error::Overloaded("max_per_actor")));
        }
        self.sociable.extend(env.in_cluster().then_some(key.index));
        let joins = wrap.map(|wrap| (wrap, env.port.member()));
        env.announce(group, GroupMember::Actor(id, joins), Some(to));
    }

    /// The slots to call [`Actors::greet`] for when a node has joined.
    pub fn take_sociable(&mut self) -> Vec<u32> {
        let all = std::mem::take(&mut self.sociable).into_iter();
        let all: Vec<_> = all.filter(|&slot| self.slots.peek(slot).is_some()).collect();
        let has_groups = |slot: &&u32| {
            self.slots[**slot].extras.as_ref().is_some_and(|it| !it.groups.is_empty())
        };
        self.sociable = all.iter().filter(has_groups).copied().collect();
        all
    }

    /// Tells the shards of new members of the actor's groups.
    pub fn greet(&mut self, env: &mut Env, slot: u32, newcomers: &[Port]) {
        let ActorSlot { id, extras: Some(ref extras), .. } = self.slots[slot] else { return };
        for (&group, &wrap) in &extras.groups {
            env.introduce(
                group,
                GroupMember::Actor(id, Some((wrap, env.port.member()))),
                newcomers,
            );
        }
        following::catch_up(self, env, slot);
    }

    /// Brings one actor up to date with the members, after a change or a move.
    pub fn catch_up(&mut self, env: &mut Env, slot: u32, some_ended: bool, some_joined: bool) {
        let ActorSlot { id, extras: Some(ref extras), .. } = self.slots[slot] else { return };
        // New members must hear of its groups, and old ones of its node.
        for (&group, &wrap) in extras.groups.iter().filter(|_| some_joined) {
            env.announce(group, GroupMember::Actor(id, Some((wrap, env.port.member()))), None);
        }
        // A watcher does not know where its targets are, so it asks them all.
        for (&target, watch) in extras.watching.iter().filter(|_| some_ended) {
            env.send_order(target, Order::ConfirmWatch(id, watch.token));
        }
        let has_ended = |at: &SessionRef| some_ended && env.gate_has_ended(*at);
        if let Some(session) = extras.session.as_ref().map(|it| it.session).filter(has_ended) {
            self.enqueue(env, slot, Order::SessionClosed(session).envelope(None));
        }
        if some_ended {
            following::catch_up(self, env, slot);
        }
    }

    /// The session that is bound to the running actor.
    pub fn current_session(&self, env: &Env) -> Option<Binding> {
        self.session_of(self.current_key(env)?.index)
    }

    pub(super) fn session_of(&self, slot: u32) -> Option<Binding> {
        self.slots[slot].extras.as_ref()?.session.as_deref().copied()
    }

    /// Serials order the logins of one node. Between nodes, the later to arrive wins.
    fn attach(&mut self, env: &mut Env, slot: u32, binding: Box<Binding>) -> Step {
        const NODES_REMEMBERED: usize = 4;
        let Binding { session, serial, .. } = *binding;
        let node = session.port.member();
        let dead = env.gate_has_ended(session);
        let extras = self.slots[slot].extras();
        if dead || extras.logins.iter().any(|&(member, last)| member == node && serial <= last) {
            return Step::Done;
        }
        // The actor hears of the old session's end first, however late that news would have come.
        if let Some(old) = extras.session.as_ref().map(|old| old.session) {
            if old.port.member() != node {
                env.replace_session(old);
            }
            self.order_first(slot, Order::SessionOpened(binding));
            return self.detach(env, slot, old);
        }
        extras.session = Some(binding);
        extras.logins.retain(|login| login.0 != node);
        extras.logins.insert(0, (node, serial));
        extras.logins.truncate(NODES_REMEMBERED);
        Step::Tell(Notification::SessionOpened(session))
    }

    fn detach(&mut self, env: &Env, slot: u32, session: SessionRef) -> Step {
        if self.slots[slot].extras().session.take_if(|bound| bound.session == session).is_none() {
            return Step::Done;
        }
        self.touch(env, slot);
        Step::Tell(Notification::SessionClosed(session))
    }
}
