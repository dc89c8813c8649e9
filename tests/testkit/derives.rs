//! The derives of `Message`, `Portable` and `Named`.

use crate::support::{Gold, SECOND};
use serde::{Deserialize, Serialize};
use waypost::cluster::{Named, Portable, Schema};
use waypost::durable::{Durable, DurableType};
use waypost::testkit::{self, MemoryStore, World};
use waypost::{Actor, Broadcast, Context, Engine, Handler, Message, Place};

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = Option<T>, weight = Self::bytes)]
struct Batch<T>(Vec<T>)
where
    T: Clone;

impl<T: Clone> Batch<T> {
    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
#[portable(name = "choice", version = 3, compact)]
enum Choice<T, const N: usize> {
    One(T),
}

#[derive(Named)]
#[named(name = "{B} of {A}")]
struct Pair<A, B>(std::marker::PhantomData<(A, B)>);

fn layout<T: Portable>() -> (&'static str, u32, bool) {
    (<T as Portable>::NAME, T::VERSION, T::COMPACT)
}

#[test]
fn a_message_has_its_reply_and_weight() {
    fn reply_of<M: Message>(_: &M) -> &'static str {
        std::any::type_name::<M::Reply>()
    }
    let (batch, choice) = (Batch(vec![0_u16; 50]), Choice::<u32, 1>::One(1));
    assert_eq!((reply_of(&batch), batch.weight()), ("core::option::Option<u16>", 100));
    assert_eq!((reply_of(&choice), choice.weight()), ("()", 4));
}

#[test]
fn a_name_has_no_module_and_tells_parameters_apart() {
    assert_eq!(layout::<Gold>(), ("Gold", 1, false));
    assert_eq!(layout::<Batch<Gold>>().0, "Batch<Gold>");
    assert_eq!(layout::<Batch<String>>().0, "Batch<waypost::String>");
    assert_eq!(layout::<Choice<u8, 2>>(), ("choice", 3, true));
    assert_eq!(Pair::<Gold, Batch<Gold>>::NAME, "Batch<Gold> of Gold");
}

mod old {
    use super::*;

    #[derive(Clone, Default, Serialize, Deserialize, Message, Portable)]
    pub struct Sum(pub u8);

    #[derive(Default, Serialize, Deserialize, Portable)]
    pub struct Till(pub u8);
}

#[derive(Clone, Default, Serialize, Deserialize, Message, Portable)]
#[portable(version = 2, from(old::Sum))]
struct Sum {
    cents: u64,
}

impl From<old::Sum> for Sum {
    fn from(old: old::Sum) -> Self {
        Self { cents: u64::from(old.0) * 100 }
    }
}

#[derive(Default, Serialize, Deserialize, Portable)]
#[portable(version = 2, from(old::Till))]
struct Till(Sum);

impl From<old::Till> for Till {
    fn from(old: old::Till) -> Self {
        Self(old::Sum(old.0).into())
    }
}

impl Actor for old::Till {}
impl Actor for Till {}

impl Handler<old::Sum> for old::Till {
    fn handle(&mut self, sum: old::Sum, _: &mut Context<Self>) {
        self.0 += sum.0;
    }
}

impl Handler<Broadcast<old::Sum>> for old::Till {
    fn handle(&mut self, sum: Broadcast<old::Sum>, _: &mut Context<Self>) {
        self.0 += sum.0;
    }
}

impl Handler<Sum> for Till {
    fn handle(&mut self, sum: Sum, _: &mut Context<Self>) {
        self.0.cents += sum.cents;
    }
}

impl Handler<Broadcast<Sum>> for Till {
    fn handle(&mut self, sum: Broadcast<Sum>, _: &mut Context<Self>) {
        self.0.cents += sum.cents;
    }
}

#[derive(Message)]
struct Join;

impl Handler<Join> for old::Till {
    fn handle(&mut self, _: Join, ctx: &mut Context<Self>) {
        ctx.join(ctx.group::<old::Sum>(1));
    }
}

#[test]
fn earlier_states_messages_and_broadcasts_arrive_from_an_older_node() {
    let world = World::start(2, |node| {
        let schema = match node {
            1 => Schema::new()
                .actor::<old::Till>()
                .message::<old::Till, old::Sum, _>()
                .group::<old::Till, old::Sum, _>(),
            _ => Schema::new().actor::<Till>().message::<Till, Sum, _>().group::<Till, Sum, _>(),
        };
        Engine::builder().cluster(testkit::cluster(schema))
    });
    let till = world.node(1).spawn(1, || old::Till(1)).wait().unwrap();
    till.call(Join).wait().unwrap();
    till.migrate(Place::node(2)).wait().unwrap();
    till.call(old::Sum(2)).wait().unwrap();
    world.advance(SECOND);
    world.node(1).group(1).broadcast(old::Sum(4)).wait().unwrap();
    world.advance(SECOND);
    assert_eq!(world.inspect(world.node(2).addr::<Till>(1), |till| till.0.cents), 700);
}

struct Safe<T>(Durable<T>);

impl<T: Send + Sync + 'static> Actor for Safe<T> {}

impl Handler<old::Sum> for Safe<old::Sum> {
    fn handle(&mut self, sum: old::Sum, ctx: &mut Context<Self>) {
        self.0.update(|own| own.0 += sum.0);
        ctx.durable_after(SECOND, old::Sum(2)).unwrap();
    }
}

impl Handler<Sum> for Safe<Sum> {
    fn handle(&mut self, sum: Sum, _: &mut Context<Self>) {
        self.0.update(|own| own.cents += sum.cents);
    }
}

#[test]
fn an_earlier_state_and_timer_are_loaded_from_the_store() {
    let (store, is_upgraded) = (MemoryStore::new(), std::cell::Cell::new(false));
    let world = World::start(1, move |_| {
        let node = Engine::builder().store(store.clone());
        match is_upgraded.replace(true) {
            false => node
                .durable(.., DurableType::new(|_, it| Safe::<old::Sum>(it)).timer::<old::Sum, _>()),
            true => node.durable(.., DurableType::new(|_, it| Safe::<Sum>(it)).timer::<Sum, _>()),
        }
    });
    world.node(1).addr::<Safe<old::Sum>>(1).call(old::Sum(1)).wait().unwrap();
    world.restart(1);
    world.advance(SECOND * 3);
    assert_eq!(world.inspect(world.node(1).addr::<Safe<Sum>>(1), |safe| safe.0.cents), 300);
}
