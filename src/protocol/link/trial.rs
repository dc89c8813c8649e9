//! A first try at encoding a state, which gives up as soon as the state turns out to be large.

use std::cell::Cell;

thread_local! {
    /// The bytes that are left. An encoder sets it to zero when it gives up.
    static ALLOWANCE: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Gives nothing if the encoder has called [`give_up`].
pub fn within<T>(bytes: usize, encode: impl FnOnce() -> T) -> Option<T> {
    ALLOWANCE.set(bytes.max(1));
    let encoded = encode();
    (ALLOWANCE.replace(usize::MAX) > 0).then_some(encoded)
}

/// About how much this thread may encode of one value.
#[inline]
pub fn allowance() -> usize {
    ALLOWANCE.get()
}

#[cold]
pub fn give_up() {
    ALLOWANCE.set(0);
}
