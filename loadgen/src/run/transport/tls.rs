//! The client's end of TLS. It always verifies the server.

use std::io::{self, BufRead, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, NamedGroup, RootCertStore};

use super::closed::Closed;

/// What the server has to prove.
pub struct Trust {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Trust {
    pub fn read(file: &Path, name: ServerName<'static>) -> anyhow::Result<Self> {
        let pem = crate::serve::read_saved(file)?;
        let authorities = CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>();
        let trust = authorities.map_err(Into::into).and_then(|all| Self::new(all, name));
        trust.with_context(|| format!("cannot trust {file:?}"))
    }

    pub fn new(
        authorities: impl IntoIterator<Item = CertificateDer<'static>>,
        name: ServerName<'static>,
    ) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        authorities.into_iter().try_for_each(|authority| roots.add(authority))?;
        ensure!(!roots.is_empty(), "it holds no PEM certificate");
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, which a load does not need"
        )]
        let mut provider = rustls::crypto::ring::default_provider();
        // As browsers do. The default is P-384, which costs a server many times as much.
        provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { config: config.into(), name })
    }

    pub fn host_name(&self) -> Option<&str> {
        if let ServerName::DnsName(name) = &self.name { Some(name.as_ref()) } else { None }
    }

    pub fn connect(&self) -> io::Result<Tls> {
        let connection = ClientConnection::new(self.config.clone(), self.name.clone());
        let mut connection = connection.map_err(io::Error::other)?;
        // The socket's high-water mark bounds the output.
        connection.set_buffer_limit(None);
        Ok(Tls(connection))
    }
}

pub struct Tls(ClientConnection);

impl Tls {
    pub fn encrypt(&mut self, plain: &[u8], last: bool, sealed: &mut Vec<u8>) -> io::Result<()> {
        self.0.writer().write_all(plain)?;
        if last {
            self.0.send_close_notify();
        }
        while self.0.wants_write() {
            self.0.write_tls(sealed)?;
        }
        Ok(())
    }

    pub fn decrypt(
        &mut self,
        mut sealed: &[u8],
        mut pass: impl FnMut(&[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        while !sealed.is_empty() {
            self.0.read_tls(&mut sealed)?;
            self.0.process_new_packets().map_err(explain)?;
            let mut reader = self.0.reader();
            loop {
                let count = match reader.fill_buf() {
                    Ok([]) => bail!(Closed::default()),
                    Ok(plain) => pass(plain).map(|()| plain.len())?,
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error.into()),
                };
                reader.consume(count);
            }
        }
        Ok(())
    }
}

fn explain(error: rustls::Error) -> anyhow::Error {
    // `openssl req -x509` makes such a certificate unless it is told otherwise.
    if error.to_string().contains("CaUsedAsEndEntity") {
        return anyhow!(
            "TLS failed: the server's certificate is an authority's; it needs CA:FALSE"
        );
    }
    anyhow!("TLS failed: {error}")
}
