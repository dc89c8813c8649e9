//! tokio's local tasks, with the channels of `local-sync`, which take no atomic operation.

use super::System;
use kit::Pace;
use kit::tokens::{Station, Token};
use local_sync::mpsc::unbounded::{Tx, channel};
use local_sync::oneshot;
use std::cell::Cell;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;
use tokio::task::LocalSet;

thread_local! {
    static DIRECTORY: Cell<&'static [Tx<Message>]> = const { Cell::new(&[]) };
}

/// Has a permit for each token that has retired.
static RETIRED: Semaphore = Semaphore::const_new(0);

enum Message {
    Token(Token),
    Step(u64),
    Call(u64, oneshot::Sender<u32>),
    Count(oneshot::Sender<u32>),
}

#[inline]
fn send(to: u32, message: Message) {
    assert!(DIRECTORY.get()[to as usize].send(message).is_ok());
}

#[inline]
async fn ask(to: u32, message: impl FnOnce(oneshot::Sender<u32>) -> Message) -> u32 {
    let (reply, result) = oneshot::channel();
    send(to, message(reply));
    result.await.unwrap()
}

#[inline]
fn handle(station: &mut Station, message: Message) {
    match message {
        Message::Token(token) => match station.pass(token) {
            Some(token) => send(token.to, Message::Token(token)),
            None => RETIRED.add_permits(1),
        },
        Message::Step(number) => drop(station.step(number)),
        Message::Call(number, reply) => reply.send(station.step(number)).unwrap(),
        Message::Count(reply) => reply.send(station.seen).unwrap(),
    }
}

pub struct Posts(LocalSet, Runtime);

impl Posts {
    /// As a task, which is quicker to wake than the runtime's own future.
    fn run<T: 'static>(&self, job: impl Future<Output = T> + 'static) -> T {
        self.0.block_on(&self.1, self.0.spawn_local(job)).unwrap()
    }

    fn paced<F: Future<Output = ()> + 'static>(
        &mut self,
        pace: &mut Pace,
        job: fn(std::ops::Range<u64>) -> F,
    ) -> u32 {
        let mut own = pace.clone();
        *pace = self.run(async move {
            for batch in &mut own {
                job(batch).await;
            }
            own
        });
        self.census() as u32
    }
}

impl System for Posts {
    const NAME: &str = "tokio-local";

    fn start(actors: u32) -> Self {
        let tasks = LocalSet::new();
        let spawn = |id| {
            let ((addr, mut inbox), mut station) = (channel(), Station::new(id));
            tasks.spawn_local(async move {
                while let Some(message) = inbox.recv().await {
                    handle(&mut station, message);
                }
            });
            addr
        };
        DIRECTORY.set((0..actors).map(spawn).collect::<Vec<_>>().leak());
        Self(tasks, Builder::new_current_thread().build().unwrap())
    }

    fn pass(&mut self, tokens: Vec<Token>) {
        self.run(async {
            let count = tokens.len() as u32;
            tokens.into_iter().for_each(|token| send(token.to, Message::Token(token)));
            RETIRED.acquire_many(count).await.unwrap().forget();
        });
    }

    fn census(&mut self) -> u64 {
        self.run(async {
            let mut seen = 0;
            for id in 0..DIRECTORY.get().len() as u32 {
                seen += u64::from(ask(id, Message::Count).await);
            }
            seen
        })
    }

    fn stream(&mut self, pace: &mut Pace) -> u32 {
        self.paced(pace, |batch| async {
            batch.for_each(|number| send(0, Message::Step(number)));
            ask(0, Message::Count).await;
        })
    }

    fn call(&mut self, pace: &mut Pace) -> u32 {
        self.paced(pace, |batch| async {
            for number in batch {
                ask(0, |reply| Message::Call(number, reply)).await;
            }
        })
    }
}
