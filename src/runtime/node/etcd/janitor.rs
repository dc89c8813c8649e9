//! The member with the lowest number compacts etcd's history, and deletes the entries that have long
//! been vacant.

use super::entries::entry;
use super::store::{MAX_BATCH, Result, Store, unchanged};
use crate::protocol::{Entry, VACANCY};
use etcd_client::{GetOptions, TxnOp};
use std::collections::VecDeque;

/// Two minutes, at the usual tick.
const HISTORY_TICKS: usize = 12;
const VACANCY_TICKS: u64 = VACANCY.as_secs() / 10;

impl Store<'_> {
    /// It goes on through failures, which the other requests report.
    pub async fn tidy(&self) -> ! {
        let mut revisions = VecDeque::new();
        loop {
            tokio::time::sleep(self.settings.tick).await;
            let (is_janitor, ticks) = {
                let memory = &mut *self.memory.borrow_mut();
                memory.ticks += 1;
                revisions.push_back(memory.position.1);
                let is_first = memory
                    .member
                    .as_ref()
                    .is_some_and(|(own, _, view)| view.members.keys().next() == Some(own));
                (is_first, memory.ticks)
            };
            let old = if revisions.len() > HISTORY_TICKS { revisions.pop_front() } else { None };
            // etcd counts a compaction that has been made already as a failed request.
            if let Some(old) = old.filter(|&old| {
                is_janitor && self.settings.compact && old > self.memory.borrow().compacted
            }) {
                self.memory.borrow_mut().compacted = old;
                self.client.kv_client().compact(old, None).await.ok();
            }
            if is_janitor && ticks % VACANCY_TICKS == 0 {
                self.sweep().await.ok();
            }
        }
    }

    fn is_abandoned(&self, entry: Entry) -> bool {
        let (memory, member) = (self.memory.borrow(), entry.owner.home.member());
        let is_vacant = memory
            .member
            .as_ref()
            .is_some_and(|(_, _, view)| view.has_ended(member) && entry.epoch <= view.revision);
        is_vacant && memory.last_seen.get(&member).unwrap_or(&0) + VACANCY_TICKS <= memory.ticks
    }

    /// In small steps, so that no renewal waits for it.
    async fn sweep(&self) -> Result<()> {
        for prefix in &self.keys.entries {
            // Digits follow the prefix, and a colon follows the digits.
            let (mut from, end) = (prefix.clone().into_bytes(), format!("{prefix}:"));
            loop {
                let page =
                    GetOptions::new().with_range(end.as_str()).with_limit(32 * MAX_BATCH as i64);
                let found = self.client.kv_client().get(from, Some(page)).await?;
                let is_due = |pair: &&_| {
                    entry(Some(pair))
                        .is_ok_and(|entry| entry.is_some_and(|entry| self.is_abandoned(entry)))
                };
                for batch in found.kvs().iter().filter(is_due).collect::<Vec<_>>().chunks(MAX_BATCH)
                {
                    let steps = batch.iter().map(|pair| {
                        (
                            unchanged(&String::from_utf8_lossy(pair.key()), Some(pair)),
                            TxnOp::delete(pair.key(), None),
                        )
                    });
                    let (conditions, changes): (Vec<_>, Vec<_>) = steps.unzip();
                    self.write(conditions, changes).await?;
                }
                let Some(last) = found.kvs().last().filter(|_| found.more()) else { break };
                from = [last.key(), b"\0"].concat();
            }
        }
        Ok(())
    }
}
