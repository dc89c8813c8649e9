//! Hearing, once, that another actor has stopped. Both ends keep the watch, so both can move.

use super::Actors;
use super::orders::Step;
use crate::protocol::data::{Order, Parcel, Stopped, TaskKind, Token, Watch};
use crate::protocol::env::Env;
use crate::{ActorId, Error, Result};

impl Actors {
    /// Has the running actor watch `target`, unless it already does. `reserve` makes room for the order
    /// that this returns.
    pub fn watch<T>(
        &mut self,
        env: &mut Env,
        target: ActorId,
        wrap: fn(Stopped) -> Parcel,
        reserve: impl FnOnce(&mut Env, &mut Self) -> Result<T>,
    ) -> Result<Option<(T, Order)>> {
        let slot = self.current_key(env).ok_or(Error::ShuttingDown)?.index;
        let watching = &self.slots[slot].extras().watching;
        if watching.contains_key(&target) {
            return Ok(None);
        } else if watching.len() >= env.setup.config.max_per_actor {
            return Err(Error::Overloaded("max_per_actor"));
        }
        let room = reserve(env, self)?;
        let (token, watcher) = (env.token(), self.slots[slot].id);
        self.slots[slot].extras().watching.insert(target, Watch { token, wrap });
        self.watches += 1;
        Ok(Some((room, Order::Watch(watcher, token))))
    }

    pub fn unwatch(&mut self, env: &mut Env, target: ActorId) {
        if let Some(key) = self.current_key(env)
            && let Some(watch) = self.slots[key.index].extras().watching.remove(&target)
        {
            self.watches -= 1;
            env.send_order(target, Order::Unwatch(watch.token));
        }
    }

    pub(super) fn unwatch_all(&mut self, env: &mut Env, slot: u32) {
        while let Some((target, watch)) = self.slots[slot].extras().watching.pop_first() {
            self.watches -= 1;
            env.send_order(target, Order::Unwatch(watch.token));
        }
    }

    pub(super) fn on_notice(&mut self, env: &Env, slot: u32, token: Token, news: Stopped) -> Step {
        let watching = &mut self.slots[slot].extras().watching;
        match watching.get(&news.id) {
            Some(&Watch { token: current, wrap }) if current == token => {
                watching.remove(&news.id);
                self.watches -= 1;
                self.touch(env, slot);
                Step::Handle(wrap(news), TaskKind::Message)
            }
            _ => Step::Done,
        }
    }
}
