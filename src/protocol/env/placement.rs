//! On which node an activated actor starts.

use super::{Env, Incident};
use crate::id::mix;
use crate::protocol::data::{
    ActorName, FULLY_BUSY, HOT, Load, Loads, MemberId, NodeLoad, PlacementRequest, Time, guarded,
};
use crate::{ActorId, Error, Result};
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Nodes whose shards are nearer than this are compared by their actors.
const BUSY_MARGIN: u64 = FULLY_BUSY / 5;

type Candidates = SmallVec<[MemberId; 16]>;

/// By then the reports show an actor that has been placed.
const LAG_NS: Time = 1_000_000_000;

/// The nodes' reports lag, so alone they would send a whole burst of actors to one node.
#[derive(Default)]
pub struct KnownLoads {
    reported: Arc<Loads>,
    /// What this node has placed since, judging by this shard.
    placed: BTreeMap<MemberId, u64>,
    /// What it has placed shortly before, which some reports show and others do not; and until when.
    unsure: (u64, Time),
}

impl KnownLoads {
    pub fn update(&mut self, now: Time, reported: Arc<Loads>) {
        if let placed @ 1.. = std::mem::take(&mut self.placed).into_values().sum() {
            self.unsure = (placed + self.unsure(now) / 2, now + LAG_NS);
        }
        self.reported = reported;
    }

    fn unsure(&self, now: Time) -> u64 {
        if now < self.unsure.1 { self.unsure.0 } else { 0 }
    }

    fn reported(&self, member: MemberId) -> Load {
        self.reported.get(&member).copied().unwrap_or_default()
    }

    fn placed(&self, member: MemberId) -> u64 {
        self.placed.get(&member).copied().unwrap_or(0)
    }
}

impl Env {
    /// For an id that no node has, and that some node can start.
    pub fn place(&mut self, id: ActorId, name: Option<&ActorName>) -> Result<MemberId> {
        let own = self.activation(id, name).filter(|_| self.hosts_actors());
        if own.is_some_and(|kind| !self.may_spread(kind)) {
            return Ok(self.port.member());
        }
        let mut candidates = self.candidates(id, name);
        if candidates.is_empty() {
            return Err(Error::Unavailable("no other node takes actors"));
        }
        let chosen = self.ask_policy(id, name, &candidates).unwrap_or_else(|| {
            if candidates.iter().any(|&member| !self.loads.reported(member).is_closed) {
                candidates.retain(|member| !self.loads.reported(*member).is_closed);
            }
            self.lighter_of_two(&candidates)
        });
        *self.loads.placed.entry(chosen).or_default() += self.config().shards as u64;
        Ok(chosen)
    }

    /// Whether rebalancing may take an actor to that other node.
    pub fn may_hand_over(&self, id: ActorId, name: Option<&ActorName>, to: MemberId) -> bool {
        let is_allowed = || {
            self.ask_policy(id, name, &self.candidates(id, name)).is_none_or(|named| named == to)
        };
        self.activation(id, name).is_some_and(|kind| self.may_spread(kind))
            && self.view().members.get(&to).is_some_and(|info| info.can_start(id, name))
            && !self.members.draining.contains(&to)
            && (self.setup.policy.is_none() || is_allowed())
    }

    /// This node comes first, if it is one.
    fn candidates(&self, id: ActorId, name: Option<&ActorName>) -> Candidates {
        let is_own = self.hosts_actors() && self.activation(id, name).is_some();
        let others = self.other_hosts().filter(|at| self.view().members[at].can_start(id, name));
        is_own.then_some(self.port.member()).into_iter().chain(others).collect()
    }

    pub fn shards_of(&self, member: MemberId) -> u64 {
        self.view().members.get(&member).map_or(self.config().shards, |info| info.shards) as u64
    }

    fn ask_policy(
        &self,
        id: ActorId,
        name: Option<&ActorName>,
        candidates: &[MemberId],
    ) -> Option<MemberId> {
        let policy = self.setup.policy.as_ref()?;
        let describe = |&member: &MemberId| {
            let (Load { busy, actors, .. }, shards) =
                (self.loads.reported(member), self.shards_of(member));
            let actors = actors + self.loads.placed(member);
            let busy = (busy as f64 / (shards * FULLY_BUSY) as f64).min(1.0);
            Some(NodeLoad { node: self.node_of(member)?, shards: shards as usize, actors, busy })
        };
        let mut nodes: Vec<_> = candidates.iter().filter_map(describe).collect();
        nodes.sort_by_key(|it| it.node);
        let request = PlacementRequest { id, name, here: self.node(), nodes: &nodes };
        let log =
            |cause| self.log(Incident::Panic("the placement policy"), &Error::HandlerFailed(cause));
        let node = guarded(|| policy(request)).map_err(log).ok()??;
        candidates.iter().copied().find(|&member| self.node_of(member) == Some(node))
    }

    /// Of two at random, since all nodes would otherwise choose the same one. A tie goes to the earlier.
    fn lighter_of_two(&mut self, candidates: &[MemberId]) -> MemberId {
        let (dice, count) = (mix(self.serial() ^ self.setup.hash_seed), candidates.len() as u64);
        let first = dice % count;
        let second = (first + 1 + (dice >> 32) % (count - 1).max(1)) % count;
        let [one, two] = [first.min(second), first.max(second)].map(|at| candidates[at as usize]);
        // How much more the first has for each of its shards.
        let lead = |of: &dyn Fn(MemberId) -> u64| {
            let [one, two] = [one, two].map(|it| of(it) as f64 / self.shards_of(it) as f64);
            one - two
        };
        let (loads, shards) = (&self.loads, self.shards_of(one).min(self.shards_of(two)));
        let (busy, actors) =
            (lead(&|it| loads.reported(it).busy), lead(&|it| loads.reported(it).actors));
        let doubt = loads.unsure(self.now) as f64 / shards as f64;
        let is_hot = |it| loads.reported(it).busy >= HOT * self.shards_of(it);
        let is_second = match (is_hot(one) || is_hot(two)) && busy.abs() > BUSY_MARGIN as f64 {
            true => busy > 0.0,
            false => actors - actors.clamp(-doubt, doubt) + lead(&|it| loads.placed(it)) > 0.0,
        };
        if is_second { two } else { one }
    }
}
