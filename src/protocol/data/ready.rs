//! The actors, tasks and sessions that have something to do, in the order they will run.

use crate::protocol::store::Fifo;
use std::cell::RefCell;

/// A forward declaration of the shard. Function pointers that are compiled for users' types take the
/// shard, and the layers below it store them without importing it.
pub trait DeclareShard {
    type Core;
    const RUN_ACTOR: Runner;
    const POLL_TASK: Runner;
    const RUN_SESSION: Runner;
    const RUN_STAGED: Runner;
}

pub enum ShardTypes {}

pub type OpaqueCore = <ShardTypes as DeclareShard>::Core;

/// Runs the actor, task or session with this index for about this many units of work, and returns how many.
pub type Runner = fn(&RefCell<OpaqueCore>, u32, usize) -> usize;

/// Handles up to this many staged messages, and returns how many.
pub type StagedRunner = fn(&RefCell<OpaqueCore>, usize) -> usize;

/// Carries the code to run, so that the choice of it waits for no other memory.
#[derive(Clone, Copy)]
pub struct Ready {
    pub run: Runner,
    pub index: u32,
    pub what: What,
}

impl Ready {
    /// For an actor whose next message may be anything.
    #[inline(always)]
    pub fn actor(slot: u32) -> Self {
        Self { run: ShardTypes::RUN_ACTOR, index: slot, what: What::Actor }
    }

    #[inline(always)]
    pub fn task(index: u32) -> Self {
        Self { run: ShardTypes::POLL_TASK, index, what: What::Task }
    }

    #[inline(always)]
    pub fn session(index: u32) -> Self {
        Self { run: ShardTypes::RUN_SESSION, index, what: What::Session }
    }

    #[inline(always)]
    pub fn staged() -> Self {
        Self { run: ShardTypes::RUN_STAGED, index: 0, what: What::Staged }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum What {
    /// An actor whose next message is known to be for a plain handler.
    PlainHandler,
    Actor,
    Task,
    /// A session whose frames may go straight to its actor's handlers.
    Session,
    /// The staged messages.
    Staged,
}

pub type ReadyQueue = Fifo<Ready>;
