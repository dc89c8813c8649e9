//! What a cluster keeps in etcd. Numbers in keys are decimal, and values are JSON.
//!
//! | key, after the prefix | lease | record |
//! |---|---|---|
//! | `roll/granted` | none | [`Granted`] |
//! | `roll/members/<member>` | the member's | [`MemberRecord`] |
//! | `ids/<id>`, `locks/<key>` | none | [`OwnerRecord`] |
//! | `roll/rebuild/wait`, `roll/rebuild/<member>/<shard>` | its own; the member's | empty |
//! | `views/<member>` | none | [`ViewRecord`] |
//!
//! The records are types of their own, so that no change to the protocol's can alter what is stored.

use crate::protocol::{Entry, IdSet, MemberId, NodeInfo, Owner, Port, Resource, View};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::collections::BTreeMap;
use std::net::SocketAddr;

/// Every record names its format. Fields may be added within one, since unknown ones are skipped.
/// In format 1 an id ended with its owner's lease, so its nodes must not meet these.
const FORMAT: u32 = 2;

pub struct Keys {
    /// What the counter, the members and a rebuild start with, so that one read or watch covers all.
    pub member_list: String,
    pub granted: String,
    pub members: String,
    pub rebuild: String,
    pub views: String,
    /// Of the actors, and of the locks.
    pub entries: [String; 2],
}

impl Keys {
    pub fn new(prefix: &str) -> Self {
        let [member_list, granted, members, rebuild, views, ids, locks] =
            ["roll/", "roll/granted", "roll/members/", "roll/rebuild/", "views/", "ids/", "locks/"]
                .map(|name| format!("{prefix}{name}"));
        Self { member_list, granted, members, rebuild, views, entries: [ids, locks] }
    }

    pub fn member(&self, member: MemberId) -> String {
        format!("{}{member}", self.members)
    }

    pub fn member_of(&self, key: &[u8]) -> Option<MemberId> {
        str::from_utf8(key).ok()?.strip_prefix(&self.members)?.parse().ok()
    }

    pub fn entry(&self, resource: Resource) -> String {
        match resource {
            Resource::Actor(id) => format!("{}{id}", self.entries[0]),
            Resource::Lock(key) => format!("{}{key}", self.entries[1]),
        }
    }

    pub fn view(&self, member: MemberId) -> String {
        format!("{}{member}", self.views)
    }

    /// It exists while members may return.
    pub fn wait(&self) -> String {
        format!("{}wait", self.rebuild)
    }

    /// It exists while that shard presents its entries.
    pub fn presenting(&self, member: MemberId, shard: usize) -> String {
        format!("{}{member}/{shard}", self.rebuild)
    }
}

/// What belongs to the whole cluster. Each join writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Granted {
    /// The highest member so far.
    pub member: MemberId,
    #[serde(default)]
    pub cluster: u64,
    /// 0 until the first join in this format.
    #[serde(default)]
    pub base: u64,
    /// Added to a revision, it gives an epoch. Each join raises it to the wall clock, so that epochs
    /// rise also after a restore that no node has seen.
    #[serde(default)]
    pub offset: u64,
}

/// Gives a key's epoch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stamp {
    /// To its `mod_revision`.
    Offset(u64),
    /// From before a rebuild.
    Epoch(u64),
}

impl Default for Stamp {
    fn default() -> Self {
        Self::Offset(0)
    }
}

