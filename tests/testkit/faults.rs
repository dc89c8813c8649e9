//! Kills, restarts, pauses, shutdowns and an absent store.

use crate::support::*;
use std::sync::{Arc, Mutex};
use waypost::cluster::{MemberEvent, Schema};
use waypost::durable::{Contents, DurableType, RowWrite, Store};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal};
use waypost::testkit::{self, MemoryStore, World};
use waypost::{ActorId, Context, Engine, Error, Handler, Message, Outcome, Place};

#[test]
fn a_kill_loses_all_but_what_is_stored() {
    let store = MemoryStore::new();
    for (nodes, build, total) in [(1, alone as fn(_) -> _, 5), (3, member, 10)] {
        let world = World::start(nodes, stored(build, &store));
        let (list, purse) = (world.node(1).addr::<List>(1), world.node(1).addr::<Purse>(PURSE));
        list.migrate(Place::node(1));
        assert_eq!(list.call(Append(1)).wait(), Ok(1));
        assert_eq!(purse.call(Earn(5)).wait(), Ok(total));
        let open = list.call(Nap(SECOND * 9));
        world.advance(SECOND);
        world.kill(1);
        assert_eq!(open.wait(), Err(Error::OutcomeUnknown));
        assert_fails("node 1 is not running", || world.node(1));
        world.restart(1);
        assert_eq!(world.node(1).addr::<List>(1).call(Append(1)).wait(), Ok(1));
        assert_eq!(world.inspect(purse, |purse| purse.0.0), total);
    }
    assert_eq!(store.contents(PURSE).unwrap().kind, "Gold");
}

#[test]
fn inspect_waits_for_a_durable_actor_whose_node_has_died() {
    let world = World::start(2, stored(member, &MemoryStore::new()));
    let purse = world.node(1).addr::<Purse>(PURSE);
    purse.migrate(Place::node(2));
    purse.call(Earn(5)).wait().unwrap();
    world.kill(2);
    assert_eq!(world.inspect(purse, |purse| purse.0.0), 5);
}

#[test]
fn a_stop_drains_and_gives_the_shutdowns_result() {
    let world = World::start(1, member);
    world.node(1).addr::<List>(1).call(Append(1)).wait().unwrap();
    assert_eq!(world.add_node(), 2);
    world.stop(1).unwrap();
    assert_eq!(world.node(2).addr::<List>(1).call(Append(2)).wait(), Ok(2));
    let stopped = world.now();
    world.restart(1);
    assert!(world.now() - stopped < SECOND, "it has given up its lease");

    let store = MemoryStore::new();
    let world = World::start(1, stored(alone, &store));
    world.stop(1).unwrap();
    world.restart(1);
    let purse = world.node(1).addr::<Purse>(PURSE);
    purse.call(Earn(1)).wait().unwrap();
    store.set_away(true);
    purse.send(Earn(1));
    world.advance(SECOND);
    assert!(world.stop(1).is_err());
}

#[test]
fn a_short_pause_and_a_partition_only_delay() {
    let world = World::start(2, member);
    let list = world.node(1).addr::<List>(1);
    list.migrate(Place::node(2)).wait().unwrap();
    let faults: [&dyn Fn(); 2] = [&|| world.pause(2, SECOND), &|| world.partition(1, 2, SECOND)];
    for (len, fault) in (1..).zip(faults) {
        let start = world.now();
        fault();
        assert_eq!(list.call(Append(1)).wait(), Ok(len));
        assert!(world.now() - start >= SECOND);
    }
}

#[test]
fn a_pause_past_the_lease_leaves_one_owner() {
    let world = World::start(2, stored(member, &MemoryStore::new()));
    let purse = world.node(2).addr::<Purse>(PURSE);
    purse.migrate(Place::node(1));
    purse.call(Earn(1)).wait().unwrap();
    world.pause(1, SECOND * 20);
    world.advance(SECOND * 10);
    assert_eq!(purse.call(Earn(1)).wait(), Ok(2));
    assert_eq!(world.inspect(purse, |purse| purse.0.0), 2);
    world.until(|| world.node(2).members().len() == 2);
    world.advance(SECOND);
    assert_eq!(world.node(1).addr::<Purse>(PURSE).call(Earn(1)).wait(), Ok(3));
}

