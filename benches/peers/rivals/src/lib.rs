//! The workloads on other libraries, each with the settings that may be its best.

mod aetherflow;
mod libraries;
mod server;
mod single;
mod threads;
mod tokio_gate;
mod tokio_room;
mod websockets;
mod workloads;

use kit::Entry;
use libraries::{Actix, Elfo, Kameo, Library, Mailbox, Ractor, Tokio, Xtra};
use threads::Layout::{self, Pinned, Stealing};
use workloads::Setting;

/// A sender's messages between two calls, which keep an unbounded mailbox from growing for ever.
/// Few stay in the cache, and many spread the cost of waking a thread.
const BURSTS_ON_ONE_THREAD: [u64; 2] = [256, 4096];
const BURSTS_ACROSS: [u64; 2] = [4096, 65_536];
/// A million would take some of them 7 GB, and a quarter of a minute to start.
const MAX_ACTORS: u64 = 100_000;

pub fn entries() -> Vec<Entry> {
    let libraries =
        [of::<Tokio>(), of::<Actix>(), of::<Ractor>(), of::<Kameo>(), of::<Xtra>(), of::<Elfo>()];
    let others = [single::entries(), aetherflow::entries(), libraries::trees()];
    let sockets = tokio_gate::entries().chain(tokio_room::entries()).chain(websockets::entries());
    libraries.into_iter().chain(others).flatten().chain(sockets).collect()
}

fn of<L: Library>() -> Vec<Entry> {
    use workloads::{call, idle, send, tokens};
    let entry = |workload, system, setting: Setting, run: fn(&_, _) -> _| {
        Entry::new(workload, system, setting.to_string(), move |trial| run(trial, setting))
    };
    let plain = |layout| Setting { layout, mailbox: Mailbox::Unbounded, burst: None };
    let stealing = |threads| L::STEALING.map(|_| Stealing(threads));
    let streams = |layout: Layout, bursts: [u64; 2]| {
        L::FOR_STREAMS.iter().flat_map(move |&mailbox| {
            // A bounded mailbox holds its sender back by itself.
            let bursts = match mailbox {
                Mailbox::Bounded => vec![None],
                _ => bursts.map(Some).to_vec(),
            };
            bursts.into_iter().map(move |burst| Setting { layout, mailbox, burst })
        })
    };

    let (one, all) = (plain(Pinned(1)), kit::cores::count());
    let mut entries = vec![
        entry("tokens", L::NAME, one, tokens::<L>),
        entry("actors", L::NAME, one, tokens::<L>).up_to(L::MOST_ACTORS),
        entry("call", L::NAME, one, call::<L>),
        entry("idle_actor", L::NAME, one, idle::<L>).up_to(MAX_ACTORS),
    ];
    if L::FOR_STREAMS.contains(&Mailbox::Drained) {
        let drained = Setting { mailbox: Mailbox::Drained, ..one };
        entries.push(entry("tokens", L::NAME, drained, tokens::<L>));
    }
    let pinned = |threads| L::SPANS_RUNTIMES.then_some(Pinned(threads));
    entries.extend(pinned(2).map(|two| entry("call_across", L::NAME, plain(two), call::<L>)));
    for layout in pinned(all).into_iter().chain(stealing(all)) {
        entries.push(entry("tokens_all", L::NAME, plain(layout), tokens::<L>));
    }
    for setting in streams(Pinned(1), BURSTS_ON_ONE_THREAD) {
        entries.push(entry("send", L::NAME, setting, send::<L>));
    }
    for setting in streams(pinned(2).unwrap_or(Stealing(2)), BURSTS_ACROSS) {
        entries.push(entry("send_across", L::NAME, setting, send::<L>));
    }
    // It may keep both actors on one core, so it has a row of its own.
    if let Some(system) = L::STEALING {
        entries.push(entry("call_across", system, plain(Stealing(2)), call::<L>));
    }
    entries
}
