//! What a player knows, and the two ways to keep it: in memory, or in a store.

use super::messages::{Step, Tally};
use super::player::Player;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::cluster::{Named, Portable};
use waypost::durable::Durable;
use waypost::{ActorId, Context, Error, Place, gate};

/// A store gets all of it, since a durable actor takes nothing else to another node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    pub tally: Tally,
    pub moves: u64,
    pub heard: BTreeMap<u64, Tally>,
}

impl Portable for Record {
    const NAME: &'static str = "player";
}

pub type InMemory = Record;
pub type Stored = Durable<Record>;

impl Portable for Player<InMemory> {
    const NAME: &'static str = "player";
}

impl Named for Player<Stored> {
    const NAME: &'static str = "stored player";
}

pub trait Keeper: Send + Sized + 'static {
    fn record(&self) -> &Record;

    fn change<R>(&mut self, change: impl FnOnce(&mut Record) -> R) -> R;

    fn step_after(
        ctx: &mut Context<Player<Self>>,
        delay: Duration,
        step: Step,
    ) -> Result<(), Error>;

    /// Sees to it that the login finds a player.
    fn admit(id: ActorId, client: gate::Login) -> impl Future<Output = Result<(), Error>>;
}

impl Keeper for InMemory {
    fn record(&self) -> &Record {
        self
    }

    fn change<R>(&mut self, change: impl FnOnce(&mut Record) -> R) -> R {
        change(self)
    }

    fn step_after(
        ctx: &mut Context<Player<Self>>,
        delay: Duration,
        step: Step,
    ) -> Result<(), Error> {
        ctx.after(delay, step).map(drop)
    }

    /// A new player starts beside its socket, where its messages cross no link.
    async fn admit(id: ActorId, client: gate::Login) -> Result<(), Error> {
        let place = Place::shard(client.session().shard());
        match client.engine().spawn_at(id, place, || Player(Self::default())).await {
            Ok(_) | Err(Error::AlreadyExists(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Keeper for Stored {
    fn record(&self) -> &Record {
        self
    }

    fn change<R>(&mut self, change: impl FnOnce(&mut Record) -> R) -> R {
        self.update(change)
    }

    fn step_after(
        ctx: &mut Context<Player<Self>>,
        delay: Duration,
        step: Step,
    ) -> Result<(), Error> {
        ctx.durable_after(delay, step).map(drop)
    }

    /// The login itself loads it.
    async fn admit(_: ActorId, _: gate::Login) -> Result<(), Error> {
        Ok(())
    }
}
