//! What a gate shows its TLS clients.

use crate::protocol::transport::TlsSettings;
use parking_lot::RwLock;
use rustls::crypto::ring;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{InconsistentKeys, ServerConfig};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_FILE_BYTES: u64 = 1 << 20;
const VERSION_1: &str = "begins with an X.509 version 1 certificate, which browsers refuse too; \
    give `openssl x509` a subjectAltName with `-extfile`";
const KEY_KINDS: &str =
    "RSA of 2048 to 4096 bits, Ed25519, or P-256 or P-384 as `openssl genpkey` writes it";

/// A gate's certificate and key, or a whole rustls [`ServerConfig`]. See [`Gate::tls`](super::Gate::tls).
///
/// Clones share their contents, so keep one to replace them while the gate runs. That affects only
/// handshakes that begin later.
#[derive(Clone, derive_more::Debug)]
pub struct Certificates {
    #[debug(skip)]
    pub(super) settings: TlsSettings,
    files: Option<(PathBuf, PathBuf)>,
}

/// A certificate or a key that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateError {
    /// That file is at fault.
    #[error("{path:?} {reason}")]
    #[non_exhaustive]
    File {
        /// As it was given.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// These certificates came from a [`ServerConfig`].
    #[error("there are no files to reload; use `Certificates::replace`")]
    NoFiles,
}

impl Certificates {
    /// Reads PEM files as certbot and openssl write them: the certificate followed by its chain, and an
    /// RSA, ECDSA or Ed25519 key without a password. They may be the same file.
    pub fn from_pem_files(
        chain: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> Result<Self, CertificateError> {
        let (chain, key) = (chain.as_ref(), key.as_ref());
        Ok(Self { files: Some((chain.into(), key.into())), ..load(chain, key)?.into() })
    }

    /// Reads the files again, as after a renewal. On an error the gate keeps what it has. It blocks,
    /// so do not call it from a handler.
    pub fn reload(&self) -> Result<(), CertificateError> {
        let (chain, key) = self.files.as_ref().ok_or(CertificateError::NoFiles)?;
        load(chain, key).map(|config| self.replace(config))
    }

    /// Uses `config` from now on.
    pub fn replace(&self, config: impl Into<Arc<ServerConfig>>) {
        *self.settings.write() = config.into();
    }
}

/// For client certificates, several names, or another provider.
impl From<Arc<ServerConfig>> for Certificates {
    fn from(config: Arc<ServerConfig>) -> Self {
        Self { settings: Arc::new(RwLock::new(config)), files: None }
    }
}

impl From<ServerConfig> for Certificates {
    fn from(config: ServerConfig) -> Self {
        Arc::new(config).into()
    }
}

fn fault(path: &Path, reason: impl Into<String>) -> CertificateError {
    CertificateError::File { path: path.into(), reason: reason.into() }
}

fn load(chain_path: &Path, key_path: &Path) -> Result<ServerConfig, CertificateError> {
    let malformed = |path, error: pem::Error| match error {
        pem::Error::MissingSectionEnd { .. } => fault(path, "is cut off before an END line"),
        error => fault(path, format!("is not valid PEM: {error}")),
    };
    let chain = CertificateDer::pem_slice_iter(read(chain_path)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .map_err(|error| malformed(chain_path, error))?;
    if chain.is_empty() {
        return Err(fault(chain_path, "holds no PEM certificate"));
    }
    let text = read(key_path)?;
    let key = PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
        _ if text.contains("ENCRYPTED") => {
            fault(key_path, "holds a key with a password; `openssl pkey` removes that")
        }
        pem::Error::NoItemsFound => fault(key_path, "holds no PEM private key"),
        error => malformed(key_path, error),
    })?;
    // Named, since the default would panic in a program that links two providers.
    #[allow(deprecated, reason = "it has no post-quantum key exchange, but links use it already")]
    let provider = Arc::new(ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring has them all");
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key).map_err(
        |error| match error {
            rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch) => fault(
                key_path,
                format!("is not the key of the first certificate in {chain_path:?}"),
            ),
            rustls::Error::InvalidCertificate(_) if error.to_string().contains("CertVersion") => {
                fault(chain_path, VERSION_1)
            }
            rustls::Error::InvalidCertificate(_) => {
                fault(chain_path, format!("begins with a certificate that cannot be used: {error}"))
            }
            _ => fault(key_path, format!("must hold {KEY_KINDS}: {error}")),
        },
    )?;
    // The default cache has room for 256 returning clients, and tickets need none.
    if let Ok(ticketer) = ring::Ticketer::new() {
        config.ticketer = ticketer;
    }
    Ok(config)
}

fn read(path: &Path) -> Result<String, CertificateError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(path, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(fault(path, "is larger than 1 MiB"));
    } else if bytes.contains(&0) {
        return Err(fault(path, "is not PEM text; it may be DER, PKCS #12 or UTF-16"));
    }
    // Behind a byte order mark, or a joined file with no final newline, a section would be skipped.
    Ok(String::from_utf8_lossy(&bytes).replace("-----BEGIN ", "\n-----BEGIN "))
}
