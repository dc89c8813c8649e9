//! What a cluster keeps in etcd. Numbers in keys are decimal, and values are JSON.
//!
//! | key, after the prefix | lease | record |
//! |---|---|---|
//! | `roll/granted` | none | [`Granted`] |
//! | `roll/members/<member>` | the member's | [`MemberRecord`] |
//! | `ids/<id>` | the owner's | [`OwnerRecord`]; the epoch is the key's `mod_revision` |
//!
//! The records are types of their own, so that no change to the protocol's can alter what is stored.

use crate::ActorId;
use crate::protocol::Port;
use crate::protocol::{MemberId, NodeInfo, Owner};
use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::net::SocketAddr;

/// Every record names its format. Fields may be added within one, since unknown ones are skipped.
const FORMAT: u32 = 1;

pub struct Keys {
    /// What the counter and the members start with, so that one read or watch covers both.
    pub member_list: String,
    pub granted: String,
    members: String,
    ids: String,
}

impl Keys {
    pub fn new(prefix: &str) -> Self {
        Self {
            member_list: format!("{prefix}roll/"),
            granted: format!("{prefix}roll/granted"),
            members: format!("{prefix}roll/members/"),
            ids: format!("{prefix}ids/"),
        }
    }

    pub fn member(&self, member: MemberId) -> String {
        format!("{}{member}", self.members)
    }

    pub fn member_of(&self, key: &[u8]) -> Option<MemberId> {
        str::from_utf8(key).ok()?.strip_prefix(&self.members)?.parse().ok()
    }

    pub fn id(&self, id: ActorId) -> String {
        format!("{}{}", self.ids, id.get())
    }
}

/// The highest member so far.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Granted {
    pub member: MemberId,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberRecord {
    node: u32,
    link: SocketAddr,
    shards: usize,
    hosts_actors: bool,
    /// Tells a newcomer with another secret to stay out. As a member it would be sent actors that
    /// no link could carry.
    seal: String,
}

impl MemberRecord {
    pub fn new(info: &NodeInfo, secret: &[u8], lease: i64) -> Self {
        let NodeInfo { node, link, shards, hosts_actors } = *info;
        Self { node, link, shards, hosts_actors, seal: seal(secret, lease) }
    }

    pub fn is_sealed_with(&self, secret: &[u8], lease: i64) -> bool {
        self.seal == seal(secret, lease)
    }
}

/// The start of an HMAC-SHA256 of the lease id, in hexadecimal.
fn seal(secret: &[u8], lease: i64) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
    let digest = mac.chain_update(b"member").chain_update(lease.to_le_bytes()).finalize();
    digest.into_bytes()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl From<MemberRecord> for NodeInfo {
    fn from(MemberRecord { node, link, shards, hosts_actors, .. }: MemberRecord) -> Self {
        Self { node, link, shards, hosts_actors }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnerRecord {
    member: MemberId,
    shard: u8,
    attempt: u64,
}

impl From<Owner> for OwnerRecord {
    fn from(Owner { home, attempt }: Owner) -> Self {
        Self { member: home.member(), shard: home.shard() as u8, attempt }
    }
}

impl From<OwnerRecord> for Owner {
    fn from(OwnerRecord { member, shard, attempt }: OwnerRecord) -> Self {
        Self { home: Port::of(member, shard.into()), attempt }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error("has record format {0}, and this build reads only format {FORMAT}")]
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
        FORMAT => Ok(serde_json::from_slice(value)?),
        other => Err(BadRecord::Format(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fixture_is_read_whole() {
        let (keys, link) = (Keys::new("/game/"), "127.0.0.1:7000".parse().unwrap());
        let info = NodeInfo { node: 2, link, shards: 4, hosts_actors: true };
        let owner = Owner { home: Port::of(7, 255), attempt: u64::MAX };
        let pairs = [
            (keys.granted.clone(), encode(Granted { member: 7 })),
            (keys.member(7), encode(MemberRecord::new(&info, b"secret", 9))),
            (keys.id(ActorId::new(42)), encode(OwnerRecord::from(owner))),
        ];
        // As `etcdctl get` prints them.
        let written = pairs.map(|(key, value)| [key.as_bytes(), b"\n", &value, b"\n"].concat());
        let stored = crate::fixture::check(&format!("etcd-{FORMAT}.txt"), &written.concat());

        let lines: Vec<_> = stored.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let [granted_key, granted, member_key, member, _, entry] = lines.try_into().unwrap();
        assert_eq!((keys.member_of(granted_key), keys.member_of(member_key)), (None, Some(7)));
        assert_eq!(decode::<Granted>(granted).unwrap().member, 7);
        let member = decode::<MemberRecord>(member).unwrap();
        assert!(member.is_sealed_with(b"secret", 9));
        assert_eq!(NodeInfo::from(member), info);
        assert_eq!(Owner::from(decode::<OwnerRecord>(entry).unwrap()), owner);
    }

    #[test]
    fn an_added_field_is_skipped() {
        let record: Granted = decode(br#"{"format":1,"member":7,"zone":"west"}"#).unwrap();
        assert_eq!(record.member, 7);
    }

    #[test]
    fn a_newer_format_is_refused_by_name() {
        let refusal = decode::<Granted>(br#"{"format":2,"members":[7]}"#).unwrap_err();
        assert_eq!(refusal.to_string(), "has record format 2, and this build reads only format 1");
    }

    #[test]
    fn what_is_no_record_is_refused() {
        for value in ["", "7", "\u{0}", r#"{"member":7}"#, r#"{"format":1,"member":-1}"#] {
            let refusal = decode::<Granted>(value.as_bytes());
            assert!(matches!(refusal, Err(BadRecord::Malformed(_))), "{value}");
        }
    }
}
