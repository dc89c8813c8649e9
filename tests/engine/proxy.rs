//! A gate behind a balancer that sends PROXY headers.

use crate::support::*;
use std::net::SocketAddr;
use waypost::gate::{Bytes, Gate, Login, Native};
use waypost::simulation::VirtualGate;

const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";

#[test]
fn the_login_and_the_actor_see_the_client_wherever_its_header_is_cut() {
    let v6 = [&[0x20, 1, 0xd, 0xb8][..], &[0; 11], &[1], &[0; 16], &[0, 80, 1, 187]].concat();
    let headers = [
        (b"PROXY TCP4 192.0.2.7 127.0.0.1 5000 443\r\n".to_vec(), "192.0.2.7:5000"),
        (b"PROXY TCP6 2001:db8::2 ::1 1 443\r\n".to_vec(), "[2001:db8::2]:1"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1:1"),
        ([V2, b"\x21\x11\0\x0c\xc0\0\x02\x08\x7f\0\0\x01\0\x09\x01\xbb"].concat(), "192.0.2.8:9"),
        ([V2, b"\x21\x21\0\x28", &v6, b"\x04\0\x01\0"].concat(), "[2001:db8::1]:80"),
        ([V2, b"\x20\0\0\0"].concat(), "127.0.0.1:1"),
    ];
    let tell = async |_: Bytes, login: Login| Ok((ActorId::new(1), login.peer().to_string()));
    let gate = VirtualGate::new(Gate::new(Native).login(LOGIN, tell).proxy_protocol()).unwrap();
    for (header, peer) in headers {
        let bytes = [header, request(LOGIN, 1, b"")].concat();
        for cut in 0..bytes.len() {
            let mut sim = Sim::new(2);
            let client = sim.connect(&gate, 0);
            sim.send(client, &bytes[..cut]);
            sim.settle();
            sim.send(client, &bytes[cut..]);
            assert_eq!(sim.frames(client), [Frame::reply(LOGIN, 1, peer.as_bytes())]);
            sim.pass(secs(1));
            let actor = sim.spawn(1, 0);
            sim.shift(actor, 1);
            assert_eq!(
                sim.ok(actor.call(run(|_, ctx| ctx.peer()))),
                peer.parse::<SocketAddr>().ok()
            );
        }
    }
}

#[test]
fn the_header_is_required_when_it_is_on_and_means_nothing_when_it_is_off() {
    let engine = engine(1);
    let mut client = Client::connect(listen_over(&engine, Stack::PROXY));
    client.write(&request(PING, 1, b"without a header"));
    assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::BadFrame)), None]);
    assert_eq!(engine.stats().unwrap().counters.transport_errors, 1);

    let mut client = Client::connect(listen(&engine));
    client.write(b"PROXY TCP4 192.0.2.7 127.0.0.1 5000 443\r\n");
    assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::BadFrame)), None]);
}

#[test]
fn health_checks_are_no_errors() {
    let checks = [vec![], [V2, b"\x20\0\0\0"].concat(), b"PROXY UNKNOWN\r\n".to_vec()];
    let engine = engine(1);
    for gate in Stack::all().filter(|stack| stack.proxy).map(|stack| listen_over(&engine, stack)) {
        checks.iter().for_each(|check| Client::connect(gate).write(check));
    }
    until(|| (engine.stats().unwrap().counters.sessions, tables(&engine).sessions) == (12, 0));
    let counters = engine.stats().unwrap().counters;
    assert_eq!((counters.transport_errors, counters.refusals), (0, Default::default()));
}
