//! What an operator sees of a cluster, and what a shard's death costs the other nodes.

use crate::support::*;
use waypost::ShutdownError;
use waypost::simulation::kill_shard;

#[test]
fn every_node_locates_an_actor_wherever_it_has_moved() {
    let [one, two, three] = nodes();
    let actor = spawn(&one, 1);
    for (node, shard) in [(3, 2), (3, 0), (2, 1), (1, 0)] {
        actor.migrate(Place::node(node).with_shard(shard)).wait().unwrap();
        let _held = hold(probe([&one, &two, &three][node as usize - 1], 1));
        for asker in [&one, &two, &three] {
            let found = asker.locate(1).wait().unwrap();
            assert_eq!((found.node, found.shard), (node, shard), "from node {}", asker.node());
        }
    }
    assert_eq!(two.locate(2).wait(), Err(Error::NotFound(2.into())));
}

#[test]
fn a_node_is_unhealthy_while_it_has_no_lease() {
    let [host, guest] = nodes_with(|node| node.config.lease = ms(2000));
    until(|| {
        let snapshot = guest.snapshot().wait().unwrap();
        snapshot.health().is_ok() && snapshot.members.iter().map(|m| m.node).eq([1, 2])
    });
    drop(host);
    until(|| guest.snapshot().wait().unwrap().health() == Err("the node has no lease".into()));
}

#[test]
fn a_shard_s_death_ends_the_calls_of_other_nodes_and_frees_its_node_s_ids() {
    let [one, two] = nodes_with(|node| {
        let config = &mut node.config;
        [config.lease, config.call_timeout, config.shutdown_timeout] = [10 * PATIENCE; 3];
    });
    let victim = two.spawn_at(1, Place::shard(1), Probe::default).wait().unwrap();
    let _held = hold(victim);
    let call = probe(&one, 1).call(Note(0));
    until(|| tables(&two).queued > 0);
    kill_shard(two.handle(), 1);
    until(|| one.members().len() == 1);
    assert_eq!(call.wait(), Err(Error::OutcomeUnknown));
    assert_eq!(spawn(&one, 1).call(Note(0)).wait(), Ok(1));
    assert_eq!(two.shutdown(), Err(ShutdownError::ShardDied(1)));
}
