//! Connections that are slow, lose bytes and break.

use crate::support::*;
use std::net::{SocketAddr, TcpListener};
use waypost::cluster::Directory;

/// Two nodes of one shard that reach each other only through proxies. The fields are in the order in
/// which they must stop.
struct Pair {
    caller: Engine,
    callee: Engine,
    _host: Engine,
    /// In front of the caller and of the callee, with the address of each.
    proxies: [(Proxy, SocketAddr); 2],
}

impl Pair {
    /// Connections between the two wait for `open`.
    fn start() -> Self {
        let [host] = nodes_with(|node| node.cluster.hosts_actors = false);
        let (caller, first) = behind_proxy(2, &[&host]);
        let (callee, second) = behind_proxy(3, &[&host, &caller]);
        Self { caller, callee, _host: host, proxies: [first, second] }
    }

    fn open(&self) {
        self.proxies.iter().for_each(|(proxy, link)| proxy.traffic().target = Some(*link));
    }

    fn cut(&self) {
        self.proxies.iter().for_each(|(proxy, _)| proxy.cut());
    }

    fn carried(&self) -> Vec<usize> {
        self.proxies.iter().flat_map(|(proxy, _)| proxy.traffic().carried.clone()).collect()
    }
}

fn behind_proxy(number: u32, others: &[&Engine]) -> (Engine, (Proxy, SocketAddr)) {
    let (proxy, mut node) = (Proxy::start(), Node::new(number));
    // A node that advertises does not say which port it bound. Linux has all of 127/8, where no
    // other test can take the port between this look and the node's start.
    let ip = if cfg!(target_os = "linux") {
        [127, 1, fastrand::u8(..), fastrand::u8(1..255)]
    } else {
        [127, 0, 0, 1]
    };
    let link = TcpListener::bind(SocketAddr::from((ip, 0))).unwrap().local_addr().unwrap();
    (node.config.shards, node.cluster.link, node.cluster.advertise) =
        (1, link, Some(proxy.address));
    (node.join(others.iter().copied()), (proxy, link))
}

#[test]
fn a_link_that_breaks_between_delivery_and_reply_handles_once_and_answers() {
    let pair = Pair::start();
    // Only the caller's dials get through. Two that crossed could close each other just as the loss
    // begins, and no handshake would finish after that.
    let (proxy, link) = &pair.proxies[1];
    proxy.traffic().target = Some(*link);
    let (local, remote) = (spawn(&pair.callee, 7), probe(&pair.caller, 7));
    assert_eq!(remote.call(Note(0)).wait(), Ok(1));
    for n in 1..4 {
        let before = proxy.traffic().lost_bytes;
        proxy.traffic().losing = Some(Direction::Out);
        let call = remote.call(Note(n));
        until(|| notes(local) == upto(n + 1) && proxy.traffic().lost_bytes > before);
        proxy.cut();
        assert_eq!(call.wait(), Ok(n + 1));
    }
    assert_eq!(notes(remote), upto(4));
}

#[test]
fn cuts_at_any_moment_lose_no_message_and_no_move() {
    let pair = Pair::start();
    pair.open();
    let (local, remote) = (spawn(&pair.callee, 7), probe(&pair.caller, 7));
    inside(local, |probe, _| probe.ballast = vec![1; 300 << 10].into());
    for round in 0..10 {
        let moved = remote.migrate(Place::node(2 + round as u32 % 2));
        let mut calls = (round * 50..).take(50).map(|n| (n, remote.call(Note(n))));
        let early: Vec<_> = calls.by_ref().take(5 * round as usize).collect();
        pair.cut();
        for (n, call) in early.into_iter().chain(calls) {
            assert_eq!(call.wait(), Ok(n + 1));
        }
        moved.wait().unwrap();
    }
    assert_eq!(notes(local), upto(500));
}

