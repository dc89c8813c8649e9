//! The flags that make a server a node of a cluster.

use super::{routes, saved};
use anyhow::{Result, ensure};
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

    /// The link address that other nodes dial, where it differs from --link
    #[arg(long, value_name = "ADDR", requires = "link")]
    advertise: Option<SocketAddr>,

    /// File with the secret that all nodes share, 16 to 4096 bytes
    #[arg(long, value_name = "FILE", requires = "link")]
    secret_file: Option<PathBuf>,

    /// Link address of the node that hosts the directory
    #[arg(long, value_name = "ADDR", requires = "link", conflicts_with = "etcd")]
    join: Option<SocketAddr>,

    /// Client URLs of etcd, separated by commas; needs the cargo feature `etcd`
    #[arg(long, value_name = "URL", requires = "link", value_delimiter = ',')]
    etcd: Vec<String>,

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
    pub fn cluster(&self) -> Result<Option<Cluster>> {
        let (Some(link), Some(secret_file)) = (self.link, &self.secret_file) else {
            ensure!(self.node == 1, "--node needs --link; a lone server is node 1");
            return Ok(None);
        };
        let secret = saved::read(secret_file)?.trim_ascii().to_vec();
        let mut cluster = Cluster::new(self.node, link, secret);
        cluster.advertise = self.advertise;
        cluster.schema = routes::schema();
        cluster.hosts_actors = !self.gate_only;
        if let Some(host) = self.join {
            cluster.directory = Directory::Join(host);
        } else if !self.etcd.is_empty() {
            cluster.directory = Directory::etcd(&self.etcd, "/waypost/");
        }
        Ok(Some(cluster))
    }
}
