//! How to reach etcd, checked when the node starts.

use super::layout::Keys;
use crate::cluster::EtcdOptions;
use etcd_client::{Certificate, ConnectOptions, Identity, TlsOptions};
use std::io;
use std::path::Path;
use std::time::Duration;

pub struct EtcdSettings {
    pub(super) endpoints: Vec<(String, ConnectOptions)>,
    pub(super) keys: Keys,
    pub(super) secret: Vec<u8>,
    pub(super) compact: bool,
    /// How long an endpoint may take over a renewal before the next is tried.
    pub(super) patience: Duration,
    /// Between two rounds of compacting and sweeping.
    pub tick: Duration,
}

impl EtcdSettings {
    pub fn new(
        endpoints: &[String],
        prefix: &str,
        secret: &[u8],
        options: &EtcdOptions,
        patience: Duration,
    ) -> io::Result<Self> {
        if endpoints.is_empty() {
            return Err(io::Error::other("the list of etcd endpoints is empty"));
        } else if endpoints.iter().any(|endpoint| endpoint.contains('@')) {
            // Endpoints are logged.
            return Err(io::Error::other(
                "an etcd endpoint holds a user; give that in `EtcdOptions::user`",
            ));
        }
        let mut tls = match &options.ca_file {
            Some(file) => TlsOptions::new()
                .ca_certificate(Certificate::from_pem(read_pem(file, "CERTIFICATE")?)),
            None => TlsOptions::new().with_native_roots(),
        };
        if let Some((certificate, key)) = &options.certificate_files {
            tls = tls.identity(Identity::from_pem(
                read_pem(certificate, "CERTIFICATE")?,
                read_pem(key, "PRIVATE KEY")?,
            ));
        }
        // An etcd member that is cut off from its leader then ends the watch, and does not sit mute.
        let mut plain = ConnectOptions::new().with_require_leader(true);
        if let Some((name, password)) = &options.user {
            plain = plain.with_user(name, password).with_auto_token_refresh(true);
        }
        let has_files = options.ca_file.is_some() || options.certificate_files.is_some();
        let with_options = |endpoint: &String| match has_files || endpoint.starts_with("https://") {
            true => (endpoint.clone(), plain.clone().with_tls(tls.clone())),
            false => (endpoint.clone(), plain.clone()),
        };
        let (endpoints, keys, secret) =
            (endpoints.iter().map(with_options).collect(), Keys::new(prefix), secret.to_vec());
        Ok(Self {
            endpoints,
            keys,
            secret,
            compact: options.compact,
            patience,
            tick: Duration::from_secs(10),
        })
    }
}

fn read_pem(file: &Path, label: &str) -> io::Result<String> {
    let fail =
        |cause: &dyn std::fmt::Display| io::Error::other(format!("{}: {cause}", file.display()));
    let text = std::fs::read_to_string(file).map_err(|error| fail(&error))?;
    let start = text.find("-----BEGIN").ok_or_else(|| fail(&"it is not in PEM form"))?;
    if !text.contains(&format!("{label}-----")) {
        return Err(fail(&format_args!("it holds no {}", label.to_lowercase())));
    }
    Ok(text[start..].into())
}
