//! A run verifies its target's certificate, and a server takes a new one on SIGHUP.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::process::{Run, Server, loadgen};
use crate::refusals::assert_refused;

const LOAD: &str = "--seconds 0.05 --connections 2";

/// A self-signed certificate and its key.
pub struct Files(TempDir);

impl Files {
    pub fn naming(name: &str) -> Self {
        Self::of(CertificateParams::new([name.into()]).unwrap())
    }

    fn of(parameters: CertificateParams) -> Self {
        let (files, key) = (Self(tempfile::tempdir().unwrap()), KeyPair::generate().unwrap());
        fs::write(files.path("cert"), parameters.self_signed(&key).unwrap().pem()).unwrap();
        fs::write(files.path("key"), key.serialize_pem()).unwrap();
        files
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}.pem", self.0.path().display())
    }

    pub fn to_serve(&self) -> String {
        format!("--shards 2 --tls-cert {} --tls-key {}", self.path("cert"), self.path("key"))
    }

    pub fn to_trust(&self, server: &Server) -> String {
        format!("--target {} --tls-ca {}", server.gate, self.path("cert"))
    }
}

#[track_caller]
fn assert_distrusted(flags: &str, cause: &str) {
    // Only the second asks for the number of shards first.
    for scenario in ["forward", "mixed"] {
        assert_refused(&mut loadgen(&format!("run {LOAD} --scenario {scenario} {flags}")), cause);
    }
}

#[test]
fn the_target_must_have_the_name_and_the_authority() {
    let files = Files::naming("game.example");
    let server = Server::with(&files.to_serve());
    let trusting = files.to_trust(&server);
    Run::clean(&format!("{LOAD} {trusting} --tls-name game.example"));
    assert_distrusted(&trusting, "not valid for name");
    assert_distrusted(&format!("{trusting} --tls-name other.example"), "not valid for name");
    let stranger = Files::naming("game.example");
    let flags = format!("{} --tls-name game.example", stranger.to_trust(&server));
    assert_distrusted(&flags, "invalid peer certificate");
}

#[test]
fn an_authoritys_certificate_on_the_server_is_explained() {
    let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let files = Files::of(parameters);
    assert_distrusted(&files.to_trust(&Server::with(&files.to_serve())), "CA:FALSE");
}

#[test]
fn sighup_takes_new_files_only_if_they_match() {
    let (served, next) = (Files::naming("127.0.0.1"), Files::naming("127.0.0.1"));
    let mut server = Server::logging(&served.to_serve());

    fs::copy(next.path("key"), served.path("key")).unwrap();
    server.signal(Signal::HUP);
    server.wait_for_log("the old certificate stays");
    Run::clean(&format!("{LOAD} {}", served.to_trust(&server)));

    fs::copy(next.path("cert"), served.path("cert")).unwrap();
    server.signal(Signal::HUP);
    server.wait_for_log("the certificate was reloaded");
    Run::clean(&format!("{LOAD} {}", next.to_trust(&server)));
    assert_eq!(server.stop_with(Signal::TERM).code(), Some(0));
}
