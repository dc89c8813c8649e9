//! What only a cluster on etcd survives.

use crate::support::{Fleet, Load, Node, Op, Status, free_address};
use std::net::TcpListener;

#[test]
fn any_node_may_die() {
    let fleet = Fleet::etcd();
    let [mut first, second, third] = fleet.with_short_lease().nodes();
    let load = Load::moving(&second, &[2, 3]);
    assert_eq!(first.login(100).step(), 1);
    first.kill();
    second.wait_for_end_of(&first);
    let fourth = fleet.start(4, &[]);
    Node::introduce(&[&second, &third, &fourth]);
    let mut client = third.login(100);
    client.move_to(4);
    assert_eq!(client.step(), 1);
    load.finish_without_failure();
}

#[test]
fn a_node_starts_though_its_first_endpoints_are_silent() {
    let (fleet, listener) = (Fleet::etcd(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (silent, live) = (listener.local_addr().unwrap(), fleet.etcd.as_ref().unwrap().url());
    let mut command = fleet.command_without_directory(1, free_address());
    let node = Node::start(command.arg(format!("--etcd=http://{silent},http://{silent},{live}")));
    assert_eq!(node.login(7).step(), 1);
}

#[test]
fn a_restart_of_etcd_within_the_lease_loses_nothing() {
    let mut fleet = Fleet::etcd();
    let nodes @ [gate, ..] = &fleet.nodes::<3>();
    let (load, mut settled) = (Load::moving(gate, &[2, 3]), gate.login(100));
    settled.move_to(2);
    let etcd = fleet.etcd.as_mut().unwrap();
    etcd.kill();
    assert_eq!(settled.step(), 1, "a known address needs no directory");
    etcd.restart();
    load.finish_without_failure();
    settled.move_to(3);
    assert_eq!(settled.step(), 2);
    assert!(nodes.iter().all(|node| !node.log().contains("Left(")));
}

#[test]
fn members_are_reloaded_after_a_gap_whose_history_was_compacted() {
    let mut fleet = Fleet::etcd();
    let [sleeper] = fleet.nodes();
    let mut client = sleeper.login(7);
    assert_eq!(client.step(), 1);
    client.call(Op::Move { node: 2 }).expect(Status::MoveFailed);

    sleeper.pause();
    fleet.etcd.as_mut().unwrap().restart();
    let newcomer = fleet.start(2, &[]);
    fleet.etcd.as_ref().unwrap().compact();
    sleeper.resume();
    Node::introduce(&[&sleeper, &newcomer]);
    client.move_to(2);
    assert_eq!(client.step(), 2);

    // The new watch works too.
    Node::introduce(&[&sleeper, &fleet.start(3, &[])]);
    assert!(!sleeper.log().contains("lost its lease"));
}

#[test]
fn a_node_whose_etcd_has_stopped_for_good_holds_its_players_and_stops_them_cleanly() {
    let mut fleet = Fleet::etcd();
    let [mut node, _other] = fleet.with_short_lease().nodes();
    assert_eq!(node.login(7).step(), 1);
    fleet.etcd.as_mut().unwrap().kill();
    node.wait_for_log("it holds its actors");
    node.shut_down();
    assert!(node.log().contains("the engine is shutting down actors=1"));
}
