//! What a client may and may not do.

use super::{Tab, saved, world};
use crate::gate::*;
use crate::goods::Goods;
use crate::guild::MAX_MEMBERS;
use crate::news::News;
use crate::player::Player;
use crate::room::MAX_GUESTS;
use serde_json::{Value, json};
use waypost::gate::Status;
use waypost::testkit::World;

fn open_room(world: &World, tab: &mut Tab) -> String {
    tab.read().heard.clear();
    tab.ask(OPEN_ROOM, Value::Null).unwrap();
    let code = |news: &News| match news {
        News::Room { code, members } if !members.is_empty() => Some(code.clone()),
        _ => None,
    };
    world.until(|| tab.read().heard.iter().any(|news| code(news).is_some()));
    tab.heard.iter().find_map(code).unwrap()
}

fn has_ended(tab: &mut Tab, code: &str) -> bool {
    let refusal = tab.ask(TELL_ROOM, json!({ "code": code, "text": "hello?" })).unwrap_err();
    refusal.status() == Status::NotFound
}

#[test]
fn a_name_needs_its_key_and_input_has_bounds() {
    let world = world(0);
    let mut ann = Tab::open(&world, 1, "Ann");
    let mut eve = Tab::connect(&world, 2);
    eve.is_refused(LOGIN, json!({ "name": "Ann", "key": "guess" }), "taken");
    eve.is_refused(LOGIN, json!({ "name": "e".repeat(17), "key": "k" }), "1 to 16");
    eve.is_refused(LOGIN, json!({ "name": " \0", "key": "k" }), "1 to 16");
    let refusal = eve.ask(LIST_GUILD, json!({ "guild": "Owls" })).unwrap_err();
    assert_eq!(refusal.status(), Status::NotLoggedIn);

    ann.is_refused(SAY, json!("a".repeat(201)), "1 to 200");
    ann.is_refused(WALK, json!({ "x": 20, "y": 0 }), "no such tile");
    ann.is_refused(WALK, json!({ "x": 0, "y": 10 }), "no such tile");
}

#[test]
fn nobody_spends_what_is_not_theirs() {
    let world = world(0);
    let [mut ann, mut bob, mut eve] = ["Ann", "Bob", "Eve"].map(|name| Tab::open(&world, 1, name));
    let offer = |to, wares, price| json!({ "to": to, "wares": wares, "price": price });
    let gold = |count: u64| json!({ "gold": count });
    let deal = || json!(saved(&world, "Bob").trade.unwrap().id);
    ann.is_refused(OFFER, offer("Bob", gold(101), gold(0)), "that much");
    ann.is_refused(OFFER, offer("Bob", json!({ "gold": -1 }), gold(0)), "invalid value");
    ann.is_refused(OFFER, offer("Bob", json!({ "crowns": 1 }), gold(0)), "unknown variant");
    ann.is_refused(OFFER, offer("Ann", gold(1), gold(0)), "yourself");
    ann.is_refused(OFFER, offer("Nobody", gold(1), gold(0)), "away");

    ann.ask(OFFER, offer("Bob", gold(1), gold(u64::MAX))).unwrap();
    let first = deal();
    ann.is_refused(OFFER, offer("Eve", gold(1), gold(0)), "already");
    eve.is_refused(OFFER, offer("Bob", gold(1), gold(0)), "in a trade");
    ann.is_refused(ACCEPT, first.clone(), "no such offer");
    eve.is_refused(ACCEPT, first.clone(), "no such offer");
    bob.is_refused(ACCEPT, first.clone(), "that much");

    ann.ask(CANCEL, Value::Null).unwrap();
    ann.ask(OFFER, offer("Bob", gold(0), gold(100))).unwrap();
    bob.is_refused(ACCEPT, first, "no such offer");
    for name in ["Ann", "Bob", "Eve"] {
        assert_eq!(saved(&world, name).bag, Goods::of_a_new_player());
    }
}

#[test]
fn only_members_post_in_a_guild_and_hear_it() {
    let world = world(0);
    let [mut ann, mut bob, mut eve] = ["Ann", "Bob", "Eve"].map(|name| Tab::open(&world, 1, name));
    let tell = |text| json!({ "guild": "Owls", "text": text });
    ann.ask(JOIN_GUILD, json!("Owls")).unwrap();
    bob.ask(JOIN_GUILD, json!("Owls")).unwrap();
    bob.is_refused(JOIN_GUILD, json!("Larks"), "already");
    eve.is_refused(TELL_GUILD, tell("psst"), "not in that guild");
    ann.ask(TELL_GUILD, tell("one")).unwrap();
    bob.ask(LEAVE_GUILD, Value::Null).unwrap();
    bob.is_refused(TELL_GUILD, tell("psst"), "not in that guild");
    ann.ask(TELL_GUILD, tell("two")).unwrap();
    let roster = eve.client.call::<News>(LIST_GUILD, r#"{"guild":"Owls"}"#).unwrap();
    assert_eq!(roster, News::Guild { members: vec!["Ann".into()] });

    for number in 1..MAX_MEMBERS {
        Tab::open(&world, 2, &format!("Owl {number}")).ask(JOIN_GUILD, json!("Owls")).unwrap();
    }
    eve.is_refused(JOIN_GUILD, json!("Owls"), "full");
    assert_eq!(ann.chat(), ["Guild Ann: one", "Guild Ann: two"]);
    assert_eq!(bob.chat(), ["Guild Ann: one"]);
    assert!(eve.chat().is_empty());
}

#[test]
fn a_room_needs_its_code_and_a_free_seat() {
    let world = world(0);
    let [mut ann, mut eve] = ["Ann", "Eve"].map(|name| Tab::open(&world, 1, name));
    let code = open_room(&world, &mut ann);
    let (id, _key) = code.split_once('-').unwrap();
    eve.is_refused(ENTER_ROOM, json!(format!("{id}-0")), "no room with that code");
    eve.is_refused(TELL_ROOM, json!({ "code": code, "text": "psst" }), "not in that room");
    let player = world.node(1).named::<Player>("Ann").unwrap().id().get();
    eve.is_refused(ENTER_ROOM, json!(format!("{player:x}-0")), "no room's code");

    let guest = |number| Tab::open(&world, 2, &format!("Guest {number}"));
    let mut guests: Vec<_> = (1..MAX_GUESTS).map(guest).collect();
    guests.iter_mut().for_each(|guest| guest.ask(ENTER_ROOM, json!(code)).unwrap());
    eve.is_refused(ENTER_ROOM, json!(code), "free seat");
    ann.ask(TELL_ROOM, json!({ "code": code, "text": "welcome" })).unwrap();
    world.until(|| guests.iter_mut().all(|guest| guest.chat() == ["Room Ann: welcome"]));
    assert!(eve.chat().is_empty());
}

#[test]
fn a_room_ends_when_it_is_empty() {
    let world = world(0);
    let [mut ann, mut bob, mut eve] = ["Ann", "Bob", "Eve"].map(|name| Tab::open(&world, 1, name));
    let first = open_room(&world, &mut ann);
    let second = open_room(&world, &mut ann);
    world.until(|| has_ended(&mut eve, &first));

    bob.ask(ENTER_ROOM, json!(second)).unwrap();
    ann.ask(LEAVE_ROOM, Value::Null).unwrap();
    assert!(!has_ended(&mut eve, &second));
    drop(bob);
    world.until(|| has_ended(&mut eve, &second));
}
