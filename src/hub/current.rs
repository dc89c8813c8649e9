//! The shard that this thread is running, if any. Through it, a handle that is used inside a
//! handler takes that shard's senders and never a queue.

use super::Shard;
use crate::id::EngineId;
use crate::protocol::Core;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

thread_local! {
    // With no destructor, an access is a plain load. `Entered` empties it.
    static CURRENT: ManuallyDrop<Cell<Option<Rc<Shard>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// Makes a shard current until this is dropped.
pub struct Entered(Option<Rc<Shard>>);

pub fn enter(shard: &Rc<Shard>) -> Entered {
    Entered(CURRENT.with(|current| current.replace(Some(shard.clone()))))
}

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.with(|current| current.replace(self.0.take()));
    }
}

#[inline(always)]
pub fn any() -> Option<Rc<Shard>> {
    CURRENT.with(|current| {
        let shard = current.take();
        // The cell is empty, so there is nothing to drop.
        std::mem::forget(current.replace(shard.clone()));
        shard
    })
}

/// Runs `step` on this thread's shard of `engine`, or hands `input` back.
///
/// The shard is out of reach in a codec or a destructor that the protocol itself is running. Such
/// code takes the way in from outside.
#[inline(always)]
pub fn with<I, T>(
    engine: EngineId,
    input: I,
    step: impl FnOnce(&mut Core, I) -> T,
) -> Result<T, I> {
    if let Some(shard) = any()
        && shard.engine == engine
        && let Ok(mut core) = shard.core.try_borrow_mut()
    {
        return Ok(step(&mut core, input));
    }
    Err(input)
}
