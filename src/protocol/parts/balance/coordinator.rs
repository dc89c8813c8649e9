//! The first shard's part: it sums up the node, tells the other nodes, and plans.

use super::shedder::moves_per_round;
use super::stalls::Stalls;
use super::transfers::{Party, Transfer, transfers};
use super::{PERIOD, ROUND};
use crate::protocol::data::{
    BalanceStep, FULLY_BUSY, HOT, Load, Loads, Measure, MemberId, Packet, Port, Quota, ShardLoad,
    Signal, Time,
};
use crate::protocol::env::Env;
use crate::protocol::store::by_slot;
use std::sync::Arc;

/// One that is less busy takes actors from anybody who has more.
const COOL: u64 = FULLY_BUSY / 4;
const BUSY_BAND: u64 = FULLY_BUSY / 100 * 7;
/// Each is a write to the directory, and holds up other requests a little. So a node goes faster than the
/// least only if it would not be level in `ROUNDS_TO_LEVEL`.
const NODE_MOVES_PER_ROUND: (u64, u64) = (1000, 2000);
const ROUNDS_TO_LEVEL: u64 = 20;
/// By then it has gone after its leader. A plan before that would still see its time here.
const NS_PER_FOLLOWER: Time = 100_000;
/// Plans that change nothing are repeated for this long, since the actors may only be resting. Each
/// shard must also have had its turn.
const PATIENCE: Time = 15_000_000_000;

#[derive(Default)]
pub struct Coordinator {
    pub(super) due: Option<Time>,
    next_review: Time,
    shards: Vec<ShardLoad>,
    others: Loads,
    /// What the other nodes have been told, and what this node's shards have.
    told: Option<Load>,
    shared: Arc<Loads>,
    last_news: Time,
    /// Until then the figures do not show the last plan's moves.
    plans_from: Time,
    /// The actors of all nodes at the last plan.
    total: u64,
    plans: usize,
    stalls: Stalls,
}

/// By shard.
type Orders = Vec<Vec<Quota>>;

impl Coordinator {
    pub fn on_report(&mut self, now: Time, shard: usize, load: ShardLoad) {
        *by_slot(&mut self.shards, shard as u32) = load;
        self.on_news(now);
    }

    pub fn on_load(&mut self, now: Time, member: MemberId, load: Load) {
        // So that no sum of a faulty peer's figures overflows.
        let [busy, actors] = [load.busy, load.actors].map(|figure| figure.min(1 << 38));
        let is_new = self.others.insert(member, Load { busy, actors, ..load }).is_none();
        if is_new && self.told.is_none() {
            self.next_review = now;
        }
        self.on_news(now);
    }

    pub fn on_leading(&mut self, now: Time, followers: u64) {
        self.plans_from = self.plans_from.max(now + ROUND + followers * NS_PER_FOLLOWER);
    }

    pub fn on_members_changed(&mut self, now: Time) {
        // A newcomer reports first. Otherwise both would dial at once, and such dials close each other.
        if self.told.take().is_some() {
            (self.due, self.next_review) = (None, now + PERIOD);
        }
        self.on_news(now);
    }

    fn on_news(&mut self, now: Time) {
        self.last_news = now;
        self.wake(now);
    }

    fn wake(&mut self, at: Time) {
        self.due = Some(self.due.unwrap_or(Time::MAX).min(at.max(self.next_review)));
    }

    pub fn review(&mut self, env: &mut Env, is_unreachable: impl Fn(&Env, Port) -> bool) {
        if self.due.take_if(|due| *due <= env.now).is_none() || !env.may_act() {
            return;
        }
        self.next_review = env.now + PERIOD;
        self.shards.resize(env.config().shards, ShardLoad::default());
        if env.in_cluster() {
            self.tell_nodes(env);
            self.tell_shards(env, is_unreachable);
        }
        if env.now < self.plans_from {
            self.wake(self.plans_from);
        } else if env.config().rebalance {
            self.plan(env);
        }
    }

