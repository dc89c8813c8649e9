//! Sessions that leave, return, are replaced and are pushed to.

use crate::support::*;
use std::net::Shutdown;
use waypost::gate::{Gate, Login, Native, Session};

fn session() -> Run<Session> {
    run(|_, ctx| ctx.session().unwrap())
}

#[test]
fn a_newcomer_in_a_leavers_slot_gets_neither_its_reply_nor_its_close() {
    let mut sim = Sim::new(2);
    let (slow, other) = (sim.spawn(1, 1), sim.spawn(2, 1));
    let leaver = sim.login(1, 0);
    let old = sim.ok(slow.call(session()));
    let held = hold(slow);
    sim.settle();
    sim.send(leaver, &request(ECHO, 7, b"old"));
    sim.disconnect(leaver);

    let newcomer = sim.login(2, 0);
    let also_held = hold(other);
    sim.settle();
    sim.send(newcomer, &request(ECHO, 7, b"new"));
    drop(held);
    old.push(PUSH, "stray");
    old.close(Refusal::new(Status::Denied, "not for the newcomer"));
    sim.pass(secs(1));
    drop(also_held);
    assert_eq!(sim.frames(newcomer), [Frame::reply(ECHO, 7, b"new")]);
    assert_eq!((sim.is_open(newcomer), sim.counters().dropped_pushes), (true, 1));
}

#[test]
fn a_new_login_waits_for_nothing_and_outlives_the_old_connections_clean_up() {
    let mut sim = Sim::new(2);
    let (actor, events) = sim.start(1, 1, Probe::default());
    let deaf = sim.login(1, 0);
    let old = sim.ok(actor.call(session()));
    old.push(PUSH, vec![0; 1 << 20]);
    sim.settle();
    assert!(!sim.is_reading(deaf));

    let fresh = sim.login(1, 1);
    sim.shift(actor, 0);
    sim.pass(secs(1));
    assert!(!sim.is_open(deaf));
    sim.disconnect(deaf);
    sim.pass(secs(1));
    let new = sim.ok(actor.call(session()));
    let expected = [Event::Opened(old), Event::Closed(old), Event::Opened(new), Event::Moved(0)];
    assert_eq!((events.take(), sim.sizes().bindings), (expected.to_vec(), 1));
    sim.send(fresh, &step(0));
    assert_eq!(sim.frames(fresh), [stepped(0)]);
}

#[test]
fn each_login_closes_the_one_before_with_replaced() {
    let engine = patient(2, |config| config.linger = PATIENCE).start().unwrap();
    spawn(&engine, 1, 1);
    let gate = listen(&engine);
    let mut current = Client::login(gate, 1);
    for n in 0..10 {
        let mut old = std::mem::replace(&mut current, Client::login(gate, 1));
        assert_eq!([old.read(), old.read()], [Some(Frame::close(Status::Replaced)), None]);
        current.write(&step(n));
        assert_eq!(current.read(), Some(stepped(n)));
    }
}

#[test]
fn a_half_closed_client_gets_its_slow_reply_and_then_the_close() {
    let engine = engine(2);
    let held = hold_now(spawn(&engine, 1, 1));
    let mut client = Client::login(listen(&engine), 1);
    client.write(&step(0));
    client.socket().shutdown(Shutdown::Write).unwrap();
    until(|| tables(&engine).calls == 1);
    drop(held);
    assert_eq!([client.read(), client.read()], [Some(stepped(0)), None]);
    until(|| tables(&engine).sessions == 0);
}

#[test]
fn a_half_closed_client_has_longer_than_the_linger_to_read_its_replies() {
    let mut sim = Sim::new(1);
    let client = sim.login(1, 0);
    sim.send(client, &request(PING, 1, b"late"));
    sim.write(client, &[]);
    assert!(sim.is_open(client));
    sim.pass(secs(10));
    assert_eq!(sim.frames(client), [Frame::reply(PING, 1, b"late")]);
    assert!(!sim.is_open(client));
}

