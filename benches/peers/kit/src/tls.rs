//! Certificates, and the use of rustls that the client and the bare echo share.

use crate::tcp::unless_blocked;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::{self, cipher_suite::TLS13_AES_128_GCM_SHA256};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConnectionCommon, RootCertStore, ServerConfig};
use std::io::{self, BufRead, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use tempfile::TempDir;

#[derive(Clone, Copy)]
pub enum Key {
    Ecdsa,
    Rsa,
}

/// A throwaway certificate for loopback and its key, in PEM files that go with it.
pub struct Identity(TempDir);

impl Identity {
    /// By `openssl`, since ring cannot make an RSA key.
    pub fn new(key: Key) -> Self {
        let identity = Self(TempDir::new().unwrap());
        let key = match key {
            Key::Ecdsa => "ec -pkeyopt ec_paramgen_curve:P-256",
            Key::Rsa => "rsa:2048",
        };
        let arguments = format!(
            "req -x509 -newkey {key} -nodes -keyout key.pem -out cert.pem -subj /CN=loopback \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        );
        let mut openssl = Command::new("openssl");
        let made = openssl.args(arguments.split(' ')).current_dir(&identity.0).output();
        let made = made.expect("openssl is installed");
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        identity
    }

    pub fn certificate(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    pub fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    /// The defaults of rustls.
    pub fn server_config(&self) -> Arc<ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(self.certificate()).unwrap()];
        let key = PrivateKeyDer::from_pem_file(self.key()).unwrap();
        let builder = ServerConfig::builder_with_provider(provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap();
        builder.with_no_client_auth().with_single_cert(chain, key).unwrap().into()
    }
}

#[expect(deprecated, reason = "it is the provider of Waypost's gate")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// It offers only the cipher suite and the key exchange that browsers choose from ring's, so every
/// server uses those. It never resumes.
pub fn client_config(certificate: &Path) -> Arc<ClientConfig> {
    let (mut roots, mut provider) = (RootCertStore::empty(), provider());
    roots.add(CertificateDer::from_pem_file(certificate).unwrap()).unwrap();
    provider.cipher_suites = vec![TLS13_AES_128_GCM_SHA256];
    provider.kx_groups = vec![ring::kx_group::X25519];
    let builder = ClientConfig::builder_with_provider(provider.into());
    let builder = builder.with_protocol_versions(&[&rustls::version::TLS13]).unwrap();
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.into()
}

/// Takes bytes that have been read already, since rustls would read a socket 4 KiB at a time.
pub fn decrypt<Side>(
    tls: &mut ConnectionCommon<Side>,
    mut sealed: &[u8],
    mut take: impl FnMut(&[u8]),
) -> io::Result<()> {
    while !sealed.is_empty() {
        tls.read_tls(&mut sealed)?;
        tls.process_new_packets().map_err(io::Error::other)?;
        let mut reader = tls.reader();
        while let Some(plain) = unless_blocked(reader.fill_buf())? {
            let len = plain.len();
            if len == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            take(plain);
            reader.consume(len);
        }
    }
    Ok(())
}

/// Writes what the socket has room for.
pub fn flush<Side>(tls: &mut ConnectionCommon<Side>, socket: &mut impl Write) -> io::Result<()> {
    while tls.wants_write() && unless_blocked(tls.write_tls(socket))?.is_some() {}
    Ok(())
}
