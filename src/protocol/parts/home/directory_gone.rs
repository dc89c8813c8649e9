//! A node whose directory is gone for good. Nobody can be granted an id any more, so the node ends
//! its changes of owner without it, and its actors can still be saved.

use super::Home;
use super::owner_changes::OwnerChange;
use super::queries::Asking;
use crate::ActorId;
use crate::protocol::data::{Packet, Port, Signal};
use crate::protocol::env::{Env, NO_DIRECTORY};

impl Home {
    pub fn on_directory_gone(&mut self, env: &mut Env) {
        env.note("a node that has lost its directory");
        let asked: Vec<_> =
            self.queries.iter().map(|(&number, query)| (number, query.asking)).collect();
        for (number, asking) in asked {
            if let Asking::Lookup(lookup) = asking {
                self.forget_query(env, number);
                self.on_lookup(env, lookup, None);
            }
        }
        for id in self.owner_changes.ids().into_iter().map(ActorId::new) {
            match self.owner_changes.get(id.get()).map(|open| &open.change) {
                // Its swap may have been applied, so only the source can settle it.
                None | Some(OwnerChange::Arrive(_)) => {}
                Some(OwnerChange::Leave(_)) => self.recall_shipment(env, id),
                Some(_) => self.close_change(env, id, |this, env, change| match change {
                    OwnerChange::Claim(spawn) => env.refuse_spawn(spawn, NO_DIRECTORY),
                    OwnerChange::Release(release) => this.end_release(env, id, release),
                    OwnerChange::Arrive(_) | OwnerChange::Leave(_) => unreachable!("matched above"),
                }),
            }
        }
    }

    /// Any verdict on that attempt has been sent before this answer, and the source heeds the first.
    pub fn on_withdraw(&mut self, env: &mut Env, source: Port, id: ActorId, attempt: u64) {
        if let Some(OwnerChange::Arrive(arriving)) =
            self.owner_changes.get(id.get()).map(|d| &d.change)
            && arriving.is_attempt(source, attempt)
        {
            self.close_change(env, id, |_, env, change| env.defer(|| drop(change)));
        } else if self.is_deferred(id, source, attempt) {
            return self.after_change(env, id, source, Packet::Withdraw(id, attempt));
        }
        env.signal(source, Signal::Verdict { id, attempt, result: Err(NO_DIRECTORY) });
    }

    /// The actors of which this shard has a copy that may or may not be the real one.
    pub fn unsettled_moves(&self) -> Vec<ActorId> {
        let change = |id: &u64| self.owner_changes.get(*id).map(|open| &open.change);
        let is_move =
            |id: &u64| matches!(change(id), Some(OwnerChange::Arrive(_) | OwnerChange::Leave(_)));
        self.owner_changes.ids().into_iter().filter(is_move).map(ActorId::new).collect()
    }
}
