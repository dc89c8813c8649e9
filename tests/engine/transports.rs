//! What holds on every stack of PROXY, TLS and WebSocket.

use crate::support::*;
use std::io::Write;
use std::net::SocketAddr;
use waypost::GateLimit;

fn refusals(engine: &Engine, limit: GateLimit) -> u64 {
    engine.stats().unwrap().counters.refusals.get(limit)
}

/// How a connection ends after its last frame.
fn ending(stack: Stack, code: u16) -> Vec<Carried> {
    let close = stack.websocket.then_some(Carried::Close(code));
    close.into_iter().chain(stack.tls.then_some(Carried::CloseNotify)).collect()
}

#[test]
fn the_order_holds_while_the_actor_moves_and_the_socket_follows() {
    for stack in Stack::all() {
        let engine = engine(3);
        let (actor, gate) = (spawn(&engine, 1, 1), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        for round in 0..9 {
            let moved = actor.migrate(Place::shard(round as usize % 3));
            for steps in (0..4).map(|n| round * 200 + n * 50).map(|from| from..from + 50) {
                client.send(steps.clone().map(step));
                steps.for_each(|n| assert_eq!(client.read(), Some(stepped(n)), "{stack:?}"));
            }
            moved.wait().unwrap();
        }
        let mut next = 1800;
        until(|| {
            client.send([step(next)]);
            assert_eq!(client.read(), Some(stepped(next)));
            next += 1;
            engine.stats().unwrap().counters.session_moves > 0
        });
    }
}

#[test]
fn frames_of_every_size_come_back_and_the_limit_is_exact() {
    for stack in Stack::all() {
        let engine = engine(1);
        let (_, gate) = (spawn(&engine, 1, 0), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        for size in [0, 113, 114, 4000, 16_372, 16_384, 65_523, 65_524, 200_000, 1 << 20] {
            let payload: Vec<u8> = (0..size).map(|n| (n % 251) as u8).collect();
            assert!(client.ask(ECHO, 2, &payload) == Frame::reply(ECHO, 2, &payload), "{size}");
        }
        until(|| tables(&engine).buffer_bytes < 1024);
        client.send([request(ECHO, 3, &vec![0; (1 << 20) + 1])]);
        assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::BadFrame)), None]);
        assert_eq!(client.aside, ending(stack, 1009));
        assert_eq!(refusals(&engine, GateLimit::FrameBytes), 1);
    }
}

