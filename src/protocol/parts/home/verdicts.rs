//! What lets the source of a move keep its copy. Usually its own swap does. Where the directory has
//! stopped, only the destination can say that it never ran the actor.

use super::Home;
use super::owner_changes::OwnerChange;
use crate::protocol::data::{MemberId, MovingActor, Packet, Port, Signal};
use crate::protocol::env::{Env, NO_DIRECTORY};
use crate::{ActorId, Error};

pub(super) const MAYBE_LOST: &str =
    "a lease or the directory ended during their moves, and no node is known to have them";

/// Whether the destination has taken the actor.
type Verdict = Result<(), Error>;

#[derive(Default)]
pub(super) struct Proofs {
    /// The first that came.
    pub verdict: Option<Verdict>,
    /// The link has ended, and an earlier verdict may have with it. So a refusal proves nothing.
    pub cut: bool,
    /// The directory has restarted, and may have forgotten the destination's win. So a swap proves nothing.
    pub rebuilt: bool,
    won: bool,
}

/// For a copy that will never run here, and that its source may have let go.
pub(super) fn lose_arrival(env: &mut Env, actor: &mut MovingActor) {
    env.lose_actor(actor.id, MAYBE_LOST);
    env.give_up_mail(actor);
    for &group in actor.extras.groups.keys() {
        let others = if env.schema().is_local(group) { Vec::new() } else { env.remote_ports() };
        for port in env.ports().chain(others) {
            env.post(port, Packet::Rehosted(group, actor.id, (env.port.member(), 0)));
        }
    }
}

impl Home {
    /// A refusal is safe to act on, since a destination that refuses never runs that copy.
    pub fn on_verdict(&mut self, env: &mut Env, id: ActorId, attempt: u64, result: Verdict) {
        let Some(leaving) = self.leaving(id).filter(|leaving| leaving.attempt == attempt) else {
            return;
        };
        if result.is_ok() || !leaving.proofs.cut {
            leaving.proofs.verdict.get_or_insert(result.clone());
        }
        if leaving.deadline.is_some() {
            return self.decide(env, id, result);
        }
        env.note("a verdict that came too late");
        self.conclude(env, id);
    }

    /// Ends the move if it waits for no swap, and has its verdict or can get none.
    fn conclude(&mut self, env: &mut Env, id: ActorId) {
        let Some(leaving) = self.leaving(id) else { return };
        match leaving.proofs {
            Proofs { verdict: Some(ref verdict), won, .. } if won || env.swaps_are_void() => {
                let verdict = verdict.clone();
                self.decide(env, id, verdict);
            }
            Proofs { cut: true, won: true, .. } => {
                self.close_change(env, id, |this, env, change| {
                    let OwnerChange::Leave(leaving) = change else { unreachable!("found above") };
                    this.let_go(env, *leaving, false);
                })
            }
            _ => {}
        }
    }

    pub(super) fn decide(&mut self, env: &mut Env, id: ActorId, verdict: Verdict) {
        let epoch = self.home_epoch(id);
        self.close_change(env, id, |this, env, change| {
            let OwnerChange::Leave(leaving) = change else { unreachable!("the actor is leaving") };
            env.alarms.cancel(leaving.deadline);
            // That refusal's sender keeps its copy until it hears that this one is kept.
            if leaving.proofs.verdict == Some(Err(NO_DIRECTORY)) {
                env.post(leaving.to, Packet::Withdraw(id, leaving.attempt));
            }
            match verdict {
                Ok(()) => this.let_go(env, *leaving, true),
                Err(error) => this.take_back(env, *leaving, epoch, error),
            }
        });
    }

    pub(super) fn ask_for_verdict(&mut self, env: &mut Env, id: ActorId) {
        let leaving = self.leaving(id).expect("the actor is leaving");
        if leaving.proofs.verdict.is_none() && !leaving.proofs.cut {
            env.post(leaving.to, Packet::Withdraw(id, leaving.attempt));
        }
        self.conclude(env, id);
    }

    /// For a swap that has won. Returns true if it is a source's, and not enough.
    pub(super) fn await_verdict(&mut self, env: &mut Env, id: ActorId) -> bool {
        let Some(leaving) = self.leaving(id).filter(|leaving| leaving.proofs.rebuilt) else {
            return false;
        };
        env.note("a move that outlasted its directory");
        leaving.proofs.won = true;
        self.ask_for_verdict(env, id);
        true
    }

    /// Any verdict on that attempt has been sent before this answer, and the source heeds the first.
    pub fn on_withdraw(&mut self, env: &mut Env, source: Port, id: ActorId, attempt: u64) {
        if let Some(OwnerChange::Arrive(arriving)) = self.change(id)
            && (arriving.source, arriving.attempt) == (source, attempt)
        {
            self.close_change(env, id, |_, env, change| env.defer(|| drop(change)));
        } else {
            self.decoding.remove(&(source, attempt));
            // Without a directory, the change that it waits for may never end.
            self.take_deferred(id, |from, number| (from, number) == (source, attempt));
        }
        let result = Err(Error::MoveFailed("it was withdrawn"));
        env.signal(source, Signal::Verdict { id, attempt, result });
    }

    /// The moves are settled while the leases last, since another host may never come.
    pub fn on_goodbye(&mut self, env: &mut Env) {
        for id in self.owner_changes.ids().into_iter().map(ActorId::new) {
            if let Some(OwnerChange::Arrive(arriving)) =
                self.owner_changes.get_mut(id.get()).map(|open| &mut open.change)
                && !arriving.refused
            {
                let (attempt, result) = (arriving.attempt, Err(NO_DIRECTORY));
                arriving.refused = true;
                env.signal(arriving.source, Signal::Verdict { id, attempt, result });
                self.forget_swap(env, id);
            }
            // The change that they wait for may never end.
            for (source, attempt) in self.take_deferred(id, |_, _| true) {
                env.signal(source, Signal::Verdict { id, attempt, result: Err(NO_DIRECTORY) });
            }
            self.conclude(env, id);
        }
    }

    /// There is no need to wait for the deadline of a move whose link has ended.
    pub(super) fn cut_move(&mut self, env: &mut Env, id: ActorId, members: &[MemberId]) {
        match self.owner_changes.get_mut(id.get()).map(|open| &mut open.change) {
            Some(OwnerChange::Leave(leaving)) if members.contains(&leaving.to.member()) => {
                leaving.proofs.cut = true;
                if leaving.deadline.is_some() {
                    self.recall_shipment(env, id)
                } else {
                    self.conclude(env, id)
                }
            }
            Some(OwnerChange::Arrive(arriving)) => {
                arriving.cut |= members.contains(&arriving.source.member())
            }
            _ => {}
        }
    }

    /// The directory has restarted.
    pub(super) fn doubt_move(&mut self, env: &mut Env, id: ActorId) {
        match self.owner_changes.get_mut(id.get()).map(|open| &mut open.change) {
            Some(OwnerChange::Leave(leaving)) => leaving.proofs.rebuilt = true,
            Some(OwnerChange::Arrive(arriving)) if arriving.refused => {
                lose_arrival(env, &mut arriving.actor);
                self.close_change(env, id, |_, env, change| env.defer(|| drop(change)));
            }
            // Its source may have let go, on a win that is now forgotten.
            Some(OwnerChange::Arrive(arriving)) => arriving.cut = true,
            _ => {}
        }
    }
}
