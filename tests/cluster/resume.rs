//! Clients that resume at another node's gate, as behind a round-robin balancer.

use crate::support::*;

fn claim(token: &[u8], received: u64) -> Vec<u8> {
    [token, &received.to_le_bytes()].concat()
}

#[test]
fn any_gate_takes_the_token_and_nothing_is_missed_or_repeated() {
    for stack in [Stack::TCP, Stack::WS, Stack { proxy: true, ..Stack::WSS }] {
        let engines: [Engine; 3] = nodes();
        let gates =
            engines.each_ref().map(|it| it.listen("127.0.0.1:0", stack.apply(gate())).unwrap());
        spawn(&engines[2], 7);
        let mut client = LayeredClient::login(gates[1], stack, 7);
        let token = client.ask(RESUMABLE, 1, b"").body.unwrap();
        for (round, gate) in (0..8).zip([0, 2, 2, 1, 0, 0, 1, 2].map(|node| gates[node])) {
            let (start, end) = (round * 100, round * 100 + 100);
            client.send((start..end).map(step));
            (start..start + 10)
                .for_each(|n| assert_eq!([client.read(), client.read()], stepped(n)));
            let old = std::mem::replace(&mut client, LayeredClient::connect(gate, stack));
            let _left_open = (round % 2 == 0).then_some(old);
            let taken = client.ask(RESUME, 1, &claim(&token, 2 * (start + 10))).body.unwrap();
            client.send((u64::from_le_bytes(taken.try_into().unwrap())..end).map(step));
            (start + 10..end).for_each(|n| assert_eq!([client.read(), client.read()], stepped(n)));
        }
        let (large, traced) = (vec![b'x'; 1 << 20], [&vec![b'x'; 1 << 20][..], b"de"].concat());
        assert!(client.ask(TRACE, 1, &large) == Frame::reply(TRACE, 1, &traced));

        let _newer = LayeredClient::login(gates[1], stack, 7);
        assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::Replaced)), None]);
        assert_eq!(client.aside.first(), stack.websocket.then_some(&Carried::Close(1000)));
        drop(client);
        until(|| engines.each_ref().map(|engine| tables(engine).sessions) == [0, 1, 0]);
        engines.into_iter().rev().for_each(drop);
    }
}

#[test]
fn a_refused_claim_leaves_the_session_alone_and_its_client_may_log_in() {
    let [one, two] = nodes();
    let (_, _, home, other) = (spawn(&one, 7), spawn(&one, 8), listen(&two), listen(&one));
    let mut client = Client::login(home, 7);
    let token = client.ask(RESUMABLE, 1, b"").body.unwrap();
    let wrong = (0..16).map(|byte| {
        let mut token = token.clone();
        token[byte] ^= 0x41;
        claim(&token, 0)
    });
    for claim in wrong.chain([claim(&token, 5)]) {
        let mut stranger = Client::connect(other);
        stranger
            .write(&[request(RESUME, 1, &claim), request(LOGIN, 2, &8u64.to_le_bytes())].concat());
        let answers = [Frame::error(RESUME, 1, Status::ResumeFailed), Frame::reply(LOGIN, 2, b"")];
        assert_eq!([stranger.read(), stranger.read()], answers.map(Some));
    }
    client.write(&step(0));
    assert_eq!([client.read(), client.read()], stepped(0));
}

#[test]
fn frames_behind_a_claim_and_a_half_close_are_relayed() {
    let [one, two] = nodes();
    let (_, mut old) = (spawn(&one, 7), Client::login(listen(&two), 7));
    let token = old.ask(RESUMABLE, 1, b"").body.unwrap();
    let mut new = Client::connect(listen(&one));
    new.write(
        &[request(RESUME, 1, &claim(&token, 0))]
            .into_iter()
            .chain((0..100).map(step))
            .flatten()
            .collect::<Vec<_>>(),
    );
    new.socket().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(new.read(), Some(Frame::reply(RESUME, 1, &[0; 8])));
    (0..100).for_each(|n| assert_eq!([new.read(), new.read()], stepped(n)));
    assert_eq!(
        [new.read(), old.read(), old.read()],
        [None, Some(Frame::close(Status::Replaced)), None]
    );
    until(|| (tables(&one).sessions, tables(&two).detached_sessions) == (0, 1));
}
