//! The link between two nodes, fed bytes that no node would write.

use serde::{Deserialize, Serialize};
use std::future::Future;
use std::pin::Pin;
use std::task::{Poll, Waker};
use std::time::Duration;
use waypost::cluster::{Cluster, Portable, Schema};
use waypost::simulation::Wiretap;
use waypost::{
    Actor, Addr, Broadcast, Context, Engine, Error, Handler, Message, Pending, Place, Stopped,
};

const SECRET: &[u8] = b"the secret of the two nodes";
const STEP: Duration = Duration::from_millis(5);

#[derive(Default, Serialize, Deserialize)]
struct Counter(u64, Option<Addr<Counter>>);

#[derive(Clone, Serialize, Deserialize)]
struct Add(u64);

impl Portable for Counter {
    const NAME: &'static str = "counter";
}

impl Portable for Add {
    const NAME: &'static str = "add";
}

impl Message for Add {
    type Reply = u64;
}

/// Takes on everything that can travel with an actor.
impl Actor for Counter {
    async fn started(&mut self, ctx: &mut Context<Self>) -> waypost::HookResult {
        self.1 = Some(ctx.me());
        ctx.join(ctx.group::<Add>(1));
        ctx.after(Duration::from_secs(3000), Add(0))?;
        Ok(ctx.watch(ctx.id().get() ^ 1)?)
    }
}

impl Handler<Add> for Counter {
    fn handle(&mut self, Add(value): Add, _: &mut Context<Self>) -> u64 {
        self.0 = self.0.wrapping_add(value);
        self.0
    }
}

impl Handler<Broadcast<Add>> for Counter {
    fn handle(&mut self, _: Broadcast<Add>, _: &mut Context<Self>) {}
}

impl Handler<Stopped> for Counter {
    fn handle(&mut self, _: Stopped, _: &mut Context<Self>) {}
}

fn nodes() -> Wiretap {
    thread_local!(static SCHEMA: Schema = {
        let counter = Schema::new().actor::<Counter>().watcher::<Counter, _>();
        counter.message::<Counter, Add, _>().group::<Counter, Add, _>()
    });
    let builders = [1, 2].map(|node| {
        let mut cluster = Cluster::new(node, ([127, 0, 0, 1], 0).into(), SECRET);
        cluster.schema = SCHEMA.with(Schema::clone);
        Engine::builder().shards(1).cluster(cluster)
    });
    Wiretap::new(builders).unwrap()
}

pub fn check(input: &[u8]) {
    handshake(input);
    match input.split_first() {
        Some((mode, rest)) if mode % 3 == 0 => stream(rest, usize::from(mode / 3) + 1),
        Some((mode, rest)) if mode % 3 == 1 => stream(&in_chunks(rest), usize::from(mode / 3) + 1),
        Some((_, rest)) => conversation(rest),
        None => conversation(&[]),
    }
}

/// Arbitrary bytes would fail at the magic. So they become a guess at the secret, and a change to a
/// true hello.
fn handshake(input: &[u8]) {
    let guess = [b"guess ", input].concat();
    assert!(!Wiretap::admits(SECRET, &Wiretap::hello(&guess)), "let in without the secret");

    let (hello, start) =
        (Wiretap::hello(SECRET), input.iter().map(|&b| usize::from(b)).sum::<usize>());
    assert!(Wiretap::admits(SECRET, &hello), "kept out with the secret");
    for changes in [input, &[1]] {
        let mut changed = hello.clone();
        changed[start % hello.len()..].iter_mut().zip(changes).for_each(|(byte, by)| *byte ^= by);
        assert_eq!(Wiretap::admits(SECRET, &changed), changed == hello, "a changed hello");
    }
}

/// Wraps frames of a one-byte length in a valid chunk, so that they reach the frame parser.
fn in_chunks(mut input: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    while let Some((&len, rest)) = input.split_first() {
        let frame;
        (frame, input) = rest.split_at(rest.len().min(len.into()));
        frames.extend((frame.len() as u32).to_le_bytes().iter().chain(frame));
    }
    [&[0; 16][..], &(frames.len() as u32).to_le_bytes(), &frames].concat()
}

/// A stream is refused or taken whichever way it is cut.
fn stream(bytes: &[u8], piece: usize) {
    let refused = |piece| {
        let mut tap = nodes();
        let refused = bytes.chunks(piece).any(|bytes| tap.hear(0, bytes).is_err());
        (0..3).for_each(|_| drop(tap.speak(0, STEP)));
        refused
    };
    assert_eq!(refused(piece), refused(usize::MAX));
}

/// Damages a real conversation. Each three bytes of `damage` say how far to skip and what to flip.
/// Every call must still end, and with no damage it must be right.
fn conversation(damage: &[u8]) {
    let mut tap = nodes();
    let mut flips = damage
        .as_chunks()
        .0
        .iter()
        .map(|&[low, high, mask]| (usize::from(u16::from_le_bytes([low, high % 16])), mask));
    let mut next = flips.next();
    let mut exchange = |tap: &mut Wiretap, rounds: usize, step| {
        for node in (0..2 * rounds).map(|turn| turn % 2) {
            let mut bytes = tap.speak(node, step);
            let mut rest = &mut bytes[..];
            while let Some((skip, mask)) = &mut next {
                if *skip >= rest.len() {
                    *skip -= rest.len();
                    break;
                }
                rest = &mut rest[*skip..];
                rest[0] ^= *mask;
                next = flips.next();
            }
            if tap.hear(1 - node, &bytes).is_err() {
                tap.reconnect();
            }
        }
    };

    let (here, there) = (tap.handle(0), tap.handle(1));
    here.spawn(2, Counter::default);
    there.spawn(3, Counter::default);
    exchange(&mut tap, 4, STEP);
    let (counter, mut calls) = (here.addr::<Counter>(3), Vec::new());
    for node in [1, 2, 1] {
        calls.push(counter.call(Add(1)));
        counter.migrate(Place::node(node));
        calls.push(counter.call(Add(1)));
        there.group(1).broadcast(Add(0));
        exchange(&mut tap, 4, STEP);
    }
    exchange(&mut tap, 12, STEP);
    there.addr::<Counter>(2).stop();
    exchange(&mut tap, 4, STEP);
    exchange(&mut tap, 3, Duration::from_secs(31));

    let results: Vec<_> = calls.iter_mut().map(result).collect();
    if damage.is_empty() {
        assert_eq!(results, (1..=6).map(Ok).collect::<Vec<_>>());
    }
}

fn result(call: &mut Pending<u64>) -> Result<u64, Error> {
    match Pin::new(call).poll(&mut std::task::Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => panic!("a call outlived its deadline"),
    }
}
