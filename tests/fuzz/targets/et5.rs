//! `cargo +nightly fuzz run --fuzz-dir tests/fuzz -s none et5`

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| waypost_fuzz::et5::check(input));
