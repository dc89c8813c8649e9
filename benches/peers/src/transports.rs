//! The same gate over WebSocket and TLS.

use crate::rig::Variant;
use crate::sockets::{gate, start_gate};
use kit::Entry;
use kit::tcp;
use kit::tls::Identity;
use waypost::gate::{Certificates, Gate};

pub fn entries() -> Vec<Entry> {
    let variant = Variant::Default;
    let (system, setting) = (variant.system(), variant.setting());
    let websocket = move || start_gate(variant, gate().websocket());
    let tls = move |identity: &Identity| start_gate(variant, secure(identity));
    let both = move |identity: &Identity| start_gate(variant, secure(identity).websocket());
    let mut entries = vec![tcp::idle_entry(system, setting, both)];
    entries.extend(tcp::websocket_entries(system, setting, websocket));
    entries.extend(tcp::tls_entries(system, setting, tls));
    entries.extend(tcp::storm_entries(system, setting, tls));
    entries
}

fn secure(identity: &Identity) -> Gate {
    gate().tls(Certificates::from_pem_files(identity.certificate(), identity.key()).unwrap())
}
