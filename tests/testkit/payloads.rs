//! JSON and prost payloads.

use crate::support::{alone, assert_fails};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use waypost::cluster::{Portable, Schema};
use waypost::gate::{Decode, Gate, Json, Native, Proto, Refusal, Status};
use waypost::testkit::{self, TestClient, World};
use waypost::{Actor, ActorId, Context, Engine, Handler, Message, Place};

const LOGIN: u16 = 1;
const MARK: u16 = 2;
const NEST: u16 = 3;
const NEWS: u16 = 4;
const NAME: u16 = 5;

#[derive(Default, Serialize, Deserialize, Portable)]
struct Player;

impl Actor for Player {}

/// It can only be read, and its reply only written.
#[derive(Deserialize, Message, Json)]
#[message(reply = Result<Marks<(u8, u8)>, Refusal>)]
struct Mark {
    tiles: Vec<(u8, u8)>,
}

/// JSON has no such keys, so only an empty one can be written.
#[derive(Serialize, Json)]
struct Marks<K> {
    map: BTreeMap<K, bool>,
}

impl Handler<Mark> for Player {
    fn handle(&mut self, mark: Mark, ctx: &mut Context<Self>) -> <Mark as Message>::Reply {
        let marks = || Marks { map: mark.tiles.iter().map(|&tile| (tile, true)).collect() };
        ctx.session().unwrap().push(NEWS, marks());
        Ok(marks())
    }
}

#[derive(Clone, PartialEq, prost::Message, Message, Proto)]
#[message(reply = Nest)]
struct Nest {
    #[prost(message, optional, boxed, tag = "1")]
    inner: Option<Box<Nest>>,
}

impl Handler<Nest> for Player {
    fn handle(&mut self, nest: Nest, _: &mut Context<Self>) -> Nest {
        Nest { inner: Some(Box::new(nest)) }
    }
}

/// To prost, a `String` is a message with one field.
#[derive(Message, Proto)]
#[message(reply = Proto<u32>)]
#[proto(transparent)]
struct Name(String);

impl Handler<Name> for Player {
    fn handle(&mut self, Name(name): Name, _: &mut Context<Self>) -> Proto<u32> {
        Proto(name.len() as u32)
    }
}

fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |Json(id): Json<ActorId>, _| async move { Ok((id, Json([id]))) })
        .call::<Player, Mark, _>(MARK)
        .call::<Player, Nest, _>(NEST)
        .call::<Player, Name, _>(NAME)
}

/// Runs `test` with the player on the gate's node, and then on another.
fn near_and_far(test: impl Fn(&World, &mut TestClient)) {
    for node in [1, 2] {
        let world = World::start(2, |_| {
            let schema = Schema::new().actor::<Player>().gate("game", &gate());
            Engine::builder().cluster(testkit::cluster(schema))
        });
        world.node(1).spawn_at(7, Place::node(node), || Player).wait().unwrap();
        let mut client = world.connect(1, &gate());
        assert_eq!(client.call::<String>(LOGIN, "7").unwrap(), "[7]");
        test(&world, &mut client);
    }
}

fn nest(levels: usize) -> Nest {
    (0..levels).fold(Nest::default(), |inner, _| Nest { inner: Some(Box::new(inner)) })
}

#[test]
fn handlers_take_and_give_the_plain_types() {
    near_and_far(|_, client| {
        let reply = client.call(MARK, Json(json!({ "tiles": [] })));
        assert_eq!(reply, Ok(Json(json!({ "map": {} }))));
        assert_eq!(client.push::<String>(NEWS).unwrap(), r#"{"map":{}}"#);
        assert_eq!(client.call(NEST, nest(1)), Ok(vec![10, 2, 10, 0]));
        assert_eq!(client.call(NAME, Name("Ann".into())), Ok(vec![8, 3]));
    });
}

#[test]
fn a_bad_payload_is_refused_with_its_cause_and_the_session_goes_on() {
    near_and_far(|_, client| {
        let long = format!(r#"{{"tiles":"{}"}}"#, "x".repeat(100_000));
        let cases: [(_, &[u8], _); 8] = [
            (MARK, b"{}", "missing field `tiles`"),
            (MARK, b"", "null"),
            (MARK, br#"{"tiles":[[1,256]]}"#, "expected u8 at line 1 column 16"),
            (MARK, br#"{"tiles":[]} x"#, "trailing characters"),
            (MARK, b"{\"\xff\":1}", "invalid unicode"),
            (MARK, long.as_bytes(), "invalid type: string"),
            (NEST, &[10, 5], "buffer underflow"),
            (NAME, &[10, 1, 255], "UTF-8"),
        ];
        for (opcode, payload, words) in cases {
            let refusal = client.call::<()>(opcode, payload.to_vec()).unwrap_err();
            assert_eq!(refusal.status(), Status::BadPayload);
            assert!(refusal.reason().contains(words) && refusal.reason().len() <= 400, "{refusal}");
        }
        assert_eq!(client.call(NEST, nest(0)), Ok(nest(1)));
    });
}

#[test]
fn depth_is_limited() {
    let lists = |depth| Json::<Value>::decode(("[".repeat(depth) + &"]".repeat(depth)).into());
    assert!(lists(127).is_ok());
    for depth in [128, 400_000] {
        assert!(lists(depth).unwrap_err().reason().contains("recursion limit"));
    }
    let nests =
        |depth| <Nest as Decode>::decode(prost::Message::encode_to_vec(&nest(depth)).into());
    assert!(nests(100).is_ok());
    assert_eq!(nests(101).unwrap_err().status(), Status::BadPayload);
}

#[test]
fn an_empty_payload_is_null() {
    assert_eq!(Json::<Option<u8>>::decode("".into()), Ok(Json(None)));
}

#[test]
fn what_cannot_be_written_is_reported_and_none_of_it_is_sent() {
    near_and_far(|world, client| {
        world.allow_panics();
        let refusal = client.call::<String>(MARK, r#"{"tiles":[[1,2]]}"#).unwrap_err();
        assert_eq!(refusal.status(), Status::HandlerFailed);
        assert_eq!(client.call::<String>(MARK, r#"{"tiles":[]}"#).unwrap(), r#"{"map":{}}"#);
        assert_eq!(client.pushes::<String>(NEWS), [r#"{"map":{}}"#]);
        let counters = [1, 2].map(|node| world.stats(node).counters);
        assert_eq!(counters.iter().map(|it| it.dropped_pushes).sum::<u64>(), 1);
        assert_eq!(counters.iter().map(|it| it.panics).sum::<u64>(), 0);
    });
}

#[test]
fn a_test_hears_why_it_cannot_be_written() {
    let gate = Gate::new(Native).answer(1, |(): ()| Json(BTreeMap::from([((1, 2), 3)])));
    assert_fails("cannot be written as JSON: key must be a string", || {
        World::start(1, alone).connect(1, &gate).call::<String>(1, ())
    });
}
