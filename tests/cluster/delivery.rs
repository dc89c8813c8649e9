//! Once and in order, from one node to another.

use crate::support::*;

/// Every shard of three nodes in turn, with a change of node at most steps.
fn tour(step: u64) -> Place {
    let (node, shard) = [(2, 0), (3, 2), (1, 0), (3, 0), (3, 1), (2, 1)][step as usize % 6];
    Place::node(node).with_shard(shard)
}

#[test]
fn calls_and_sends_keep_their_order_while_another_node_moves_the_target() {
    let [one, two, three] = nodes();
    spawn(&one, 7);
    let (target, mut calls) = (probe(&two, 7), Vec::new());
    for round in 0..30 {
        let moved = probe(&three, 7).migrate(tour(round));
        for n in (round * 100..).step_by(2).take(50) {
            target.send(Note(n));
            calls.push((n + 2, target.call(Note(n + 1))));
        }
        moved.wait().unwrap();
    }
    for (count, call) in calls {
        assert_eq!(call.wait(), Ok(count));
    }
    assert_eq!(notes(target), upto(3000));
    let moves = [&one, &two, &three].map(|node| node.stats().unwrap().counters.moves);
    assert_eq!(moves.iter().sum::<u64>(), 30);
}

#[test]
fn an_actors_messages_keep_their_order_while_both_ends_move() {
    let [one, two, three] = nodes();
    let (source, target) = (spawn(&two, 1), spawn(&three, 2));
    let mut moves = Vec::new();
    for round in 0..30 {
        source.send(run_job(move |_, ctx| {
            for n in round * 50..(round + 1) * 50 {
                ctx.addr::<Probe>(2).send(Note(n));
            }
        }));
        moves.extend([source.migrate(tour(round)), target.migrate(tour(round + 2))]);
    }
    moves.into_iter().for_each(|moved| moved.wait().unwrap());
    assert_eq!(notes(probe(&one, 2)), upto(1500));
}

#[test]
fn a_full_window_refuses_and_waits_until_the_remote_actor_goes_on() {
    let [one, two] = nodes_with(|node| node.config.window = 8);
    let (source, held) = (spawn(&one, 1), hold(spawn(&two, 2)));
    let (sent, waiting) = inside(source, |_, ctx| {
        let target = ctx.addr::<Probe>(2);
        let sent = (0..100).take_while(|&n| target.try_send(Note(n)).is_ok()).count() as u64;
        (sent, target.send(Note(sent)))
    });
    assert_eq!(sent, 8);
    until(|| tables(&two).queued >= 8);
    let refusal = inside(source, |_, ctx| ctx.addr::<Probe>(2).try_send(Note(99)).unwrap_err());
    assert_eq!(refusal.cause, Error::Overloaded("window"));
    drop(held);
    waiting.wait().unwrap();
    until(|| notes(probe(&two, 2)) == upto(9));
}

#[test]
fn an_id_is_missing_taken_and_free_for_all_nodes_alike() {
    let [one, two] = nodes();
    let (id, remote) = (ActorId::new(7), probe(&one, 7));
    assert_eq!(remote.call(Note(0)).wait(), Err(Error::NotFound(id)));
    spawn(&two, 7);
    assert_eq!(one.spawn(7, Probe::default).wait(), Err(Error::AlreadyExists(id)));
    remote.close_mailbox().wait().unwrap();
    assert_eq!(remote.call(Note(0)).wait(), Err(Error::NoMailbox(id)));
    remote.stop().wait().unwrap();
    spawn(&one, 7);
    assert_eq!(node_of(probe(&two, 7)), 1);
}

#[test]
fn a_remote_panic_fails_only_its_call() {
    let [one, two] = nodes();
    spawn(&two, 7);
    let failed = probe(&one, 7).call(run_job(|_, _| std::panic::resume_unwind(Box::new("oops"))));
    assert_eq!(failed.wait(), Err(Error::HandlerFailed("oops".into())));
    assert_eq!(probe(&one, 7).call(Note(0)).wait(), Ok(1));
}

#[test]
fn a_cycle_through_three_nodes_is_found_and_a_chain_is_not() {
    let [one, two, three] = nodes_with(|node| node.config.cycle_check = ms(1));
    let [first, _, last] = [spawn(&one, 1), spawn(&two, 2), spawn(&three, 3)];
    let cycle = first.call(Ask(vec![2, 3, 1])).wait().unwrap();
    let Err(Error::CallCycle(ids)) = cycle else { panic!("{cycle:?}") };
    let mut ids: Vec<_> = ids.iter().map(|id| id.get()).collect();
    ids.sort();
    assert_eq!(ids, [1, 2, 3]);

    let held = hold(last);
    let chain = first.call(Ask(vec![2, 3]));
    // Gives the searches time to go wrong.
    pollster::block_on(one.sleep(ms(30)));
    drop(held);
    assert_eq!(chain.wait(), Ok(Ok(2)));
}