impl Stamp {
    pub fn epoch(self, mod_revision: i64) -> u64 {
        match self {
            Self::Offset(offset) => offset.saturating_add(mod_revision as u64),
            Self::Epoch(epoch) => epoch,
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    pub node: u32,
    link: SocketAddr,
    #[serde(default)]
    name: Option<String>,
    shards: usize,
    hosts_actors: bool,
    #[serde(default)]
    max_transfer_bytes: usize,
    #[serde(default)]
    types: Vec<u64>,
    #[serde(default)]
    factories: Vec<FactoryRecord>,
    /// Its incarnation. A member of format 1 has none.
    #[serde(default)]
    pub stamp: Option<Stamp>,
    /// Tells a newcomer with another secret to stay out. As a member it would be sent actors that
    /// no link could carry.
    seal: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum FactoryRecord {
    Ids(u64, u64),
    Named { kind: u64, durable: bool },
}

impl From<IdSet> for FactoryRecord {
    fn from(ids: IdSet) -> Self {
        match ids {
            IdSet::Range { first, last } => Self::Ids(first, last),
            IdSet::Named { kind, is_durable } => Self::Named { kind, durable: is_durable },
        }
    }
}

impl From<FactoryRecord> for IdSet {
    fn from(record: FactoryRecord) -> Self {
        match record {
            FactoryRecord::Ids(first, last) => Self::Range { first, last },
            FactoryRecord::Named { kind, durable } => Self::Named { kind, is_durable: durable },
        }
    }
}

impl MemberRecord {
    pub fn new(info: &NodeInfo, stamp: Stamp, secret: &[u8], lease: i64) -> Self {
        let NodeInfo { node, link, name, shards, hosts_actors, max_transfer_bytes, types, .. } =
            info.clone();
        let (types, stamp, seal) = (types.to_vec(), Some(stamp), seal(secret, lease));
        let factories = info.factories.iter().copied().map(FactoryRecord::from).collect();
        Self {
            node,
            link,
            name,
            shards,
            hosts_actors,
            max_transfer_bytes,
            types,
            factories,
            stamp,
            seal,
        }
    }

    pub fn is_sealed_with(&self, secret: &[u8], lease: i64) -> bool {
        self.seal == seal(secret, lease)
    }

    pub fn info(self, mod_revision: i64) -> NodeInfo {
        let Self { node, link, name, shards, hosts_actors, max_transfer_bytes, .. } = self;
        let (types, incarnation) =
            (self.types.into(), self.stamp.unwrap_or_default().epoch(mod_revision));
        let factories = self.factories.into_iter().map(IdSet::from).collect();
        NodeInfo {
            node,
            link,
            name,
            shards,
            hosts_actors,
            max_transfer_bytes,
            types,
            factories,
            incarnation,
        }
    }
}

/// The start of an HMAC-SHA256 of the lease id, in hexadecimal.
fn seal(secret: &[u8], lease: i64) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
    let digest = mac.chain_update(b"member").chain_update(lease.to_le_bytes()).finalize();
    digest.into_bytes()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnerRecord {
    member: MemberId,
    shard: u8,
    #[serde(default)]
    node: u32,
    attempt: u64,
    #[serde(default)]
    stamp: Stamp,
}

impl OwnerRecord {
    pub fn new(Owner { home, node, attempt }: Owner, stamp: Stamp) -> Self {
        Self { member: home.member(), shard: home.shard() as u8, node, attempt, stamp }
    }

    pub fn entry(self, mod_revision: i64) -> Entry {
        let Self { member, shard, node, attempt, stamp } = self;
        Entry {
            owner: Owner { home: Port::of(member, shard.into()), node, attempt },
            epoch: stamp.epoch(mod_revision),
        }
    }
}

/// The members as a returning one last knew them.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct ViewRecord {
    base: u64,
    newest: u64,
    incarnations: BTreeMap<MemberId, u64>,
}

impl From<&View> for ViewRecord {
    fn from(view: &View) -> Self {
        let incarnations = view.members.iter().map(|(&member, info)| (member, info.incarnation));
        Self { base: view.base, newest: view.newest, incarnations: incarnations.collect() }
    }
}

impl ViewRecord {
    /// Each member is described as `like`, but for its incarnation.
    pub fn view(self, like: &NodeInfo) -> View {
        let members = self
            .incarnations
            .into_iter()
            .map(|(member, incarnation)| (member, NodeInfo { incarnation, ..like.clone() }));
        View { base: self.base, newest: self.newest, members: members.collect(), ..View::default() }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error("has record format {0}, and this build reads formats 1 to {FORMAT}")]
    Format(u32),
    #[error("holds no Waypost record: {0}")]
    Malformed(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

pub fn encode(record: impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&Versioned { format: FORMAT, record }).expect("a record is plain data")
}

/// Reads the format first, since another one may have other fields.
pub fn decode<T: DeserializeOwned>(value: &[u8]) -> Result<T, BadRecord> {
    match serde_json::from_slice::<Versioned<()>>(value)?.format {
        1..=FORMAT => Ok(serde_json::from_slice(value)?),
        other => Err(BadRecord::Format(other)),
    }
}

#[cfg(test)]
mod tests;
