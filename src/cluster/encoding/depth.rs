//! How deep a value may be, and the stack that it takes.

use std::cell::Cell;

/// Each struct, tuple, collection, `Some` and variant with data is a level.
pub const MAX_LEVELS: u32 = 20_000;
/// In serde's own buffer. Lower, since `untagged` copies all that is below it at each level.
pub const MAX_BUFFERED: u32 = 6_000;

/// The first levels take what stack there is, which spares small messages the checks.
const UNCHECKED: u32 = 4;
/// For the frames between two checks.
pub const RED_ZONE: usize = 256 << 10;
/// No check runs inside serde's buffer, so its stack is set aside beforehand.
const PER_BUFFERED_LEVEL: usize = 16 << 10;

/// Why the adapter itself gave up.
#[derive(Clone, Copy, PartialEq, derive_more::Display)]
pub enum Objection {
    #[display("it is nested more than {MAX_LEVELS} levels deep")]
    TooDeep,
    #[display(
        "it is nested more than {MAX_BUFFERED} levels deep in `untagged`, `tag`, `flatten` or the like"
    )]
    TooDeepInBuffer,
    #[display("it is deeper than its header says")]
    WrongHeader,
    #[display("the compact form cannot leave out the field `{_0}`")]
    Skipped(&'static str),
    #[display("it needs more stack")]
    NeedsStack,
}

/// The limits of one pass over a value.
pub struct Room {
    levels: u32,
    /// The stack that must be free at each level.
    pub reserve: usize,
    /// Kept here, since postcard's errors drop their text.
    pub objection: Cell<Option<Objection>>,
}

impl Room {
    /// For a value of `levels`, of which `buffered` may be in serde's buffer.
    #[inline]
    pub fn new(levels: u32, buffered: u32) -> Self {
        let reserve = RED_ZONE + buffered.min(MAX_BUFFERED) as usize * PER_BUFFERED_LEVEL;
        Self { levels: levels.min(MAX_LEVELS), reserve, objection: Cell::new(None) }
    }

    /// The level below `depth`.
    #[inline]
    pub fn below(&self, depth: u32) -> Result<u32, Objection> {
        match depth {
            _ if depth < self.levels => Ok(depth + 1),
            MAX_LEVELS => Err(self.object(Objection::TooDeep)),
            _ => Err(self.object(Objection::WrongHeader)),
        }
    }

    #[cold]
    pub fn object(&self, objection: Objection) -> Objection {
        self.objection.set(Some(objection));
        objection
    }

    #[cold]
    pub fn explain(&self, error: impl ToString) -> String {
        self.objection.get().map_or_else(|| error.to_string(), |objection| objection.to_string())
    }

    #[inline]
    pub fn is_low(&self, depth: u32) -> bool {
        depth > UNCHECKED && !has_stack(self.reserve)
    }

    /// Runs `code` with the reserve free.
    #[inline(always)]
    pub fn run<T>(&self, code: impl FnOnce() -> T) -> T {
        if has_stack(self.reserve) { code() } else { self.on_new_stack(code) }
    }

    /// Only the pages that are touched take memory.
    #[cold]
    #[inline(never)]
    pub fn on_new_stack<T>(&self, code: impl FnOnce() -> T) -> T {
        stacker::grow(2 * self.reserve + (4 << 20), code)
    }
}

#[inline]
pub fn has_stack(bytes: usize) -> bool {
    stacker::remaining_stack().is_some_and(|left| left >= bytes)
}
