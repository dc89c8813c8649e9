//! A node that shuts down while its directory is gone. Nobody can be granted an id, so the node ends
//! its changes of owner without it, and its actors can still be saved.

use super::Home;
use super::owner_changes::OwnerChange;
use crate::ActorId;
use crate::protocol::env::{Asking, Env, NO_DIRECTORY};

impl Home {
    pub fn on_directory_gone(&mut self, env: &mut Env) {
        env.note("a node that has lost its directory");
        for asking in
            env.forget_queries(|asking| matches!(asking, Asking::Lookup(_) | Asking::Session(_)))
        {
            if let Asking::Lookup(lookup) = asking {
                self.on_lookup(env, lookup, None);
            }
        }
        for id in self.owner_changes.ids().into_iter().map(ActorId::new) {
            match self.change(id) {
                // Its swap may have been applied, so only the source can settle it.
                None | Some(OwnerChange::Arrive(_)) => {}
                Some(OwnerChange::Leave(_)) => self.recall_shipment(env, id),
                Some(_) => self.close_change(env, id, |this, env, change| match change {
                    OwnerChange::Claim(spawn) => env.refuse_spawn(spawn, NO_DIRECTORY),
                    OwnerChange::Release(release) => this.end_release(env, id, release),
                    _ => {}
                }),
            }
        }
    }

    /// For a shard that ends: the actors of which it has a copy that may or may not be the real one.
    pub fn give_up_moves(&mut self, env: &mut Env) -> Vec<ActorId> {
        let ids = self.owner_changes.ids();
        let give_up = |id: u64| {
            env.give_up_mail(match &mut self.owner_changes.get_mut(id)?.change {
                OwnerChange::Arrive(arriving) => &mut arriving.actor,
                OwnerChange::Leave(leaving) => &mut leaving.copy,
                _ => return None,
            });
            Some(ActorId::new(id))
        };
        ids.into_iter().filter_map(give_up).collect()
    }
}
