//! The two ways to keep a player's record: in memory, or in a store.

use super::messages::Step;
use super::player::{Keeper, Player, Record};
use std::time::Duration;
use waypost::cluster::{Named, Portable};
use waypost::durable::Durable;
use waypost::{Context, Error};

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
}
