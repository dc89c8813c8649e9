//! ET's demo, as its stock client plays it, and under load.

#[path = "../../../tests/engine/support/et5.rs"]
mod peer;

use std::net::SocketAddr;

use prost::Message;
use rustix::process::Signal;

use crate::process::{Run, Server};
use crate::proxy::Mischief::{Drop, Repeat, Swap};
use crate::proxy::Victim::{Reply, Request};
use crate::proxy::{Proxy, Wire};
use peer::{Peer, assert_error, bytes, frame, int};

const LOAD: &str = "--codec et5 --scenario migrate --seconds 0.2 --connections 3";

#[derive(Message)]
struct Ticket {
    #[prost(string, tag = "1")]
    address: String,
    #[prost(int64, tag = "2")]
    key: i64,
}

#[derive(Message)]
struct Id {
    #[prost(int64, tag = "1")]
    id: i64,
}

fn serve(flags: &str) -> Server {
    Server::with(&format!("--codec et5 --shards 2 {flags}"))
}

fn rpc(id: i64) -> Vec<u8> {
    int(90, id)
}

fn float(field: u8, value: f32) -> Vec<u8> {
    [&[field * 8 + 5], &value.to_le_bytes()[..]].concat()
}

fn ticket(realm: SocketAddr) -> Ticket {
    let answer = Peer::connect(realm).ask(10001, &[bytes(1, "ann"), bytes(2, "secret"), rpc(1)]);
    let ticket = Ticket::decode(&answer[4..]).unwrap();
    assert_eq!(answer, frame(10002, &[bytes(1, &ticket.address), int(2, ticket.key), rpc(1)]));
    ticket
}

fn log_in(peer: &mut Peer, key: i64) {
    let answer = peer.ask(10003, &[int(1, key), rpc(3)]);
    assert_eq!(answer, frame(10004, &[int(1, Id::decode(&answer[4..]).unwrap().id), rpc(3)]));
    assert_eq!(peer.read(), frame(10005, &[bytes(1, "recv hotfix message success")]));
}

fn enter_map(peer: &mut Peer) -> i64 {
    let (units, answer) = (peer.ask(105, &[rpc(2)]), peer.read());
    let unit = Id::decode(&answer[4..]).unwrap().id;
    let at_start = [int(1, unit), float(2, -10.0), float(4, -10.0)].concat();
    assert_eq!(units, frame(108, &[bytes(1, at_start)]));
    assert_eq!(answer, frame(106, &[int(1, unit), rpc(2)]));
    unit
}

#[track_caller]
fn assert_walks(peer: &mut Peer, unit: i64, from: [f32; 2], [x, z]: [f32; 2]) {
    let path = [(5, x), (6, 0.0), (7, z)].map(|(field, at)| bytes(field, at.to_le_bytes()));
    let walk = [int(1, unit), float(2, from[0]), float(4, from[1]), path.concat()];
    assert_eq!(peer.ask(109, &[float(1, x), float(3, z)]), frame(110, &walk));
}

#[test]
fn the_stock_clients_way_gets_ets_own_bytes() {
    let server = serve("");
    let Ticket { address, key } = ticket(server.gate);
    assert_eq!(address, server.gate.to_string());
    let mut peer = Peer::connect(server.gate);
    assert_eq!(peer.ask(111, &[rpc(1)]), [5, 0, 0x70, 0, 0xd0, 5, 1]);
    let bad_key = [rpc(2), int(91, 100_006), bytes(92, "Gate key验证失败!")];
    assert_eq!(peer.ask(10003, &[int(1, key ^ 1), rpc(2)]), frame(10004, &bad_key));
    log_in(&mut peer, key);

    let mut infos = vec![bytes(1, "")];
    infos.extend([1, 2, 3].map(|id| bytes(2, rpc(id))));
    infos.extend([bytes(3, "9"), bytes(3, "10"), bytes(4, [4, 5, 6]), bytes(5, [7, 8]), rpc(4)]);
    assert_eq!(peer.ask(10009, &[rpc(4)]), frame(10010, &infos));

    let unit = enter_map(&mut peer);
    assert_walks(&mut peer, unit, [-10.0, -10.0], [-5.5, -7.25]);
    for map in [1, 0, -3, i32::MIN.into()] {
        assert_eq!(peer.ask(103, &[int(1, map), rpc(9)]), frame(104, &[rpc(9)]));
        // The two layers of the client count their calls apart, and field 91 is an ActorId here.
        peer.write(&frame(10006, &[bytes(1, "hello"), rpc(-5), int(91, 77)]));
        let first = peer.ask(101, &[rpc(-5), bytes(1, b"\xff")]);
        assert_eq!(first, frame(10007, &[bytes(1, "actor rpc response"), rpc(-5)]));
        assert_eq!(peer.read(), frame(102, &[bytes(1, "response actor rpc"), rpc(-5)]));
    }
    assert_walks(&mut peer, unit, [-5.5, -7.25], [3.0, 4.0]);

    log_in(&mut Peer::connect(server.gate), key);
    assert_ne!(enter_map(&mut peer), unit);
    assert_ne!(ticket(server.gate).key, key);
}