#[test]
fn a_half_close_in_mid_frame_answers_the_whole_frames_before_it() {
    let mut sim = Sim::new(2);
    let (held, client) = (hold(sim.spawn(1, 1)), sim.login(1, 0));
    sim.send(client, &[&step(0), &step(1)[..15]].concat());
    sim.write(client, &[]);
    sim.pass(secs(5));
    assert!(sim.is_open(client));
    drop(held);
    assert_eq!((sim.frames(client), sim.is_open(client)), (vec![stepped(0)], false));
}

#[test]
fn a_reset_frees_a_session_that_the_gate_is_not_reading() {
    let engine = patient(1, |config| config.window = 4).start().unwrap();
    let _held = hold_now(spawn(&engine, 1, 0));
    let mut client = Client::login(listen(&engine), 1);
    client.write(&(0..100).flat_map(step).collect::<Vec<_>>());
    until(|| tables(&engine).waits > 0);
    socket2::SockRef::from(client.socket()).set_linger(Some(Duration::ZERO)).unwrap();
    drop(client);
    until(|| tables(&engine).sessions + tables(&engine).bindings == 0);
}

#[test]
fn pushes_keep_their_order_while_the_actor_moves_and_the_close_comes_last() {
    let engine = patient(3, |config| config.linger = PATIENCE).start().unwrap();
    let actor = spawn(&engine, 1, 0);
    let mut client = Client::login(listen(&engine), 1);
    client.ask(ECHO, 1, b"");
    for n in 0..=255 {
        actor.send(run(move |_, ctx| {
            ctx.session().unwrap().push(PUSH, vec![n]);
            ctx.migrate(Place::shard(n as usize % 3));
        }));
    }
    actor.send(run(|_, ctx| ctx.session().unwrap().close(Refusal::new(Status::Denied, "bye"))));
    let pushes = (0..=255).map(|n| Frame::reply(PUSH, 0, &[n]));
    assert!(std::iter::from_fn(|| client.read()).eq(pushes.chain([Frame::close(Status::Denied)])));
}

#[test]
fn a_session_outlives_its_actor_and_serves_the_next_one() {
    let mut sim = Sim::new(2);
    let (actor, client) = (sim.spawn(1, 1), sim.login(1, 0));
    let bound = sim.ok(actor.call(session()));
    sim.ok(actor.stop());
    sim.ok(sim.handle().spawn(1, Probe::default));
    assert_eq!(sim.get(actor.call(session())), Ok(bound));
    sim.send(client, &step(0));
    assert_eq!(sim.frames(client), [stepped(0)]);
}

#[test]
fn frames_wait_behind_a_slow_login_and_a_refused_client_may_try_again() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 1);
    let decide = |Note(id), client: Login| async move {
        client.engine().sleep(ms(10)).await;
        if id == 1 { Ok((id.into(), ())) } else { Err(Refusal::new(Status::Denied, "no")) }
    };
    let gate = Gate::new(Native).login(LOGIN, decide).send::<Probe, Note, _>(TELL);
    let virtual_gate = waypost::simulation::VirtualGate::new(gate).unwrap();
    let client = sim.connect(&virtual_gate, 0);
    let frames = [(LOGIN, 2u64), (TELL, 8), (LOGIN, 1), (TELL, 9)];
    sim.send(client, &frames.map(|(opcode, n)| request(opcode, 1, &n.to_le_bytes())).concat());
    sim.pass(ms(20));
    let refused = [(LOGIN, Status::Denied), (TELL, Status::NotLoggedIn)];
    let refused = refused.map(|(opcode, status)| Frame::error(opcode, 1, status));
    let served = [LOGIN, TELL].map(|opcode| Frame::reply(opcode, 1, &[]));
    assert_eq!(sim.frames(client), [refused, served].concat());
    assert_eq!(sim.ok(actor.call(notes())), [9]);
}

