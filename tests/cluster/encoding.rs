//! What crosses between nodes arrives unchanged, or fails with an error that names its type.

use crate::support::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use waypost::cluster::{Portable, Schema};
use waypost::{Actor, Broadcast, Context, Handler, Message, StartError};

trait Cargo: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Cargo for T {}

/// Has one name whatever it holds, so two types of cargo can stand for two builds.
#[derive(Serialize, Deserialize)]
struct Holder<T, const COMPACT: bool>(T);

impl<T: Cargo, const COMPACT: bool> Actor for Holder<T, COMPACT> {}

impl<T: Cargo, const COMPACT: bool> Portable for Holder<T, COMPACT> {
    const NAME: &'static str = "holder";
    const COMPACT: bool = COMPACT;
}

/// Answers with what was held before.
#[derive(Serialize, Deserialize)]
struct Swap<T, const COMPACT: bool>(T);

impl<T: Cargo, const COMPACT: bool> Message for Swap<T, COMPACT> {
    type Reply = T;
}

impl<T: Cargo, const COMPACT: bool> Portable for Swap<T, COMPACT> {
    const NAME: &'static str = "swap";
    const COMPACT: bool = COMPACT;
}

impl<T: Cargo, const COMPACT: bool> Handler<Swap<T, COMPACT>> for Holder<T, COMPACT> {
    fn handle(&mut self, Swap(new): Swap<T, COMPACT>, _: &mut Context<Self>) -> T {
        std::mem::replace(&mut self.0, new)
    }
}

fn holding<T: Cargo, const COMPACT: bool>() -> Schema {
    Schema::new().actor::<Holder<T, COMPACT>>().message::<Holder<T, COMPACT>, Swap<T, COMPACT>, _>()
}

fn pair(first: Schema, second: Schema) -> [Engine; 2] {
    let mut schemas = [first, second].into_iter();
    nodes_with(|node| node.cluster.schema = schemas.next().unwrap())
}

/// What node 2 makes of node 1's value as a state, a message and a reply.
fn arrivals<Sent: Cargo, Read: Cargo, const COMPACT: bool>(
    sent: fn() -> Sent,
    filler: fn() -> Read,
) -> [Result<Read, Error>; 3] {
    let [one, two] = pair(holding::<Sent, COMPACT>(), holding::<Read, COMPACT>());
    let take = |id: u64| two.addr::<Holder<Read, COMPACT>>(id).call(Swap(filler())).wait();
    let spawn = |id: u64| one.spawn(id, move || Holder::<_, COMPACT>(sent())).wait().unwrap();

    let state = spawn(1).migrate(Place::node(2)).wait().and_then(|()| take(1));
    two.spawn(2, move || Holder::<_, COMPACT>(filler())).wait().unwrap();
    let message = one.addr::<Holder<Sent, COMPACT>>(2).call(Swap(sent())).wait();
    let message = message.and_then(|_| take(2));
    spawn(3);
    [state, message, take(3)]
}

#[track_caller]
fn assert_crosses<T: Cargo + PartialEq + Debug>(value: fn() -> T, filler: fn() -> T) {
    assert_ne!(value(), filler());
    assert_eq!(arrivals::<T, T, false>(value, filler), [(); 3].map(|()| Ok(value())));
}

/// The texts of the three errors.
#[track_caller]
fn refusals<T: Cargo, const COMPACT: bool>(value: fn() -> T, filler: fn() -> T) -> [String; 3] {
    let errors = arrivals::<T, T, COMPACT>(value, filler).map(|it| it.map(drop).unwrap_err());
    assert!(matches!(errors, [Error::Encoding(_), Error::Encoding(_), _]), "{errors:?}");
    let texts = errors.map(|error| error.to_string());
    assert!(texts.iter().all(|text| text.contains(std::any::type_name::<T>())), "{texts:?}");
    texts
}

#[test]
fn a_skipped_variant_does_not_shift_the_others() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Standing {
        #[serde(skip)]
        #[allow(dead_code, reason = "it only shifts the others")]
        Loading,
        Alive,
        Banned,
    }
    assert_crosses(|| Standing::Alive, || Standing::Banned);
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Purse {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    guild: Option<u8>,
    gold: u8,
    items: Vec<u8>,
}

fn purse() -> Purse {
    Purse { guild: None, gold: 0, items: vec![1, 7] }
}

#[test]
fn a_field_that_is_left_out_does_not_shift_the_others() {
    assert_crosses(purse, Purse::default);
}

