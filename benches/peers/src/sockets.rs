//! The gate and the relay. Each connection logs in as an actor of its own, and each request goes
//! to that actor's handler.

use crate::node;
use crate::rig::{self, Variant};
use kit::far_side::{self, FarSide};
use kit::tcp::{self, ECHO, LOGIN, Server};
use kit::{Entry, cores};
use waypost::cluster::Schema;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{Actor, ActorId, Builder, Context, Engine, Handler, Message};

pub fn entries() -> Vec<Entry> {
    let gate = |variant: Variant| {
        tcp::gate_entries(variant.system(), variant.setting(), move || start_gate(variant))
    };
    let relay = |variant: Variant| {
        tcp::relay_entries(variant.system(), variant.setting(), move |far| {
            start_relay(variant, far)
        })
    };
    let mut entries = Vec::from(gate(Variant::Default));
    entries.extend(gate(Variant::Spin).into_iter().filter(|entry| entry.workload == "gate_p99"));
    entries.extend([Variant::Default, Variant::NoSpin].into_iter().flat_map(relay));
    entries
}

fn start_gate(variant: Variant) -> Server {
    let engine = rig::start(players().config(variant.config(1)));
    Server { address: listen(engine), handled: Some(Box::new(|_| handled(engine))) }
}

fn start_relay(variant: Variant, far: Option<&mut FarSide>) -> Server {
    let mut config = variant.config(1);
    // Both nodes would take the first core.
    config.pin = cores::three();
    let (builder, schema) = (players().config(config), Schema::new().gate("echo", &gate()));
    let Some(far) = far else {
        let engine = node::host(schema, |cluster| {
            let engine = rig::start(builder.cluster(cluster));
            (engine, engine)
        });
        far_side::serve(|_| handled(engine))
    };
    let mut cluster = node::guest(far, schema);
    cluster.hosts_actors = false;
    let engine = rig::start(builder.cluster(cluster));
    node::wait_for_both(engine);
    let handled = |far: Option<&mut FarSide>| far.expect("a relay has one").ask("handled");
    Server { address: listen(engine), handled: Some(Box::new(handled)) }
}

fn handled(engine: &Engine) -> u64 {
    engine.stats().unwrap().counters.handled
}

pub fn players() -> Builder {
    Engine::builder().activate(0..=u32::MAX.into(), |_| Player)
}

pub fn listen(engine: &Engine) -> std::net::SocketAddr {
    engine.listen("127.0.0.1:0", gate()).unwrap()
}

fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, |payload: Bytes, _| async move {
            let id = payload.first_chunk().ok_or(Refusal::bad_payload("no id"))?;
            Ok((ActorId::new(u64::from_le_bytes(*id)), payload))
        })
        .call::<Player, Echo, _>(ECHO)
}

pub struct Player;

impl Actor for Player {}

struct Echo(Bytes);

impl Message for Echo {
    type Reply = Bytes;
}

impl Decode for Echo {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}
