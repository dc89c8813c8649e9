//! How the world keeps and places its players.

use super::guild::Guild;
use super::keeper::{InMemory, Stored};
use super::messages::Step;
use super::player::Player;
use super::store::StoreAddress;
use anyhow::Result;
use waypost::durable::DurableType;
use waypost::{ActorId, Builder};

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub store: Option<&'a StoreAddress>,
    pub spreads: bool,
}

impl World<'_> {
    /// If not, a login spawns its player.
    pub fn activates_players(self) -> bool {
        self.spreads || self.store.is_some()
    }

    /// Opens the store, and adds the factories.
    pub fn populate(self, builder: Builder) -> Result<Builder> {
        let mut builder = builder.activate_named(|_| Guild::default());
        if !self.spreads {
            builder = builder.placement(|request| Some(request.here));
        }
        if let Some(store) = self.store {
            builder = store.open(builder)?;
        }
        for ids in [0..=ActorId::NAMED.start - 1, ActorId::NAMED.end..=u64::MAX] {
            if self.store.is_some() {
                let players = DurableType::new(|_, record: Stored| Player(record));
                builder = builder.durable(ids, players.timer::<Step, _>());
            } else if self.spreads {
                builder = builder.activate(ids, |_| Player(InMemory::default()));
            }
        }
        Ok(builder)
    }
}
