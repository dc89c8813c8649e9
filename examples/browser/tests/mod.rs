//! The game on three simulated nodes, played through its gate as a page would play it.

mod crashes;
mod rules;

use crate::gate::{self, LOGIN, NEWS};
use crate::news::News;
use crate::node;
use crate::player::{Player, Saved};
use crate::zone::{Avatar, Host};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use waypost::gate::{Bytes, Json, Refusal};
use waypost::testkit::{self, MemoryStore, TestClient, World};

fn world(seed: u64) -> World {
    let store = MemoryStore::new();
    World::seeded(seed, 3, move |_| node::builder(testkit::cluster(node::schema()), store.clone()))
}

fn saved(world: &World, name: &str) -> Saved {
    let player = world.node(1).named::<Player>(name).unwrap();
    world.inspect(player, |player| Saved::clone(&player.saved))
}

/// A client, and what its page would show of each zone.
struct Tab {
    client: TestClient,
    zones: BTreeMap<String, (Host, BTreeMap<String, Avatar>)>,
    /// All other news.
    heard: Vec<News>,
}

impl Tab {
    fn connect(world: &World, node: u32) -> Self {
        let client = world.connect(node, &gate::gate());
        Self { client, zones: BTreeMap::new(), heard: Vec::new() }
    }

    /// Returns once the player is on the map.
    fn open(world: &World, node: u32, name: &str) -> Self {
        let mut tab = Self::connect(world, node);
        tab.ask(LOGIN, json!({ "name": name, "key": name })).unwrap();
        world.until(|| tab.read().zones.values().any(|(_, avatars)| avatars.contains_key(name)));
        tab
    }

    fn ask(&mut self, opcode: u16, request: Value) -> Result<(), Refusal> {
        self.client.call::<Bytes>(opcode, Json(request)).map(drop)
    }

    #[track_caller]
    fn is_refused(&mut self, opcode: u16, request: Value, reason: &str) {
        let refusal = self.ask(opcode, request).unwrap_err();
        assert!(refusal.reason().contains(reason), "{refusal}");
    }

    fn read(&mut self) -> &mut Self {
        for news in self.client.pushes(NEWS) {
            let News::Zone { zone, host, whole, avatars } = news else {
                self.heard.push(news);
                continue;
            };
            let mut shown =
                self.zones.remove(&zone).filter(|_| !whole).unzip().1.unwrap_or_default();
            for (name, avatar) in avatars {
                match avatar {
                    Some(avatar) => shown.insert(name, avatar),
                    None => shown.remove(&name),
                };
            }
            self.zones.insert(zone, (host, shown));
        }
        self
    }

    /// Whether the zone shows exactly these players, all on its own shard.
    fn sees(&mut self, zone: &str, names: &[&str]) -> bool {
        self.read().zones.get(zone).is_some_and(|(host, avatars)| {
            avatars.keys().eq(names) && avatars.values().all(|avatar| avatar.host == *host)
        })
    }

    fn chat(&mut self) -> Vec<String> {
        let line = |news: &News| match news {
            News::Said { place, name, text } => Some(format!("{place:?} {name}: {text}")),
            _ => None,
        };
        self.read().heard.iter().filter_map(line).collect()
    }
}
