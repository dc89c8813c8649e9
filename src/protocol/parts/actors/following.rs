//! An actor that stays on the shard of another, its leader.
//!
//! Both ends keep the tie, so both can move. The leader tells its followers of each place that it comes
//! to, and a follower asks again after each move of its own, so that they meet whatever else moves them.

use super::{Actors, late_followers};
use crate::protocol::data::{Order, Port, ReplyTo, Ties};
use crate::protocol::env::{Env, Phase};
use crate::{ActorId, Error, Result};
use std::collections::BTreeSet;

/// After so many failed moves on end, a follower waits for its leader's next move.
const MAX_FAILURES: u8 = 3;

const CHAIN: Error = Error::MoveFailed("an actor cannot both follow and be followed");

fn ties(actors: &mut Actors, slot: u32) -> Option<&mut Ties> {
    actors.slots[slot].extras.as_mut()?.ties.as_deref_mut()
}

/// What the actor adds to its shard's count beside itself. A follower is counted where its leader is, so that
/// no plan rests on where it happens to be meanwhile.
pub(super) fn surplus(actors: &Actors, slot: u32) -> isize {
    followers(actors, slot).len() as isize - isize::from(leader(actors, slot).is_some())
}

fn replace_ties(actors: &mut Actors, slot: u32, ties: Option<Ties>) -> Option<Ties> {
    actors.surplus -= surplus(actors, slot);
    let earlier = std::mem::replace(&mut actors.slots[slot].extras().ties, ties.map(Box::new));
    actors.surplus += surplus(actors, slot);
    earlier.map(|ties| *ties)
}

pub fn leader(actors: &Actors, slot: u32) -> Option<ActorId> {
    match *actors.slots[slot].extras.as_ref()?.ties.as_deref()? {
        Ties::Follows { leader, .. } => Some(leader),
        Ties::Leads(_) => None,
    }
}

pub fn followers(actors: &Actors, slot: u32) -> &BTreeSet<ActorId> {
    match actors.slots[slot].extras.as_ref().and_then(|extras| extras.ties.as_deref()) {
        Some(Ties::Leads(followers)) => followers,
        _ => const { &BTreeSet::new() },
    }
}

/// Go on by sending `Order::Follow` to `to`.
pub fn follow(actors: &mut Actors, env: &mut Env, slot: u32, to: ActorId) -> Result {
    if !followers(actors, slot).is_empty() || actors.id(slot) == to {
        return Err(CHAIN);
    } else if leader(actors, slot) != Some(to) {
        unfollow(actors, env, slot);
    }
    let ties = Ties::Follows { leader: to, is_beside: false, failures: 0 };
    replace_ties(actors, slot, Some(ties));
    Ok(())
}

pub fn unfollow(actors: &mut Actors, env: &mut Env, slot: u32) {
    if let Some(leader) = leader(actors, slot) {
        replace_ties(actors, slot, None);
        env.send_order(leader, Order::Unfollow(actors.id(slot)));
    }
}

pub(super) fn on_follow(actors: &mut Actors, env: &mut Env, slot: u32, by: ActorId, to: ReplyTo) {
    let (id, limit) = (actors.id(slot), env.config().max_per_actor);
    let ties = &mut actors.slots[slot].extras().ties;
    let result = match &mut **ties.get_or_insert_with(|| Ties::Leads(BTreeSet::new()).into()) {
        Ties::Follows { .. } => Err(CHAIN),
        Ties::Leads(all) if all.len() >= limit && !all.contains(&by) => {
            Err(Error::Overloaded("max_per_actor"))
        }
        Ties::Leads(all) => {
            actors.surplus += isize::from(all.insert(by));
            Ok(())
        }
    };
    // A leader that is about to be drained tells where it has gone.
    if result.is_err() || env.hosts_actors() {
        env.send_order(by, Order::Lead(id, result.is_ok().then_some(env.port)));
    }
    env.acknowledge(to, result);
}

pub(super) fn on_unfollow(actors: &mut Actors, slot: u32, follower: ActorId) {
    if let Some(Ties::Leads(all)) = ties(actors, slot)
        && all.remove(&follower)
    {
        if all.is_empty() {
            replace_ties(actors, slot, None);
        }
        actors.surplus -= 1;
    }
}

pub(super) fn on_lead(
    actors: &mut Actors,
    env: &mut Env,
    slot: u32,
    by: ActorId,
    at: Option<Port>,
) {
    let id = actors.id(slot);
    let (is_beside, failures) = match ties(actors, slot) {
        Some(Ties::Follows { leader, is_beside, failures }) if *leader == by => {
            (is_beside, failures)
        }
        _ => return at.map_or((), |_| env.send_order(by, Order::Unfollow(id))),
    };
    let Some(at) = at else { return drop(replace_ties(actors, slot, None)) };
    *is_beside = at == env.port;
    if *is_beside {
        *failures = 0;
    } else if env.node_of(at.member()).is_none() || at.shard() as u64 >= env.shards_of(at.member())
    {
        actors.sociable.insert(slot);
    } else if env.phase() < Phase::Settle
        && !env.members.draining.contains(&at.member())
        && (at.member() == env.port.member() || late_followers::admit(actors, env, slot))
    {
        env.note("an actor that went after its leader");
        actors.freeze(env, slot, (at.member(), Some(at.shard())), None, None);
    }
}

/// The actor has moved, or has failed to with that error.
pub(super) fn after_move(actors: &mut Actors, env: &mut Env, slot: u32, error: Option<&Error>) {
    let id = actors.id(slot);
    match (ties(actors, slot), error) {
        (Some(Ties::Leads(all)), None) => all
            .iter()
            .for_each(|&follower| env.send_order(follower, Order::Lead(id, Some(env.port)))),
        (
            Some(Ties::Follows { leader, is_beside, failures }),
            None | Some(Error::MoveFailed(_)),
        ) => {
            (*is_beside, *failures) = (false, error.map_or(0, |_| failures.saturating_add(1)));
            if *failures <= MAX_FAILURES {
                env.send_order(*leader, Order::Follow(id));
            }
        }
        _ => {}
    }
}

/// The members have changed, so a leader on another node may be in reach now, or dead.
pub(super) fn catch_up(actors: &mut Actors, env: &mut Env, slot: u32) {
    if let Some(&mut Ties::Follows { leader, is_beside: false, .. }) = ties(actors, slot) {
        env.send_order(leader, Order::Follow(actors.id(slot)));
    }
}

pub(super) fn on_stop(actors: &mut Actors, env: &mut Env, slot: u32) {
    let (id, is_lost) = (actors.id(slot), actors.is_lost(slot));
    // The id's new actor may have the same ties.
    match replace_ties(actors, slot, None).filter(|_| !is_lost) {
        Some(Ties::Follows { leader, .. }) => env.send_order(leader, Order::Unfollow(id)),
        Some(Ties::Leads(all)) => {
            all.into_iter().for_each(|follower| env.send_order(follower, Order::Lead(id, None)))
        }
        None => {}
    }
}
