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
    static CURRENT: Place = const { ManuallyDrop::new(Cell::new(None)) };
    // The same shard. `with` takes it out and puts it back, which is cheaper than counting it.
    static ON_LOAN: Place = const { ManuallyDrop::new(Cell::new(None)) };
}

type Place = ManuallyDrop<Cell<Option<Rc<Shard>>>>;

/// Makes a shard current until this is dropped.
pub struct Entered([Option<Rc<Shard>>; 2]);

pub fn enter(shard: &Rc<Shard>) -> Entered {
    let enter = |place: &Place| place.replace(Some(shard.clone()));
    Entered([CURRENT.with(enter), ON_LOAN.with(enter)])
}

impl Drop for Entered {
    fn drop(&mut self) {
        for (place, earlier) in [&CURRENT, &ON_LOAN].into_iter().zip(&mut self.0) {
            place.with(|place| place.replace(earlier.take()));
        }
    }
}

struct Loan(Option<Rc<Shard>>);

impl Drop for Loan {
    #[inline(always)]
    fn drop(&mut self) {
        // The cell is empty, so there is nothing to drop.
        ON_LOAN.with(|place| std::mem::forget(place.replace(self.0.take())));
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

/// Runs `f` on this thread's shard of `engine`, or hands `input` back.
///
/// The shard is out of reach in a codec or a destructor that the protocol itself is running. Such
/// code takes the way in from outside.
#[inline(always)]
pub fn with<I, T>(engine: EngineId, input: I, f: impl FnOnce(&mut Core, I) -> T) -> Result<T, I> {
    let loan = Loan(ON_LOAN.with(|place| place.take()));
    if let Some(shard) = &loan.0
        && shard.engine == engine
        && let Ok(mut core) = shard.core.try_borrow_mut()
    {
        return Ok(f(&mut core, input));
    }
    Err(input)
}
