//! How a node takes part in a cluster.

use super::Schema;
use crate::config::within;
use crate::protocol::{MemberId, NodeInfo, NodeSetup};
use crate::{Config, StartError};
use std::net::SocketAddr;
use std::sync::Arc;

/// Where the cluster keeps its members, and which node has each id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Directory {
    /// In this node. Nothing else has to be installed, and the cluster ends with this node.
    ///
    /// On a fixed port, the start waits one lease period, since an earlier host's members may still run.
    Host,
    /// In the node with this link address.
    Join(SocketAddr),
    /// In etcd, so that any node may die. Needs the cargo feature `etcd`.
    ///
    /// Make it with [`Directory::etcd`].
    #[non_exhaustive]
    Etcd {
        /// Client URLs, such as `http://127.0.0.1:2379`.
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

pub(crate) type MemberHook = Arc<dyn Fn(MemberEvent) + Send + Sync>;

/// One node's place in its cluster. Start from [`Cluster::new`] and change fields. Limits and
/// deadlines, such as the [`lease`](Config::lease), are in the [`Config`].
///
/// Links are authenticated when they open, and are **not encrypted**: keep them on a private network.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// This node's number. No two live nodes have the same.
    pub node: u32,
    /// Where this node accepts other nodes. Port 0 picks a free one.
    pub link: SocketAddr,
    /// The address that other nodes dial, if it differs from `link`. Default: none.
    pub advertise: Option<SocketAddr>,
    #[debug(skip)]
    pub(crate) secret: Vec<u8>,
    /// Where the directory is. Default: [`Directory::Host`].
    pub directory: Directory,
    /// The types that may cross. Default: none.
    pub schema: Schema,
    /// If false, the node is a gate only: an actor that is spawned or activated here goes to another
    /// node. Default: true.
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
        if dialled.ip().is_unspecified()
            || self.advertise.is_some_and(|address| address.port() == 0)
        {
            let reason = format!("other nodes cannot dial {dialled}");
            return Err(StartError::Setting { key: "advertise", reason });
        }
        let Self { node, hosts_actors, .. } = *self;
        let Config { lease, max_transfer_bytes, .. } = *config;
        let hosts_directory = self.directory == Directory::Host;
        let schema = Arc::new(self.schema.clone().into_types()?);
        Ok(NodeSetup { node, hosts_actors, hosts_directory, lease, max_transfer_bytes, schema })
    }
}

/// One incarnation of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The node's number.
    pub node: u32,
    /// Higher each time that any node joins, so a restarted node has a new one.
    pub incarnation: u64,
    /// The address that other nodes dial.
    pub link: SocketAddr,
    /// Its number of shards.
    pub shards: usize,
    /// False for a gate-only node.
    pub hosts_actors: bool,
}

impl Member {
    pub(crate) fn new(member: MemberId, info: &NodeInfo) -> Self {
        let NodeInfo { node, link, shards, hosts_actors } = *info;
        Self { node, incarnation: member.into(), link, shards, hosts_actors }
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