#[test]
fn flatten_untagged_tag_and_json_cross_with_all_that_is_inside_them() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Nothing,
        Flat {
            #[serde(flatten)]
            rest: BTreeMap<String, Untagged>,
        },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Address(SocketAddr),
        Options(Option<Option<u8>>, Option<()>),
        Json(serde_json::Value),
    }
    let value = || {
        let rest = [
            ("address".into(), Untagged::Address(([10, 0, 0, 1], 80).into())),
            ("options".into(), Untagged::Options(Some(None), Some(()))),
            ("json".into(), Untagged::Json(serde_json::json!({ "all": [null, 1, -1.0, "a", []] }))),
        ];
        Tagged::Flat { rest: rest.into() }
    };
    assert_crosses(value, || Tagged::Nothing);
}

#[test]
fn a_field_with_a_default_is_added_without_a_new_version() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        gold: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        #[serde(default)]
        gems: Vec<u8>,
        gold: u8,
    }
    let up = arrivals::<_, _, false>(|| Old { gold: 5 }, || New { gems: vec![9], gold: 0 });
    assert_eq!(up, [(); 3].map(|()| Ok(New { gems: Vec::new(), gold: 5 })));
    let down = arrivals::<_, _, false>(|| New { gems: vec![9], gold: 5 }, || Old { gold: 0 });
    assert_eq!(down, [(); 3].map(|()| Ok(Old { gold: 5 })));
}

#[derive(Default, Serialize, Deserialize)]
struct List(Option<Box<Entry>>);

#[derive(Serialize, Deserialize)]
struct Entry {
    number: u64,
    rest: List,
}

impl List {
    fn of(len: u64) -> Self {
        (0..len).rfold(Self(None), |rest, number| Self(Some(Entry { number, rest }.into())))
    }

    fn numbers(&self) -> Vec<u64> {
        let entries = std::iter::successors(self.0.as_ref(), |entry| entry.rest.0.as_ref());
        entries.map(|entry| entry.number).collect()
    }
}

#[test]
fn a_list_of_5000_boxes_crosses_in_both_forms() {
    let named = arrivals::<_, _, false>(|| List::of(5_000), List::default);
    let compact = arrivals::<_, _, true>(|| List::of(5_000), List::default);
    for list in named.into_iter().chain(compact) {
        assert!(list.unwrap().numbers() == upto(5_000));
    }
}

#[test]
fn a_list_past_the_depth_limit_is_refused_in_both_forms() {
    let named = refusals::<_, false>(|| List::of(7_000), List::default);
    let compact = refusals::<_, true>(|| List::of(7_000), List::default);
    for text in named.into_iter().chain(compact) {
        assert!(text.contains("more than 20000 levels"), "{text}");
    }
}

#[test]
fn the_compact_form_covers_the_reply_and_refuses_to_leave_out_a_field() {
    for text in refusals::<_, true>(purse, || Purse { guild: Some(1), ..purse() }) {
        assert!(text.contains("cannot leave out the field `guild`"), "{text}");
    }
}

#[test]
fn a_reply_is_compact_only_if_each_message_with_that_reply_is() {
    let named = |it: Schema| it.message::<Holder<Purse, false>, Swap<Purse, false>, _>();
    impl Handler<Peek> for Holder<Purse, false> {
        fn handle(&mut self, _: Peek, _: &mut Context<Self>) -> Purse {
            purse()
        }
    }
    #[derive(Serialize, Deserialize)]
    struct Peek;
    impl Message for Peek {
        type Reply = Purse;
    }
    impl Portable for Peek {
        const NAME: &'static str = "peek";
        const COMPACT: bool = true;
    }
    let compact = |it: Schema| it.message::<Holder<Purse, false>, Peek, _>();
    let [one, two] = pair(named(compact(Schema::new())), compact(named(Schema::new())));
    for (id, here, there) in [(1, &one, &two), (2, &two, &one)] {
        there.spawn(id, || Holder::<_, false>(purse())).wait().unwrap();
        assert_eq!(here.addr::<Holder<Purse, false>>(id).call(Peek).wait(), Ok(purse()));
    }
}

#[test]
fn a_node_reads_the_form_that_it_does_not_write() {
    let [one, two] = pair(holding::<u8, true>(), holding::<u8, false>());
    two.spawn(7, || Holder::<u8, false>(200)).wait().unwrap();
    let remote = one.addr::<Holder<u8, true>>(7);
    assert_eq!([201, 0].map(|new| remote.call(Swap(new)).wait()), [Ok(200), Ok(201)]);
}