    fn own_load(&self, env: &Env) -> Load {
        let sum = |of: fn(&ShardLoad) -> u64| self.shards.iter().map(of).sum();
        let (busy, actors) = (sum(|it| it.busy), sum(|it| it.actors));
        let room = (env.config().max_actors * env.config().shards) as u64;
        Load { busy, actors, is_closed: actors >= room - room / 10 }
    }

    fn tell_nodes(&mut self, env: &mut Env) {
        let load = self.own_load(env);
        let takes_part = env.setup.activations.iter().any(|kind| env.may_spread(kind));
        if !takes_part || !env.hosts_actors() || self.told.replace(load) == Some(load) {
            return;
        }
        for port in env.other_members().map(|it| Port::of(it.0, 0)).collect::<Vec<_>>() {
            // So that reports do not pile up for a node that is out of reach.
            let unsent = &mut env.remote_outbox(port).packets;
            match unsent.back_mut() {
                Some(Packet::Signal(Signal::Load { load: earlier })) => *earlier = load,
                _ => env.signal(port, Signal::Load { load }),
            }
        }
        // To see whether they could be told.
        self.wake(env.now);
    }

    fn tell_shards(&mut self, env: &mut Env, is_unreachable: impl Fn(&Env, Port) -> bool) {
        self.others.retain(|member, _| env.view().members.contains_key(member));
        let mut loads = self.others.clone();
        loads.insert(env.port.member(), self.own_load(env));
        for member in env.other_hosts().filter(|&it| is_unreachable(env, Port::of(it, 0))) {
            loads.entry(member).or_default().is_closed = true;
            self.wake(env.now);
        }
        if loads != *self.shared {
            self.shared = Arc::new(loads);
            let news = || Packet::Balance(BalanceStep::Loads(self.shared.clone()));
            env.ports().for_each(|port| env.post(port, news()));
        }
    }

    fn plan(&mut self, env: &mut Env) {
        let mut orders: Orders = vec![Vec::new(); self.shards.len()];
        self.plans += 1;
        self.level_shards(env, &mut orders);
        if env.in_cluster() && env.hosts_actors() {
            self.level_nodes(env, &mut orders);
        }
        let Some(is_by_time) = orders.iter().flatten().map(|it| it.measure == Measure::Busy).max()
        else {
            return;
        };
        self.plans_from = env.now + if is_by_time { 2 * ROUND } else { ROUND };
        if env.now < self.last_news + PATIENCE.max(2 * ROUND * self.shards.len() as Time) {
            self.wake(self.plans_from);
        }
        for (port, quotas) in env.ports().zip(orders).filter(|(_, quotas)| !quotas.is_empty()) {
            env.post(port, Packet::Balance(BalanceStep::Shed(quotas)));
        }
    }

    /// Ids are spread evenly over a node's shards, so only their time needs levelling.
    fn level_shards(&self, env: &Env, orders: &mut Orders) {
        let parties: Vec<_> =
            self.shards.iter().map(|it| Party { amount: it.busy, shards: 1 }).collect();
        for (from, quotas) in
            orders.iter_mut().enumerate().filter(|it| self.shards[it.0].movable > 0)
        {
            quotas.extend(busy_transfers(&parties, from).map(
                |Transfer { to, amount, largest }| Quota {
                    to: (env.port.member(), Some(to)),
                    measure: Measure::Busy,
                    amount,
                    largest,
                },
            ));
        }
    }

