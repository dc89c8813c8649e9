//! A zone knows who is in it, and tells the pages what has changed 20 times a second.
//!
//! It stores nothing. If it dies, its players start it again and tell it where they stand.

use crate::gate::NEWS;
use crate::news::{News, audience};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use waypost::cluster::Portable;
use waypost::gate::Session;
use waypost::{Actor, ActorId, Context, Handler, HookResult, Message, Stopped};

/// Squares of `SIDE` tiles a side, from west to east.
pub const ZONES: [&str; 2] = ["town", "forest"];
const SIDE: usize = 10;
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    pub x: usize,
    pub y: usize,
}

impl Tile {
    /// `None` if it is off the map.
    pub fn zone(self) -> Option<&'static str> {
        ZONES.get(self.x / SIDE).copied().filter(|_| self.y < SIDE)
    }
}

/// Where an actor runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub node: u32,
    pub shard: usize,
}

impl Host {
    pub fn of(ctx: &Context<impl Actor>) -> Self {
        Self { node: ctx.node(), shard: ctx.shard() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Avatar {
    pub at: Tile,
    pub host: Host,
}

/// By the player's name, with `None` for one who has left.
pub type Changes = BTreeMap<String, Option<Avatar>>;

#[derive(Serialize, Deserialize, Portable)]
pub struct Zone {
    name: String,
    players: BTreeMap<ActorId, (String, Avatar)>,
    /// Since the last tick. Many steps of one player make one entry.
    changes: Changes,
}

impl Zone {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), players: BTreeMap::new(), changes: Changes::new() }
    }

    fn news(&self, whole: bool, avatars: Changes, ctx: &Context<Self>) -> News {
        News::Zone { zone: self.name.clone(), host: Host::of(ctx), whole, avatars }
    }

    fn publish(&mut self, ctx: &Context<Self>) {
        let changes = std::mem::take(&mut self.changes);
        audience(ctx, ctx.id()).broadcast(self.news(false, changes, ctx));
    }

    fn remove(&mut self, player: ActorId, ctx: &mut Context<Self>) {
        ctx.unwatch(player);
        if let Some((name, _)) = self.players.remove(&player) {
            self.changes.insert(name, None);
        }
    }
}

impl Actor for Zone {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        ctx.every(TICK, Tick)?;
        Ok(())
    }

    /// The pages show the zone's host.
    fn moved(&mut self, ctx: &mut Context<Self>) {
        self.publish(ctx);
    }
}

#[derive(Clone, Serialize, Deserialize, Message, Portable)]
pub struct Tick;

impl Handler<Tick> for Zone {
    fn handle(&mut self, _: Tick, ctx: &mut Context<Self>) {
        if !self.changes.is_empty() {
            self.publish(ctx);
        }
    }
}

/// The zone pushes the whole picture itself, which keeps that in order with its broadcasts.
#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Look(pub Session);

impl Handler<Look> for Zone {
    fn handle(&mut self, Look(session): Look, ctx: &mut Context<Self>) {
        let all = self.players.values().map(|(name, avatar)| (name.clone(), Some(*avatar)));
        session.push(NEWS, self.news(true, all.collect(), ctx));
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Appear {
    pub player: ActorId,
    pub name: String,
    pub avatar: Avatar,
}

impl Handler<Appear> for Zone {
    fn handle(&mut self, Appear { player, name, avatar }: Appear, ctx: &mut Context<Self>) {
        // A player whose node dies says no goodbye. The zone is full when it can watch no more.
        if ctx.watch(player).is_ok() {
            self.changes.insert(name.clone(), Some(avatar));
            self.players.insert(player, (name, avatar));
        }
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
pub struct Disappear(pub ActorId);

impl Handler<Disappear> for Zone {
    fn handle(&mut self, Disappear(player): Disappear, ctx: &mut Context<Self>) {
        self.remove(player, ctx);
    }
}

impl Handler<Stopped> for Zone {
    fn handle(&mut self, player: Stopped, ctx: &mut Context<Self>) {
        self.remove(player.id, ctx);
    }
}
