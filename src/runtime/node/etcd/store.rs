//! The directory's requests, as etcd's leases and transactions.

use super::failure::EtcdError;
use super::layout::{self, Granted, Keys, MemberRecord, OwnerRecord};
use crate::ActorId;
use crate::protocol::Port;
use crate::protocol::{Entry, MemberId, NodeInfo, Owner, Request, Response, Ticket, View};
use etcd_client::{
    Client, Compare, CompareOp, ConnectOptions, GetOptions, GetResponse, KeyValue,
    LeaseGrantOptions, PutOptions, Txn, TxnOp, TxnOpResponse, TxnResponse, WatchOptions,
    WatchStream,
};
use serde::de::DeserializeOwned;
use std::time::Duration;

type Result<T> = std::result::Result<T, EtcdError>;

/// One connection.
pub struct Store<'a> {
    client: Client,
    keys: &'a Keys,
    secret: &'a [u8],
}

impl<'a> Store<'a> {
    /// Checks only the URL. The first request opens the connection.
    pub async fn connect(endpoint: &str, keys: &'a Keys, secret: &'a [u8]) -> Result<Self> {
        // An etcd member that is cut off from its leader then ends the watch, and does not sit mute.
        let options = ConnectOptions::new().with_require_leader(true);
        Ok(Self { client: Client::connect([endpoint], Some(options)).await?, keys, secret })
    }

    pub async fn handle(&self, request: Request) -> Result<Response> {
        match request {
            // Boxed, so that the shards' many requests do not each have the size of these.
            Request::Join { info, lease, period } => {
                Box::pin(self.join(&info, lease as i64, period)).await
            }
            Request::Renew(ticket) => Box::pin(self.renew(ticket)).await,
            Request::Leave(ticket) => Box::pin(self.leave(ticket)).await,
            Request::Read(id) => entry(&self.client.kv_client().get(self.keys.id(id), None).await?),
            Request::Swap { ticket, id, expect, owner } => {
                self.swap(ticket, id, expect, owner).await
            }
        }
    }

    pub async fn watch_members(&self) -> Result<WatchStream> {
        let whole_member_list = Some(WatchOptions::new().with_prefix());
        let mut client = self.client.watch_client();
        Ok(client.watch(self.keys.member_list.as_str(), whole_member_list).await?)
    }

    pub async fn view(&self) -> Result<View> {
        self.view_of(&self.read_member_list().await?)
    }

    async fn read_member_list(&self) -> Result<GetResponse> {
        let whole_member_list = Some(GetOptions::new().with_prefix());
        Ok(self.client.kv_client().get(self.keys.member_list.as_str(), whole_member_list).await?)
    }

    fn view_of(&self, member_list: &GetResponse) -> Result<View> {
        let revision = member_list.header().map_or(0, |header| header.revision() as u64);
        let mut view = View { revision, ..View::default() };
        for pair in member_list.kvs() {
            if pair.key() == self.keys.granted.as_bytes() {
                view.granted = decode::<Granted>(pair)?.member;
            } else if let Some(member) = self.keys.member_of(pair.key()) {
                view.members.insert(member, decode::<MemberRecord>(pair)?.into());
            }
        }
        Ok(view)
    }

    async fn join(&self, info: &NodeInfo, lease: i64, asked: Duration) -> Result<Response> {
        let mut granted = None;
        loop {
            let member_list = self.read_member_list().await?;
            let view = self.view_of(&member_list)?;
            self.check_secret(&member_list)?;
            let own = member_list.kvs().iter().find(|pair| pair.lease() == lease);
            let own = own.and_then(|pair| self.keys.member_of(pair.key()));
            let rival = view.members.values().find(|other| other.node == info.node);
            match (own, rival, granted) {
                (None, Some(rival), _) => return Ok(Response::Taken(rival.clone())),
                (None, None, _) if view.granted >= Port::MAX_MEMBER => return Ok(Response::Later),
                (_, _, None) => granted = Some(self.grant_or_renew(lease, asked).await?),
                // Read after the renewal, so the member is known to have lived to see it.
                (Some(member), _, Some(period)) => {
                    return Ok(Response::Joined { member, period, view });
                }
                (None, None, Some(_)) => {
                    self.enrol(view.granted + 1, info, lease, &member_list).await?
                }
            }
        }
    }

    fn check_secret(&self, member_list: &GetResponse) -> Result<()> {
        for pair in
            member_list.kvs().iter().filter(|pair| self.keys.member_of(pair.key()).is_some())
        {
            let record = decode::<MemberRecord>(pair)?;
            if !record.is_sealed_with(self.secret, pair.lease()) {
                return Err(EtcdError::Secret(NodeInfo::from(record).node));
            }
        }
        Ok(())
    }

