//! Reads and swaps, many in one transaction. A batch is read, decided here, and written on the
//! condition that none of its changed keys has changed since.

use super::layout::{OwnerRecord, Stamp, encode};
use super::store::{MemberRead, Result, Store, decode, unchanged};
use crate::protocol::{Entry, Owner, Resource, Response, Ticket};
use etcd_client::{KeyValue, TxnOp};
use std::collections::BTreeMap;

/// After so many conflicts, the shards ask again.
const TRIES: usize = 4;

/// With a swap's expected epoch and new owner, or else a read.
pub type Operation = (Resource, Option<(u64, Option<Owner>)>);

pub fn entry(pair: Option<&KeyValue>) -> Result<Option<Entry>> {
    pair.map(|pair| Ok(decode::<OwnerRecord>(pair)?.entry(pair.mod_revision()))).transpose()
}

impl Store<'_> {
    /// One result for each operation. A record that cannot be read fails only its own.
    pub async fn apply(
        &self,
        ticket: Ticket,
        batch: &[Operation],
    ) -> Result<Vec<Result<Response>>> {
        let keys: Vec<_> = batch.iter().map(|&(resource, _)| self.keys.entry(resource)).collect();
        for _ in 0..TRIES {
            let MemberRead { pairs, granted, guards } = match self.read_as(ticket, &keys).await? {
                Ok(reading) => reading,
                Err(refusal) => return Ok(batch.iter().map(|_| Ok(refusal.clone())).collect()),
            };
            let found: Vec<_> = pairs.iter().map(|pair| entry(pair.as_ref())).collect();
            let (mut conditions, mut changes, mut owners) =
                (guards.to_vec(), Vec::new(), BTreeMap::new());
            for (index, &(resource, swap)) in batch.iter().enumerate() {
                let (key, Some((expect, owner)), Ok(old)) =
                    (keys[index].as_str(), swap, &found[index])
                else {
                    continue;
                };
                if old.map_or(0, |old| old.epoch) == expect && !owners.contains_key(&resource) {
                    owners.insert(resource, owner);
                    conditions.push(unchanged(key, pairs[index].as_ref()));
                    changes.push(match owner {
                        Some(owner) => TxnOp::put(
                            key,
                            encode(OwnerRecord::new(owner, Stamp::Offset(granted.offset))),
                            None,
                        ),
                        None => TxnOp::delete(key, None),
                    });
                }
            }
            let written =
                if changes.is_empty() { Some(0) } else { self.write(conditions, changes).await? };
            let Some(epoch) = written.map(|revision| Stamp::Offset(granted.offset).epoch(revision))
            else {
                continue;
            };
            let answer = |((resource, _), old): (&Operation, Result<Option<Entry>>)| {
                let new =
                    owners.get(resource).map(|owner| owner.map(|owner| Entry { owner, epoch }));
                old.map(|old| Response::Entry(new.unwrap_or(old)))
            };
            return Ok(batch.iter().zip(found).map(answer).collect());
        }
        Ok(batch.iter().map(|_| Ok(Response::Unsure)).collect())
    }
}