    fn level_nodes(&mut self, env: &Env, orders: &mut Orders) {
        let shares_a_type = |member: &MemberId| {
            let theirs = &env.view().members[member].factories;
            env.setup
                .activations
                .iter()
                .any(|kind| env.may_spread(kind) && theirs.contains(&kind.ids))
        };
        let own = env.port.member();
        let hosts = env.other_hosts().filter(shares_a_type).chain([own]);
        let loads: Loads = hosts.filter_map(|it| Some((it, *self.shared.get(&it)?))).collect();
        let (members, loads): (Vec<_>, Vec<_>) = loads.into_iter().unzip();
        let from = members.binary_search(&own).expect("the shards have been told of this node");
        let parties = |of: fn(&Load) -> u64| -> Vec<_> {
            let party = |(load, &member)| Party { amount: of(load), shards: env.shards_of(member) };
            loads.iter().zip(&members).map(party).collect()
        };
        let (by_time, by_count) = (parties(|it| it.busy), parties(|it| it.actors));
        for transfer in busy_transfers(&by_time, from).filter(|it| !loads[it.to].is_closed) {
            self.divide(members[transfer.to], Measure::Busy, transfer, orders);
        }

        // While many actors start or stop, the older figures of other nodes would mislead.
        let total = loads.iter().map(|it| it.actors).sum::<u64>();
        if std::mem::replace(&mut self.total, total).abs_diff(total) > total / 20 {
            return self.wake(env.now);
        }
        // Otherwise the two measures could undo each other's moves.
        let busy = |at: usize| by_time[at].amount / by_time[at].shards;
        let takes =
            |to: usize| !loads[to].is_closed && busy(to) <= COOL.max(busy(from) + BUSY_BAND / 2);
        let (due, own_part) = self.stalls.plan(env.now, &members, &by_count, from);
        due.into_iter().for_each(|due| self.wake(due));
        let owed: u64 = own_part.iter().map(|it| it.amount).sum();
        let (least, most) = NODE_MOVES_PER_ROUND;
        let mut room = (owed / ROUNDS_TO_LEVEL).clamp(least, most);
        for transfer in own_part.into_iter().filter(|it| takes(it.to)) {
            // Half, since the figures lag.
            let amount = transfer.amount.div_ceil(2).min(room);
            room -= amount;
            self.divide(
                members[transfer.to],
                Measure::Actors,
                Transfer { amount, ..transfer },
                orders,
            );
        }
    }

    /// Among as few shards as can do it, so that a heavy actor still fits. They take turns to be first.
    fn divide(&self, to: MemberId, measure: Measure, transfer: Transfer, orders: &mut Orders) {
        let (count, mut left, mut parts) = (self.shards.len(), transfer.amount, Vec::new());
        for shard in (0..count).map(|nth| (nth + self.plans) % count) {
            let ShardLoad { busy, movable, .. } = self.shards[shard];
            let given = orders[shard].iter().filter(|it| it.measure == measure).map(|it| it.amount);
            let has = match measure {
                Measure::Busy => busy * movable.min(1),
                Measure::Actors => movable.min(moves_per_round(count)),
            };
            let amount = has.saturating_sub(given.sum()).min(left);
            left -= amount;
            parts.extend((amount > 0).then_some((shard, amount)));
        }
        // The first may use all the slack, for a leader with its followers.
        let mut slack = transfer.largest.saturating_sub(transfer.amount - left);
        for (shard, amount) in parts {
            let largest = amount + std::mem::take(&mut slack);
            orders[shard].push(Quota { to: (to, None), measure, amount, largest });
        }
    }
}

/// Three quarters, since an actor's time is only an estimate.
fn busy_transfers(parties: &[Party], from: usize) -> impl Iterator<Item = Transfer> + use<> {
    let is_hot = parties[from].amount >= HOT * parties[from].shards;
    let all = is_hot.then(|| transfers(parties, from, |_, shards| BUSY_BAND as f64 * shards));
    all.into_iter().flatten().map(|it| Transfer { amount: it.amount * 3 / 4, ..it })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_reports_at_once_and_the_others_when_they_have_heard_from_it() {
        let mut newcomer = Coordinator::default();
        newcomer.on_members_changed(7);
        assert_eq!(newcomer.due, Some(7));

        let mut elder = Coordinator { told: Some(Load::default()), ..Coordinator::default() };
        elder.on_members_changed(7);
        elder.on_members_changed(8);
        assert_eq!(elder.due, Some(7 + PERIOD));
        elder.on_load(9, 1, Load::default());
        assert_eq!(elder.due, Some(9));
    }
}
