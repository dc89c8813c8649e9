//! One connection to etcd, and the reads that all requests share.

use super::EtcdSettings;
use super::entries::Known;
use super::failure::EtcdError;
use super::layout::{self, Granted, Keys, MemberRecord};
use crate::protocol::{MemberId, Response, Ticket, View};
use etcd_client::{
    Client, Compare, CompareOp, ConnectOptions, GetOptions, KeyValue, LeaseKeepAliveStream,
    LeaseKeeper, PutOptions, ResponseHeader, Txn, TxnOp, TxnOpResponse, WatchOptions, WatchStream,
};
use serde::de::DeserializeOwned;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub type Result<T> = std::result::Result<T, EtcdError>;

/// etcd allows 128 comparisons or operations in a transaction.
pub const MAX_BATCH: usize = 120;

/// What outlasts a connection.
#[derive(Default)]
pub struct Memory {
    /// This node's member and lease period, and the last view of that run of the directory.
    pub member: Option<(MemberId, Duration, View)>,
    /// etcd's own cluster id, and its highest revision so far.
    pub position: (u64, i64),
    /// The janitor's rounds, which count only while etcd answers.
    pub ticks: u64,
    pub compacted: i64,
    /// The round in which each member was last known to live.
    pub last_seen: BTreeMap<MemberId, u64>,
}

impl Memory {
    pub fn on_view(&mut self, view: &View) {
        let Some((_, _, known)) =
            self.member.as_mut().filter(|(_, _, known)| known.base == view.base)
        else {
            return;
        };
        let seen = known
            .members
            .keys()
            .chain(view.members.keys())
            .copied()
            .chain(known.granted + 1..=view.granted);
        self.last_seen.extend(seen.map(|member| (member, self.ticks)));
        *known = view.clone();
    }
}

pub struct Store<'a> {
    pub client: Client,
    pub keys: &'a Keys,
    pub settings: &'a EtcdSettings,
    pub memory: &'a RefCell<Memory>,
    pub known: RefCell<Known>,
    /// Kept open, since etcd counts a stream that is dropped as a failed request.
    pub keep_alive: tokio::sync::Mutex<Option<(LeaseKeeper, LeaseKeepAliveStream)>>,
}

/// Everything under `roll/`, at one revision.
pub struct Roll {
    pub pairs: Vec<KeyValue>,
    pub granted: Granted,
    /// It holds while no node joins.
    pub unchanged: Compare,
    pub view: View,
    pub position: (u64, i64),
}

/// Keys that were read at one revision, by a member.
pub struct MemberRead {
    pub pairs: Vec<Option<KeyValue>>,
    pub granted: Granted,
    /// They hold while it is a member, and the offset stands.
    pub guards: [Compare; 2],
}

impl<'a> Store<'a> {
    pub async fn connect(
        endpoint: &str,
        options: &ConnectOptions,
        settings: &'a EtcdSettings,
        memory: &'a RefCell<Memory>,
    ) -> Result<Self> {
        let client = Client::connect([endpoint], Some(options.clone())).await?;
        Ok(Self {
            client,
            keys: &settings.keys,
            settings,
            memory,
            known: RefCell::default(),
            keep_alive: None.into(),
        })
    }

    pub async fn watch_members(&self) -> Result<WatchStream> {
        let whole_member_list = Some(WatchOptions::new().with_prefix());
        let mut client = self.client.watch_client();
        Ok(client.watch(self.keys.member_list.as_str(), whole_member_list).await?)
    }

    pub async fn read_roll(&self) -> Result<Roll> {
        let all = Some(GetOptions::new().with_prefix());
        let mut found = self.client.kv_client().get(self.keys.member_list.as_str(), all).await?;
        let (position, pairs) = (position(found.header()), found.take_kvs());
        let counter = pairs.iter().find(|pair| pair.key() == self.keys.granted.as_bytes());
        let granted @ Granted { member, cluster, base, offset } =
            counter.map(decode).transpose()?.unwrap_or_default();
        let [revision, newest] =
            [position.1, counter.map_or(0, KeyValue::mod_revision)].map(|at| offset + at as u64);
        let mut view =
            View { cluster, base, revision, granted: member, newest, members: BTreeMap::new() };
        for pair in &pairs {
            if let Some(member) = self.keys.member_of(pair.key()) {
                view.members
                    .insert(member, decode::<MemberRecord>(pair)?.info(pair.mod_revision()));
            }
        }
        Ok(Roll {
            unchanged: unchanged(&self.keys.granted, counter),
            pairs,
            granted,
            view,
            position,
        })
    }

    /// The inner error is the answer for a ticket that is not valid.
    pub async fn read_as(
        &self,
        ticket: Ticket,
        keys: &[String],
    ) -> Result<std::result::Result<MemberRead, Response>> {
        let own = [self.keys.granted.clone(), self.keys.member(ticket.member)];
        let gets: Vec<_> =
            keys.iter().chain(&own).map(|key| TxnOp::get(key.as_str(), None)).collect();
        let done = self.client.kv_client().txn(Txn::new().and_then(gets)).await?;
        let found = |response| match response {
            TxnOpResponse::Get(mut found) => Ok(found.take_kvs().pop()),
            _ => Err(EtcdError::NoRead),
        };
        let mut pairs = done.op_responses().into_iter().map(found).collect::<Result<Vec<_>>>()?;
        let (Some(member), Some(counter)) = (pairs.pop(), pairs.pop()) else {
            return Err(EtcdError::NoRead);
        };
        let (granted, lease): (Granted, _) =
            (counter.as_ref().map(decode).transpose()?.unwrap_or_default(), ticket.lease as i64);
        if granted.base != ticket.base {
            return Ok(Err(Response::Restarted(granted.base)));
        }
        let Some(member) = member.filter(|pair| pair.lease() == lease) else {
            return Ok(Err(Response::Ended));
        };
        if decode::<MemberRecord>(&member)?.info(member.mod_revision()).incarnation
            != ticket.incarnation
        {
            return Ok(Err(Response::Ended));
        }
        self.note_revision(done.header());
        let guards = [unchanged(&own[0], counter.as_ref()), unchanged(&own[1], Some(&member))];
        Ok(Ok(MemberRead { pairs, granted, guards }))
    }

    /// Gives the revision of the change, unless a condition has failed.
    pub async fn write(
        &self,
        conditions: impl Into<Vec<Compare>>,
        changes: impl Into<Vec<TxnOp>>,
    ) -> Result<Option<i64>> {
        let done =
            self.client.kv_client().txn(Txn::new().when(conditions).and_then(changes)).await?;
        self.note_revision(done.header());
        Ok(done.succeeded().then(|| position(done.header()).1))
    }

    fn note_revision(&self, header: Option<&ResponseHeader>) {
        let known = &mut self.memory.borrow_mut().position.1;
        *known = position(header).1.max(*known);
    }
}

fn position(header: Option<&ResponseHeader>) -> (u64, i64) {
    header.map_or((0, 0), |header| (header.cluster_id(), header.revision()))
}

/// Holds while the key is as it was read.
pub fn unchanged(key: &str, read: Option<&KeyValue>) -> Compare {
    Compare::mod_revision(key, CompareOp::Equal, read.map_or(0, KeyValue::mod_revision))
}

pub fn attached_to(lease: i64) -> Option<PutOptions> {
    Some(PutOptions::new().with_lease(lease))
}

pub fn decode<T: DeserializeOwned>(pair: &KeyValue) -> Result<T> {
    layout::decode(pair.value())
        .map_err(|cause| EtcdError::Record { key: pair.key().escape_ascii().to_string(), cause })
}
