//! A host that restarts costs no actor, and nothing from before reaches a stranger.

use crate::support::*;
use std::net::SocketAddr;
use waypost::cluster::Directory;
use waypost::gate::Session;

fn host_at(address: SocketAddr) -> Engine {
    let mut node = Node::new(1);
    (node.cluster.link, node.config.lease) = (address, ms(2000));
    node.start()
}

fn session_of(actor: Addr<Probe>) -> Session {
    until(|| inside(actor, |_, ctx| ctx.session().is_some()));
    inside(actor, |_, ctx| ctx.session().unwrap())
}

#[test]
fn a_host_drains_and_returns_and_its_old_sessions_reach_no_new_client() {
    let address = free_address();
    let (host, mut guest) = (host_at(address), Node::new(2));
    guest.config.lease = ms(2000);
    let guest = guest.join([&host]);
    let (actor, moved) = (spawn(&guest, 7), spawn(&host, 8));
    assert_eq!((actor.call(Note(0)).wait(), moved.call(Note(0)).wait()), (Ok(1), Ok(1)));
    let _client = Client::login(listen(&host), 7);
    let (stale, epoch) = (session_of(actor), inside(actor, |_, ctx| ctx.epoch()));
    host.shutdown().unwrap();

    let host = host_at(address);
    until(|| guest.members() == host.members() && guest.snapshot().wait().unwrap().has_lease);
    assert_eq!([7, 8].map(|id| notes(probe(&host, id))), [[0]; 2]);
    let newcomer = spawn(&guest, 9);
    assert!(inside(newcomer, |_, ctx| ctx.epoch()) > epoch);
    let mut client = Client::login(listen(&host), 9);
    let fresh = session_of(newcomer);
    inside(newcomer, move |_, _| {
        [(stale, 1), (fresh, 2)].map(|(session, n)| session.push(PUSH, Note(n))).len()
    });
    assert_eq!(client.read(), pushed(2));
    assert_eq!(guest.stats().unwrap().counters.lost_actors, 0);
}

#[test]
fn an_address_that_passes_to_another_cluster_with_the_same_secret_carries_no_call() {
    let (proxy, [one]) = (Proxy::start(), nodes());
    let mut two = Node::new(2);
    two.cluster.advertise = Some(proxy.address);
    let two = two.join([&one]);
    let [_other_host, other] = nodes();
    let (ours, stranger) = (spawn(&two, 7), spawn(&other, 7));
    proxy.traffic().target = other.link();
    let call = probe(&one, 7).call(Note(0));
    until(|| proxy.traffic().carried.len() > 2);
    proxy.traffic().target = two.bound_link();
    assert_eq!((call.wait(), notes(ours), notes(stranger)), (Ok(1), vec![0], vec![]));
}

#[test]
fn a_handle_of_another_cluster_does_not_cross() {
    let ([one, two], [other]) = (nodes(), nodes());
    let (local, _client) = (spawn(&one, 1), Client::login(listen(&one), 1));
    spawn(&two, 2);
    let (session, timer) =
        (session_of(local), inside(local, |_, ctx| ctx.after(PATIENCE, Note(0)).unwrap()));
    let kit = Kit { friend: spawn(&other, 1), session, group: one.group(5), timer };
    let error = probe(&one, 2).call(Keep(kit)).wait().unwrap_err().to_string();
    assert!(error.contains("outside this cluster"), "{error}");
}

#[test]
fn nodes_find_each_other_by_name() {
    let ([one], proxy, mut node) = (nodes(), Proxy::start(), Node::new(2));
    node.cluster.directory =
        Directory::JoinName(format!("localhost:{}", one.link().unwrap().port()));
    node.cluster.advertise_name = Some(format!("localhost:{}", proxy.address.port()));
    let two = node.join([&one]);
    proxy.traffic().target = two.bound_link();
    spawn(&two, 7);
    assert_eq!(node_of(probe(&one, 7)), 2);
    assert!(!proxy.traffic().carried.is_empty());
}
