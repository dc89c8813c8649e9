//! An etcd that was wiped, or restored from a snapshot, is treated as a restarted host. The first
//! member to notice empties the table. For one lease period the members then present their entries.

use super::entries::entry;
use super::layout::{Granted, MemberRecord, OwnerRecord, Stamp, ViewRecord, encode};
use super::members::whole_seconds;
use super::store::{MAX_BATCH, MemberRead, Result, Roll, Store, attached_to, decode, unchanged};
use crate::protocol::{Entry, Resource, Response, Ticket, UNHEARD_MEMBERS, View, may_return};
use crate::runtime::node::wall_clock;
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, TxnOp};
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
        let roll = self.read_roll().await?;
        let own =
            roll.pairs.iter().find(|pair| pair.key() == key.as_bytes()).map(|pair| pair.lease());
        match (own, view.members.get(&ticket.member)) {
            _ if roll.granted.base != ticket.base => Ok(Response::Restarted(roll.granted.base)),
            (None, Some(info)) => {
                let record = MemberRecord::new(
                    info,
                    Stamp::Epoch(info.incarnation),
                    &self.settings.secret,
                    lease,
                );
                let shards = (0..info.shards).map(|shard| {
                    TxnOp::put(self.keys.presenting(ticket.member, shard), "", attached_to(lease))
                });
                let seen = TxnOp::put(
                    format!("{}{}", self.keys.views, ticket.member),
                    encode(ViewRecord::from(view)),
                    None,
                );
                // A node may have more shards than a transaction has room for, so its record goes last.
                let changes: Vec<_> = shards
                    .chain([seen, TxnOp::put(key.as_str(), encode(record), attached_to(lease))])
                    .collect();
                for changes in changes.chunks(MAX_BATCH) {
                    let conditions =
                        [roll.unchanged.clone(), exists(self.keys.wait()), unchanged(&key, None)];
                    if self.write(conditions, changes).await?.is_none() {
                        let is_late = !roll
                            .pairs
                            .iter()
                            .any(|pair| pair.key() == self.keys.wait().as_bytes());
                        return if is_late {
                            self.refuse(lease).await
                        } else {
                            Ok(Response::Unsure)
                        };
                    }
                }
                Ok(Response::Later)
            }
            (Some(own), _) if own == lease && self.is_rebuilding(&roll) => Ok(Response::Later),
            (Some(own), Some(info)) if own == lease => {
                let all = Some(GetOptions::new().with_prefix());
                let found = self.client.kv_client().get(self.keys.views.as_str(), all).await?;
                let views =
                    found.kvs().iter().map(|pair| Ok(decode::<ViewRecord>(pair)?.view(info)));
                match may_return(ticket.member, view, &views.collect::<Result<Vec<_>>>()?) {
                    true => Ok(self.joined(ticket.member, period, roll)),
                    false => self.refuse(lease).await,
                }
            }
            _ => self.refuse(lease).await,
        }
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
