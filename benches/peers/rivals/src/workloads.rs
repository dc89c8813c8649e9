//! The workloads within one process, for any library. A sender or a caller is a plain task, which
//! costs no more than an actor would.

use crate::libraries::{Library, Mailbox};
use crate::threads::{Layout, Threads};
use kit::tokens::{Station, Token};
use kit::{Pace, Reading, Trial};
use std::fmt;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Setting {
    pub layout: Layout,
    pub mailbox: Mailbox,
    /// After this many messages of a stream, the sender waits for the receiver.
    pub burst: Option<u64>,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = match self.layout {
            Layout::Pinned(_) => "pinned",
            Layout::Stealing(_) => "work-stealing",
        };
        let mailbox = match self.mailbox {
            Mailbox::Unbounded => "unbounded",
            Mailbox::Drained => "unbounded with recv_many",
            Mailbox::Bounded => "bounded",
        };
        write!(f, "{layout}, {mailbox}")?;
        self.burst.map_or(Ok(()), |burst| write!(f, ", bursts of {burst}"))
    }
}

pub fn tokens<L: Library>(trial: &Trial, setting: Setting) -> Reading {
    let threads = Threads::start::<L>(setting.layout);
    populate::<L>(&threads, trial.size as usize, setting.mailbox);
    let launch = |tokens: Vec<Token>| {
        threads.run(0, async {
            for token in tokens {
                L::launch(token).await;
            }
        });
    };
    kit::tokens::measure(trial, launch, || census::<L>(&threads))
}

pub fn idle<L: Library>(trial: &Trial, setting: Setting) -> Reading {
    let threads = Threads::start::<L>(setting.layout);
    threads.run(0, async {});
    let spawn = || populate::<L>(&threads, trial.size as usize, setting.mailbox);
    kit::idle::measure(trial, spawn, || census::<L>(&threads))
}

pub fn send<L: Library>(trial: &Trial, setting: Setting) -> Reading {
    let (trial, (threads, to)) = (*trial, receiver::<L>(setting));
    threads.run(0, async move {
        let mut pace = Pace::new(trial, setting.burst.unwrap_or(4096));
        let mut sent = 0;
        for batch in &mut pace {
            sent = batch.end as u32;
            for number in batch {
                L::send(&to, number).await;
            }
            if setting.burst.is_some() {
                catch_up::<L>(&to, sent).await;
            }
        }
        catch_up::<L>(&to, sent).await;
        pace.per_second(L::count(&to).await)
    })
}

/// One call is enough, unless the mailbox lets it overtake. After a loss the trial times out.
async fn catch_up<L: Library>(to: &L::Addr, sent: u32) {
    while L::count(to).await != sent {}
}

pub fn call<L: Library>(trial: &Trial, setting: Setting) -> Reading {
    let (trial, (threads, to)) = (*trial, receiver::<L>(setting));
    threads.run(0, async move {
        let (mut pace, mut seen) = (Pace::new(trial, Pace::CALLS), 0);
        for batch in &mut pace {
            for number in batch {
                seen = L::call(&to, number).await;
            }
        }
        pace.nanos_each(seen)
    })
}

/// One actor, on the last runtime.
fn receiver<L: Library>(setting: Setting) -> (Threads, L::Addr) {
    let threads = Threads::start::<L>(setting.layout);
    let addr = threads.run(threads.runtimes() - 1, L::spawn(Station::new(0), setting.mailbox));
    (threads, addr)
}

/// Gives each runtime an equal run of ids.
fn batches(threads: &Threads, actors: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    const BATCH: usize = 250;
    let batch =
        move |first| (first * threads.runtimes() / actors, first..actors.min(first + BATCH));
    (0..actors).step_by(BATCH).map(batch)
}

fn populate<L: Library>(threads: &Threads, actors: usize, mailbox: Mailbox) {
    let mut directory = Vec::with_capacity(actors);
    for (runtime, ids) in batches(threads, actors) {
        directory = threads.run(runtime, async move {
            for id in ids {
                directory.push(L::spawn(Station::new(id as u32), mailbox).await);
            }
            // Lets the batch start, so that what starting needs is used again by the next.
            L::count(directory.last().expect("no batch is empty")).await;
            directory
        });
    }
    assert!(L::directory().set(directory).is_ok());
}

/// Calls each actor from its own runtime, which wakes no thread.
fn census<L: Library>(threads: &Threads) -> u64 {
    let directory = L::directory().get().expect("it is populated");
    let count = |(runtime, ids): (_, Range<usize>)| {
        threads.run(runtime, async move {
            let mut seen = 0;
            for id in ids {
                seen += u64::from(L::count(&directory[id]).await);
            }
            seen
        })
    };
    batches(threads, directory.len()).map(count).sum()
}
