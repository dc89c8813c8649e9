//! How a node takes part in a cluster.

use super::Schema;
use crate::config::within;
use crate::protocol::link::handshake::Credentials;
use crate::protocol::{NodeInfo, NodeSetup, Setup};
use crate::{Config, StartError};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

/// Where the cluster keeps its members, and which node has each id.
#[derive(Clone, derive_more::Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directory {
    /// In this node. Nothing else has to be installed. While this node is away the others pause, and
    /// they go on with their actors once it is back at the same address.
    ///
    /// On a fixed port the start waits one lease period, in which an earlier host's members return.
    Host,
    /// In the node with this link address.
    Join(SocketAddr),
    /// In the node at this `host:port`, which is resolved at each dial.
    JoinName(String),
    /// In etcd, so that any node may die with no pause for the others. Needs the cargo feature `etcd`.
    ///
    /// Make it with [`Directory::etcd`].
    #[non_exhaustive]
    Etcd {
        /// Client URLs, such as `http://127.0.0.1:2379`.
        #[debug("{:?}", endpoints.iter().map(|url| url.rsplit('@').next().unwrap_or(url)).collect::<Vec<_>>())]
        endpoints: Vec<String>,
        /// What every key of this cluster starts with, such as `/waypost/`.
        prefix: String,
    },
}

impl Directory {
    /// In the etcd with these client URLs, under keys that start with `prefix`.
    pub fn etcd(
        endpoints: impl IntoIterator<Item: Into<String>>,
        prefix: impl Into<String>,
    ) -> Self {
        Self::Etcd {
            endpoints: endpoints.into_iter().map(Into::into).collect(),
            prefix: prefix.into(),
        }
    }
}

/// How a node uses etcd. Start from the default and change fields.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct EtcdOptions {
    /// A user's name and password. Default: none.
    #[debug("{:?}", user.as_ref().map(|(name, _)| name))]
    pub user: Option<(String, String)>,
    /// A PEM file with the authorities to trust for `https` endpoints. Default: the system's.
    pub ca_file: Option<PathBuf>,
    /// PEM files with this client's certificate and its key. Default: none.
    pub certificate_files: Option<(PathBuf, PathBuf)>,
    /// Whether to discard etcd's history after two minutes, which keeps it within its quota. That
    /// affects all its keys, so turn it off if something else compacts. Default: true.
    pub compact: bool,
}

impl Default for EtcdOptions {
    fn default() -> Self {
        Self { user: None, ca_file: None, certificate_files: None, compact: true }
    }
}

pub(crate) type MemberHook = Arc<dyn Fn(MemberEvent) + Send + Sync>;

/// One node's place in its cluster. Start from [`Cluster::new`] and change fields. Limits and
/// deadlines, such as the [`lease`](Config::lease), are in the [`Config`].
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// This node's number. No two live nodes have the same.
    pub node: u32,
    /// Where this node accepts other nodes. Port 0 picks a free one.
    pub link: SocketAddr,
    /// The address that other nodes dial, if it differs from `link`. Default: none.
    pub advertise: Option<SocketAddr>,
    /// A `host:port` that other nodes resolve at each dial, in place of an address. Default: none.
    pub advertise_name: Option<String>,
    /// A connection to another node is encrypted and tamper-proof unless both turn this off. It proves
    /// the secret when it opens either way. Default: true.
    pub encrypt: bool,
    /// For [`Directory::Etcd`].
    pub etcd: EtcdOptions,
    #[debug(skip)]
    pub(crate) secret: Vec<u8>,
    /// Where the directory is. Default: [`Directory::Host`].
    pub directory: Directory,
    /// The types that may cross. Default: none.
    pub schema: Schema,
    /// If false, the node is a gate only: an actor that is spawned here goes to another node, and it
    /// needs no factories. Default: true.
    pub hosts_actors: bool,
    /// The builder's, once the engine starts.
    #[debug(skip)]
    pub(crate) on_member: Option<MemberHook>,
}

impl Cluster {
    /// The settings that have no default. All nodes share `secret`, of 16 to 4,096 bytes.
    pub fn new(node: u32, link: SocketAddr, secret: impl Into<Vec<u8>>) -> Self {
        Self {
            node,
            link,
            advertise: None,
            advertise_name: None,
            encrypt: true,
            etcd: EtcdOptions::default(),
            secret: secret.into(),
            directory: Directory::Host,
            schema: Schema::new(),
            hosts_actors: true,
            on_member: None,
        }
    }

    pub(crate) fn node_setup(&self, config: &Config) -> Result<NodeSetup, StartError> {
        within("secret's length", self.secret.len(), 16..=4096)?;
        let dialled = self.advertise.unwrap_or(self.link);
        if let Directory::JoinName(name) = &self.directory {
            check_name("directory", name)?;
        }
        if let Some(name) = &self.advertise_name {
            check_name("advertise_name", name)?;
        } else if dialled.ip().is_unspecified()
            || self.advertise.is_some_and(|address| address.port() == 0)
        {
            let reason = format!("other nodes cannot dial {dialled}");
            return Err(StartError::Setting { key: "advertise", reason });
        }
        let Self { node, hosts_actors, .. } = *self;
        let Config { lease, max_transfer_bytes, .. } = *config;

        let schema = Arc::new(self.schema.clone().into_types()?);
        Ok(NodeSetup { node, hosts_actors, lease, max_transfer_bytes, schema, store: None })
    }

    pub(crate) fn credentials(&self, process: u32) -> Credentials {
        Credentials::new(&self.secret, (self.node, process), self.encrypt)
    }

    /// `bound` is the link port's address.
    pub(crate) fn node_info(&self, setup: &Setup, bound: SocketAddr) -> NodeInfo {
        NodeInfo {
            node: self.node,
            link: self.advertise.unwrap_or(bound),
            name: self.advertise_name.clone(),
            shards: setup.config.shards,
            hosts_actors: self.hosts_actors,
            max_transfer_bytes: setup.config.max_transfer_bytes,
            types: setup.node.as_ref().map(|node| node.schema.wire_types()).unwrap_or_default(),
            factories: setup.activations.iter().map(|kind| kind.ids).collect(),
            incarnation: 0,
        }
    }
}

fn check_name(key: &'static str, name: &str) -> Result<(), StartError> {
    match name.rsplit_once(':').map(|(host, port)| (host.len(), port.parse::<u16>())) {
        Some((1..=253, Ok(1..))) if !name.contains(|c: char| c == '/' || !c.is_ascii_graphic()) => {
            Ok(())
        }
        _ => Err(StartError::Setting { key, reason: format!("{name:?} is not a `host:port`") }),
    }
}

/// One incarnation of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The node's number.
    pub node: u32,
    /// Higher each time that any node joins, so a restarted node has a new one. It counts from the wall
    /// clock, and so never repeats.
    pub incarnation: u64,
    /// The address that other nodes dial, unless it has a `name`.
    pub link: SocketAddr,
    /// Its [`advertise_name`](Cluster::advertise_name).
    pub name: Option<String>,
    /// Its number of shards.
    pub shards: usize,
    /// False for a gate-only node.
    pub hosts_actors: bool,
}

impl Member {
    pub(crate) fn new(info: &NodeInfo) -> Self {
        let NodeInfo { node, incarnation, link, ref name, shards, hosts_actors, .. } = *info;
        Self { node, incarnation, link, name: name.clone(), shards, hosts_actors }
    }
}

/// A change in the cluster. If this node learns that its lease has ended, it sees every member leave.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemberEvent {
    /// It has joined.
    Joined(Member),
    /// It has shut down, or its lease has ended.
    Left(Member),
}
