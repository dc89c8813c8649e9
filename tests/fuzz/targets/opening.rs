//! `cargo +nightly fuzz run --fuzz-dir tests/fuzz -s none opening`

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [stack, one, other, bytes @ ..] = input {
        waypost_fuzz::transport::check_opening(*stack, &[*one, *other], bytes);
    }
});