#[test]
fn an_error_or_a_panic_in_serde_names_the_type() {
    struct Faulty(u8);
    impl Serialize for Faulty {
        fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
            assert!(self.0 != 1, "no ink");
            self.0.serialize(out)
        }
    }
    impl<'de> Deserialize<'de> for Faulty {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            match u8::deserialize(input)? {
                0 => Ok(Self(0)),
                _ => Err(serde::de::Error::custom("no glasses")),
            }
        }
    }
    for text in refusals::<_, false>(|| Faulty(1), || Faulty(0)) {
        assert!(text.contains("cannot encode") && text.ends_with("no ink"), "{text}");
    }
    for text in refusals::<_, false>(|| Faulty(2), || Faulty(0)) {
        assert!(text.contains("cannot decode") && text.ends_with("no glasses"), "{text}");
    }
}

/// An earlier `Note`, which counted in tens.
#[derive(Serialize, Deserialize)]
struct OldNote<const VERSION: u32 = 0> {
    tens: u64,
}

impl Message for OldNote {
    type Reply = u64;
}

impl<const VERSION: u32> Portable for OldNote<VERSION> {
    const NAME: &'static str = Note::NAME;
    const VERSION: u32 = VERSION;
}

impl<const VERSION: u32> From<OldNote<VERSION>> for Note {
    fn from(old: OldNote<VERSION>) -> Self {
        Self(10 * old.tens)
    }
}

impl Handler<OldNote> for Probe {
    fn handle(&mut self, _: OldNote, _: &mut Context<Self>) -> u64 {
        panic!("only the new build should handle a note")
    }
}

impl Handler<Broadcast<OldNote>> for Probe {
    fn handle(&mut self, _: Broadcast<OldNote>, _: &mut Context<Self>) {
        panic!("only the new build should handle a note")
    }
}

fn old_and_new() -> [Engine; 2] {
    let old = Schema::new().actor::<Probe>().message::<Probe, OldNote, _>();
    let new = schema().message_from::<Probe, Note, OldNote, _>();
    pair(old.group::<Probe, OldNote, _>(), new.group_from::<Probe, Note, OldNote, _>())
}

#[test]
fn an_earlier_message_is_converted_also_in_a_moved_mailbox_or_timer() {
    let [old, new] = old_and_new();
    let actor = spawn(&old, 7);
    let timer = inside(actor, |_, ctx| ctx.after(10 * PATIENCE, OldNote { tens: 9 }).unwrap());
    let held = hold(actor);
    let (moved, queued) = (actor.migrate(Place::node(2)), actor.call(OldNote { tens: 1 }));
    until(|| tables(&old).queued >= 2);
    drop(held);
    assert_eq!((moved.wait(), queued.wait()), (Ok(()), Ok(1)));
    assert_eq!(actor.call(OldNote { tens: 2 }).wait(), Ok(2));

    let upgraded = probe(&new, 7);
    assert_eq!(notes(upgraded), [10, 20]);
    // The timer now holds a `Note`, which the old build lacks.
    assert_eq!(unknown_type(upgraded.migrate(Place::node(1)).wait().unwrap_err()), "Note v1");
    assert!(inside(upgraded, move |_, ctx| ctx.cancel(timer)));
}

#[test]
fn an_earlier_broadcast_is_converted() {
    let [old, new] = old_and_new();
    let member = spawn(&old, 7);
    // Enough groups that each node is the home of some.
    for room in 0..8 {
        request_inside(member, move |ctx| ctx.join(ctx.group::<OldNote>(room)));
    }
    member.migrate(Place::node(2)).wait().unwrap();
    for room in 0..8 {
        assert_eq!(old.group::<OldNote>(room).broadcast(OldNote { tens: room }).wait(), Ok(1));
        until(|| notes(probe(&new, 7)).last() == Some(&(10 * room)));
    }
}

#[test]
fn a_conversion_from_the_same_version_is_refused() {
    let mut node = Node::new(1);
    node.cluster.schema = schema().message_from::<Probe, Note, OldNote<1>, _>();
    let error = node.builder.config(node.config).cluster(node.cluster).start().err();
    assert!(matches!(error, Some(StartError::Setting { key: "schema", .. })), "{error:?}");
}
