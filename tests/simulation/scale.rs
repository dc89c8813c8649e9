//! What a message, a move and a shard cost as shards are added.
//!
//! Traffic within a shard crosses no link and would flatter small engines, so here every actor's
//! peer is on another shard.

use futures_util::FutureExt;
use waypost::simulation::Simulation;
use waypost::{Actor, Addr, Context, Engine, Handler, Message, Place};

const ACTORS: u64 = 64;
/// One default window, so that each actor's messages include their share of markers.
const MESSAGES: u64 = 1024;

struct Peer;

impl Actor for Peer {}

enum Task {
    Receive,
    Send(u64),
    Call(u64),
    Join,
}

impl Message for Task {
    type Reply = ();
}

impl Handler<Task> for Peer {
    fn handle(&mut self, task: Task, ctx: &mut Context<Self>) {
        let next: Addr<Peer> = ctx.addr((ctx.id().get() + 1) % ACTORS);
        match task {
            Task::Receive => {}
            Task::Send(count) => (0..count).for_each(|_| drop(next.send(Task::Receive))),
            Task::Call(count) => (0..count).for_each(|_| drop(next.call(Task::Receive))),
            Task::Join => drop(ctx.join(ctx.group::<()>(0))),
        }
    }
}

impl Handler<waypost::Broadcast<()>> for Peer {
    fn handle(&mut self, _: waypost::Broadcast<()>, _: &mut Context<Self>) {}
}

/// Actors in a ring, each one shard on from the last.
fn ring(shards: usize) -> Simulation {
    let mut sim = Simulation::new(Engine::builder().shards(shards), 0).unwrap();
    for id in 0..ACTORS {
        drop(sim.handle().spawn_at(id, Place::shard(id as usize % shards), || Peer));
    }
    sim.settle();
    sim
}

/// The packets that it takes for every actor to do `task`, and the messages that those deliver.
fn everyone(sim: &mut Simulation, task: impl Fn() -> Task) -> (f64, u64) {
    let before = (sim.packets(), sim.counters().handled);
    (0..ACTORS).for_each(|id| drop(sim.handle().addr::<Peer>(id).send(task())));
    sim.settle();
    ((sim.packets() - before.0) as f64, sim.counters().handled - before.1 - ACTORS)
}

/// Net of the packets that only carry each task from its actor's home shard.
fn packets_per(sim: &mut Simulation, task: impl Fn() -> Task, each: u64) -> f64 {
    let (prompts, _) = everyone(sim, || Task::Receive);
    let (packets, delivered) = everyone(sim, task);
    assert_eq!(delivered, each * ACTORS);
    (packets - prompts) / (ACTORS * each.max(1)) as f64
}

/// Moves each actor of a ring that is in use, and counts all that is needed to find it again.
fn packets_per_move(shards: usize) -> f64 {
    let mut extra = 0.0;
    for id in (0..ACTORS).step_by(4) {
        let mut sim = ring(shards);
        everyone(&mut sim, || Task::Send(1));
        let (usual, _) = everyone(&mut sim, || Task::Send(1));
        let before = sim.packets();
        let to = Place::shard((id as usize + shards / 2) % shards);
        let moving = sim.handle().addr::<Peer>(id).migrate(to);
        sim.settle();
        assert_eq!(moving.now_or_never(), Some(Ok(())));
        everyone(&mut sim, || Task::Send(1));
        extra += (sim.packets() - before) as f64 - usual;
    }
    extra / (ACTORS / 4) as f64
}

/// The heap that the value of `build` holds, of what this thread allocated, in KiB for each shard.
fn heap_per_shard<T>(shards: usize, build: impl FnOnce() -> T) -> f64 {
    let mut built = None;
    let heap = allocation_counter::measure(|| built = Some(build()));
    heap.bytes_current as f64 / 1024.0 / shards as f64
}

#[test]
fn packets_per_message_do_not_grow_with_shards() {
    println!("shards | first message | send | call | move | join | idle KiB | rings KiB");
    let costs = [2, 16, 64].map(|shards| {
        let mut sim = ring(shards);
        let first = packets_per(&mut sim, || Task::Send(1), 1);
        let send = packets_per(&mut sim, || Task::Send(MESSAGES), MESSAGES);
        let call = packets_per(&mut sim, || Task::Call(MESSAGES / 2), MESSAGES / 2);
        let (moved, join) = (packets_per_move(shards), packets_per(&mut sim, || Task::Join, 0));
        let builder = || Engine::builder().shards(shards);
        let idle = heap_per_shard(shards, || Simulation::new(builder(), 0).unwrap());
        let rings = heap_per_shard(shards, || builder().start().unwrap());
        println!(
            "{shards} | {first:.2} | {send:.4} | {call:.4} | {moved:.1} | {join:.0} | {idle:.1} | {rings:.0}"
        );
        // At worst a lookup and its answer come first. These two rise to a ceiling, as fewer
        // of the shards involved happen to be the same one.
        assert!(first <= 3.0 && moved <= 24.0, "{first} and {moved} at {shards} shards");
        (send, call)
    });
    assert!(costs[0].0 < 1.01 && costs[0].1 < 2.01, "{costs:?}");
    assert!(costs.iter().all(|cost| cost.0 <= costs[0].0 && cost.1 <= costs[0].1), "{costs:?}");
}