#[test]
fn a_client_that_ends_its_input_gets_its_replies_and_a_proper_end() {
    let ways = [(false, false), (true, false), (false, true), (true, true)];
    for (stack, (within_layer, resumes)) in Stack::all().flat_map(|it| ways.map(|way| (it, way))) {
        let engine = engine(2);
        let (actor, gate) = (spawn(&engine, 1, 1), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        assert!(!resumes || client.ask(RESUMABLE, 1, b"").body.is_ok());
        let held = hold_now(actor);
        client.send((0..100).map(step));
        match within_layer {
            true if stack.websocket => client.send_raw(&masked(FINAL | CLOSE, &[3, 232])),
            true if stack.tls => {
                client.layers.send_close_notify();
                client.flush();
            }
            _ => client.socket.shutdown(std::net::Shutdown::Write).unwrap(),
        }
        drop(held);
        assert!(std::iter::from_fn(|| client.read()).eq((0..100).map(stepped)), "{stack:?}");
        assert_eq!(client.aside, ending(stack, 1000));
        until(|| tables(&engine).sessions == tables(&engine).detached_sessions);
        assert_eq!(tables(&engine).detached_sessions, u64::from(resumes));
        assert_eq!(engine.stats().unwrap().counters.transport_errors, 0);
    }
}

#[test]
fn a_close_comes_behind_all_the_output_that_waits() {
    for stack in Stack::all() {
        let engine = patient(1, |config| config.linger = PATIENCE).start().unwrap();
        let (actor, gate) = (spawn(&engine, 1, 0), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        let push_and_close = run(|_, ctx| {
            let session = ctx.session().unwrap();
            (0..100).for_each(|n| session.push(PUSH, waypost::gate::Bytes::from(vec![n; 100_000])));
            session.close(Refusal::new(Status::Denied, "banned"));
        });
        actor.call(push_and_close).wait().unwrap();
        (0..100).for_each(|n| assert!(client.read() == Some(Frame::reply(PUSH, 0, &[n; 100_000]))));
        assert_eq!([client.read(), client.read()], [Some(Frame::close(Status::Denied)), None]);
        assert_eq!(client.aside, ending(stack, 1008));
    }
}

#[test]
fn a_shutdown_tells_each_client_and_waits_for_no_handshake() {
    for stack in Stack::all() {
        let engine = patient(2, |config| config.handshake_timeout = 2 * PATIENCE).start().unwrap();
        let (_, gate) = (spawn(&engine, 1, 0), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        let _silent = std::net::TcpStream::connect(gate).unwrap();
        until(|| tables(&engine).sessions == 2);
        engine.shutdown().unwrap();
        assert_eq!(
            [client.read(), client.read()],
            [Some(Frame::close(Status::ShuttingDown)), None]
        );
        assert_eq!(client.aside, ending(stack, 1001));
    }
}

#[test]
fn a_client_that_does_not_read_is_closed_and_frees_its_buffers() {
    for stack in Stack::all() {
        let engine = patient(1, |config| config.max_buffer_bytes = 1 << 20).start().unwrap();
        let (actor, gate) = (spawn(&engine, 1, 0), listen_over(&engine, stack));
        let _client = LayeredClient::login(gate, stack, 1);
        let push = || run(|_, ctx| ctx.session().map(|it| it.push(PUSH, vec![0; 100_000])));
        until(|| actor.call(push()).wait().unwrap().is_none());
        assert_eq!(refusals(&engine, GateLimit::BufferBytes), 1);
        until(|| (tables(&engine).sessions, tables(&engine).buffer_bytes) == (0, 0));
    }
}

#[test]
fn a_resume_misses_nothing_and_the_actor_sees_the_new_address() {
    for stack in Stack::all() {
        let engine = engine(3);
        let (actor, gate) = (spawn(&engine, 1, 0), listen_over(&engine, stack));
        let mut client = LayeredClient::login(gate, stack, 1);
        let token = client.ask(RESUMABLE, 1, b"").body.unwrap();
        for (start, end) in (0..6).map(|round| (round * 100, round * 100 + 100)) {
            client.send((start..end).map(step));
            (start..start + 10).for_each(|n| assert_eq!(client.read(), Some(stepped(n))));
            let claimed = SocketAddr::from(([192, 0, 2, 9], end as u16));
            let new = LayeredClient::over(gate, ClientLayers::new(stack, claimed));
            let _left_open = std::mem::replace(&mut client, new);
            let claim = [&token[..], &(start + 10).to_le_bytes()].concat();
            let taken = client.ask(RESUME, 1, &claim).body.unwrap();
            client.send((u64::from_le_bytes(taken.try_into().unwrap())..end).map(step));
            (start + 10..end).for_each(|n| assert_eq!(client.read(), Some(stepped(n))));

            let peer = if stack.proxy { claimed } else { client.socket.local_addr().unwrap() };
            until(|| actor.call(run(|_, ctx| ctx.peer())).wait() == Ok(Some(peer)));
            if end == 600 {
                let claim = [&token[..], &end.to_le_bytes()].concat();
                let mut old = std::mem::replace(&mut client, LayeredClient::connect(gate, stack));
                assert!(client.ask(RESUME, 1, &claim).body.is_ok());
                assert_eq!([old.read(), old.read()], [Some(Frame::close(Status::Replaced)), None]);
                assert_eq!(old.aside, ending(stack, 1000));
            }
        }
        assert_eq!(actor.call(notes()).wait().unwrap(), upto(600));
    }
}

#[test]
fn a_session_resumes_over_other_layers_unless_its_framing_would_change() {
    let (engine, shared) = (engine(2), gate());
    let [tcp, tls, ws, wss] = [Stack::TCP, Stack::TLS, Stack::WS, Stack::WSS]
        .map(|stack| (engine.listen("127.0.0.1:0", stack.apply(shared.clone())).unwrap(), stack));
    spawn(&engine, 1, 0);
    for (from, to, resumes) in
        [(tcp, tls, true), (wss, ws, true), (ws, tcp, false), (tls, wss, false)]
    {
        let mut old = LayeredClient::login(from.0, from.1, 1);
        let claim = [old.ask(RESUMABLE, 1, b"").body.unwrap(), vec![0; 8]].concat();
        let mut new = LayeredClient::connect(to.0, to.1);
        assert_eq!(new.ask(RESUME, 1, &claim).body.is_ok(), resumes);
        let client = if resumes { &mut new } else { &mut old };
        assert_eq!(client.ask(ECHO, 2, b"on"), Frame::reply(ECHO, 2, b"on"));
    }
}

#[test]
fn a_handshake_that_stalls_ends_at_its_deadline() {
    for stack in Stack::all().filter(|&stack| stack != Stack::TCP) {
        let engine = patient(1, |config| config.handshake_timeout = ms(50)).start().unwrap();
        let gate = listen_over(&engine, stack);
        let opening = ClientLayers::new(stack, ([192, 0, 2, 1], 1).into()).take_output();
        let clients = [0, 10, opening.len() - 1].map(|len| {
            let mut socket = std::net::TcpStream::connect(gate).unwrap();
            socket.write_all(&opening[..len]).unwrap();
            socket
        });
        until(|| refusals(&engine, GateLimit::HandshakeTime) == clients.len() as u64);
        until(|| (tables(&engine).sessions, tables(&engine).buffer_bytes) == (0, 0));
    }
}
