//! The machine's limits: the systems `ring` and `raw`.

mod echo;
mod fan_out;
mod relay;
mod ring;
mod server;
mod tls_echo;

use crate::Entry;
use crate::far_side::{self, FarSide};
use crate::tcp::{self, Server};
use crate::tls::Identity;
use std::time::Duration;

/// `spin` is how long a shard polls before it blocks. The raw servers try that too.
pub fn entries(spin: Duration) -> Vec<Entry> {
    let mut entries = vec![Entry::new("call_across", "ring", "both spin", ring::call)];
    entries.extend(tcp::room_entries("raw", "spins", || fan_out::start().unwrap()));
    for (setting, spin) in [("blocks", Duration::ZERO), ("polls as long as a shard", spin)] {
        let echo = move || Server { address: echo::start(spin).unwrap(), handled: None };
        entries.extend(tcp::gate_entries("raw", setting, echo));
        let tls = move |identity: &Identity| Server {
            address: tls_echo::start(identity.server_config(), spin).unwrap(),
            handled: None,
        };
        entries.extend(tcp::tls_entries("raw", setting, tls));
        entries.extend(tcp::storm_entries("raw", setting, tls));
        entries.extend(tcp::relay_entries("raw", setting, move |far| start_relay(far, spin)));
    }
    entries
}

fn start_relay(far: Option<&mut FarSide>, spin: Duration) -> Server {
    let Some(far) = far else { far_side::serve(|_| echo::start(spin).unwrap()) };
    Server { address: relay::start(far.ask("echo"), spin).unwrap(), handled: None }
}
