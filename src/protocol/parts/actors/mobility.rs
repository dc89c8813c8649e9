//! Which actors rebalancing may move, and its order to one of them.

use super::slot::ActorStatus;
use super::{Actors, following};
use crate::protocol::data::{MemberId, Order, ReplyTo, Time};
use crate::protocol::env::{Env, Phase};
use crate::protocol::store::by_slot;
use crate::{ActorId, Error};

/// So that no actor is chased about.
const REST_SECONDS: u32 = 10;
/// For one that has something which cannot cross.
const LONG_REST_SECONDS: u32 = 600;

/// By slot, the second from which each actor may be moved. It is 0 for one that stays where it is, so
/// an engine that activates nothing has no table.
#[derive(Default)]
pub(super) struct Rests {
    until: Vec<u32>,
    movable: usize,
}

fn second(now: Time) -> u32 {
    (now / 1_000_000_000) as u32 + 1
}

impl Rests {
    pub fn is_movable(&self, slot: u32) -> bool {
        self.until.get(slot as usize).is_some_and(|&until| until > 0)
    }

    #[inline]
    pub fn fix(&mut self, slot: u32) {
        if let Some(until) = self.until.get_mut(slot as usize) {
            self.movable -= usize::from(std::mem::take(until) > 0);
        }
    }

    pub fn free(&mut self, slot: u32) {
        self.set(slot, 1);
    }

    pub fn rest(&mut self, slot: u32, now: Time) {
        self.set(slot, second(now) + REST_SECONDS);
    }

    pub fn on_failed_move(&mut self, slot: u32, now: Time, error: &Error) {
        if self.is_movable(slot) && !matches!(error, Error::MoveFailed(_) | Error::Unavailable(_)) {
            self.set(slot, second(now) + LONG_REST_SECONDS);
        }
    }

    fn set(&mut self, slot: u32, until: u32) {
        self.movable += usize::from(std::mem::replace(by_slot(&mut self.until, slot), until) == 0);
    }
}

pub struct Mobility<'a>(pub &'a mut Actors);

impl Mobility<'_> {
    /// The shard's actors, with followers counted at their leaders, and those of them that are movable.
    #[inline]
    pub fn counts(&self) -> (u64, u64) {
        (self.0.len().saturating_add_signed(self.0.surplus) as u64, self.0.rests.movable as u64)
    }

    /// No movable actor has a later slot.
    pub fn slots(&self) -> u32 {
        self.0.rests.until.len() as u32
    }

    /// How many actors a move from that slot takes, which need have no actor.
    pub fn headcount(&self, slot: u32) -> u64 {
        let followers = self.0.slots.peek(slot).map(|_| following::followers(self.0, slot).len());
        1 + followers.unwrap_or(0) as u64
    }

    /// Whether [`Mobility::order`] may be called for that slot, which need have no actor.
    pub fn may_go(&self, env: &Env, slot: u32, to: MemberId) -> bool {
        let has_rested = |until: &u32| (1..=second(env.now)).contains(until);
        if !self.0.rests.until.get(slot as usize).is_some_and(has_rested) {
            return false;
        }
        let actor = &self.0.slots[slot];
        let has_started = match actor.status {
            ActorStatus::Idle | ActorStatus::Ready => actor.state.is_some(),
            status => status == ActorStatus::Suspended,
        };
        has_started && !actor.has_orders() && self.is_free(env, slot, to)
    }

    fn is_free(&self, env: &Env, slot: u32, to: MemberId) -> bool {
        let (actors, actor) = (&*self.0, &self.0.slots[slot]);
        let can_be_read = || {
            let node = actor.state.as_deref().zip(env.view().members.get(&to));
            node.is_none_or(|(state, node)| env.schema().check_actor(state, node).is_ok())
        };
        let may_cross = || {
            self.can_cross(env, slot)
                && env.may_hand_over(actor.id, actors.name(slot), to)
                && can_be_read()
        };
        actors.rests.is_movable(slot)
            && !(actor.is_stopping() || actor.is_restarting() || actors.is_lost(slot))
            && !self.has_task(slot)
            && following::leader(actors, slot).is_none()
            && (to == env.port.member() || may_cross())
            && self.are_followers_free(env, slot, to)
    }

    /// A `Responder` would stay behind.
    fn can_cross(&self, env: &Env, slot: u32) -> bool {
        self.0.is_portable(slot) && !self.0.owes_reply(env, slot)
    }

    fn has_task(&self, slot: u32) -> bool {
        self.0.slots[slot].extras.as_ref().is_some_and(|extras| !extras.tasks.is_empty())
    }

    /// No follower's task is ended, and most of the weight really goes.
    fn are_followers_free(&self, env: &Env, slot: u32, to: MemberId) -> bool {
        let all = following::followers(self.0, slot);
        let mut staying = 0;
        let find = |id: &ActorId| self.0.by_id.get(id.get(), |&slot| self.0.slots[slot].id.get());
        for &follower in all.iter().filter_map(find) {
            staying += usize::from(to != env.port.member() && !self.can_cross(env, follower));
            if self.has_task(follower) || staying > all.len() / 2 {
                return false;
            }
        }
        true
    }

    pub fn order(&mut self, env: &mut Env, slot: u32, to: (MemberId, Option<usize>), by: ReplyTo) {
        self.0.rests.rest(slot, env.now);
        let actor = &mut self.0.slots[slot];
        actor.extras().orders.push_back(Order::Rebalance(to.0, to.1).envelope(by));
        if actor.status == ActorStatus::Idle {
            self.0.resume(env, slot);
        }
    }

    /// A handler may have ended since the order, and have changed what is best.
    pub(super) fn obey(
        &mut self,
        env: &mut Env,
        slot: u32,
        to: (MemberId, Option<usize>),
        by: ReplyTo,
    ) {
        if env.phase() == Phase::Running
            && !self.0.slots[slot].has_orders()
            && self.is_free(env, slot, to.0)
        {
            env.counters.rebalances += 1;
            self.0.freeze(env, slot, to, by, None);
        } else {
            env.acknowledge(by, Ok(()));
        }
    }
}
