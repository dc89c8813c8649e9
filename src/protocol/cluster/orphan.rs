//! A node whose directory is gone for good. Nobody can be granted an id any more, so the node ends
//! its deals without it, and its actors can still be saved.

use super::NO_DIRECTORY;
use super::deals::Deal;
use super::questions::Asking;
use crate::ActorId;
use crate::protocol::{Core, Packet, Port};

impl Core {
    pub(super) fn on_orphaned(&mut self) {
        self.note("a node that has lost its directory");
        for number in self.cluster().questions.numbers() {
            if let Some(Asking::Lookup { from, id, activate }) =
                self.cluster().questions.asking(number)
            {
                self.forget_question(number);
                self.on_lookup(from, id, None, activate);
            }
        }
        for id in self.cluster().deals.ids().into_iter().map(ActorId::new) {
            match self.cluster().deals.get(id.get()).map(|dealing| &dealing.deal) {
                // Its swap may have been applied, so only the source can settle it.
                None | Some(Deal::Arrive(_)) => {}
                Some(Deal::Leave(_)) => self.withdraw(id),
                Some(_) => self.close_deal(id, |core, deal| match deal {
                    Deal::Claim(birth) => core.refuse_birth(birth, NO_DIRECTORY),
                    Deal::Release(release) => core.end_release(id, release),
                    Deal::Arrive(_) | Deal::Leave(_) => unreachable!("matched above"),
                }),
            }
        }
    }

    /// Any verdict on that attempt has been sent before this answer, and the source heeds the first.
    pub(in crate::protocol) fn on_withdraw(&mut self, source: Port, id: ActorId, attempt: u64) {
        if let Some(Deal::Arrive(arriving)) = self.cluster().deals.get(id.get()).map(|d| &d.deal)
            && arriving.is_attempt(source, attempt)
        {
            self.close_deal(id, |core, deal| core.defer(|| drop(deal)));
        } else if self.is_deferred(id, source, attempt) {
            return self.after_deal(id, source, Packet::Withdraw { id, attempt });
        }
        self.post(source, Packet::Verdict { id, attempt, result: Err(NO_DIRECTORY) });
    }

    /// The actors of which this shard has a copy that may or may not be the real one.
    pub(in crate::protocol) fn unsettled_moves(&self) -> Vec<ActorId> {
        let Some(deals) = self.cluster.as_ref().map(|cluster| &cluster.deals) else {
            return Vec::new();
        };
        let is_move = |id: &u64| {
            deals.get(*id).is_some_and(|d| matches!(d.deal, Deal::Arrive(_) | Deal::Leave(_)))
        };
        deals.ids().into_iter().filter(is_move).map(ActorId::new).collect()
    }
}
