//! Random sends, calls, moves and stops on real threads, against a model: each source's messages
//! to each target are a list. `WAYPOST_SEED` repeats one seed's operations.

use crate::support::*;
use std::collections::BTreeMap;
use waypost::{Handle, Pending};

const SHARDS: usize = 3;
const TARGETS: u64 = 4;
/// Source 0 is the test's own thread. The others are actors, which move too.
const SOURCES: u64 = 4;
const OPERATIONS: u64 = 1500;

type Calls = Journal<(u64, Pending<u64>)>;

#[derive(Clone, Copy)]
enum Operation {
    Send(u64),
    Call(u64),
    Move(usize),
    Stop,
}

impl Operation {
    fn apply(self, target: Addr<Probe>, calls: &Calls) {
        match self {
            Self::Send(n) => drop(target.send(Note(n))),
            Self::Call(n) => calls.push((n, target.call(Note(n)))),
            Self::Move(shard) => drop(target.migrate(Place::shard(shard))),
            Self::Stop => drop(target.stop()),
        }
    }
}

fn source(engine: Handle, number: u64) -> Option<Addr<Probe>> {
    (number > 0).then(|| engine.addr(100 + number))
}

/// With `on_demand` a stop loses nothing. Otherwise a stopped target is spawned again at random,
/// and each message in between must fail exactly once.
fn check(seed: u64, on_demand: bool) {
    let mut random = fastrand::Rng::with_seed(seed);
    let journals: [Events; TARGETS as usize] = Default::default();
    let writers = journals.clone();
    let make = move |id: ActorId| Probe::writing(&writers[id.get() as usize]);
    let builder = patient(SHARDS, |config| {
        (config.window, config.link_backlog) = (1 << random.u32(..11), 1 << random.u32(..13));
    });
    let (mut builder, dead) = with_dead_letters(builder);
    if on_demand {
        builder = builder.activate(0..=TARGETS - 1, make.clone());
    }
    let engine = builder.start().unwrap();
    (1..SOURCES).for_each(|number| _ = spawn(&engine, 100 + number, 0));

    let (calls, mut sent) = (Calls::default(), BTreeMap::new());
    for n in 0..OPERATIONS {
        let (from, to, shard) =
            (random.u64(..SOURCES), random.u64(..TARGETS), random.usize(..SHARDS));
        let (actor, target) = (source(engine.handle(), from), engine.addr::<Probe>(to));
        let operation = match (random.u32(..100), actor) {
            (0..40, _) => Operation::Send(n),
            (40..70, _) => Operation::Call(n),
            (70..80, _) => Operation::Move(shard),
            (80..82, _) => Operation::Stop,
            (82..90, Some(actor)) => {
                actor.migrate(Place::shard(shard));
                continue;
            }
            // Keeps the thread from finishing before the shards have begun.
            (90..93, _) => {
                tables(&engine);
                continue;
            }
            _ => {
                let make = make.clone();
                engine.spawn_at(to, Place::shard(shard), move || make(to.into()));
                continue;
            }
        };
        if matches!(operation, Operation::Send(_) | Operation::Call(_)) {
            sent.insert(n, (from, to));
        }
        let calls = calls.clone();
        match actor {
            Some(actor) => drop(actor.send(run(move |_, _| operation.apply(target, &calls)))),
            None => operation.apply(target, &calls),
        }
    }
    for actor in (0..SOURCES).filter_map(|number| source(engine.handle(), number)) {
        actor.call(shard()).wait().unwrap();
    }
    let replies: BTreeMap<_, _> = calls.take().into_iter().map(|(n, c)| (n, c.wait())).collect();

    let mut failed: Vec<_> = replies.iter().filter(|(_, r)| r.is_err()).map(|(&n, _)| n).collect();
    let mut events = vec![Vec::new(); TARGETS as usize];
    until(|| {
        failed.extend(dead.take().into_iter().map(|(.., n)| n.unwrap()));
        events.iter_mut().zip(&journals).for_each(|(all, new)| all.extend(new.take()));
        let handled = events.iter().flatten().filter(|event| matches!(event, Event::Noted(_)));
        handled.count() + failed.len() >= sent.len()
    });
    assert_eq!(engine.shutdown(), Ok(()));
    assert!(!on_demand || failed.is_empty(), "lost to a stop: {failed:?}");
    assert_eq!(dead.take(), []);

    let mut ended = failed;
    for ((target, events), rest) in (0..).zip(events).zip(&journals) {
        let (mut count, mut last) = (None, BTreeMap::new());
        for event in events.into_iter().chain(rest.take()) {
            match event {
                Event::Started => assert_eq!(count.replace(0), None, "two owners of {target}"),
                Event::Stopped(_) => assert!(count.take().is_some()),
                Event::Noted(n) => {
                    let (from, to) = sent[&n];
                    count = Some(count.expect("handled outside a life") + 1);
                    assert_eq!(to, target);
                    assert!(last.insert(from, n) < Some(n), "{n} was overtaken");
                    assert!(replies.get(&n).is_none_or(|reply| reply.clone().ok() == count));
                    ended.push(n);
                }
                _ => {}
            }
        }
        assert_eq!(count, None, "{target} never stopped");
    }
    ended.sort_unstable();
    assert_eq!(ended, sent.into_keys().collect::<Vec<_>>());
}

fn check_seeds(on_demand: bool) {
    let chosen = std::env::var("WAYPOST_SEED").map(|seed| seed.parse().unwrap());
    for seed in chosen.map_or(0..=19, |seed| seed..=seed) {
        println!("seed {seed}");
        check(seed, on_demand);
    }
}

#[test]
fn every_message_to_spawned_actors_is_handled_in_order_or_fails_once() {
    check_seeds(false);
}

#[test]
fn every_message_to_activated_actors_is_handled_once_and_in_order() {
    check_seeds(true);
}
