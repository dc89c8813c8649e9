//! The actors and tasks that have something to do, in the order they will run.

use super::Core;
use super::executor::run_actor;
use super::store::Fifo;
use std::cell::RefCell;

/// Runs the actor or task with this index for about this many units of work, and returns how many.
pub type Runner = fn(&RefCell<Core>, u32, usize) -> usize;

/// Carries the code to run, so that the choice of it waits for no other memory.
#[derive(Clone, Copy)]
pub struct Ready {
    pub run: Runner,
    pub index: u32,
    pub what: What,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum What {
    /// An actor whose next message is known to be for a plain handler.
    PlainHandler,
    Actor,
    Task,
}

pub type ReadyQueue = Fifo<Ready>;

impl Ready {
    /// For an actor whose next message may be anything.
    #[inline(always)]
    pub fn actor(slot: u32) -> Self {
        Self { run: run_actor, index: slot, what: What::Actor }
    }
}

impl ReadyQueue {
    pub fn forget_actors(&mut self) {
        let mut all = std::mem::take(self);
        all.drain().filter(|ready| ready.what == What::Task).for_each(|task| self.push(|| task));
    }
}
