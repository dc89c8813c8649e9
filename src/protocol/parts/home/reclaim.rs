//! What a home shard does for its ids when the node joins again, or the directory restarts.
//!
//! An id is this node's again once its entry has been swapped from the old epoch. Epochs never repeat
//! and a release removes the entry, so that fails for an id that has lived elsewhere meanwhile.

use super::owner_changes::OwnerChange;
use super::{Home, LOST};
use crate::ActorId;
use crate::protocol::data::{Address, Entry, MemberId, Packet, Port, Resource};
use crate::protocol::env::{Asking, Env};

impl Home {
    pub fn reclaim_all(&mut self, env: &mut Env) {
        self.epochs.ids().into_iter().for_each(|id| self.reclaim(env, id.into()));
    }

    /// Does nothing unless the id's entry is outdated, and no other change is open.
    pub(super) fn reclaim(&mut self, env: &mut Env, id: ActorId) {
        let outdated = |&&epoch: &&u64| epoch != LOST && env.is_outdated(epoch);
        match self.epochs.get(id.get()).filter(outdated) {
            Some(_) if self.is_changing_owner(id) => {}
            Some(_) if env.directory_gone() => _ = self.epochs.insert(id.get(), LOST),
            Some(&epoch) => {
                self.open_change(id, OwnerChange::Reclaim);
                self.swap(env, id, epoch, true);
            }
            None => {}
        }
    }

    /// Under any other change, the actor has left the shard that asks.
    pub fn on_reclaim(&mut self, env: &mut Env, id: ActorId, at: Address) {
        if matches!(self.change(id), Some(OwnerChange::Reclaim)) {
            return self.after_change(env, id, at.port, Packet::Reclaim(id, at, 0));
        }
        let epoch = self.epochs.get(id.get()).copied().filter(|&epoch| epoch != LOST);
        env.post(at.port, Packet::Reclaimed(at.key, epoch));
    }

    /// The links to these members have ended, and nothing that was on them will arrive.
    pub fn on_links_ended(&mut self, env: &mut Env, members: &[MemberId]) {
        // An answer on a later link would be taken for that to another lookup.
        let is_over = |from: Port| members.contains(&from.member());
        env.forget_queries(
            |asking| matches!(asking, Asking::Lookup(lookup) if is_over(lookup.from)),
        );
        self.decoding.retain(|&(source, _)| !is_over(source));
        for id in self.parked.ids() {
            let lookups = self.parked.get_mut(id).expect("listed above");
            lookups.retain(|lookup| !is_over(lookup.from));
            if lookups.is_empty() {
                self.parked.remove(id);
            }
        }
        self.owner_changes.ids().into_iter().for_each(|id| self.cut_move(env, id.into(), members));
    }

    /// The entries for a restarted directory. An outdated one may have had another owner since.
    pub fn on_rebuild(&mut self, env: &mut Env) -> Vec<(Resource, Entry)> {
        self.owner_changes.ids().into_iter().for_each(|id| self.doubt_move(env, id.into()));
        let entry = |id: u64| {
            let epoch = *self.epochs.get(id).filter(|&&epoch| !env.is_outdated(epoch))?;
            Some((Resource::Actor(id.into()), Entry { owner: env.as_owner(), epoch }))
        };
        self.epochs.ids().into_iter().filter_map(entry).collect()
    }
}
