//! `cargo +nightly fuzz run --fuzz-dir tests/fuzz -s none websocket`

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [tls, one, other, frames @ ..] = input {
        waypost_fuzz::transport::check_frames(*tls == u8::MAX, &[*one, *other], frames);
    }
});
