//! Joining and leaving, and how the other nodes see it.

use crate::support::*;
use std::io::Write;
use std::sync::mpsc;
use waypost::StartError;
use waypost::cluster::{Cluster, Directory, MemberEvent};

#[test]
fn the_hook_hears_of_each_incarnation_in_order() {
    let (report, events) = mpsc::channel();
    let mut host = Node::new(1);
    host.builder = host.builder.on_member(move |event| drop(report.send(event)));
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
    for (number, secret, cause) in [(3, "not the tests' secret", "secret"), (2, SECRET, "2")] {
        let Node { config, cluster, builder } = Node::new(number);
        let mut cluster = Cluster::new(number, cluster.link, secret);
        cluster.directory = Directory::Join(one.link().unwrap());
        let error = builder.config(config).cluster(cluster).start().unwrap_err();
        assert!(matches!(&error, StartError::Join(text) if text.contains(cause)), "{error}");
    }
    assert_eq!(one.members().len(), 2);
    assert_eq!(node_of(probe(&one, spawn(&two, 7).id().get())), 2);
}

#[test]
fn a_node_can_wait_for_a_member_and_then_move_an_actor_there() {
    let [one] = nodes();
    assert_eq!(one.wait_for_member(2, ms(1)), Err(Error::Timeout));
    let actor = spawn(&one, 7);
    std::thread::scope(|scope| {
        let joining = scope.spawn(|| Node::new(2).join([&one]));
        assert_eq!(one.wait_for_member(2, Duration::MAX).map(|member| member.node), Ok(2));
        assert_eq!(actor.migrate(Place::node(2)).wait(), Ok(()));
        joining.join().unwrap();
    });
    let alone = Engine::builder().shards(1).start().unwrap();
    assert!(matches!(alone.wait_for_member(1, PATIENCE), Err(Error::Unavailable(_))));
}

#[test]
fn a_node_behind_an_advertised_address_tells_the_port_that_it_bound() {
    let ([one], proxy, mut node) = (nodes(), Proxy::start(), Node::new(2));
    node.cluster.advertise = Some(proxy.address);
    let two = node.join([&one]);
    assert_eq!((two.link(), one.bound_link()), (Some(proxy.address), one.link()));
    proxy.traffic().target = two.bound_link();
    spawn(&two, 7);
    assert_eq!(node_of(probe(&one, 7)), 2);
}

#[test]
fn a_host_with_a_newer_link_version_is_refused_by_name() {
    let host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let Node { config, mut cluster, builder } = Node::new(1);
    cluster.directory = Directory::Join(host.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in host.incoming().flatten() {
            stream.write_all(&[&b"waypost\0\x04\0\x03\0"[..], &[0; 32]].concat()).ok();
        }
    });
    let error = builder.config(config).cluster(cluster).start().unwrap_err().to_string();
    assert!(error.ends_with("speaks link protocol version 3, and this node version 2"), "{error}");
}

#[test]
fn an_actor_without_serde_is_called_from_another_node_and_sees_the_members() {
    struct Zone;
    impl waypost::Actor for Zone {}
    impl waypost::cluster::Named for Zone {
        const NAME: &'static str = "zone";
    }
    impl waypost::Handler<Note> for Zone {
        fn handle(&mut self, _: Note, ctx: &mut waypost::Context<Self>) -> u64 {
            ctx.members().len() as u64
        }
    }
    let [one, two] = nodes_with(|node| node.cluster.schema = schema().message::<Zone, Note, _>());
    one.spawn(7, || Zone).wait().unwrap();
    assert_eq!(two.addr::<Zone>(7).call(Note(0)).wait(), Ok(2));
}
