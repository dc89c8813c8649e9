//! The flags that make a server a node of a cluster.

use super::{routes, saved};
use anyhow::{Context, Result, ensure};
use clap::Args;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;
use waypost::cluster::{Cluster, Directory};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct NodeFlags {
    /// This node's number
    #[arg(long, value_name = "N", default_value_t = 1)]
    node: u32,

    /// IP address and port for other nodes; without --join or --etcd, this node hosts the directory
    #[arg(long, value_name = "ADDR", requires = "secret_file")]
    link: Option<SocketAddr>,

    /// The address or `host:port` that other nodes dial, where it differs from --link
    #[arg(long, value_name = "ADDR", requires = "link")]
    advertise: Option<String>,

    /// File with the secret that all nodes share, 16 to 4096 bytes
    #[arg(long, value_name = "FILE", requires = "link")]
    secret_file: Option<PathBuf>,

    /// Link address or `host:port` of the node that hosts the directory
    #[arg(long, value_name = "ADDR", requires = "link", conflicts_with = "etcd")]
    join: Option<String>,

    /// Client URLs of etcd, separated by commas; needs the cargo feature `etcd`
    #[arg(long, value_name = "URL", requires = "link", value_delimiter = ',')]
    etcd: Vec<String>,

    /// PEM file with the authorities to trust for etcd
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,

    /// PEM file with this client's certificate for etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,

    /// PEM file with that certificate's key
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,

    /// File with `name:password` of a user of etcd
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_user_file: Option<PathBuf>,

    /// Leave the links unencrypted to other nodes that also have this flag
    #[arg(long, requires = "link")]
    no_encryption: bool,

    /// How long after its last renewal a node counts as dead, 100 to 3600000 [default: 5000]
    #[arg(long, value_name = "N", requires = "link")]
    lease_ms: Option<u64>,

    /// Keep no players on this node
    #[arg(long, requires = "link")]
    gate_only: bool,
}

impl NodeFlags {
    pub fn lease(&self) -> Option<Duration> {
        self.lease_ms.map(Duration::from_millis)
    }

    pub fn is_on_loopback(&self) -> bool {
        self.link.is_some_and(|link| link.ip().is_loopback())
    }

    /// `None` for a server that is part of no cluster.
    pub fn cluster(&self, is_stored: bool) -> Result<Option<Cluster>> {
        let (Some(link), Some(secret_file)) = (self.link, &self.secret_file) else {
            ensure!(self.node == 1, "--node needs --link; a lone server is node 1");
            return Ok(None);
        };
        let secret = saved::read(secret_file)?.trim_ascii().to_vec();
        let mut cluster = Cluster::new(self.node, link, secret);
        cluster.advertise = self.advertise.as_ref().and_then(|text| text.parse().ok());
        cluster.advertise_name = self.advertise.clone().filter(|_| cluster.advertise.is_none());
        cluster.encrypt = !self.no_encryption;
        cluster.etcd.ca_file = self.etcd_ca.clone();
        cluster.etcd.certificate_files = self.etcd_cert.clone().zip(self.etcd_key.clone());
        if let Some(file) = &self.etcd_user_file {
            let text = String::from_utf8(saved::read(file)?).ok();
            let user =
                text.as_ref().and_then(|text| text.trim_end_matches(['\r', '\n']).split_once(':'));
            let (name, password) =
                user.with_context(|| format!("{} holds no `name:password`", file.display()))?;
            cluster.etcd.user = Some((name.into(), password.into()));
        }
        cluster.schema = routes::schema(is_stored);
        cluster.hosts_actors = !self.gate_only;
        if let Some(host) = &self.join {
            cluster.directory = Directory::JoinName(host.clone());
        } else if !self.etcd.is_empty() {
            cluster.directory = Directory::etcd(&self.etcd, "/waypost/");
        }
        Ok(Some(cluster))
    }
}
