//! The gate and the relay. Each connection logs in as an actor of its own, and each request goes
//! to that actor's handler.

use crate::actors::IDLES;
use crate::node;
use crate::rig::{self, Variant};
use kit::far_side::{self, FarSide};
use kit::tcp::{self, Client, ECHO, LOGIN, PAYLOAD_BYTES, SAY, Server};
use kit::{Entry, Reading, Trial, cores};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use waypost::cluster::Schema;
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::{Actor, ActorId, AsyncHandler, Builder, Context, Engine, Handler, Message};

pub fn entries() -> Vec<Entry> {
    let gate = |variant: Variant| {
        tcp::gate_entries(variant.system(), variant.setting(), move || {
            start_gate(variant, self::gate())
        })
    };
    let relay = |variant: Variant| {
        tcp::relay_entries(variant.system(), variant.setting(), move |far| {
            start_relay(variant, far)
        })
    };
    let mut entries = Vec::from(gate(Variant::Default));
    entries.extend(gate(Variant::Spin).into_iter().filter(|entry| entry.workload == "gate_p99"));
    entries.extend([Variant::Default, Variant::NoSpin].into_iter().flat_map(relay));
    entries.extend(relay(Variant::Clear).into_iter().filter(|entry| entry.workload == "relay"));
    let like_gate = |workload, start: fn() -> Server| {
        let [entry, ..] = tcp::gate_entries("waypost", "defaults", start);
        Entry { workload, ..entry }
    };
    entries.extend([
        like_gate("gate_idle", || {
            IDLES.store(true, Relaxed);
            start_gate(Variant::Default, self::gate())
        }),
        like_gate("gate_async", || {
            start_gate(Variant::Default, logins().call::<Player, EchoAsync, _>(ECHO))
        }),
        Entry::new("gate_all", "waypost", "defaults", crossings),
    ]);
    entries.extend(tcp::room_entries("waypost", "defaults", || {
        start_gate(Variant::Default, room()).address
    }));
    entries
}

pub fn start_gate(variant: Variant, gate: Gate) -> Server {
    let engine = rig::start(players().config(variant.config(1)));
    let address = engine.listen("127.0.0.1:0", gate).unwrap();
    Server { address, handled: Some(Box::new(|_| handled(engine))) }
}

/// The client shares the cores with the shards.
fn crossings(trial: &Trial) -> Reading {
    let engine = rig::start(players().config(Variant::Default.config(cores::count())));
    let mut client = Client::connect(listen(engine), 100, PAYLOAD_BYTES, false).unwrap();
    let mut run = |duration| {
        let rate = client.closed_loop(16, duration).unwrap().per_second();
        (rate, engine.stats().unwrap().counters)
    };
    let ((_, before), (rate, after)) = (run(trial.warm_up()), run(trial.duration));
    let crossed = (after.crossings - before.crossings) as f64;
    let shards = engine.snapshot().wait().unwrap().shards;
    let fullest = shards.iter().map(|shard| shard.stats.tables.actors).max().unwrap();
    Reading::new(crossed / (after.handled - before.handled) as f64)
        .and("actors_on_the_fullest_shard_share", fullest as f64 / 100.0)
        .and("requests_per_s", rate)
}

fn start_relay(variant: Variant, far: Option<&mut FarSide>) -> Server {
    let mut config = variant.config(1);
    // Both nodes would take the first core.
    config.pin = cores::three();
    let (builder, schema) = (players().config(config), Schema::new().gate("echo", &gate()));
    let encrypt = !matches!(variant, Variant::Clear);
    let Some(far) = far else {
        let engine = node::host(schema, |mut cluster| {
            cluster.encrypt = encrypt;
            let engine = rig::start(builder.cluster(cluster));
            (engine, engine)
        });
        far_side::serve(|_| handled(engine))
    };
    let mut cluster = node::guest(far, schema);
    (cluster.hosts_actors, cluster.encrypt) = (false, encrypt);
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

pub fn gate() -> Gate {
    logins().call::<Player, Echo, _>(ECHO)
}

fn logins() -> Gate {
    Gate::new(Native).login(LOGIN, |payload, _| async move { admit(payload) })
}

fn admit(payload: Bytes) -> Result<(ActorId, Bytes), Refusal> {
    let id = payload.first_chunk().ok_or(Refusal::bad_payload("no id"))?;
    Ok((ActorId::new(u64::from_le_bytes(*id)), payload))
}

fn room() -> Gate {
    let gate = Gate::new(Native).login(LOGIN, |payload, client| async move {
        let session = client.session();
        session.join(session.engine().group::<Bytes>(0), SAY).await?;
        admit(payload)
    });
    gate.send::<Player, Say, _>(SAY)
}

pub struct Player;

impl Actor for Player {
    fn idle_timeout(&self) -> Option<Duration> {
        IDLES.load(Relaxed).then_some(Duration::from_secs(600))
    }
}

macro_rules! messages {
    ($($name:ident -> $reply:ty),*) => {$(
        struct $name(Bytes);

        impl Message for $name {
            type Reply = $reply;
        }

        impl Decode for $name {
            fn decode(payload: Bytes) -> Result<Self, Refusal> {
                Ok(Self(payload))
            }
        }
    )*};
}

messages!(Echo -> Bytes, EchoAsync -> Bytes, Say -> ());

impl AsyncHandler<EchoAsync> for Player {
    async fn handle(&mut self, EchoAsync(payload): EchoAsync, _: &mut Context<Self>) -> Bytes {
        payload
    }
}

impl Handler<Say> for Player {
    fn handle(&mut self, Say(payload): Say, ctx: &mut Context<Self>) {
        ctx.group::<Bytes>(0).broadcast(payload);
    }
}

impl Handler<Echo> for Player {
    fn handle(&mut self, Echo(payload): Echo, _: &mut Context<Self>) -> Bytes {
        payload
    }
}