#[test]
fn tiny_and_huge_messages_queue_in_order_for_one_slow_connection() {
    /// More than a handshake that was given up.
    const IN_USE: usize = 256;
    let pair = Pair::start();
    let (local, remote) = (spawn(&pair.callee, 7), probe(&pair.caller, 7));
    let sizes = [1, 3 << 20, 2, 0, 200 << 10, 3, 1 << 20, 4];
    let send = |size: u64| remote.call(Bulk(vec![0; size as usize].into()));
    let mut calls = Vec::from(sizes.map(send));
    until(|| !pair.carried().is_empty());
    calls.extend(sizes.map(send));
    assert_eq!(notes(local), [0_u64; 0]);
    pair.open();
    calls.into_iter().for_each(|call| call.wait().unwrap());
    assert_eq!(notes(local), sizes.repeat(2));
    let carried = pair.carried();
    assert_eq!(carried.iter().filter(|&&bytes| bytes > IN_USE).count(), 1, "{carried:?}");
}

/// Moves an actor from node 1 to node 2, which hears nothing from the directory until `meanwhile`
/// has returned.
fn move_with_a_lost_answer(move_timeout: Duration, meanwhile: impl FnOnce(&Engine, &Proxy)) {
    let proxy = Proxy::start();
    let [one, two] = {
        let [mut host, mut guest] = [1, 2].map(Node::new);
        // A question is repeated after a quarter of the lease.
        (host.config.lease, guest.config.lease) = (PATIENCE / 3, PATIENCE / 3);
        host.config.move_timeout = move_timeout;
        let one = host.start();
        proxy.traffic().target = one.link();
        guest.cluster.directory = Directory::Join(proxy.address);
        let two = guest.join([&one]);
        [one, two]
    };
    let actor = spawn(&one, 7);
    assert_eq!(probe(&two, 7).call(Note(0)).wait(), Ok(1));

    proxy.traffic().losing = Some(Direction::Out);
    let (moved, behind) = (actor.migrate(Place::node(2)), actor.call(Note(1)));
    meanwhile(&one, &proxy);
    assert_eq!(tables(&two).actors, 0);
    proxy.cut();

    let owner = match moved.wait() {
        Ok(()) => 2,
        // On a busy machine a short deadline can come before the swap.
        Err(Error::MoveFailed(_)) if move_timeout < PATIENCE => 1,
        Err(error) => panic!("{error}"),
    };
    assert_eq!(behind.wait(), Ok(2));
    for node in [&one, &two] {
        assert_eq!((node_of(probe(node, 7)), notes(probe(node, 7))), (owner, upto(2)));
    }
    assert_eq!(tables(&one).actors + tables(&two).actors, 1);
}

#[test]
fn a_swap_whose_answer_is_lost_is_read_back() {
    move_with_a_lost_answer(PATIENCE, |_, proxy| until(|| proxy.traffic().lost_bytes > 0));
}

#[test]
fn a_source_that_gives_up_on_a_swap_whose_answer_is_lost_leaves_one_owner() {
    move_with_a_lost_answer(ms(300), |source, _| {
        until(|| source.stats().is_ok_and(|s| s.counters.moves + s.counters.failed_moves > 0));
    });
}

#[test]
fn a_link_is_private_and_tamper_proof_unless_both_nodes_turn_that_off() {
    for encrypt in [true, false] {
        let (proxy, mut host, mut guest) = (Proxy::start(), Node::new(1), Node::new(2));
        (host.cluster.encrypt, guest.cluster.encrypt, guest.cluster.advertise) =
            (encrypt, false, Some(proxy.address));
        let one = host.start();
        let two = guest.join([&one]);
        proxy.traffic().target = two.bound_link();
        proxy.traffic().tampers = encrypt;
        let ballast = Bytes::from(SECRET_TEXT.repeat(1000));
        let state = Probe { ballast: ballast.clone(), ..Probe::default() };
        let actor = one.spawn(7, || state).wait().unwrap();
        actor.migrate(Place::node(2)).wait().unwrap();
        assert!(inside(actor, |probe, _| probe.ballast.clone()) == ballast);
        let traffic = proxy.traffic();
        assert_eq!((traffic.has_seen_text, traffic.tampers), (!encrypt, false));
    }
}
