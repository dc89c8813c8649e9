//! The flags that choose the layers.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use rustls::pki_types::ServerName;

#[derive(Args, Clone)]
pub struct TransportFlags {
    /// Speak TLS; a server that the run starts gets a throwaway certificate
    #[arg(long)]
    tls: bool,

    /// PEM file of the authorities that may have signed the target's certificate; implies --tls
    #[arg(long, value_name = "FILE", requires = "target")]
    pub(super) tls_ca: Option<PathBuf>,

    /// The name that the target's certificate must have [default: the target's IP address]
    #[arg(long, value_name = "NAME", requires = "tls_ca", value_parser = server_name)]
    pub(super) tls_name: Option<ServerName<'static>>,

    /// Speak WebSocket
    #[arg(long)]
    pub(super) websocket: bool,

    /// Start each connection with a PROXY header, v1 and v2 in turn
    #[arg(long)]
    pub(super) proxy_protocol: bool,
}

impl TransportFlags {
    pub fn check(&self, target: Option<SocketAddr>) -> anyhow::Result<()> {
        ensure!(
            !self.tls || target.is_none() || self.tls_ca.is_some(),
            "--tls with --target needs --tls-ca, to verify the target's certificate"
        );
        Ok(())
    }

    /// The layers from the socket up, or `None` for plain TCP.
    pub fn name(&self) -> Option<String> {
        let layers = [
            (self.proxy_protocol, "proxy"),
            (self.has_tls(), "tls"),
            (self.websocket, "websocket"),
        ];
        let names: Vec<_> = layers.iter().filter(|(on, _)| *on).map(|&(_, name)| name).collect();
        (!names.is_empty()).then(|| names.join("+"))
    }

    pub(super) fn has_tls(&self) -> bool {
        self.tls || self.tls_ca.is_some()
    }
}

fn server_name(name: &str) -> Result<ServerName<'static>, &'static str> {
    name.to_owned().try_into().map_err(|_| "it is neither a host's name nor an IP address")
}
