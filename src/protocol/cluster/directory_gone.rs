//! A node whose directory is gone for good. Nobody can be granted an id any more, so the node ends
//! its changes of owner without it, and its actors can still be saved.

use super::NO_DIRECTORY;
use super::owner_changes::OwnerChange;
use super::queries::Asking;
use crate::ActorId;
use crate::protocol::{Core, Packet, Port};

impl Core {
    pub(super) fn on_directory_gone(&mut self) {
        self.note("a node that has lost its directory");
        for number in self.cluster().queries.numbers() {
            if let Some(Asking::Lookup { from, id, activate }) =
                self.cluster().queries.asking(number)
            {
                self.forget_query(number);
                self.on_lookup(from, id, None, activate);
            }
        }
        for id in self.cluster().owner_changes.ids().into_iter().map(ActorId::new) {
            match self.cluster().owner_changes.get(id.get()).map(|open| &open.change) {
                // Its swap may have been applied, so only the source can settle it.
                None | Some(OwnerChange::Arrive(_)) => {}
                Some(OwnerChange::Leave(_)) => self.withdraw(id),
                Some(_) => self.close_change(id, |core, change| match change {
                    OwnerChange::Claim(birth) => core.refuse_birth(birth, NO_DIRECTORY),
                    OwnerChange::Release(release) => core.end_release(id, release),
                    OwnerChange::Arrive(_) | OwnerChange::Leave(_) => unreachable!("matched above"),
                }),
            }
        }
    }

    /// Any verdict on that attempt has been sent before this answer, and the source heeds the first.
    pub(in crate::protocol) fn on_withdraw(&mut self, source: Port, id: ActorId, attempt: u64) {
        if let Some(OwnerChange::Arrive(arriving)) =
            self.cluster().owner_changes.get(id.get()).map(|d| &d.change)
            && arriving.is_attempt(source, attempt)
        {
            self.close_change(id, |core, change| core.defer(|| drop(change)));
        } else if self.is_deferred(id, source, attempt) {
            return self.after_change(id, source, Packet::Withdraw { id, attempt });
        }
        self.post(source, Packet::Verdict { id, attempt, result: Err(NO_DIRECTORY) });
    }

    /// The actors of which this shard has a copy that may or may not be the real one.
    pub(in crate::protocol) fn unsettled_moves(&self) -> Vec<ActorId> {
        let Some(owner_changes) = self.cluster.as_ref().map(|cluster| &cluster.owner_changes)
        else {
            return Vec::new();
        };
        let is_move = |id: &u64| {
            owner_changes
                .get(*id)
                .is_some_and(|d| matches!(d.change, OwnerChange::Arrive(_) | OwnerChange::Leave(_)))
        };
        owner_changes.ids().into_iter().filter(is_move).map(ActorId::new).collect()
    }
}
