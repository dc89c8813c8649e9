//! Reads and swaps, many in one transaction. A batch is read, decided here, and written on the
//! condition that none of its changed keys has changed since. While swaps win, the read is skipped.

use super::layout::{OwnerRecord, Stamp, encode};
use super::store::{MemberRead, Result, Store, decode, unchanged};
use crate::protocol::{Entry, Owner, Resource, Response, Ticket};
use etcd_client::{Compare, CompareOp, KeyValue, TxnOp};
use std::collections::{BTreeMap, BTreeSet};

/// After so many conflicts, the shards ask again.
const TRIES: usize = 4;

/// With a swap's expected epoch and new owner, or else a read.
pub type Operation = (Resource, Option<(u64, Option<Owner>)>);

/// What the reads under one ticket have shown.
#[derive(Default)]
pub struct Known {
    ticket: Ticket,
    /// The offset and the guards of the last read, if all of its swaps won.
    guards: Option<(u64, [Compare; 2])>,
    /// The lowest and the highest epoch seen with each offset. Both only rise, so all between have it too.
    epochs: BTreeMap<u64, (u64, u64)>,
}

impl Known {
    fn learn(&mut self, epoch: u64, offset: u64) {
        let (low, high) = self.epochs.entry(offset).or_insert((epoch, epoch));
        (*low, *high) = (epoch.min(*low), epoch.max(*high));
    }

    /// The `mod_revision` of a key with this epoch.
    fn revision(&self, epoch: u64) -> Option<i64> {
        let Some((offset, &(low, high))) = self.epochs.range(..epoch).next_back() else {
            return (epoch == 0).then_some(0);
        };
        (low..=high).contains(&epoch).then(|| (epoch - offset) as i64)
    }
}

pub fn entry(pair: Option<&KeyValue>) -> Result<Option<Entry>> {
    pair.map(|pair| Ok(decode::<OwnerRecord>(pair)?.entry(pair.mod_revision()))).transpose()
}

fn change(key: &str, owner: Option<Owner>, offset: u64) -> TxnOp {
    match owner {
        Some(owner) => {
            TxnOp::put(key, encode(OwnerRecord::new(owner, Stamp::Offset(offset))), None)
        }
        None => TxnOp::delete(key, None),
    }
}

impl Store<'_> {
    /// One result for each operation. A record that cannot be read fails only its own.
    pub async fn apply(
        &self,
        ticket: Ticket,
        batch: &[Operation],
    ) -> Result<Vec<Result<Response>>> {
        let keys: Vec<_> = batch.iter().map(|&(resource, _)| self.keys.entry(resource)).collect();
        if let Some(epoch) = self.swap_unread(ticket, batch, &keys).await? {
            let entry = |(_, swap): &Operation| {
                swap.and_then(|(_, owner)| Some(Entry { owner: owner?, epoch }))
            };
            return Ok(batch
                .iter()
                .map(|operation| Ok(Response::Entry(entry(operation))))
                .collect());
        }
        for _ in 0..TRIES {
            let read = match self.read_as(ticket, &keys).await? {
                Ok(read) => read,
                Err(refusal) => return Ok(batch.iter().map(|_| Ok(refusal.clone())).collect()),
            };
            if let Some(answers) = self.swap_as_read(ticket, batch, &keys, read).await? {
                return Ok(answers);
            }
        }
        Ok(batch.iter().map(|_| Ok(Response::Unsure)).collect())
    }

    /// Gives their new epoch, if all are swaps and all have won. Otherwise nothing has changed.
    async fn swap_unread(
        &self,
        ticket: Ticket,
        batch: &[Operation],
        keys: &[String],
    ) -> Result<Option<u64>> {
        let plan = |known: &Known| {
            let (offset, guards) = known.guards.as_ref().filter(|_| known.ticket == ticket)?;
            let (mut conditions, mut changes, mut seen) =
                (guards.to_vec(), Vec::new(), BTreeSet::new());
            for (&(resource, swap), key) in batch.iter().zip(keys) {
                let (expect, owner) = swap.filter(|_| seen.insert(resource))?;
                conditions.push(Compare::mod_revision(
                    key.as_str(),
                    CompareOp::Equal,
                    known.revision(expect)?,
                ));
                changes.push(change(key, owner, *offset));
            }
            Some((*offset, conditions, changes))
        };
        let Some((offset, conditions, changes)) = plan(&self.known.borrow()) else {
            return Ok(None);
        };
        self.write_entries(ticket, offset, conditions, changes).await
    }

    async fn swap_as_read(
        &self,
        ticket: Ticket,
        batch: &[Operation],
        keys: &[String],
        read: MemberRead,
    ) -> Result<Option<Vec<Result<Response>>>> {
        let MemberRead { pairs, granted, guards } = read;
        let found: Vec<_> = pairs.iter().map(|pair| entry(pair.as_ref())).collect();
        let (mut conditions, mut changes, mut owners) =
            (guards.to_vec(), Vec::new(), BTreeMap::new());
        for (index, &(resource, swap)) in batch.iter().enumerate() {
            let (key, Some((expect, owner)), Ok(old)) = (keys[index].as_str(), swap, &found[index])
            else {
                continue;
            };
            if old.map_or(0, |old| old.epoch) == expect && !owners.contains_key(&resource) {
                owners.insert(resource, owner);
                conditions.push(unchanged(key, pairs[index].as_ref()));
                changes.push(change(key, owner, granted.offset));
            }
        }
        let all_win =
            owners.len() == batch.iter().filter(|operation| operation.1.is_some()).count();
        self.remember(
            ticket,
            all_win.then_some((granted.offset, guards)),
            pairs.iter().zip(&found),
        );
        let written = match changes.is_empty() {
            true => Some(0),
            false => self.write_entries(ticket, granted.offset, conditions, changes).await?,
        };
        let Some(epoch) = written else { return Ok(None) };
        let answer = |((resource, _), old): (&Operation, Result<Option<Entry>>)| {
            let new = owners.get(resource).map(|owner| owner.map(|owner| Entry { owner, epoch }));
            old.map(|old| Response::Entry(new.unwrap_or(old)))
        };
        Ok(Some(batch.iter().zip(found).map(answer).collect()))
    }

    fn remember<'a>(
        &self,
        ticket: Ticket,
        guards: Option<(u64, [Compare; 2])>,
        read: impl Iterator<Item = (&'a Option<KeyValue>, &'a Result<Option<Entry>>)>,
    ) {
        let known = &mut *self.known.borrow_mut();
        if known.ticket != ticket {
            *known = Known { ticket, ..Known::default() };
        }
        known.guards = guards;
        for (pair, entry) in read {
            // One from before a rebuild is below the base, and has no offset.
            if let (Some(pair), Ok(Some(Entry { epoch, .. }))) = (pair, entry)
                && *epoch > ticket.base
            {
                known.learn(*epoch, epoch - pair.mod_revision() as u64);
            }
        }
    }

    /// Gives the epoch of the changes, unless a condition has failed.
    async fn write_entries(
        &self,
        ticket: Ticket,
        offset: u64,
        conditions: Vec<Compare>,
        changes: Vec<TxnOp>,
    ) -> Result<Option<u64>> {
        let epoch =
            self.write(conditions, changes).await?.map(|at| Stamp::Offset(offset).epoch(at));
        let known = &mut *self.known.borrow_mut();
        epoch
            .filter(|_| known.ticket == ticket)
            .into_iter()
            .for_each(|epoch| known.learn(epoch, offset));
        Ok(epoch)
    }
}
