//! The workloads within one process.

use crate::rig::{Rig, Variant};
use kit::tokens::{Station, Token};
use kit::usage::resident_bytes;
use kit::{Entry, Pace, Reading, Trial, cores};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use waypost::{Actor, Addr, AsyncHandler, Context, Engine, Handle, Handler, Message, Place};

/// Spawns or calls that are under way at once.
const BATCH: u32 = 64;

pub fn entries() -> Vec<Entry> {
    let plain = |workload, run: fn(&Trial) -> Reading| {
        Entry::new(workload, "waypost", Variant::Default.setting(), run)
    };
    let mut entries = vec![
        plain("tokens", |trial| tokens(trial, 1)),
        plain("tokens_idle", |trial| {
            IDLES.store(true, Relaxed);
            tokens(trial, 1)
        }),
        plain("tokens_async", tokens_async),
        plain("actors", |trial| tokens(trial, 1)),
        plain("tokens_all", |trial| tokens(trial, cores::count())),
        plain("call", |trial| call(trial, Variant::Default, 1)),
        plain("idle_actor", idle),
    ];
    for (workload, shards) in [("send", 1), ("send_across", 2)] {
        entries.extend([
            Entry::new(workload, "waypost", "defaults, try_send first", move |trial| {
                send::<true>(trial, shards)
            }),
            Entry::new(workload, "waypost", "defaults, every send awaited", move |trial| {
                send::<false>(trial, shards)
            }),
        ]);
    }
    entries.extend([Variant::Default, Variant::Spin].map(|variant| {
        let run = move |trial: &Trial| call(trial, variant, 2);
        Entry::new("call_across", variant.system(), variant.setting(), run)
    }));
    entries
}

pub struct Post(Station);

/// Whether this process's actors have an idle timeout.
pub static IDLES: AtomicBool = AtomicBool::new(false);

impl Actor for Post {
    fn idle_timeout(&self) -> Option<Duration> {
        IDLES.load(Relaxed).then_some(Duration::from_secs(600))
    }
}

struct Pass(Token);
struct PassAsync(Token);
pub struct Step(pub u64);
struct Count;

impl Message for Pass {
    type Reply = ();
}

impl Message for Step {
    type Reply = u32;
}

impl Message for Count {
    type Reply = u32;
}

impl Handler<Pass> for Post {
    fn handle(&mut self, Pass(token): Pass, ctx: &mut Context<Self>) {
        if let Some(token) = self.0.pass(token) {
            forward(ctx.engine(), token);
        }
    }
}

impl Message for PassAsync {
    type Reply = ();
}

impl AsyncHandler<PassAsync> for Post {
    async fn handle(&mut self, PassAsync(token): PassAsync, ctx: &mut Context<Self>) {
        if let Some(token) = self.0.pass(token) {
            post(ctx.engine(), token.to).send(PassAsync(token));
        }
    }
}

impl Handler<Step> for Post {
    fn handle(&mut self, Step(number): Step, _: &mut Context<Self>) -> u32 {
        self.0.step(number)
    }
}

impl Handler<Count> for Post {
    fn handle(&mut self, _: Count, _: &mut Context<Self>) -> u32 {
        self.0.seen
    }
}

#[inline]
fn forward(engine: Handle, token: Token) {
    let to = post(engine, token.to);
    if let Err(refused) = to.try_send(Pass(token)) {
        to.send(refused.message);
    }
}

#[inline]
pub fn post(engine: Handle, id: u32) -> Addr<Post> {
    engine.addr(scatter(id))
}

/// An id that looks like a random one, and is no other number's. Each step can be undone.
#[inline]
fn scatter(number: u32) -> u64 {
    const ODD: u64 = 0xd6e8_feb8_6659_fd93;
    let mixed = (u64::from(number) + 1).wrapping_mul(ODD);
    (mixed ^ mixed >> 32).wrapping_mul(ODD)
}

pub async fn launch(engine: Handle, tokens: Vec<Token>) {
    tokens.into_iter().for_each(|token| forward(engine, token));
}

pub fn batches(ids: Range<u32>) -> impl Iterator<Item = Range<u32>> {
    ids.clone().step_by(BATCH as usize).map(move |first| first..ids.end.min(first + BATCH))
}

