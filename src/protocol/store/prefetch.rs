//! Asks the processor for memory that will soon be needed. The `tokens` benchmark shows the gain.

#[inline(always)]
pub fn prefetch<T: ?Sized>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_value).cast());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_changes_nothing_and_takes_a_value_with_no_memory() {
        let (value, nothing) = (Box::new(7), Box::new(()));
        super::prefetch(&*value);
        super::prefetch(&*nothing);
        assert_eq!(*value, 7);
    }
}
