//! `cargo +nightly fuzz run --fuzz-dir tests/fuzz -s none session`

#![no_main]

use waypost_fuzz::session::{Case, check};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[settings, habits], rest)) = input.split_first_chunk() else { return };
    let Some((habits, stream)) = rest.split_at_checked(usize::from(habits % 16) + 1) else {
        return;
    };
    check(&Case { settings, habits, stream });
});
