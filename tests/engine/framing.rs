//! From a client's bytes to frames, however they are cut and whatever they say.

use crate::support::*;

#[test]
fn frames_split_at_any_offset_get_the_same_replies() {
    let login = request(LOGIN, 9, &1u64.to_le_bytes());
    let bytes = [login, request(ECHO, 1, b"first"), request(ECHO, 2, b""), step(0)].concat();
    let echoes = [Frame::reply(ECHO, 1, b"first"), Frame::reply(ECHO, 2, b"")];
    let expected = [&[Frame::reply(LOGIN, 9, &[])], &echoes[..], &[stepped(0)]].concat();
    let cuts = (0..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
    for pieces in cuts.chain((1..20).map(|size| bytes.chunks(size).collect())) {
        let mut sim = Sim::new(2);
        sim.spawn(1, 1);
        let client = sim.open(0);
        for piece in &pieces {
            sim.send(client, piece);
            sim.settle();
        }
        assert_eq!(sim.frames(client), expected, "{pieces:?}");
    }
}

#[test]
fn frames_of_every_size_up_to_the_limit_come_back_whole_and_in_order() {
    let engine = engine(2);
    spawn(&engine, 1, 1);
    let mut client = Client::login(listen(&engine), 1);
    let sizes = [0, 1, 8180, 8181, 65_524, 65_525, 3, 200_000, 1 << 20, 5].repeat(3);
    let noise: Vec<_> = (0..2 << 20).map(|n| (n % 251) as u8).collect();
    let payloads = || (1..).zip(&sizes).map(|(rpc, &size)| (rpc, &noise[rpc as usize..][..size]));
    let mut socket = client.socket().try_clone().unwrap();
    let bytes = payloads().map(|(rpc, body)| request(ECHO, rpc, body)).collect::<Vec<_>>().concat();
    let writer = std::thread::spawn(move || std::io::Write::write_all(&mut socket, &bytes));
    for (rpc, payload) in payloads() {
        assert!(client.read() == Some(Frame::reply(ECHO, rpc, payload)), "frame {rpc}");
    }
    writer.join().unwrap().unwrap();
}

#[test]
fn a_bad_length_closes_that_session_only_and_before_its_body_comes() {
    let engine = patient(1, |config| config.linger = PATIENCE).start().unwrap();
    let gate = listen(&engine);
    let mut bystander = Client::connect(gate);
    for length in [0, 7, 9 + (1 << 20), u32::MAX] {
        let mut client = Client::connect(gate);
        client.write(&[&request(PING, 1, b"ok")[..], &length.to_le_bytes()].concat());
        let frames: Vec<_> = std::iter::from_fn(|| client.read()).collect();
        assert_eq!(frames, [Frame::reply(PING, 1, b"ok"), Frame::close(Status::BadFrame)]);
        assert_eq!(bystander.ask(PING, 1, b""), Frame::reply(PING, 1, b""));
    }
    until(|| tables(&engine).sessions == 1);
}

#[test]
fn each_bad_request_gets_its_status_and_the_session_goes_on() {
    let engine = engine(1);
    spawn(&engine, 1, 0);
    let (mut client, id) = (Client::connect(listen(&engine)), 1u64.to_le_bytes());
    let mut check = |opcode, payload: &[u8], status: Option<Status>| {
        let expected = status.map_or(Frame::reply(opcode, 5, &[]), |s| Frame::error(opcode, 5, s));
        assert_eq!(client.ask(opcode, 5, payload), expected);
    };
    check(0, b"", Some(Status::UnknownOpcode));
    check(u16::MAX, b"", Some(Status::UnknownOpcode));
    check(STEP, b"short", Some(Status::NotLoggedIn));
    check(LOGIN, b"short", Some(Status::BadPayload));
    check(LOGIN, &id, None);
    check(LOGIN, &id, Some(Status::Denied));
    check(STEP, b"short", Some(Status::BadPayload));
    check(TELL, &id, None);
}

#[test]
fn one_way_frames_get_no_answer_not_even_an_error() {
    let mut sim = Sim::new(2);
    sim.spawn(1, 1);
    let client = sim.login(1, 0);
    for opcode in [PING, LOGIN, PANIC, 999, STEP, TELL] {
        sim.send(client, &[request(opcode, 0, b""), request(opcode, 0, &[0; 8])].concat());
    }
    sim.send(client, &step(2));
    assert_eq!(sim.frames(client), [stepped(2)]);
}

#[test]
fn a_request_ahead_of_a_bad_length_runs_but_the_close_does_not_wait_for_it() {
    let mut sim = Sim::new(2);
    let (actor, client) = (sim.spawn(1, 1), sim.login(1, 0));
    sim.send(client, &[step(0), vec![0; 4]].concat());
    assert_eq!(sim.frames(client), [Frame::close(Status::BadFrame)]);
    assert_eq!(sim.ok(actor.call(notes())), [0]);
}

#[test]
fn large_frames_come_back_whole_however_they_are_read_and_written() {
    let mut sim = Sim::new(1);
    let (_actor, clients) = ([1, 2].map(|id| sim.spawn(id, 0)), [1, 2].map(|id| sim.login(id, 0)));
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        // In turn, so that each finds the other's bytes in the buffers that are used again.
        let client = clients[round % 2];
        let mut payload = || {
            let len =
                random.choice([0, 2047, 2048, 9000, 40_000, 70_000]).unwrap() + random.usize(..3);
            vec![random.u8(..); len]
        };
        let payloads = [(); 3].map(|()| payload());
        let bytes: Vec<_> = payloads.iter().flat_map(|payload| request(ECHO, 1, payload)).collect();
        let (mut rest, mut output) = (&bytes[..], Vec::new());
        while output.len() < bytes.len() {
            let piece = rest.len().min(random.choice([5, 5000, 100_000]).unwrap());
            rest = &rest[if piece > 0 { sim.write(client, &rest[..piece]) } else { 0 }..];
            sim.settle();
            sim.read(client, random.choice([1, 7, 3000, usize::MAX]).unwrap(), &mut output);
        }
        assert!(output == bytes, "round {round}");
    }
}
