//! Followers that wait before they go after their leaders to other nodes: because a `Responder` would stay
//! behind, or because too many would go at once.

use super::{Actors, following};
use crate::protocol::data::Time;
use crate::protocol::env::{Alarm, Env};
use crate::protocol::store::Key;
use std::collections::BTreeSet;

const PERIOD_NS: Time = 20_000_000;
/// So a usual zone goes at once, and a huge one holds up no other actor.
const MOVES_PER_PERIOD: usize = 256;
/// A reply may be given on any thread, so those who owe one are polled, and less often the more they are.
const POLL_NS_PER_ACTOR: Time = 10_000;

#[derive(Default)]
pub(super) struct LateFollowers {
    waiting: BTreeSet<Key>,
    period_ends: Time,
    moves: usize,
}

/// Whether the actor may go now. If not, it will ask its leader again.
pub(super) fn admit(actors: &mut Actors, env: &mut Env, slot: u32) -> bool {
    let (owes_reply, key) = (actors.owes_reply(env, slot), actors.slots.key_at(slot));
    let late = &mut actors.late_followers;
    if late.period_ends <= env.now {
        (late.period_ends, late.moves) = (env.now + PERIOD_NS, 0);
    }
    if !owes_reply && late.moves < MOVES_PER_PERIOD {
        late.moves += 1;
        return true;
    }
    env.note("a follower that had to wait");
    if late.waiting.is_empty() {
        env.alarms.set(late.period_ends, Alarm::LateFollowers);
    }
    late.waiting.extend(key);
    false
}

pub fn review(actors: &mut Actors, env: &mut Env) {
    let (mut waiting, mut owing) = (std::mem::take(&mut actors.late_followers.waiting), 0);
    let is_done = |key: &Key| {
        let owes_reply = actors.slots.get(*key).is_some() && actors.owes_reply(env, key.index);
        owing += Time::from(owes_reply);
        !owes_reply
    };
    let done: Vec<_> = waiting.extract_if(.., is_done).take(MOVES_PER_PERIOD).collect();
    if !waiting.is_empty() {
        env.alarms.set(env.now + PERIOD_NS + POLL_NS_PER_ACTOR * owing, Alarm::LateFollowers);
    }
    actors.late_followers.waiting = waiting;
    for key in done {
        if actors.slots.get(key).is_some() {
            following::catch_up(actors, env, key.index);
        }
    }
}