#[test]
fn the_member_hook_hears_of_a_kill() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let world = World::start(2, move |node| {
        let log = log.clone();
        member(node).on_member(move |event| {
            if let MemberEvent::Left(other) = event {
                log.lock().unwrap().push((node, other.node))
            }
        })
    });
    world.kill(2);
    world.until(|| world.node(1).members().len() == 1);
    assert_eq!(*heard.lock().unwrap(), [(1, 2)]);
}

#[test]
fn a_reply_waits_while_the_store_is_away() {
    let store = MemoryStore::new();
    let world = World::start(1, stored(alone, &store));
    let purse = world.node(1).addr::<Purse>(PURSE);
    purse.call(Earn(1)).wait().unwrap();
    store.set_away(true);
    let held = purse.call(Earn(1)).timeout(SECOND).wait();
    assert_eq!(held.unwrap_err().outcome(), Outcome::Unknown);
    store.set_away(false);
    assert_eq!(purse.call(Earn(1)).wait(), Ok(3));
}

#[test]
fn the_store_fences_old_writes_and_lists_each_due_row_once() {
    let (store, ids) = (MemoryStore::new(), [1, 2, 3].map(ActorId::new));
    let write = |id: usize, owner, sequence, wake_at| {
        let (kind, state, timers) = Default::default();
        let contents = Some(Contents { kind, version: 1, state, timers, wake_at });
        store.commit(&[RowWrite { id: ids[id], owner, sequence, contents }]).unwrap()[0]
    };
    assert!(!write(0, 1, 1, None), "it was never loaded");
    store.load(&ids).unwrap();
    assert!(write(0, 1, 2, Some(5)) && write(0, 1, 2, Some(30)) && !write(0, 1, 1, None));
    assert!(write(1, 1, 1, Some(10)) && write(2, 1, 1, Some(20)));
    assert_eq!(store.load(&ids[1..2]).unwrap()[0].owner, 2);
    assert!(!write(1, 1, 2, None));
    assert_eq!(store.due(None, 30, 1).unwrap(), [(10, ids[1])]);
    assert_eq!(store.due(Some((10, ids[1])), 29, 9).unwrap(), [(20, ids[2])]);
}

#[derive(Message)]
#[message(reply = u64)]
struct Ask;

impl Decode for Ask {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self)
    }
}

impl Handler<Ask> for Purse {
    fn handle(&mut self, _: Ask, _: &mut Context<Self>) -> u64 {
        self.0.0
    }
}

#[test]
fn a_quiet_session_outlives_the_node_that_its_actor_has_moved_to() {
    let login = |id: ActorId, _| async move { Ok((id, ())) };
    let gate = move || Gate::new(Native).login(1, login).call::<Purse, Ask, _>(2);
    for after in [SECOND / 20, SECOND * 10] {
        let store = MemoryStore::new();
        let world = World::start(3, move |_| {
            let schema = Schema::new().gate("game", &gate()).message::<Purse, Earn, _>();
            let node = Engine::builder().cluster(testkit::cluster(schema)).store(store.clone());
            node.durable(PURSE.., DurableType::new(|_, gold| Purse(gold)))
        });
        let purse = world.node(1).addr::<Purse>(PURSE);
        purse.call(Earn(5)).wait().unwrap();
        purse.migrate(Place::node(2)).wait().unwrap();
        let mut client = world.connect(1, &gate());
        client.call::<()>(1, PURSE).unwrap();
        assert_eq!(client.call::<u64>(2, ()).unwrap(), 5);
        purse.migrate(Place::node(3)).wait().unwrap();
        world.advance(after);
        world.kill(3);
        world.advance(SECOND * 15);
        assert_eq!(client.call::<u64>(2, ()).unwrap(), 5);
    }
}
