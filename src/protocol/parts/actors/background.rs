//! An actor's background tasks. They run on its shard, so they end when it stops, restarts or moves.

use super::Actors;
use crate::protocol::data::Token;
use crate::protocol::env::{Env, Event};
use crate::protocol::store::Key;
use crate::{Error, Result};

/// Gives the running actor the task that `spawn` makes from the actor's key and the task's name.
pub fn add(
    actors: &mut Actors,
    env: &mut Env,
    spawn: impl FnOnce(&mut Env, Key, Token) -> Key,
) -> Result<Token> {
    let actor = actors.current_key(env).ok_or(Error::ShuttingDown)?;
    let tasks = &mut actors.slots[actor.index].extras().tasks;
    if tasks.len() >= env.config().max_per_actor {
        return Err(Error::Overloaded("max_per_actor"));
    }
    let token = env.token();
    tasks.insert(token, spawn(env, actor, token));
    Ok(token)
}

/// Gives the task, if the actor still had it.
pub fn remove(actors: &mut Actors, actor: Key, token: Token) -> Option<Key> {
    actors.slots.get_mut(actor)?.extras.as_mut()?.tasks.remove(&token)
}

pub(super) fn end_all(actors: &mut Actors, env: &mut Env, slot: u32) {
    let Some(extras) = &mut actors.slots[slot].extras else { return };
    while let Some((_, task)) = extras.tasks.pop_first() {
        env.emit(Event::CancelTask(task));
    }
}
