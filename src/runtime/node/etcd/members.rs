//! Joins, renewals and leaves, as etcd's leases and transactions.

use super::failure::EtcdError;
use super::layout::{Granted, MemberRecord, Stamp, encode};
use super::store::{Result, Roll, Store, attached_to, decode};
use crate::id::mix;
use crate::protocol::{MemberId, NodeInfo, Port, Request, Response, Ticket};
use crate::runtime::node::wall_clock;
use etcd_client::{LeaseGrantOptions, TxnOp};
use std::time::Duration;

impl Store<'_> {
    /// For the agent's requests.
    pub async fn handle(&self, request: Request) -> Result<Response> {
        match request {
            Request::Join { info, lease, period, earlier } => {
                self.join(&info, lease as i64, period, earlier).await
            }
            Request::Renew(ticket) => self.renew(ticket).await,
            Request::Leave(ticket) => self.leave(ticket).await,
            Request::Return { ticket, period, view } => self.readmit(ticket, period, &view).await,
            Request::Read(..) | Request::Swap { .. } | Request::Present { .. } => {
                Ok(Response::Unsure)
            }
        }
    }

    async fn join(
        &self,
        info: &NodeInfo,
        lease: i64,
        asked: Duration,
        earlier: Option<Ticket>,
    ) -> Result<Response> {
        let mut granted = None;
        loop {
            let roll = self.read_roll().await?;
            self.check_members(&roll)?;
            let own = roll
                .pairs
                .iter()
                .filter(|pair| pair.lease() == lease)
                .find_map(|pair| self.keys.member_of(pair.key()));
            let rival = roll.view.members.values().find(|other| other.node == info.node);
            let earlier = earlier.filter(|earlier| earlier.base == roll.granted.base);
            let member = earlier.map_or(roll.granted.member + 1, |earlier| earlier.member);
            let waits = self.is_rebuilding(&roll) || !self.refused_members(&roll).await?.is_empty();
            match (own, rival, granted) {
                _ if waits => return Ok(Response::Later),
                (None, Some(rival), _) => return Ok(Response::Taken(rival.clone())),
                (None, None, _) if member > Port::MAX_MEMBER => return Ok(Response::Later),
                (_, _, None) => granted = Some(self.grant_or_renew(lease, asked).await?),
                // Read after the renewal, so the member is known to have lived to see it.
                (Some(member), _, Some(period)) => return Ok(self.joined(member, period, roll)),
                (None, None, Some(_)) => self.enrol(member, info, lease, roll).await?,
            }
        }
    }

    pub(super) fn joined(
        &self,
        member: MemberId,
        period: Duration,
        Roll { view, position, .. }: Roll,
    ) -> Response {
        let memory = &mut *self.memory.borrow_mut();
        (memory.member, memory.position, memory.compacted) =
            (Some((member, period, view.clone())), position, 0);
        Response::Joined { member, period, view }
    }

    fn check_members(&self, roll: &Roll) -> Result<()> {
        for pair in roll.pairs.iter().filter(|pair| self.keys.member_of(pair.key()).is_some()) {
            let record = decode::<MemberRecord>(pair)?;
            if !record.is_sealed_with(&self.settings.secret, pair.lease()) {
                return Err(EtcdError::Secret(record.node));
            } else if record.stamp.is_none() {
                return Err(EtcdError::OldMember(record.node));
            }
        }
        Ok(())
    }

    /// Does nothing if any node has joined since `roll` was read. So both numbers are still free.
    async fn enrol(&self, member: MemberId, info: &NodeInfo, lease: i64, roll: Roll) -> Result<()> {
        let (old, now) = (roll.granted, wall_clock());
        let (cluster, base) =
            if old.base == 0 { (mix(lease as u64), now) } else { (old.cluster, old.base) };
        let offset = old.offset.max(now.saturating_sub(roll.position.1 as u64));
        let record = MemberRecord::new(info, Stamp::Offset(offset), &self.settings.secret, lease);
        let changes = [
            TxnOp::put(
                self.keys.granted.as_str(),
                encode(Granted { member: member.max(old.member), cluster, base, offset }),
                None,
            ),
            TxnOp::put(self.keys.member(member), encode(record), attached_to(lease)),
        ];
        self.write([roll.unchanged], changes).await.map(drop)
    }

    /// Returns the lease's period. etcd counts whole seconds, and has a minimum.
    pub(super) async fn grant_or_renew(&self, lease: i64, asked: Duration) -> Result<Duration> {
        let mut leases = self.client.lease_client();
        let seconds = match leases.time_to_live(lease, None).await? {
            known if known.ttl() >= 0 && self.extend(lease).await? => known.granted_ttl(),
            _ => match leases
                .grant(whole_seconds(asked), Some(LeaseGrantOptions::new().with_id(lease)))
                .await
            {
                Ok(grant) => grant.ttl(),
                Err(_) if self.extend(lease).await? => {
                    leases.time_to_live(lease, None).await?.granted_ttl()
                }
                Err(error) => return Err(error.into()),
            },
        };
        match seconds {
            1.. => Ok(Duration::from_secs(seconds as u64)),
            _ => Err(EtcdError::Client("a new lease ended at once".into())),
        }
    }

    /// False if there is no such lease.
    async fn extend(&self, lease: i64) -> Result<bool> {
        let mut kept = self.keep_alive.lock().await;
        // Taken out, so that after a failure no request can get the answer to this one.
        let Some((mut keeper, mut answers)) =
            kept.take().filter(|(keeper, _)| keeper.id() == lease)
        else {
            // Opening the stream renews once, and waits for the answer.
            return match self.client.lease_client().keep_alive(lease).await {
                Ok(stream) => {
                    *kept = Some(stream);
                    Ok(true)
                }
                Err(etcd_client::Error::LeaseKeepAliveError(_)) => Ok(false),
                Err(error) => Err(error.into()),
            };
        };
        keeper.keep_alive().await?;
        let answer = answers
            .message()
            .await?
            .ok_or_else(|| EtcdError::Client("it closed the keep-alive stream".into()))?;
        *kept = Some((keeper, answers));
        Ok(answer.ttl() > 0)
    }

    async fn renew(&self, ticket: Ticket) -> Result<Response> {
        let is_alive = self.extend(ticket.lease as i64).await?;
        match self.read_as(ticket, &[]).await? {
            Ok(_) => Ok(if is_alive { Response::Renewed } else { Response::Ended }),
            // Someone has deleted the keys.
            Err(Response::Restarted(base)) if base < ticket.base => {
                self.check_for_restore().await.map(|()| Response::Unsure)
            }
            Err(refusal) => Ok(refusal),
        }
    }

    pub(super) async fn leave(&self, ticket: Ticket) -> Result<Response> {
        if self.read_as(ticket, &[]).await?.is_ok() {
            self.client.lease_client().revoke(ticket.lease as i64).await?;
        }
        Ok(Response::Ended)
    }
}

pub fn whole_seconds(period: Duration) -> i64 {
    period.as_nanos().div_ceil(1_000_000_000) as i64
}
