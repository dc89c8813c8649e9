//! The suite's way into etcd, and the cases that only etcd has.

use super::client::{Client, LONG_LEASE, PATIENCE, join};
use super::etcd_server::EtcdServer;
use super::loopback::free_address;
use super::{Pair, SECRET};
use crate::ActorId;
use crate::protocol::{Request, Response};
use crate::runtime::node::backend::Report;
use crate::runtime::node::etcd::Etcd;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

fn connect(server: &EtcdServer, prefix: &str) -> Client {
    Client::new(|reporter| {
        Etcd::start(&[server.url()], prefix, SECRET, PATIENCE, reporter).unwrap()
    })
}

pub fn pair() -> Pair {
    let server = EtcdServer::start();
    let (first, second) = (connect(&server, "/test/"), connect(&server, "/test/"));
    Pair { first, second, _server: Box::new(server) }
}

fn trouble(client: &Client) -> String {
    client.wait_for(|report| match report {
        Report::Trouble(cause) => Some(cause),
        _ => None,
    })
}

fn put(server: &EtcdServer, key: &str, value: &str) {
    put_often(server, key, value, 1);
}

fn put_often(server: &EtcdServer, key: &str, value: &str, times: usize) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = etcd_client::Client::connect([server.url()], None).await.unwrap();
        for _ in 0..times {
            client.put(key, value, None).await.unwrap();
        }
    });
}

#[test]
fn prefixes_keep_clusters_apart() {
    let server = EtcdServer::start();
    let (red, blue) = (connect(&server, "/red/"), connect(&server, "/blue/"));
    red.take(red.join(1, 1), 7, 0);
    assert_eq!((blue.join(1, 2).member, blue.read(7)), (1, None));
}

#[test]
fn the_period_is_what_etcd_granted() {
    let server = EtcdServer::start();
    let response = connect(&server, "/").ask(join(1, 1, Duration::from_millis(100)));
    let Response::Joined { period, .. } = response else { panic!("{response:?}") };
    assert_eq!(period, Duration::from_secs(2), "etcd's minimum");
}

#[test]
fn a_newer_record_is_refused_by_name_and_renewals_go_on() {
    let server = EtcdServer::start();
    let client = connect(&server, "/");
    let ticket = client.join(1, 1);
    let refusal = |key| {
        let cause = "has record format 2, and this build reads only format 1";
        format!("etcd at {}: the key {key} {cause}", server.url())
    };
    let assert_unsure = |request| {
        let asker = client.send(&request);
        let mut answers = std::iter::from_fn(|| client.answers.recv_timeout(PATIENCE).ok());
        assert_eq!(answers.find(|answer| answer.0 == asker), Some((asker, Response::Unsure)));
    };
    put(&server, "/ids/7", r#"{"format":2}"#);
    assert_unsure(Request::Read(ActorId::new(7)));
    assert_eq!(trouble(&client), refusal("/ids/7"));
    put(&server, "/roll/granted", r#"{"format":2}"#);
    assert_eq!(trouble(&client), refusal("/roll/granted"));
    assert_unsure(join(2, 2, LONG_LEASE));
    assert_eq!(client.ask(Request::Renew(ticket)), Response::Renewed);
}

#[test]
fn a_restart_loses_nothing_and_changes_in_a_compacted_gap_are_seen() {
    let mut server = EtcdServer::start();
    let (watcher, other) = (connect(&server, "/"), connect(&server, "/"));
    let (stays, leaves) = (watcher.join(1, 1), other.join(2, 2));
    let kept = watcher.take(stays, 7, 0);
    watcher.wait_for_view(|view| view.members.len() == 2);

    // Held as it reports the outage, the watcher cannot reconnect before the history is gone.
    let hold = watcher.hold.lock();
    server.restart();
    other.ask(Request::Leave(leaves));
    let joins = other.join(3, 3);
    server.compact();
    drop(hold);

    let view = watcher.wait_for_view(|view| view.has_ended(leaves.member));
    assert!(view.members.keys().eq([&stays.member, &joins.member]));
    assert_eq!(watcher.ask(Request::Renew(stays)), Response::Renewed);
    assert_eq!(watcher.read(7), Some(kept));
    other.ask(Request::Leave(joins));
    watcher.wait_for_view(|view| view.has_ended(joins.member));
}

#[test]
fn a_watch_that_etcd_cancels_for_falling_behind_a_compaction_is_opened_again() {
    let server = EtcdServer::start();
    let (watcher, other) = (connect(&server, "/"), connect(&server, "/"));
    let (stays, leaves) = (watcher.join(1, 1), other.join(2, 2));
    watcher.wait_for_view(|view| view.members.len() == 2);
    drop(other);

    // More than the stream's window and etcd's queue of 128 hold, while the watcher reads nothing.
    let hold = watcher.hold.lock();
    put_often(&server, "/roll/filler", &"x".repeat(64 << 10), 256);
    put(&server, "/roll/filler", "");
    connect(&server, "/").ask(Request::Leave(leaves));
    server.compact();
    drop(hold);

    let cause = trouble(&watcher);
    assert!(cause.ends_with("the members ended: it fell behind a compaction"), "{cause}");
    watcher.wait_for_view(|view| view.has_ended(leaves.member));
    assert_eq!(watcher.ask(Request::Renew(stays)), Response::Renewed);
    let joins = connect(&server, "/").join(3, 3);
    watcher.wait_for_view(|view| view.members.contains_key(&joins.member));
}

#[test]
fn dead_and_silent_endpoints_are_named_and_passed_over() {
    let (server, silent) = (EtcdServer::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let [dead, silent] =
        [free_address(), silent.local_addr().unwrap()].map(|a| format!("http://{a}"));
    let (endpoints, patience) =
        ([dead.clone(), silent.clone(), server.url()], Duration::from_secs(2));
    let client =
        Client::new(|reporter| Etcd::start(&endpoints, "/", SECRET, patience, reporter).unwrap());
    let refused = trouble(&client);
    assert!(refused.starts_with(&format!("etcd at {dead}: Connection refused")), "{refused}");
    assert_eq!(trouble(&client), format!("etcd at {silent}: no answer within 2.0s"));
    assert_eq!(client.join(1, 1).member, 1);
}

#[test]
fn no_endpoint_is_an_error() {
    let refusal = Etcd::start(&[], "/", SECRET, PATIENCE, Arc::new(drop)).err().unwrap();
    assert_eq!(refusal.to_string(), "the list of etcd endpoints is empty");
}
