//! Finds shards whose loop has stopped coming round. It only reads their heartbeats, and wakes none.

use crate::hub::Hub;
use crate::protocol::Time;
use crate::{ActorId, ShardState};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Looks in one `blocked_after`. Counting looks and not time, a pause of the whole process blames
/// nobody.
const LOOKS: u32 = 4;

pub struct Watchdog {
    hub: Arc<Hub>,
    shards: Vec<Watched>,
    pub next_look: Instant,
}

#[derive(Clone, Default)]
struct Watched {
    beat: Streak<Time>,
    actor: Streak<ActorId>,
}

/// A value, and how many more looks have found the same.
#[derive_where(Default)]
#[derive(Clone)]
struct Streak<T>(Option<T>, u32);

impl<T: Copy + PartialEq> Streak<T> {
    fn see(&mut self, value: Option<T>) {
        *self = Self(value, if value == self.0 { self.1.saturating_add(1) } else { 0 });
    }

    fn lasting(&self) -> Option<T> {
        self.0.filter(|_| self.1 >= LOOKS)
    }
}

impl Watched {
    fn see(&mut self, beat: Option<Time>, actor: Option<ActorId>) {
        if beat != self.beat.0 {
            self.actor = Streak::default();
        }
        self.beat.see(beat);
        self.actor.see(actor);
    }

    /// When the block began, and who is to blame.
    fn block(&self) -> Option<(Time, Option<ActorId>)> {
        Some((self.beat.lasting()?, self.actor.lasting()))
    }
}

impl Watchdog {
    pub fn new(hub: Arc<Hub>) -> Self {
        Self { shards: vec![Watched::default(); hub.shards.len()], hub, next_look: Instant::now() }
    }

    pub fn look_if_due(&mut self) {
        if Instant::now() < self.next_look {
            return;
        }
        self.next_look = Instant::now() + self.hub.setup.config.blocked_after / LOOKS;
        for (shard, (watched, handle)) in self.shards.iter_mut().zip(&self.hub.shards).enumerate() {
            let before = watched.block();
            let beat = handle.heartbeat.last_beat().filter(|_| handle.end.get().is_none());
            watched.see(beat, handle.heartbeat.running());
            match watched.block() {
                now if now == before => {}
                Some((_, Some(id))) => {
                    tracing::warn!(shard, actor = id.get(), "an actor blocks its shard");
                }
                Some((_, None)) => tracing::warn!(shard, "the shard is blocked, by no one actor"),
                None => tracing::info!(shard, "the shard is no longer blocked"),
            }
        }
    }

    pub fn state(&self, shard: usize) -> ShardState {
        let handle = &self.hub.shards[shard];
        let block = self.shards[shard].block();
        match block.filter(|&(since, _)| handle.heartbeat.last_beat() == Some(since)) {
            _ if handle.has_died() => ShardState::Dead,
            _ if handle.end.get().is_some() => ShardState::Stopped,
            Some((since, actor)) => {
                let duration = Duration::from_nanos(self.hub.clock.now().saturating_sub(since));
                ShardState::Blocked { actor, duration }
            }
            None => ShardState::Running,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(looks: impl IntoIterator<Item = (Option<Time>, u64)>) -> Option<Option<u64>> {
        let mut watched = Watched::default();
        looks.into_iter().for_each(|(beat, id)| watched.see(beat, Some(id.into())));
        watched.block().map(|(_, actor)| actor.map(ActorId::get))
    }

    #[test]
    fn only_an_actor_that_ran_through_the_whole_block_is_blamed() {
        assert_eq!(after([(Some(1), 7); 4]), None, "too short");
        assert_eq!(after([(Some(1), 7); 5]), Some(Some(7)));
        assert_eq!(after([(None, 7); 9]), None, "resting");
        assert_eq!(after((0..9).map(|look| (Some(look), 7))), None, "busy with one actor");
        assert_eq!(after((0..9).map(|look| (Some(1), look / 2))), Some(None), "several actors");
    }
}