/// Without a `shard`, each actor starts at its home.
pub async fn populate(engine: Handle, ids: Range<u32>, shard: Option<usize>) {
    let mut spawns = Vec::new();
    for batch in batches(ids) {
        spawns.extend(batch.map(|id| {
            let make = move || Post(Station::new(id));
            match shard {
                Some(shard) => engine.spawn_at(scatter(id), Place::shard(shard), make),
                None => engine.spawn(scatter(id), make),
            }
        }));
        for spawn in spawns.drain(..) {
            spawn.await.unwrap();
        }
    }
}

pub async fn census(engine: Handle, ids: Range<u32>) -> u64 {
    let (mut calls, mut seen) = (Vec::new(), 0);
    for batch in batches(ids) {
        calls.extend(batch.map(|id| post(engine, id).call(Count)));
        for call in calls.drain(..) {
            seen += u64::from(call.await.unwrap());
        }
    }
    seen
}

fn tokens(trial: &Trial, shards: usize) -> Reading {
    let (rig, actors) = (Rig::new(shards), trial.size as u32);
    let engine = rig.engine.handle();
    rig.run(populate(engine, 0..actors, None));
    let launch = |tokens| rig.run(launch(engine, tokens));
    kit::tokens::measure(trial, launch, || rig.run(census(engine, 0..actors)))
}

fn tokens_async(trial: &Trial) -> Reading {
    let (rig, actors) = (Rig::new(1), trial.size as u32);
    let engine = rig.engine.handle();
    rig.run(populate(engine, 0..actors, None));
    let send = move |token: Token| drop(post(engine, token.to).send(PassAsync(token)));
    let launch = |tokens: Vec<_>| rig.run(async move { tokens.into_iter().for_each(send) });
    kit::tokens::measure(trial, launch, || rig.run(census(engine, 0..actors)))
}

fn idle(trial: &Trial) -> Reading {
    let (rig, actors) = (Rig::new(1), trial.size as u32);
    let (engine, before) = (rig.engine.handle(), resident_bytes());
    let spawn = || rig.run(populate(engine, 0..actors, None));
    let reading = kit::idle::measure(trial, spawn, || rig.run(census(engine, 0..actors)));
    rig.run(async move {
        for batch in batches(0..actors) {
            for stop in batch.map(|id| post(engine, id).stop()).collect::<Vec<_>>() {
                stop.await.unwrap();
            }
        }
    });
    // The memory goes back once the count of actors has stood still for a moment.
    let (left, began) = (|| (resident_bytes() - before) / f64::from(actors), Instant::now());
    while left() > 16.0 && began.elapsed() < Duration::from_secs(3) {
        std::thread::sleep(Duration::from_millis(50));
    }
    reading.and("after_the_stop_bytes", left())
}

/// One actor, on the last shard.
fn receiver(variant: Variant, shards: usize) -> (Rig, Addr<Post>) {
    let rig = Rig::start(Engine::builder().config(variant.config(shards)));
    rig.run(populate(rig.engine.handle(), 0..1, Some(shards - 1)));
    (rig, post(rig.engine.handle(), 0))
}

fn send<const TRY_FIRST: bool>(trial: &Trial, shards: usize) -> Reading {
    let (trial, (rig, to)) = (*trial, receiver(Variant::Default, shards));
    rig.run(async move {
        let mut pace = Pace::new(trial, 4096);
        for batch in &mut pace {
            for number in batch {
                if !TRY_FIRST || to.try_send(Step(number)).is_err() {
                    to.send(Step(number)).await.unwrap();
                }
            }
        }
        let seen = to.call(Count).await.unwrap();
        pace.per_second(seen)
    })
}

fn call(trial: &Trial, variant: Variant, shards: usize) -> Reading {
    let (trial, (rig, to)) = (*trial, receiver(variant, shards));
    rig.run(async move {
        let (mut pace, mut seen) = (Pace::new(trial, Pace::CALLS), 0);
        for batch in &mut pace {
            for number in batch {
                seen = to.call(Step(number)).await.unwrap();
            }
        }
        pace.nanos_each(seen)
    })
}
