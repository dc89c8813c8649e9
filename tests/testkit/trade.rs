//! A payment between durable actors on two nodes, through kills.

use crate::support::{SECOND, assert_fails};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::time::Duration;
use waypost::cluster::{Named, Portable, Schema};
use waypost::durable::{Durable, DurableType};
use waypost::testkit::{self, MemoryStore, World, for_seeds};
use waypost::{Actor, AsyncHandler, Context, Engine, Handler, Message, Place};

#[derive(Clone, Default, Serialize, Deserialize, Portable)]
struct Books {
    gold: i64,
    owes: bool,
    received: BTreeSet<u64>,
}

#[derive(Named)]
struct Trader {
    books: Durable<Books>,
    ignores_repeats: bool,
}

impl Actor for Trader {}

#[derive(Serialize, Deserialize, Message, Portable)]
struct Pay(u64);

#[derive(Serialize, Deserialize, Message, Portable)]
struct Deliver(u64);

#[derive(Serialize, Deserialize, Message, Portable)]
struct Receive(u64);

impl Handler<Pay> for Trader {
    fn handle(&mut self, Pay(to): Pay, ctx: &mut Context<Self>) {
        self.books.update(|books| (books.gold, books.owes) = (books.gold - 10, true));
        ctx.durable_after(Duration::ZERO, Deliver(to)).unwrap();
    }
}

impl AsyncHandler<Deliver> for Trader {
    async fn handle(&mut self, Deliver(to): Deliver, ctx: &mut Context<Self>) {
        let again = ctx.durable_after(SECOND, Deliver(to)).unwrap();
        if ctx.addr::<Self>(to).call(Receive(ctx.id().get())).await.is_ok() {
            ctx.cancel_durable(again);
            self.books.update(|books| books.owes = false);
        }
    }
}

impl Handler<Receive> for Trader {
    fn handle(&mut self, Receive(from): Receive, _: &mut Context<Self>) {
        if self.books.update(|books| books.received.insert(from)) || !self.ignores_repeats {
            self.books.update(|books| books.gold += 10);
        }
    }
}

fn trade(seed: u64, ignores_repeats: bool) {
    let store = MemoryStore::new();
    let schema = Schema::new()
        .message::<Trader, Pay, _>()
        .message::<Trader, Deliver, _>()
        .message::<Trader, Receive, _>();
    let world = World::seeded(seed, 3, move |_| {
        let traders = DurableType::new(move |_, books| Trader { books, ignores_repeats });
        let node = Engine::builder().cluster(testkit::cluster(schema.clone())).store(store.clone());
        node.durable(.., traders.timer::<Deliver, _>())
    });
    let traders = [1, 2].map(|node| {
        let trader = world.node(3).addr::<Trader>(u64::from(node));
        trader.migrate(Place::node(node)).wait().unwrap();
        trader
    });
    traders[0].call(Pay(2)).wait().unwrap();
    world.advance(Duration::from_micros(world.random(0..4000).into()));
    world.restart(world.random(1..4));
    world.until(|| world.inspect(traders[0], |trader| !trader.books.owes));
    let gold = traders.map(|trader| world.inspect(trader, |trader| trader.books.gold));
    assert!(gold == [-10, 10], "gold was made or lost: {gold:?}");
}

#[test]
fn gold_is_conserved_through_kills() {
    for_seeds(100, |seed| trade(seed, true));
}

#[test]
fn a_payment_that_is_taken_twice_is_caught() {
    assert_fails("gold was made or lost: [-10, 20]", || (0..1000).for_each(|it| trade(it, false)));
}
