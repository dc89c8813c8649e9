//! Joining and leaving, and how the other nodes see it.

use crate::support::*;
use std::sync::mpsc;
use waypost::StartError;
use waypost::cluster::{Directory, MemberEvent};

#[test]
fn the_hook_hears_of_each_incarnation_in_order() {
    let (report, events) = mpsc::channel();
    let mut host = Node::new(1);
    host.cluster.on_member(move |event| drop(report.send(event)));
    let (one, next) = (host.start(), || events.recv_timeout(PATIENCE).unwrap());
    assert_eq!(next(), MemberEvent::Joined(one.members().remove(0)));

    let mut incarnation = one.members()[0].incarnation;
    for hosts_actors in [true, false] {
        let mut node = Node::new(2);
        node.cluster.hosts_actors = hosts_actors;
        let two = node.join([&one]);
        let MemberEvent::Joined(member) = next() else { panic!("node 2 has only joined") };
        assert_eq!((member.node, member.shards, member.hosts_actors), (2, 2, hosts_actors));
        assert_eq!(Some(member.link), two.link());
        assert_eq!(one.members(), two.members());
        assert!(member.incarnation > std::mem::replace(&mut incarnation, member.incarnation));
        two.shutdown().unwrap();
        assert_eq!(next(), MemberEvent::Left(member));
    }
}

#[test]
fn a_wrong_secret_and_a_number_in_use_are_refused_by_name() {
    let [one, two] = nodes();
    for (number, secret, cause) in [(3, Some("not the tests' secret"), "secret"), (2, None, "2")] {
        let Node { config, mut cluster, builder } = Node::new(number);
        cluster.directory = Directory::Join(one.link().unwrap());
        cluster.secret = secret.map_or(cluster.secret.clone(), Vec::from);
        let error = builder.config(config).cluster(cluster).start().unwrap_err();
        assert!(matches!(&error, StartError::Join(text) if text.contains(cause)), "{error}");
    }
    assert_eq!(one.members().len(), 2);
    assert_eq!(node_of(probe(&one, spawn(&two, 7).id().get())), 2);
}