#[test]
fn a_login_that_never_decides_times_out_and_frees_a_departed_clients_session() {
    let mut sim = Sim::new(1);
    let decide = |Note(_), _| std::future::pending::<Result<(ActorId, ()), Refusal>>();
    let virtual_gate =
        waypost::simulation::VirtualGate::new(Gate::new(Native).login(LOGIN, decide)).unwrap();
    let client = sim.connect(&virtual_gate, 0);
    sim.send(client, &request(LOGIN, 1, &[0; 8]));
    sim.pass(secs(30));
    assert_eq!(sim.frames(client), [Frame::error(LOGIN, 1, Status::Timeout)]);
    sim.write(client, &[]);
    assert_eq!((sim.is_open(client), sim.sizes().tasks), (false, 0));
}

#[test]
fn a_reset_drops_the_login_that_is_under_way() {
    let mut sim = Sim::new(1);
    let decide = |Note(_), _| std::future::pending::<Result<(ActorId, ()), Refusal>>();
    let virtual_gate =
        waypost::simulation::VirtualGate::new(Gate::new(Native).login(LOGIN, decide)).unwrap();
    let client = sim.connect(&virtual_gate, 0);
    sim.send(client, &request(LOGIN, 1, &[0; 8]));
    sim.settle();
    assert_eq!(sim.sizes().tasks, 1);
    sim.disconnect(client);
    sim.settle();
    assert_eq!((sim.sizes().sessions, sim.sizes().tasks), (0, 0));
}

#[test]
fn each_reply_in_one_write_is_timed_from_its_own_read() {
    let mut sim = Sim::new(1);
    let (_, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &step(0));
    sim.pass(secs(10));
    sim.send(client, &[step(1), step(2)].concat());
    sim.pass(secs(2));
    assert_eq!(sim.frames(client), [0, 1, 2].map(stepped));
    let forward = sim.stats().forward;
    let seconds = forward.iter_recorded().map(|bucket| {
        (Duration::from_nanos(bucket.value_iterated_to()).as_secs(), bucket.count_at_value())
    });
    assert_eq!(seconds.collect::<Vec<_>>(), [(2, 2), (12, 1)]);
}

#[test]
fn a_gate_takes_the_first_of_its_addresses_that_can_be_bound() {
    let (engine, taken) = (engine(1), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (taken, free) = (taken.local_addr().unwrap(), ([127, 0, 0, 1], 0).into());
    assert_ne!(engine.listen(&[taken, free][..], gate()).unwrap(), taken);
    let refused = engine.listen(&[taken][..], gate()).unwrap_err().to_string();
    assert!(refused.contains(&taken.to_string()), "{refused}");
}

#[test]
fn a_clients_bad_one_way_frames_are_counted() {
    let mut sim = Sim::new(1);
    let (_, stranger, client) = (sim.spawn(1, 0), sim.open(0), sim.login(1, 0));
    sim.send(stranger, &request(TELL, 0, &[0; 8]));
    sim.send(
        client,
        &[request(99, 0, b""), request(TELL, 0, b"short"), request(99, 1, b"")].concat(),
    );
    assert_eq!(sim.frames(client), [Frame::error(99, 1, Status::UnknownOpcode)]);
    assert_eq!((sim.counters().bad_frames, sim.counters().handled), (3, 0));
}

#[test]
fn a_closing_session_waits_for_a_slow_reader_and_not_for_ever() {
    for (pause, is_whole) in [(secs(1), true), (secs(3), false)] {
        let mut sim = Sim::new(1);
        let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
        sim.ok(actor.call(run(|_, ctx| {
            let session = ctx.session().unwrap();
            (0..10).for_each(|n| session.push(PUSH, vec![n; 200_000]));
            session.close(waypost::gate::Refusal::new(Status::Denied, ""));
        })));
        let mut bytes = Vec::new();
        while sim.read(client, 200_000, &mut bytes) {
            sim.pass(pause);
        }
        assert_eq!(bytes.len() > 10 * 200_000, is_whole);
    }
}