    /// Does nothing if any node has joined since `member_list` was read. So both numbers are still free.
    async fn enrol(
        &self,
        member: MemberId,
        info: &NodeInfo,
        lease: i64,
        member_list: &GetResponse,
    ) -> Result<()> {
        let counter = self.keys.granted.as_str();
        let seen = member_list.kvs().iter().find(|pair| pair.key() == counter.as_bytes());
        let seen = seen.map_or(0, KeyValue::mod_revision);
        let record = layout::encode(MemberRecord::new(info, self.secret, lease));
        let enrolment =
            Txn::new().when([Compare::mod_revision(counter, CompareOp::Equal, seen)]).and_then([
                TxnOp::put(counter, layout::encode(Granted { member }), None),
                TxnOp::put(self.keys.member(member), record, attached_to(lease)),
            ]);
        self.client.kv_client().txn(enrolment).await?;
        Ok(())
    }

    /// Returns the lease's period. etcd counts whole seconds, and has a minimum.
    async fn grant_or_renew(&self, lease: i64, asked: Duration) -> Result<Duration> {
        let mut leases = self.client.lease_client();
        let seconds = asked.as_nanos().div_ceil(1_000_000_000) as i64;
        let named = Some(LeaseGrantOptions::new().with_id(lease));
        let seconds = match leases.grant(seconds, named).await {
            Ok(grant) => grant.ttl(),
            Err(_) if self.keep_alive(lease).await? => {
                leases.time_to_live(lease, None).await?.granted_ttl()
            }
            Err(error) => return Err(error.into()),
        };
        match seconds {
            1.. => Ok(Duration::from_secs(seconds as u64)),
            _ => Err(EtcdError::Client("a new lease ended at once".into())),
        }
    }

    /// False if there is no such lease.
    async fn keep_alive(&self, lease: i64) -> Result<bool> {
        // Opening the stream renews once, and waits for the answer.
        match self.client.lease_client().keep_alive(lease).await {
            Ok(_) => Ok(true),
            Err(etcd_client::Error::LeaseKeepAliveError(_)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// A live lease is no proof: a late repeat of a join can grant an ended lease's id again.
    async fn is_member(&self, ticket: Ticket) -> Result<bool> {
        let found = self.client.kv_client().get(self.keys.member(ticket.member), None).await?;
        Ok(found.kvs().iter().any(|pair| pair.lease() == ticket.lease as i64))
    }

    async fn renew(&self, ticket: Ticket) -> Result<Response> {
        let is_alive =
            self.keep_alive(ticket.lease as i64).await? && self.is_member(ticket).await?;
        Ok(if is_alive { Response::Renewed } else { Response::Ended })
    }

    async fn leave(&self, ticket: Ticket) -> Result<Response> {
        if self.is_member(ticket).await? {
            self.client.lease_client().revoke(ticket.lease as i64).await?;
        }
        Ok(Response::Ended)
    }

    async fn swap(
        &self,
        ticket: Ticket,
        id: ActorId,
        expect: u64,
        owner: Option<Owner>,
    ) -> Result<Response> {
        let (key, lease) = (self.keys.id(id), ticket.lease as i64);
        let change = match owner.map(OwnerRecord::from) {
            Some(owner) => TxnOp::put(key.as_str(), layout::encode(owner), attached_to(lease)),
            None => TxnOp::delete(key.as_str(), None),
        };
        let unchanged = Compare::mod_revision(key.as_str(), CompareOp::Equal, expect as i64);
        let swap = Txn::new().when([unchanged]).and_then([change]);
        let as_member = Txn::new()
            .when([Compare::lease(self.keys.member(ticket.member), CompareOp::Equal, lease)])
            .and_then([TxnOp::txn(swap), TxnOp::get(key, None)]);
        let done = self.client.kv_client().txn(as_member).await?;
        if done.succeeded() { entry(&last_read(&done)?) } else { Ok(Response::Ended) }
    }
}

fn attached_to(lease: i64) -> Option<PutOptions> {
    Some(PutOptions::new().with_lease(lease))
}

fn last_read(done: &TxnResponse) -> Result<GetResponse> {
    match done.op_responses().pop() {
        Some(TxnOpResponse::Get(found)) => Ok(found),
        _ => Err(EtcdError::NoRead),
    }
}

fn entry(found: &GetResponse) -> Result<Response> {
    let Some(pair) = found.kvs().first() else { return Ok(Response::Entry(None)) };
    let owner = decode::<OwnerRecord>(pair)?.into();
    Ok(Response::Entry(Some(Entry { owner, epoch: pair.mod_revision() as u64 })))
}

fn decode<T: DeserializeOwned>(pair: &KeyValue) -> Result<T> {
    layout::decode(pair.value())
        .map_err(|cause| EtcdError::Record { key: pair.key().escape_ascii().to_string(), cause })
}
