//! Memory for each `wss` session that waits. The clients are in a second process.

use super::{Client, PAYLOAD_BYTES, Server, Transport};
use crate::far_side::{self, FarSide};
use crate::tls::{Identity, Key};
use crate::usage::resident_bytes;
use crate::{Entry, Reading, cores};
use rustix::process::{Resource, getrlimit, setrlimit};
use std::time::Duration;

const CONNECT: &str = "connect";
const ECHO: &str = "echo";

pub fn idle_entry(
    system: &'static str,
    setting: &str,
    start: impl Fn(&Identity) -> Server + 'static,
) -> Entry {
    Entry::new("wss_idle", system, setting, move |trial| {
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).expect("the hard limit is allowed");
        if trial.far_side {
            be_clients(trial.size as usize);
        }
        let (mut far, identity) = (FarSide::start(), Identity::new(Key::Ecdsa));
        cores::pin(0);
        let server = start(&identity);
        let before = resident_bytes();
        far.ask::<u64>(format!(
            "{CONNECT} {} {}",
            server.address,
            identity.certificate().display()
        ));
        std::thread::sleep(trial.duration);
        let each = (resident_bytes() - before) / trial.size as f64;
        let sent: u64 = far.ask(ECHO);
        assert!(sent >= 2 * trial.size, "a session did not last");
        if let Some(handled) = &server.handled {
            assert_eq!(handled(None), sent, "a request did not pass through a handler");
        }
        Reading::new(each)
    })
}

/// Each question has every connection make one request, and is answered with their number so far.
fn be_clients(count: usize) -> ! {
    cores::pin(1);
    let mut client = None;
    far_side::serve(|question| {
        if let [CONNECT, to, certificate] = question.splitn(3, ' ').collect::<Vec<_>>()[..] {
            let wss = Transport { websocket: true, ..Transport::tls(certificate.as_ref()) };
            client = Client::over(&wss, to.parse().unwrap(), count, PAYLOAD_BYTES, false)
                .unwrap()
                .into();
        }
        let client = client.as_mut().expect("the first question connects");
        client.closed_loop(1, Duration::ZERO).and_then(|_| client.settle()).unwrap()
    })
}
