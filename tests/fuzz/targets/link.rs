//! `cargo +nightly fuzz run --fuzz-dir tests/fuzz -s none link`

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| waypost_fuzz::link::check(input));
