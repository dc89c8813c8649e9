//! Real engines on a real store.

use crate::rows::{Site, wait_until};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::cluster::Portable;
use waypost::durable::{Durable, DurableType, Store};
use waypost::{Actor, Builder, Context, Engine, Handler, Message, Pending, StartError};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Total(u64);

impl Portable for Total {
    const NAME: &'static str = "total";
}

struct Counter {
    total: Durable<Total>,
}

impl Actor for Counter {}

#[derive(Serialize, Deserialize)]
struct Add(u64);

impl Message for Add {
    type Reply = u64;
}

impl Portable for Add {
    const NAME: &'static str = "add";
}

impl Handler<Add> for Counter {
    fn handle(&mut self, Add(sum): Add, _: &mut Context<Self>) -> u64 {
        if sum > 0 {
            self.total.update(|total| total.0 += sum);
        }
        self.total.0
    }
}

enum Order {
    Delete,
    AddSoon(u64),
}

impl Message for Order {
    type Reply = ();
}

impl Handler<Order> for Counter {
    fn handle(&mut self, order: Order, ctx: &mut Context<Self>) {
        match order {
            Order::Delete => self.total.delete(),
            Order::AddSoon(sum) => {
                ctx.durable_after(Duration::from_millis(500), Add(sum)).unwrap();
            }
        }
    }
}

pub fn builder(store: impl Store) -> Builder {
    let counters = DurableType::new(|_, total| Counter { total }).timer::<Add, _>();
    Engine::builder().shards(2).store(store).durable(.., counters)
}

pub fn start(store: impl Store) -> Engine {
    builder(store).start().unwrap()
}

pub fn add(engine: &Engine, id: u64, sum: u64) -> Pending<u64> {
    engine.addr::<Counter>(id).call(Add(sum))
}

/// Adds 1 to each of many counters, which must then have `total`.
pub fn add_to_all(engine: &Engine, total: u64, meanwhile: impl FnOnce()) {
    let calls: Vec<_> = (0..200).map(|id| add(engine, u64::MAX - id, 1)).collect();
    meanwhile();
    calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(total)));
}

pub fn what_was_answered_is_there_for_the_next_engine(site: &impl Site) {
    for round in 0..3 {
        let engine = start(site.open());
        (1..=4).for_each(|step| add_to_all(&engine, 4 * round + step, || ()));
        assert_eq!(add(&engine, 1, 5).wait(), Ok(5));
        engine.addr::<Counter>(1).call(Order::Delete).wait().unwrap();
        engine.shutdown().unwrap();
    }
}

pub fn a_timer_fires_in_the_next_engine_unasked(site: &impl Site) {
    let (engine, store) = (start(site.open()), site.open());
    engine.addr::<Counter>(u64::MAX).call(Order::AddSoon(7)).wait().unwrap();
    engine.shutdown().unwrap();
    let engine = start(site.open());
    wait_until(|| store.due(None, i64::MAX, 1).unwrap().is_empty());
    assert_eq!(add(&engine, u64::MAX, 0).wait(), Ok(7));
}

pub fn a_second_engine_is_refused_until_the_first_has_ended(site: &impl Site) {
    let first = start(site.open());
    assert_eq!(add(&first, 1, 1).wait(), Ok(1));
    assert!(matches!(builder(site.open()).start(), Err(StartError::StoreInUse)));
    assert_eq!(add(&first, 1, 10).wait(), Ok(11));
    first.shutdown().unwrap();
    assert_eq!(add(&start(site.open()), 1, 0).wait(), Ok(11));
}

pub fn ids_that_are_only_read_or_deleted_get_no_row(site: &impl Site) {
    let engine = start(site.open());
    assert_eq!([1, 2, 3].map(|id| add(&engine, id, 0).wait()), [Ok(0), Ok(0), Ok(0)]);
    engine.addr::<Counter>(2).call(Order::Delete).wait().unwrap();
    assert_eq!(add(&engine, 3, 5).wait(), Ok(5));
    engine.shutdown().unwrap();
    assert_eq!(site.open().has_rows(&[1, 2, 3].map(Into::into)).unwrap(), [false, false, true]);
}
