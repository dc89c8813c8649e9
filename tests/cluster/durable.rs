//! Durable actors on several nodes that share a store.

#[path = "../support/memory_store.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod memory_store;

use crate::support::*;
use memory_store::MemoryStore;
use serde::{Deserialize, Serialize};
use waypost::cluster::{Directory, Named, Portable};
use waypost::durable::{Durable, DurableType, Sqlite};
use waypost::{Actor, Context, Handler, HookResult, Message, StartError};

const ID: u64 = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entries(Vec<u64>);

impl Portable for Entries {
    const NAME: &'static str = "entries";
}

struct Book {
    entries: Durable<Entries>,
    /// The node whose factory has made it, and the hooks that it has run there.
    node: u32,
    hooks: String,
}

impl Named for Book {
    const NAME: &'static str = "book";
}

impl Actor for Book {
    async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
        self.hooks += "started";
        Ok(())
    }

    fn moved(&mut self, _: &mut Context<Self>) {
        self.hooks += "moved";
    }
}

#[derive(Serialize, Deserialize)]
enum Ask {
    Append(u64),
    AppendLater(u64),
    Look,
}

impl Message for Ask {
    type Reply = (Vec<u64>, u32, String);
}

impl Portable for Ask {
    const NAME: &'static str = "ask";
}

impl Handler<Ask> for Book {
    fn handle(&mut self, ask: Ask, ctx: &mut Context<Self>) -> (Vec<u64>, u32, String) {
        match ask {
            Ask::Append(entry) => self.entries.update(|entries| entries.0.push(entry)),
            Ask::AppendLater(entry) => {
                ctx.durable_after(ms(300), Ask::Append(entry)).unwrap();
            }
            Ask::Look => {}
        }
        (self.entries.0.clone(), self.node, self.hooks.clone())
    }
}

fn with_store(node: &mut Node, store: &MemoryStore) {
    let number = node.cluster.node;
    let books =
        DurableType::new(move |_, entries| Book { entries, node: number, hooks: String::new() });
    node.builder = Engine::builder().store(store.clone()).durable(ID.., books.timer::<Ask, _>());
    node.builder = node.builder.clone().placement(|request| Some(request.here));
    node.cluster.schema = schema().message::<Book, Ask, _>();
}

#[test]
fn the_order_holds_through_moves_and_each_nodes_factory_supplies_the_rest() {
    let store = MemoryStore::default();
    let [one, _two, _three] = nodes_with(|node| with_store(node, &store));
    let book = one.addr::<Book>(ID);
    assert_eq!(book.call(Ask::Look).wait(), Ok((vec![], 1, "started".into())));
    for (round, node) in (0..9).zip([2, 3, 1].into_iter().cycle()) {
        (round * 50..round * 50 + 25).for_each(|n| drop(book.send(Ask::Append(n))));
        let moved = book.migrate(Place::node(node));
        (round * 50 + 25..round * 50 + 50).for_each(|n| drop(book.send(Ask::Append(n))));
        assert_eq!(book.call(Ask::Look).wait(), Ok((upto(round * 50 + 50), node, "moved".into())));
        moved.wait().unwrap();
    }
}

#[test]
fn a_drain_takes_changes_and_timers_along() {
    let store = MemoryStore::default();
    let [one, two] = nodes_with(|node| with_store(node, &store));
    for book in (ID..ID + 200).map(|id| two.addr::<Book>(id)) {
        book.send(Ask::Append(0));
        book.call(Ask::AppendLater(1)).wait().unwrap();
    }
    two.shutdown().unwrap();
    until(|| {
        store.inside().rows.values().all(|row| row.contents.as_ref().unwrap().wake_at.is_none())
    });
    for book in (ID..ID + 200).map(|id| one.addr::<Book>(id)) {
        assert_eq!(book.call(Ask::Look).wait(), Ok((upto(2), 1, "moved".into())));
    }
}

#[test]
fn a_node_with_another_store_is_refused() {
    let (store, other) = (MemoryStore::default(), MemoryStore::default());
    other.inside().identity = 1;
    let [one] = nodes_with(|node| with_store(node, &store));
    let mut node = Node::new(2);
    with_store(&mut node, &other);
    node.cluster.directory = Directory::Join(one.link().unwrap());
    let error = node.builder.config(node.config).cluster(node.cluster).start().unwrap_err();
    assert!(
        matches!(&error, StartError::Setting { key: "store", reason, .. } if reason.contains("node 1"))
    );
    assert!(other.inside().rows.is_empty() && one.addr::<Book>(ID).call(Ask::Look).wait().is_ok());
}

#[test]
fn one_cluster_keeps_its_file_through_a_restart_of_its_host_and_another_is_refused() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
    let node = |number| {
        let mut node = Node::new(number);
        with_store(&mut node, &MemoryStore::default());
        node.builder = node.builder.store(Sqlite::open(folder.path().join("store")).unwrap());
        node.config.lease = ms(2000);
        node
    };
    let host = || {
        let mut host = node(1);
        host.cluster.link = address;
        host.start()
    };
    let first = host();
    let guest = node(2).join([&first]);
    guest.addr::<Book>(ID).call(Ask::Append(0)).wait().unwrap();
    first.shutdown().unwrap();
    let second = host();
    until(|| second.addr::<Book>(ID).call(Ask::Look).wait().is_ok_and(|book| book.0 == [0]));

    // It has the same secret, and hosts a directory of its own.
    let Node { mut config, cluster, builder } = node(3);
    config.lease = ms(500);
    assert!(matches!(builder.config(config).cluster(cluster).start(), Err(StartError::StoreInUse)));
    drop(guest);
}
