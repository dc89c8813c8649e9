//! What must survive the death of any node.

use super::{Tab, saved, world};
use crate::gate::{ACCEPT, CANCEL, JOIN_GUILD, OFFER, TELL_GUILD, WALK};
use crate::news::News;
use crate::player::Player;
use crate::trade::Stage;
use serde_json::{Value, json};
use std::time::Duration;
use waypost::gate::Json;
use waypost::testkit::{World, for_seeds};

fn some_goods(world: &World) -> Value {
    json!({ "gold": world.random(1..25), "potions": world.random(0..2) })
}

fn node_of(world: &World, name: &str) -> u32 {
    let player = world.node(1).named::<Player>(name).unwrap();
    world.node(1).locate(player.id()).wait().unwrap().node
}

fn has_seen(tab: &mut Tab, stage: Stage) -> bool {
    let fits = |news: &News| matches!(news, News::Me { trade: Some(it), .. } if it.stage == stage);
    tab.read().heard.iter().any(fits)
}

/// Kills the node of one of the two while they trade.
fn trade_through_a_kill(world: &World, seller: &str, buyer: &str) {
    let mut tabs = [seller, buyer].map(|name| Tab::open(world, world.random(1..4), name));
    // In different zones, they are likely to be on different nodes.
    tabs[0].ask(WALK, json!({ "x": 0, "y": 0 })).unwrap();
    tabs[1].ask(WALK, json!({ "x": 19, "y": 0 })).unwrap();
    let [wares, price] = [(); 2].map(|()| some_goods(world));
    tabs[0].ask(OFFER, json!({ "to": buyer, "wares": wares, "price": price })).unwrap();

    let victim = node_of(world, if world.random(0..2) == 0 { seller } else { buyer });
    tabs[1].client.request(ACCEPT, Json(saved(world, buyer).trade.unwrap().id));
    // The gaps between the commits are short, so a kill at a random time would seldom hit one.
    match world.random(0..5) {
        0 => world.until(|| has_seen(&mut tabs[1], Stage::Paying)),
        1 | 2 => world.until(|| has_seen(&mut tabs[0], Stage::Sold)),
        3 => world.until(|| has_seen(&mut tabs[1], Stage::Paid)),
        _ => {
            tabs[0].client.request(CANCEL, ());
            world.advance(Duration::from_micros(world.random(0..2000).into()));
        }
    }
    // Moves would only slow down the wait for the lease to end.
    world.set_moves(false);
    world.restart(victim);
    world.set_moves(true);

    // What was accepted must end by itself. An offer that is left open is withdrawn.
    let stage = |name| saved(world, name).trade.map(|trade| trade.stage);
    let is_at_rest = |name| matches!(stage(name), None | Some(Stage::Offered | Stage::Invited));
    world.until(|| is_at_rest(buyer) && is_at_rest(seller));
    for name in [seller, buyer].into_iter().filter(|name| stage(name).is_some()) {
        Tab::open(world, 1, name).client.request(CANCEL, ());
        world.until(|| stage(name).is_none());
    }
}

#[test]
fn trades_conserve_gold_and_items() {
    for_seeds(20, |seed| {
        let world = world(seed);
        for (seller, buyer) in [("Ann", "Bob"), ("Bob", "Ann")] {
            trade_through_a_kill(&world, seller, buyer);
            let mut all = saved(&world, seller).bag;
            all.add(&saved(&world, buyer).bag);
            assert_eq!(json!(all), json!({ "gold": 200, "potions": 10, "gems": 4 }));
        }
    });
}

#[test]
fn a_zone_and_its_players_come_back_after_their_node_dies() {
    for_seeds(10, |seed| {
        let world = world(seed);
        // The test must know where the zone is.
        world.set_moves(false);
        let mut ann = Tab::open(&world, 1, "Ann");
        let doomed = ann.zones["town"].0.node;
        let gate = doomed % 3 + 1;
        let mut tabs = ["Ann", "Bob", "Cy"].map(|name| Tab::open(&world, gate, name));
        let _dee = Tab::open(&world, doomed, "Dee");
        tabs[1].ask(WALK, json!({ "x": 3, "y": 4 })).unwrap();
        tabs[2].ask(WALK, json!({ "x": 15, "y": 5 })).unwrap();
        world.until(|| tabs[0].sees("town", &["Ann", "Bob", "Dee"]));
        drop(ann.client.closed());

        // Dee's gate dies too. The others stay connected, and do nothing to be put back.
        world.kill(doomed);
        for tab in &mut tabs {
            world.until(|| tab.sees("town", &["Ann", "Bob"]) && tab.sees("forest", &["Cy"]));
            let (host, avatars) = &tab.zones["town"];
            assert_ne!(host.node, doomed);
            assert_eq!((avatars["Bob"].at.x, avatars["Bob"].at.y), (3, 4));
        }
        tabs[0].ask(WALK, json!({ "x": 10, "y": 0 })).unwrap();
        world.until(|| tabs[1].sees("town", &["Bob"]) && tabs[1].sees("forest", &["Ann", "Cy"]));
    });
}

#[test]
fn bags_and_guilds_outlive_every_node() {
    for_seeds(5, |seed| {
        let world = world(seed);
        let [mut ann, mut bob] = ["Ann", "Bob"].map(|name| Tab::open(&world, 1, name));
        ann.ask(JOIN_GUILD, json!("Owls")).unwrap();
        bob.ask(JOIN_GUILD, json!("Owls")).unwrap();
        let offer = json!({ "to": "Bob", "wares": { "gems": 2 }, "price": { "gold": 30 } });
        ann.ask(OFFER, offer).unwrap();
        bob.ask(ACCEPT, json!(saved(&world, "Bob").trade.unwrap().id)).unwrap();

        (1..=3).for_each(|node| world.kill(node));
        (1..=3).for_each(|node| world.restart(node));
        world.until(|| saved(&world, "Bob").trade.is_none());
        let bag = |name| json!(saved(&world, name).bag);
        assert_eq!(bag("Ann"), json!({ "gold": 130, "potions": 5, "gems": 0 }));
        assert_eq!(bag("Bob"), json!({ "gold": 70, "potions": 5, "gems": 4 }));

        let [mut ann, mut bob] = ["Ann", "Bob"].map(|name| Tab::open(&world, 2, name));
        let is_full_roster =
            |news: &News| matches!(news, News::Guild { members } if members.len() == 2);
        world.until(|| bob.read().heard.iter().any(is_full_roster));
        ann.ask(TELL_GUILD, json!({ "guild": "Owls", "text": "back" })).unwrap();
        world.until(|| bob.chat() == ["Guild Ann: back"]);
    });
}
