//! No panic in a user's code, wherever the engine calls it, ends a shard.

use crate::support::*;
use waypost::gate::{Bytes, Codec, Decode, Decoded, Encode, Gate, Outgoing, Response};
use waypost::{Actor, Context, Handler, HookResult, Message};

/// Panics when dropped.
struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("dropped");
    }
}

impl Actor for Bomb {}

impl Decode for Bomb {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self)
    }
}

/// Panics in every trait that it implements.
#[derive(Debug)]
struct Faulty;

impl Decode for Faulty {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        panic!("decode")
    }
}

impl Encode for Faulty {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(1);
        panic!("encode")
    }
}

impl std::fmt::Display for Faulty {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        panic!("display")
    }
}

impl std::error::Error for Faulty {}

impl Codec for Faulty {
    fn decode(&self, _: &[u8], _: usize) -> Result<Decoded, Refusal> {
        panic!("codec")
    }

    fn encode(&self, _: Outgoing<'_>, _: &mut Vec<u8>) -> Result<(), Refusal> {
        panic!("codec")
    }
}

/// A request that is its own reply, and has no body to give.
struct Bodiless;

impl Response for Bodiless {
    fn body(&self) -> Result<&dyn Encode, &Refusal> {
        panic!("body")
    }
}

impl Decode for Bodiless {
    fn decode(_: Bytes) -> Result<Self, Refusal> {
        Ok(Self)
    }
}

impl Message for Bodiless {
    type Reply = Self;
}

impl Handler<Bodiless> for Probe {
    fn handle(&mut self, message: Bodiless, _: &mut Context<Self>) -> Bodiless {
        message
    }
}

#[test]
fn a_panic_in_any_part_of_a_route_fails_only_that_request() {
    let gate = gate()
        .answer(20, |_: Faulty| ())
        .answer(21, |_: Bytes| -> Bytes { panic!("answer") })
        .answer(22, |_: Bytes| Faulty)
        .answer(23, |_: Bytes| Bodiless)
        .login::<_, (), _>(24, |_: Bytes, _| async { panic!("login") })
        .call::<Probe, Bodiless, _>(25)
        .login(26, |_: Bomb, _| async { Ok((ActorId::new(1), ())) });
    let mut sim = Sim::new(1);
    sim.spawn(1, 0);
    let entrance = waypost::simulation::VirtualGate::new(gate).unwrap();
    let client = sim.connect(&entrance, 0);
    let mut check = |opcode, expected| {
        sim.send(client, &request(opcode, 1, &1u64.to_le_bytes()));
        assert_eq!(sim.frames(client), [expected]);
    };
    (20..=24).for_each(|opcode| check(opcode, Frame::error(opcode, 1, Status::HandlerFailed)));
    check(LOGIN, Frame::reply(LOGIN, 1, &[]));
    check(25, Frame::error(25, 1, Status::HandlerFailed));
    check(26, Frame::error(26, 1, Status::Denied));
    check(STEP, stepped(0));
}

#[test]
fn a_panicking_codec_closes_its_session() {
    let mut sim = Sim::new(1);
    let entrance = waypost::simulation::VirtualGate::new(Gate::new(Faulty)).unwrap();
    let client = sim.connect(&entrance, 0);
    sim.send(client, b"x");
    assert_eq!((sim.frames(client), sim.is_open(client)), (vec![], false));
}

#[test]
fn a_push_that_cannot_be_encoded_leaves_no_bytes_behind() {
    let mut sim = Sim::new(1);
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    actor.send(run(|_, ctx| {
        ctx.session().unwrap().push(PUSH, Faulty);
        ctx.session().unwrap().push(PUSH, "next");
    }));
    assert_eq!(sim.frames(client), [Frame::reply(PUSH, 0, b"next")]);
    assert_eq!(sim.counters().dropped_pushes, 1);
}

#[test]
fn a_hooks_error_that_cannot_be_shown_fails_only_that_hook() {
    struct Failing {
        starts: bool,
    }
    impl Actor for Failing {
        async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
            if self.starts { Ok(()) } else { Err(Faulty.into()) }
        }
        async fn stopped(&mut self, _: StopReason, _: &mut Context<Self>) -> HookResult {
            Err(Faulty.into())
        }
    }
    let mut sim = Sim::new(1);
    let spawned = sim.handle().spawn(1, || Failing { starts: false });
    assert_eq!(sim.get(spawned), Err(Error::StartFailed("display".into())));
    let actor = sim.ok(sim.handle().spawn(1, || Failing { starts: true }));
    let failed = Error::HandlerFailed("its `stopped` hook failed: display".into());
    assert_eq!(sim.get(actor.stop()), Err(failed));
}

#[test]
fn panicking_destructors_callbacks_and_dead_letter_hooks_harm_nobody() {
    let mut sim = Sim::of(settings(2, |_| ()).on_dead_letter(|_| panic!("hook")));
    let (engine, actor) = (sim.handle(), sim.spawn(1, 0));
    let carrying = |bomb: Bomb| run(move |_, _| drop(bomb));
    drop(actor.call(run(|_, _| Bomb)));
    actor.call(shard()).then(|_| panic!("callback"));
    actor.send(run(move |_, ctx| ctx.after(secs(9), carrying(Bomb)).map(|t| ctx.cancel(t))));
    engine.addr::<Probe>(9).send(Note(0));
    drop(engine.addr::<Probe>(9).call(carrying(Bomb)));
    let bomb = Bomb;
    engine.spawn(1, || bomb);
    engine.group(1).broadcast(Bomb);
    let doomed = sim.ok(engine.spawn(2, || Bomb));
    assert_eq!(sim.get(doomed.stop()), Ok(()));
    sim.pass(secs(1));
    assert_eq!((sim.get(actor.call(Note(0))), sim.counters().dead_letters), (Ok(1), 1));
}

#[test]
fn a_panic_whose_payload_panics_when_dropped_fails_only_its_call() {
    let mut sim = Sim::new(1);
    let actor = sim.spawn(1, 0);
    let plain = actor.call(run::<()>(|_, _| std::panic::panic_any(Bomb)));
    let suspended = actor.call(task::<()>(async |_, _| std::panic::panic_any(Bomb)));
    for call in [plain, suspended] {
        assert!(matches!(sim.get(call), Err(Error::HandlerFailed(_))));
    }
}

#[test]
fn an_encoder_that_erases_earlier_output_closes_only_its_session() {
    struct Eraser;
    impl Encode for Eraser {
        fn encode(&self, out: &mut Vec<u8>) {
            out.clear();
        }
    }
    let mut sim = Sim::new(1);
    let entrance =
        waypost::simulation::VirtualGate::new(gate().answer(20, |_: Bytes| Eraser)).unwrap();
    let (client, bystander) = (sim.connect(&entrance, 0), sim.open(0));
    sim.send(client, &request(PING, 1, b"half sent"));
    sim.read(client, 4, &mut Vec::new());
    sim.send(client, &request(20, 2, b""));
    assert!(!sim.is_open(client));
    sim.send(bystander, &request(PING, 1, b""));
    assert_eq!(sim.frames(bystander), [Frame::reply(PING, 1, b"")]);
}
