//! A target that does almost nothing, but notices a lost, repeated or reordered message.

use waypost::{Actor, AsyncHandler, Context, Handler, Message};

#[derive(Default)]
pub struct Counter(u64);

impl Actor for Counter {}

/// Counts only if its last word is the count so far. The reply is the new count.
pub struct Step<const WORDS: usize = 1>(pub [u64; WORDS]);

/// The same, for an async handler.
pub struct AsyncStep(pub u64);

/// Gives the count, and starts again from zero.
pub struct Take;

impl<const WORDS: usize> Message for Step<WORDS> {
    type Reply = u64;
}

impl Message for AsyncStep {
    type Reply = u64;
}

impl Message for Take {
    type Reply = u64;
}

impl Counter {
    fn step(&mut self, number: u64) -> u64 {
        assert_eq!(number, self.0);
        self.0 += 1;
        self.0
    }
}

impl<const WORDS: usize> Handler<Step<WORDS>> for Counter {
    fn handle(&mut self, Step(words): Step<WORDS>, _: &mut Context<Self>) -> u64 {
        self.step(words[WORDS - 1])
    }
}

impl AsyncHandler<AsyncStep> for Counter {
    async fn handle(&mut self, AsyncStep(number): AsyncStep, _: &mut Context<Self>) -> u64 {
        self.step(number)
    }
}

impl Handler<Take> for Counter {
    fn handle(&mut self, _: Take, _: &mut Context<Self>) -> u64 {
        std::mem::take(&mut self.0)
    }
}
