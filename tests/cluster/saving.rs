//! In whatever order the nodes stop, every actor is saved once, or a result names it.

use crate::support::*;
use serde::{Deserialize, Serialize};
use std::sync::Mutex;
use waypost::cluster::Portable;
use waypost::{Actor, Context, HookResult, ShutdownError, UndoneKind};

/// Each with the test that it belongs to.
static SAVED: Mutex<Vec<(usize, u64)>> = Mutex::new(Vec::new());

#[derive(Serialize, Deserialize)]
struct Saver(usize);

impl Actor for Saver {
    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let entry = (self.0, ctx.id().get());
        Ok(ctx.blocking(move || SAVED.lock().unwrap().push(entry)).await?)
    }
}

impl Portable for Saver {
    const NAME: &'static str = "saver";
}

const EACH: u64 = 200;

fn three_nodes(test: usize, lease: Duration) -> [Engine; 3] {
    let engines = nodes_with(|node| {
        (node.cluster.schema, node.config.lease) = (schema().actor::<Saver>(), lease);
        (node.config.shutdown_timeout, node.config.drain_timeout) = (Duration::MAX, Duration::MAX);
    });
    let spawn = |id| engines[(id % 3) as usize].spawn(id, move || Saver(test));
    let spawns: Vec<_> = (0..3 * EACH).map(spawn).collect();
    spawns.into_iter().for_each(|spawn| _ = spawn.wait().unwrap());
    engines
}

#[track_caller]
fn assert_all_saved(test: usize) {
    let mut saved: Vec<_> =
        SAVED.lock().unwrap().iter().filter(|entry| entry.0 == test).map(|entry| entry.1).collect();
    saved.sort_unstable();
    assert!(saved == upto(3 * EACH), "{} are saved in test {test}", saved.len());
}

#[test]
fn every_order_of_stops_saves_every_actor() {
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 0, 1], [1, 2, 0], [2, 1, 0]];
    for (test, order) in orders.into_iter().cycle().take(12).enumerate() {
        let mut engines = three_nodes(test, PATIENCE).map(Some);
        let stops = order.map(|at| {
            let stop = engines[at].take().unwrap().shutdown_async();
            // One after another, or all at once.
            if test < 6 { Err(pollster::block_on(stop)) } else { Ok(stop) }
        });
        let results = stops.map(|stop| stop.map_or_else(|result| result, pollster::block_on));
        assert_eq!(results, [Ok(()), Ok(()), Ok(())], "{order:?}");
        assert_all_saved(test);
    }
}

#[test]
fn guests_hold_their_actors_for_however_long_the_host_is_gone_and_then_save_them() {
    let [host, two, three] = three_nodes(100, Duration::from_secs(3));
    host.shutdown().unwrap();
    for guest in [two, three] {
        let refused = Err(Error::Unavailable("this node has no lease"));
        until(|| guest.group::<Note>(0).broadcast(Note(0)).wait() == refused);
        assert!(!guest.snapshot().wait().unwrap().has_lease && tables(&guest).actors > EACH);
        assert_eq!(guest.shutdown(), Ok(()));
    }
    assert_all_saved(100);
}

/// The one entry of the result: its count, its ids and its cause.
#[track_caller]
fn unmoved(result: Result<(), ShutdownError>) -> (u64, Vec<ActorId>, String) {
    let Err(ShutdownError::Incomplete(all)) = result else { panic!("{result:?}") };
    let [undone] = &all[..] else { panic!("{all:?}") };
    assert_eq!(undone.kind, UndoneKind::NotMoved);
    (undone.count, undone.ids.clone(), undone.cause.clone())
}

#[test]
fn an_actor_whose_timer_cannot_cross_is_named_with_that_message() {
    let [one, two] = nodes();
    let (zone, _) = (spawn(&two, 7), spawn(&two, 8));
    inside(zone, |_, ctx| ctx.after(10 * PATIENCE, Local).unwrap());
    let (count, ids, cause) = unmoved(two.shutdown());
    assert!((count, ids) == (1, vec![zone.id()]) && cause.contains("Local"), "{cause}");
    assert_eq!(node_of(probe(&one, 8)), 1);
}

#[test]
fn actors_that_the_only_peer_refuses_are_named_with_its_reason() {
    let [_one, two] = nodes_with(|node| {
        node.config.max_actors = if node.cluster.node == 1 { 3 } else { 100 };
    });
    (0..10).for_each(|id| _ = spawn(&two, id));
    let (count, _, cause) = unmoved(two.shutdown());
    assert!(count == 7 && cause.contains("max_actors"), "{count}: {cause}");
}

#[test]
fn a_hurry_stops_the_actors_that_are_left_and_says_so() {
    let [_one, two] = nodes_with(|node| node.config.drain_timeout = 10 * PATIENCE);
    let (handle, actor) = (two.handle(), spawn(&two, 7));
    let (held, shutdown) = (hold(actor), two.shutdown_async());
    handle.hurry_shutdown();
    until(|| handle.group::<Note>(0).broadcast(Note(0)).wait().is_err());
    until(|| handle.snapshot().wait().unwrap().total.tables.queued > 1);
    drop(held);
    let (count, _, cause) = unmoved(pollster::block_on(shutdown));
    assert_eq!((count, &*cause), (1, "the shutdown was hurried"));
}
