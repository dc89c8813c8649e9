//! What each node is made of, in the program and in the tests.

use crate::gate::gate;
use crate::guild::{Admit, Dismiss, Guild};
use crate::news::News;
use crate::player::{Arrive, Claim, Player};
use crate::room::{Room, Seat, Unseat};
use crate::trade::{Close, Invite, Settle, Swap};
use crate::zone::{Appear, Disappear, Look, Tick, Zone};
use waypost::cluster::{Cluster, Schema};
use waypost::durable::{DurableType, Store};
use waypost::{Builder, Config, Engine};

pub fn builder(cluster: Cluster, store: impl Store) -> Builder {
    let mut config = Config::default();
    config.max_frame_bytes = 4096;
    config.max_frames_per_second = Some(100);
    // These nodes share one machine's cores.
    config.pin = false;
    Engine::builder()
        .config(config)
        .shards(2)
        .cluster(cluster)
        .store(store)
        .durable_named(DurableType::named(Player::new).timer::<Settle, _>())
        .durable_named(DurableType::named(Guild::new))
        .activate_named(Zone::new)
}

/// All that may cross between nodes. A timer's message crosses when its actor does.
pub fn schema() -> Schema {
    Schema::new()
        .gate("game", &gate())
        .session_group::<News>()
        .watcher::<Player, _>()
        .message::<Player, Claim, _>()
        .message::<Player, Arrive, _>()
        .message::<Player, Invite, _>()
        .message::<Player, Swap, _>()
        .message::<Player, Close, _>()
        .actor::<Zone>()
        .watcher::<Zone, _>()
        .message::<Zone, Look, _>()
        .message::<Zone, Appear, _>()
        .message::<Zone, Disappear, _>()
        .message::<Zone, Tick, _>()
        .message::<Guild, Admit, _>()
        .message::<Guild, Dismiss, _>()
        .actor::<Room>()
        .watcher::<Room, _>()
        .message::<Room, Seat, _>()
        .message::<Room, Unseat, _>()
}
