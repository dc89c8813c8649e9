//! The layers between a client's socket and the codec.

use anyhow::{Context, Result};
use clap::Args;
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;
use std::ffi::OsString;
use std::path::PathBuf;
use waypost::gate::{Certificates, Gate};

#[derive(Args, Default)]
pub struct TransportFlags {
    /// Speak only TLS, with this PEM file's certificate chain; SIGHUP reads both files again
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// PEM file of the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Speak only WebSocket, on any path
    #[arg(long)]
    pub websocket: bool,

    /// Require a PROXY header, v1 or v2, at the start of each connection
    #[arg(long)]
    pub proxy_protocol: bool,
}

/// The flags, with their files read.
pub struct Transport {
    certificates: Option<Certificates>,
    websocket: bool,
    proxy_protocol: bool,
}

impl TransportFlags {
    pub fn load(&self) -> Result<Transport> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let certificates =
            files.map(|(cert, key)| Certificates::from_pem_files(cert, key)).transpose()?;
        Ok(Transport {
            certificates,
            websocket: self.websocket,
            proxy_protocol: self.proxy_protocol,
        })
    }

    /// The same flags, for another process.
    pub fn arguments(&self) -> Vec<OsString> {
        let mut arguments = Vec::new();
        for (flag, file) in [("--tls-cert", &self.tls_cert), ("--tls-key", &self.tls_key)] {
            arguments.extend(file.iter().flat_map(|file| [flag.into(), file.into()]));
        }
        arguments.extend(self.websocket.then(|| "--websocket".into()));
        arguments.extend(self.proxy_protocol.then(|| "--proxy-protocol".into()));
        arguments
    }
}

impl Transport {
    pub(super) fn under(&self, gate: Gate) -> Gate {
        let gate = self.certificates.iter().cloned().fold(gate, Gate::tls);
        let gate = if self.websocket { gate.websocket() } else { gate };
        if self.proxy_protocol { gate.proxy_protocol() } else { gate }
    }

    /// What stands before an address that a client is told to dial.
    pub(super) fn scheme(&self) -> &'static str {
        match (self.websocket, &self.certificates) {
            (false, _) => "",
            (true, None) => "ws://",
            (true, Some(_)) => "wss://",
        }
    }

    pub(super) fn reload_on_hangup(&self) -> Result<()> {
        let Some(certificates) = self.certificates.clone() else { return Ok(()) };
        let mut hangups = Signals::new([SIGHUP]).context("cannot handle SIGHUP")?;
        let reload = move || {
            for _ in hangups.forever() {
                match certificates.reload() {
                    Ok(()) => tracing::info!("the certificate was reloaded"),
                    Err(error) => tracing::error!("the old certificate stays: {error}"),
                }
            }
        };
        let thread = std::thread::Builder::new().name("hangups".into()).spawn(reload);
        thread.map(drop).context("cannot wait for SIGHUP")
    }
}
