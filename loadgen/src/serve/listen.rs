//! The flags that say where clients connect and which wire they speak.

use super::transport::{Transport, TransportFlags};
use super::world::World;
use super::{et5, routes};
use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use serde::Serialize;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use waypost::Engine;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Codec {
    /// Waypost's own wire
    Native,
    /// The wire and the demo of the ET framework, version 5
    Et5,
}

#[derive(Args)]
pub struct ListenFlags {
    /// IP address and port for clients; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,

    /// The wire that clients speak
    #[arg(long, value_name = "NAME", value_enum, default_value_t = Codec::Native)]
    pub(super) codec: Codec,

    /// The address that ET's realm tells clients to dial, where it differs from --listen; with --websocket, also a URL
    #[arg(long, value_name = "ADDR")]
    gate_address: Option<String>,
}

impl ListenFlags {
    pub fn on_loopback(codec: Codec) -> Self {
        Self { listen: (Ipv4Addr::LOCALHOST, 0).into(), codec, gate_address: None }
    }

    pub fn check(&self, transport: &TransportFlags) -> Result<()> {
        let Some(address) = &self.gate_address else { return Ok(()) };
        ensure!(self.codec == Codec::Et5, "--gate-address needs --codec et5");
        if is_url(address) {
            ensure!(transport.websocket, "a URL as --gate-address needs --websocket");
            return Ok(());
        }
        let address: SocketAddr = address.parse().ok().with_context(|| {
            format!("--gate-address {address:?} is not an IP address and a port, or a ws(s):// URL")
        })?;
        ensure!(
            !address.ip().is_unspecified() && address.port() != 0,
            "--gate-address {address} is not one that a client can dial"
        );
        Ok(())
    }

    /// Returns the address that it bound.
    pub(super) fn open(
        &self,
        engine: &Engine,
        transport: &Transport,
        world: World,
    ) -> Result<SocketAddr> {
        if self.codec == Codec::Native {
            return Ok(engine.listen(self.listen, transport.under(routes::gate(world)))?);
        }
        let realm = Arc::new(et5::Realm::default());
        let bound = engine.listen(self.listen, transport.under(et5::gate(realm.clone())))?;
        realm.gate.get_or_init(|| match &self.gate_address {
            Some(url) if is_url(url) => url.clone(),
            Some(address) => format!("{}{address}", transport.scheme()),
            None => format!("{}{}", transport.scheme(), dialable(bound)),
        });
        Ok(bound)
    }
}

/// A certificate is mostly for a host's name, and a balancer may add the TLS.
fn is_url(address: &str) -> bool {
    address.starts_with("ws://") || address.starts_with("wss://")
}

fn dialable(bound: SocketAddr) -> SocketAddr {
    if !bound.ip().is_unspecified() {
        return bound;
    }
    let loopback = (Ipv4Addr::LOCALHOST, bound.port()).into();
    tracing::warn!("the realm sends clients to {loopback}; other machines need --gate-address");
    loopback
}
