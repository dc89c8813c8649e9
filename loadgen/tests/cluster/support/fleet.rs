//! What the nodes of one cluster share: a directory, a secret and a lease period.

#[cfg(feature = "etcd")]
use super::etcd_server::EtcdServer;
use super::{Node, free_address};
use std::cell::{Cell, OnceCell};
use std::net::SocketAddr;
use std::process::Command;
use tempfile::NamedTempFile;

pub const SECRET: &str = "a secret that only these tests use";
const LONG_LEASE_MS: u32 = 60_000;
/// Still too long for a busy machine to end it.
const SHORT_LEASE_MS: u32 = 4000;

pub struct Fleet {
    lease_ms: Cell<u32>,
    secret: NamedTempFile,
    /// The link of the first node, which hosts the embedded directory.
    host: OnceCell<SocketAddr>,
    #[cfg(feature = "etcd")]
    pub etcd: Option<EtcdServer>,
}

impl Fleet {
    pub fn embedded() -> Self {
        let fleet = Self {
            lease_ms: Cell::new(LONG_LEASE_MS),
            secret: NamedTempFile::new().unwrap(),
            host: OnceCell::new(),
            #[cfg(feature = "etcd")]
            etcd: None,
        };
        fleet.write_secret(SECRET);
        fleet
    }

    #[cfg(feature = "etcd")]
    pub fn etcd() -> Self {
        Self { etcd: Some(EtcdServer::start()), ..Self::embedded() }
    }

    /// For cases that wait for a lease to end. In the others, none ends however slow the machine.
    pub fn with_short_lease(&self) -> &Self {
        self.lease_ms.set(SHORT_LEASE_MS);
        self
    }

    /// For the nodes that start from now on.
    pub fn write_secret(&self, contents: impl AsRef<[u8]>) {
        std::fs::write(&self.secret, contents).unwrap();
    }

    /// Nodes 1 to `N`, once each knows of all.
    pub fn nodes<const N: usize>(&self) -> [Node; N] {
        let nodes = std::array::from_fn(|index| self.start(index as u32 + 1, &[]));
        Node::introduce(&nodes.each_ref());
        nodes
    }

    pub fn start(&self, number: u32, flags: &[&str]) -> Node {
        // On a fixed port, a host would first wait for a whole lease.
        let first = self.host.get().is_none();
        let link = if first { ([127, 0, 0, 1], 0).into() } else { free_address() };
        let node = Node::start(self.command(number, link).args(flags));
        self.host.get_or_init(|| node.link);
        node
    }

    /// The same node number on the same link address.
    pub fn restart(&self, ended: &Node) -> Node {
        Node::start(&mut self.command(ended.number, ended.link))
    }

    /// The one line with which this node fails to start.
    pub fn refusal(&self, number: u32) -> String {
        Node::refusal(&mut self.command(number, free_address()))
    }

    pub fn command(&self, number: u32, link: SocketAddr) -> Command {
        let mut command = self.command_without_directory(number, link);
        #[cfg(feature = "etcd")]
        if let Some(etcd) = &self.etcd {
            command.arg(format!("--etcd={}", etcd.url()));
            return command;
        }
        command.args(self.host.get().map(|host| format!("--join={host}")));
        command
    }

    pub fn command_without_directory(&self, number: u32, link: SocketAddr) -> Command {
        // Nodes may differ in shard count, so here they do.
        let (shards, lease) = (1 + number % 2, self.lease_ms.get());
        let flags = format!("--node={number} --link={link} --shards={shards} --lease-ms={lease}");
        let mut command = Command::new(env!("CARGO_BIN_EXE_loadgen"));
        command.arg("serve").args(flags.split(' ')).arg("--secret-file").arg(self.secret.path());
        command
    }
}
