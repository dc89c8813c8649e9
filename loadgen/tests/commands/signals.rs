//! `loadgen serve` stops cleanly when asked.

use rustix::process::Signal;

use crate::process::Server;

#[test]
fn sigterm_and_sigint_exit_0() {
    for signal in [Signal::TERM, Signal::INT] {
        assert_eq!(Server::start(2).stop_with(signal).code(), Some(0), "{signal:?}");
    }
}
