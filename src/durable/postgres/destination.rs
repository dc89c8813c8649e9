//! From a URL to the settings of a connection. No error here quotes what may be a password.

use rustls::pki_types::{CertificateDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TCP_TIMEOUT: Duration = Duration::from_secs(15);
const KEEPALIVE: Duration = Duration::from_secs(5);

pub struct Destination {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The hosts and the database.
    pub name: String,
}

impl Destination {
    pub fn parse(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it must begin with postgres:// or postgresql://".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // A part of the password would be taken for a name, and be shown as one.
        if query.contains('@') || base.matches('@').count() > 1 {
            return Err("within a name, a password or a value, write @ as %40 and ? as %3F".into());
        }
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => roots = Some(value),
                _ => others.push(option),
            }
        }
        let parsed = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = parsed.map_err(|error| match query.contains("password=") {
            true => error.to_string(),
            false => with_causes(&error),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host".into());
        }
        let uses_tls = match mode {
            None => roots.is_some() || !is_local(&config),
            Some("require" | "verify-ca" | "verify-full") => true,
            Some("disable") => false,
            Some(_) => {
                return Err("sslmode must be verify-full, verify-ca, require or disable".into());
            }
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        add_defaults(&mut config, query);
        let roots = if uses_tls { read_roots(roots)? } else { RootCertStore::empty() };
        Ok(Self { name: name(&config), tls: connector(roots), config })
    }
}

pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn add_defaults(config: &mut Config, query: &str) {
    config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
    config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(TCP_TIMEOUT));
    config.keepalives_interval(config.get_keepalives_interval().unwrap_or(KEEPALIVE));
    if !query.contains("keepalives_idle=") {
        config.keepalives_idle(KEEPALIVE);
    }
    if config.get_application_name().is_none() {
        config.application_name("waypost");
    }
    if config.get_hosts().len().max(config.get_hostaddrs().len()) > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
}

fn name(config: &Config) -> String {
    let host = |host: &Host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    };
    let mut hosts: Vec<_> = config.get_hosts().iter().map(host).collect();
    if hosts.is_empty() {
        hosts.extend(config.get_hostaddrs().iter().map(IpAddr::to_string));
    }
    let ports = config.get_ports().iter().cycle().chain(std::iter::repeat(&5432));
    let hosts: Vec<_> =
        hosts.iter().zip(ports).map(|(host, port)| format!("{host}:{port}")).collect();
    let database = config.get_dbname().or(config.get_user()).unwrap_or_default();
    format!("{}/{database}", hosts.join(","))
}

fn read_roots(option: Option<&str>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    let Some(file) = option.filter(|&it| it != "system") else {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let advice = "the system has no root certificates; name a file in sslrootcert";
        return if roots.is_empty() { Err(advice.into()) } else { Ok(roots) };
    };
    let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
    let unusable = |cause: &dyn std::fmt::Display| format!("sslrootcert {file}: {cause}");
    for certificate in CertificateDer::pem_file_iter(&*file).map_err(|it| unusable(&it))? {
        roots.add(certificate.map_err(|it| unusable(&it))?).map_err(|it| unusable(&it))?;
    }
    if roots.is_empty() { Err(unusable(&"it holds no PEM certificate")) } else { Ok(roots) }
}

#[allow(deprecated, reason = "the other provider needs more than a C compiler")]
fn connector(roots: RootCertStore) -> MakeRustlsConnect {
    let mut tls =
        ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring supports them")
            .with_root_certificates(roots)
            .with_no_client_auth();
    // `sslnegotiation=direct` needs it.
    tls.alpn_protocols = vec![b"postgresql".to_vec()];
    MakeRustlsConnect::new(tls)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn postgres_goes_without_tls_by_default_only_on_this_machine() {
        let is_local = |rest| is_local(&format!("postgres://{rest}").parse().unwrap());
        for local in ["localhost", "127.0.0.9:1", "[::1]", "localhost,127.0.0.1"] {
            assert!(is_local(local), "{local}");
        }
        for remote in ["db.example", "localhost,192.0.2.1", "localhost?hostaddr=192.0.2.1"] {
            assert!(!is_local(remote), "{remote}");
        }
    }
}
