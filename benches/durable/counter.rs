//! The state that every system saves, and the durable actor around it.

use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::sync::Arc;
use waypost::cluster::Portable;
use waypost::durable::{Durable, DurableType, Store};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{Actor, ActorId, Context, Engine, Handler, Handles, Message};

pub const LOGIN: u16 = 1;
pub const INCREMENT: u16 = 2;

/// 256 bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub rest: [u64; 31],
}

impl Default for Tally {
    /// No encoding can shorten these numbers.
    fn default() -> Self {
        Self { count: 0, rest: std::array::from_fn(|at| u64::MAX / (at as u64 + 1)) }
    }
}

impl Portable for Tally {
    const NAME: &'static str = "tally";
}

impl Tally {
    /// The same bytes as a store gets: a header, and CBOR.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(320);
        bytes.push(4);
        cbor4ii::serde::to_vec(bytes, self).unwrap()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        cbor4ii::serde::from_slice(&bytes[1..]).unwrap()
    }
}

/// The reply is the new count.
pub struct Increment;

impl Message for Increment {
    type Reply = u64;
}

impl Decode for Increment {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self)
    }
}

pub struct Counter(Durable<Tally>);

impl Actor for Counter {}

impl Handler<Increment> for Counter {
    fn handle(&mut self, _: Increment, _: &mut Context<Self>) -> u64 {
        self.0.update(|tally| tally.count += 1);
        self.0.count
    }
}

pub fn start(store: &Arc<dyn Store>) -> Engine {
    let counters = DurableType::new(|_, tally| Counter(tally));
    Engine::builder().shards(1).store(store.clone()).durable(.., counters).start().unwrap()
}

pub fn listen<A: Actor + Handles<Increment, Via>, Via: 'static>(engine: &Engine) -> SocketAddr {
    let gate = Gate::new(Native)
        .login(LOGIN, async |id: u64, _| Ok((ActorId::new(id), id)))
        .call::<A, Increment, Via>(INCREMENT);
    engine.listen("127.0.0.1:0", gate).unwrap()
}

/// Of the ids below `actors`. It takes their rows over.
pub fn stored_counts(store: &dyn Store, actors: u64) -> Vec<u64> {
    let rows = store.load(&Vec::from_iter((0..actors).map(ActorId::new))).unwrap();
    let count = |state: Vec<u8>| {
        let tally = Tally::decode(&state);
        assert_eq!(state, tally.encode());
        tally.count
    };
    rows.into_iter().map(|row| count(row.contents.unwrap().state)).collect()
}
