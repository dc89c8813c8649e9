//! An etcd that was wiped, or restored from a snapshot, is treated as a restarted host. The first
//! member to notice empties the table. For one lease period the members then present their entries.

use super::entries::entry;
use super::layout::{Granted, MemberRecord, OwnerRecord, Stamp, ViewRecord, encode};
use super::members::whole_seconds;
use super::store::{MAX_BATCH, MemberRead, Result, Roll, Store, attached_to, decode, unchanged};
use crate::protocol::{
    Entry, MemberId, NodeInfo, Resource, Response, Ticket, UNHEARD_MEMBERS, View, may_return,
};
use crate::runtime::node::wall_clock;
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, KeyValue, TxnOp};
use std::collections::BTreeMap;
use std::time::Duration;

fn exists(key: String) -> Compare {
    Compare::mod_revision(key, CompareOp::Greater, 0)
}

impl Store<'_> {
    pub(super) fn is_rebuilding(&self, roll: &Roll) -> bool {
        roll.pairs.iter().any(|pair| pair.key().starts_with(self.keys.rebuild.as_bytes()))
    }

    /// Call it before a new connection serves anything.
    pub async fn check_for_restore(&self) -> Result<()> {
        let (member, known) = {
            let memory = self.memory.borrow();
            (memory.member.clone(), memory.position)
        };
        let Some((_, period, view)) = member else { return Ok(()) };
        loop {
            let Roll { granted, unchanged, position, .. } = self.read_roll().await?;
            let has_fallen = position.0 != known.0 || position.1 < known.1;
            if granted.base > view.base || (granted.base == view.base && !has_fallen) {
                return Ok(());
            }
            tracing::warn!("etcd has been wiped or restored; the members rebuild their directory");
            let wait = self.client.lease_client().grant(whole_seconds(period), None).await?.id();
            let base = wall_clock().max(view.revision.saturating_add(known.1 as u64));
            let member = granted.member.max(view.granted) + UNHEARD_MEMBERS;
            let new = Granted { member, cluster: view.cluster, base, offset: base };
            let stale =
                [&self.keys.members, &self.keys.views].into_iter().chain(&self.keys.entries);
            let mut changes: Vec<_> = stale
                .map(|prefix| {
                    TxnOp::delete(prefix.as_str(), Some(DeleteOptions::new().with_prefix()))
                })
                .collect();
            changes.push(TxnOp::put(self.keys.granted.as_str(), encode(new), None));
            changes.push(TxnOp::put(self.keys.wait(), "", attached_to(wait)));
            self.write([unchanged], changes).await?;
        }
    }

    pub(super) async fn readmit(
        &self,
        ticket: Ticket,
        asked: Duration,
        view: &View,
    ) -> Result<Response> {
        let (lease, key) = (ticket.lease as i64, self.keys.member(ticket.member));
        let period = self.grant_or_renew(lease, asked).await?;
        loop {
            let roll = self.read_roll().await?;
            let own = roll.pairs.iter().find(|pair| pair.key() == key.as_bytes());
            match (own.map(|pair| pair.lease()), view.members.get(&ticket.member)) {
                _ if roll.granted.base != ticket.base => {
                    return Ok(Response::Restarted(roll.granted.base));
                }
                (None, Some(_)) if !self.takes_returns(&roll) => return self.refuse(lease).await,
                (None, Some(info)) if self.enrol_again(ticket, info, view, &roll).await? => {}
                (None, Some(_)) => return Ok(Response::Unsure),
                (Some(own), Some(_)) if own == lease => {
                    let refused = self.refused_members(&roll).await?;
                    // Its lease is left to run out, since this answer may be lost.
                    return Ok(if refused.contains(&ticket.member) {
                        Response::Ended
                    } else if self.is_rebuilding(&roll) || !refused.is_empty() {
                        Response::Later
                    } else {
                        self.joined(ticket.member, period, roll)
                    });
                }
                _ => return self.refuse(lease).await,
            }
        }
    }

    fn takes_returns(&self, roll: &Roll) -> bool {
        roll.pairs.iter().any(|pair| pair.key() == self.keys.wait().as_bytes())
    }

    /// Returns false if `roll` no longer holds.
    async fn enrol_again(
        &self,
        ticket: Ticket,
        info: &NodeInfo,
        view: &View,
        roll: &Roll,
    ) -> Result<bool> {
        let (lease, key) = (ticket.lease as i64, self.keys.member(ticket.member));
        let record =
            MemberRecord::new(info, Stamp::Epoch(info.incarnation), &self.settings.secret, lease);
        let shards = (0..info.shards).map(|shard| {
            TxnOp::put(self.keys.presenting(ticket.member, shard), "", attached_to(lease))
        });
        let seen = TxnOp::put(self.keys.view(ticket.member), encode(ViewRecord::from(view)), None);
        // A node may have more shards than a transaction has room for, so its record goes last.
        let changes: Vec<_> = shards
            .chain([seen, TxnOp::put(key.as_str(), encode(record), attached_to(lease))])
            .collect();
        for changes in changes.chunks(MAX_BATCH) {
            let conditions =
                [roll.unchanged.clone(), exists(self.keys.wait()), unchanged(&key, None)];
            if self.write(conditions, changes).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Those that have returned and may not go on. One that was told to wait counts on its ids for as
    /// long as its lease lasts, so nobody is admitted before they have all ended.
    pub(super) async fn refused_members(&self, roll: &Roll) -> Result<Vec<MemberId>> {
        let Some(like) = roll.view.members.values().next() else { return Ok(Vec::new()) };
        let all = Some(GetOptions::new().with_prefix());
        let found = self.client.kv_client().get(self.keys.views.as_str(), all).await?;
        let read =
            |pair: &KeyValue| Ok((pair.key().to_vec(), decode::<ViewRecord>(pair)?.view(like)));
        let views = found.kvs().iter().map(read).collect::<Result<BTreeMap<_, _>>>()?;
        let is_refused = |member: &MemberId| {
            let own = views.get(self.keys.view(*member).as_bytes());
            own.filter(|own| own.incarnation(*member) == roll.view.incarnation(*member))
                .is_some_and(|own| !may_return(*member, own, views.values()))
        };
        Ok(roll.view.members.keys().copied().filter(is_refused).collect())
    }

    async fn refuse(&self, lease: i64) -> Result<Response> {
        self.client.lease_client().revoke(lease).await?;
        Ok(Response::Ended)
    }

    pub async fn present(
        &self,
        ticket: Ticket,
        shard: usize,
        entries: &[(Resource, Entry)],
        last: bool,
    ) -> Result<Response> {
        let mark = self.keys.presenting(ticket.member, shard);
        let mut rest = entries;
        loop {
            let batch = &rest[..rest.len().min(MAX_BATCH)];
            let keys: Vec<_> =
                batch.iter().map(|entry| self.keys.entry(entry.0)).chain([mark.clone()]).collect();
            let Ok(MemberRead { mut pairs, guards, .. }) = self.read_as(ticket, &keys).await?
            else {
                return Ok(Response::Later);
            };
            if pairs.pop().flatten().is_none() {
                return Ok(Response::Renewed);
            }
            let (mut conditions, mut changes) =
                ([&guards[..], &[exists(mark.clone())]].concat(), Vec::new());
            for ((key, pair), &(_, Entry { owner, epoch })) in keys.iter().zip(&pairs).zip(batch) {
                if entry(pair.as_ref())?.is_none_or(|known| known.epoch < epoch) {
                    conditions.push(unchanged(key, pair.as_ref()));
                    changes.push(TxnOp::put(
                        key.as_str(),
                        encode(OwnerRecord::new(owner, Stamp::Epoch(epoch))),
                        None,
                    ));
                }
            }
            changes.extend(
                (last && batch.len() == rest.len()).then(|| TxnOp::delete(mark.as_str(), None)),
            );
            if self.write(conditions, changes).await?.is_some() {
                rest = &rest[batch.len()..];
                if rest.is_empty() {
                    return Ok(Response::Renewed);
                }
            }
        }
    }
}