#[test]
fn requests_out_of_turn_fail_with_ets_codes_and_the_rest_is_dropped() {
    let server = serve("");
    let mut peer = Peer::connect(server.gate);
    let fails = |peer: &mut Peer, opcode, code| {
        for unanswered in [102, 107, 108, 109, 110, 113, 10004, 10005, 10008] {
            peer.write(&frame(unanswered, &[rpc(1)]));
        }
        assert_error(&peer.ask(opcode, &[rpc(7)]), opcode + 1, &[rpc(7), int(91, code)], 92);
    };
    [101, 103, 10006].into_iter().for_each(|opcode| fails(&mut peer, opcode, 102_005));
    [105, 114].into_iter().for_each(|opcode| fails(&mut peer, opcode, 102_001));
    log_in(&mut peer, ticket(server.gate).key);
    [101, 103, 10006].into_iter().for_each(|opcode| fails(&mut peer, opcode, 100_002));
    fails(&mut peer, 10003, 102_001);
    assert_eq!(peer.ask(9999, &[]), [0_u8; 0]);
}

#[test]
fn the_realm_hands_out_the_address_that_it_is_given() {
    let server = serve("--gate-address 127.0.0.9:10002");
    assert_eq!(ticket(server.gate).address, "127.0.0.9:10002");
}

#[test]
fn over_websocket_the_realm_hands_out_a_url() {
    let address = |server: &Server| {
        let stream = std::net::TcpStream::connect(server.gate).unwrap();
        let (mut socket, _) = tungstenite::client(format!("ws://{}", server.gate), stream).unwrap();
        socket.send(frame(10001, &[rpc(1)])[2..].into()).unwrap();
        Ticket::decode(&socket.read().unwrap().into_data()[2..]).unwrap().address
    };
    let server = serve("--websocket");
    assert_eq!(address(&server), format!("ws://{}", server.gate));
    let url = "wss://game.example/play";
    assert_eq!(address(&serve(&format!("--websocket --gate-address {url}"))), url);
}

#[test]
fn a_unit_on_another_node_than_its_gate_plays_the_same() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "the tests' own secret").unwrap();
    let node = format!("--link 127.0.0.1:0 --secret-file {}", secret.path().display());
    let map = serve(&node);
    let gate = serve(&format!("{node} --node 2 --gate-only --join {}", map.link.unwrap()));
    let mut peer = Peer::connect(gate.gate);
    log_in(&mut peer, ticket(gate.gate).key);
    assert_error(&peer.ask(101, &[rpc(7)]), 102, &[rpc(7), int(91, 100_002)], 92);
    let unit = enter_map(&mut peer);
    assert_walks(&mut peer, unit, [-10.0, -10.0], [1.0, 2.0]);
    Run::clean(&format!("{LOAD} --target {}", gate.gate));
    drop(peer);
    assert!(gate.stop_with(Signal::TERM).success());
}

#[test]
fn a_run_forwards_and_transfers() {
    let run = Run::clean("--codec et5 --shards 2 --seconds 0.3 --connections 8");
    assert_eq!(run.summary["codec"], "et5");
    for key in ["one_way", "moves", "paths/forward/count", "paths/migration/count"] {
        assert!(run.count(key) > 0, "{key}");
    }
    let run = Run::clean(&format!("{LOAD} --shards 1 --rate 200 --payload 65000 --depth 64"));
    assert_eq!(run.count("moves"), 0);
}

#[test]
fn one_mistreated_frame_fails_a_run() {
    let server = serve("");
    for (mischief, expected) in [(Drop, [1, 0, 0, 0]), (Repeat, [0, 1, 0, 0]), (Swap, [0, 0, 1, 0])]
    {
        for victim in [Request(10006), Request(109), Reply(10007), Reply(110)] {
            let proxy = Proxy::on(Wire::Et5, server.gate, Some((mischief, victim)));
            let run = Run::expect_exit(1, &format!("{LOAD} --target {}", proxy.address));
            assert_eq!(run.faults(), expected, "{}", run.report);
        }
    }
}
