//! A portable actor and a durable one, and the nodes that have them.

use serde::{Deserialize, Serialize};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use waypost::cluster::{Named, Portable, Schema};
use waypost::durable::{Durable, DurableType};
use waypost::testkit::{self, MemoryStore};
use waypost::{Actor, AsyncHandler, Builder, Context, Engine, Handler, Message};

pub const SECOND: Duration = Duration::from_secs(1);
pub const PURSE: u64 = 1000;

#[derive(Default, Serialize, Deserialize, Portable)]
pub struct List {
    pub items: Vec<u64>,
    /// The node and the shard after each move.
    pub places: Vec<(u32, usize)>,
}

impl Actor for List {
    fn moved(&mut self, ctx: &mut Context<Self>) {
        self.places.push((ctx.node(), ctx.shard()));
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = usize)]
pub struct Append(pub u64);

impl Handler<Append> for List {
    fn handle(&mut self, Append(item): Append, _: &mut Context<Self>) -> usize {
        self.items.push(item);
        self.items.len()
    }
}

/// Appends 0 after a sleep.
#[derive(Message)]
pub struct Nap(pub Duration);

impl AsyncHandler<Nap> for List {
    async fn handle(&mut self, Nap(length): Nap, ctx: &mut Context<Self>) {
        ctx.sleep(length).await;
        self.items.push(0);
    }
}

#[derive(Message)]
pub struct Run(pub fn(&mut Context<List>));

impl Handler<Run> for List {
    fn handle(&mut self, Run(code): Run, ctx: &mut Context<Self>) {
        code(ctx);
    }
}

#[derive(Clone, Default, Serialize, Deserialize, Portable)]
pub struct Gold(pub u64);

#[derive(Named)]
pub struct Purse(pub Durable<Gold>);

impl Actor for Purse {}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = u64)]
pub struct Earn(pub u64);

impl Handler<Earn> for Purse {
    fn handle(&mut self, Earn(sum): Earn, _: &mut Context<Self>) -> u64 {
        self.0.update(|gold| gold.0 += sum);
        self.0.0
    }
}

pub fn alone(_: u32) -> Builder {
    Engine::builder().activate(1..100, |_| List::default())
}

pub fn member(node: u32) -> Builder {
    let schema =
        Schema::new().actor::<List>().message::<List, Append, _>().message::<Purse, Earn, _>();
    alone(node).cluster(testkit::cluster(schema))
}

pub fn stored(build: fn(u32) -> Builder, store: &MemoryStore) -> impl Fn(u32) -> Builder + use<> {
    let store = store.clone();
    move |node| {
        build(node).store(store.clone()).durable(PURSE.., DurableType::new(|_, gold| Purse(gold)))
    }
}

#[track_caller]
pub fn failure<T>(code: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(code)).err().expect("it should have panicked");
    let constant = panic.downcast_ref::<&str>().map(|text| text.to_string());
    constant.unwrap_or_else(|| *panic.downcast().unwrap())
}

#[track_caller]
pub fn assert_fails<T>(words: &str, code: impl FnOnce() -> T) {
    let text = failure(code);
    assert!(text.contains(words), "{text}");
}
