//! The transport of the servers that a run starts.

use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;

use anyhow::Context;
use rcgen::CertifiedKey;
use rustls::pki_types::CertificateDer;
use tempfile::TempDir;

use super::dialer::Dialer;
use super::flags::TransportFlags;
use super::tls::Trust;
use crate::serve;

pub struct OwnGate {
    pub flags: serve::TransportFlags,
    /// A throwaway certificate, and the private directory of its files.
    certificate: Option<(CertificateDer<'static>, TempDir)>,
}

impl OwnGate {
    pub fn new(wanted: &TransportFlags) -> anyhow::Result<Self> {
        let TransportFlags { websocket, proxy_protocol, .. } = *wanted;
        let flags = serve::TransportFlags { websocket, proxy_protocol, ..Default::default() };
        let mut gate = Self { flags, certificate: None };
        if wanted.has_tls() {
            gate.certify().context("cannot make a certificate")?;
        }
        Ok(gate)
    }

    /// Removes the files, which the servers must have read by now.
    pub fn into_dialer(
        self,
        flags: &TransportFlags,
        codec: serve::Codec,
    ) -> anyhow::Result<Dialer> {
        let trust = |(certificate, _)| Trust::new([certificate], Ipv4Addr::LOCALHOST.into());
        Ok(Dialer::new(flags, codec, self.certificate.map(trust).transpose()?))
    }

    fn certify(&mut self) -> anyhow::Result<()> {
        let CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let directory =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let save = |name, pem| {
            let path = directory.path().join(name);
            std::fs::write(&path, pem).map(|()| Some(path))
        };
        self.flags.tls_cert = save("cert.pem", cert.pem())?;
        self.flags.tls_key = save("key.pem", signing_key.serialize_pem())?;
        self.certificate = Some((cert.into(), directory));
        Ok(())
    }
}
