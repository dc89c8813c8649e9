//! Moves actors at random, as a rebalancer or a drain may at any time.

use super::nodes::Nodes;
use crate::Place;
use crate::simulation::Dice;

pub(super) struct Mover {
    pub is_on: bool,
    dice: Dice,
    /// One step in so many is followed by a move.
    odds: u64,
    /// The messages that had been handled at the last move. `None` once the test has acted since.
    handled: Option<u64>,
}

impl Mover {
    pub fn new(mut dice: Dice, is_on: bool) -> Self {
        Self { is_on, odds: [2, 6, 24][dice.up_to(2)], dice, handled: None }
    }

    /// The test may have made requests, which a move should race.
    pub fn stir(&mut self) {
        self.handled = None;
    }

    /// An idle world is left alone, so that its time passes at no cost.
    pub fn after_step(&mut self, nodes: &Nodes) {
        if self.is_on && self.dice.one_in(self.odds) {
            let handled = Some(nodes.running().map(|(_, _, engine)| engine.handled()).sum());
            if std::mem::replace(&mut self.handled, handled) != handled {
                self.move_one(nodes);
            }
        }
    }

    fn move_one(&mut self, nodes: &Nodes) -> Option<()> {
        let network = &nodes.network;
        let at_work = || nodes.running().filter(|it| network.is_at_work(it.1));
        let actors = at_work().flat_map(|(node, _, engine)| {
            let on = move |shard| engine.actors_on(shard).into_iter().map(move |id| (shard, id));
            (0..engine.shards()).flat_map(on).map(move |(shard, id)| (node, engine, shard, id))
        });
        let (from, engine, shard, id) = self.pick(actors)?;

        // A move into a fault would spread it to actors that the test has spared.
        let may_leave = engine.is_portable(id) && network.disturbed_until() <= network.now();
        let hosts = at_work().filter(|it| it.0 == from || may_leave && it.2.hosts_actors());
        let places = hosts.flat_map(|(node, _, it)| (0..it.shards()).map(move |at| (node, at)));
        let (node, to) = self.pick(places.filter(|&place| place != (from, shard)))?;

        nodes.trace(format_args!("actor {id} is told to move to node {node}, shard {to}"));
        let place = if node == from { Place::shard(to) } else { Place::node(node).with_shard(to) };
        engine.order_move(shard, id, place);
        Some(())
    }

    fn pick<T>(&mut self, choices: impl Iterator<Item = T>) -> Option<T> {
        let mut choices: Vec<_> = choices.collect();
        let last = choices.len().checked_sub(1)?;
        Some(choices.swap_remove(self.dice.up_to(last)))
    }
}
