//! Routes that choose their target.

use crate::support::*;
use waypost::gate::{Bytes, Decode, Gate};
use waypost::simulation::{Connection, VirtualGate};
use waypost::{Context, Handler, Message};

const VISIT: u16 = 20;
const CLIENT: u64 = 1;

/// Has the probe with that id note who has asked, push that back, and answer with its number of notes.
struct Visit(u64);

impl Message for Visit {
    type Reply = u64;
}

impl Decode for Visit {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        u64::decode(payload).map(Self)
    }
}

impl Handler<Visit> for Probe {
    fn handle(&mut self, _: Visit, ctx: &mut Context<Self>) -> u64 {
        let client = ctx.requester().unwrap();
        client.session().push(PUSH, client.id().get());
        Handler::<Note>::handle(self, Note(client.id().get()), ctx)
    }
}

fn visiting() -> Gate {
    gate().call_to(VISIT, |client, &Visit(id): &Visit| match id {
        13 => panic!("a fault in the route"),
        100.. => Err(Refusal::new(Status::Denied, "that is private")),
        _ => Ok(client.addr::<Probe>(id)),
    })
}

fn visit(id: u64, rpc: u32) -> Vec<u8> {
    request(VISIT, rpc, &id.to_le_bytes())
}

fn visited(rpc: u32, count: u64) -> [Frame; 2] {
    [Frame::reply(PUSH, 0, &CLIENT.to_le_bytes()), Frame::reply(VISIT, rpc, &count.to_le_bytes())]
}

fn connect(sim: &mut Sim) -> Connection {
    sim.connect(&VirtualGate::new(visiting()).unwrap(), 0)
}

fn log_in(sim: &mut Sim) -> Connection {
    let client = connect(sim);
    sim.send(client, &request(LOGIN, 1, &CLIENT.to_le_bytes()));
    assert_eq!(sim.frames(client).len(), 1);
    client
}

#[test]
fn only_the_chosen_actor_is_reached_and_it_learns_who_has_asked() {
    let mut sim = Sim::new(2);
    let [_, room, private] = [CLIENT, 2, 100].map(|id| sim.spawn(id, 1));
    let stranger = connect(&mut sim);
    sim.send(stranger, &visit(2, 1));
    assert_eq!(sim.frames(stranger), [Frame::error(VISIT, 1, Status::NotLoggedIn)]);

    let client = log_in(&mut sim);
    sim.send(client, &[visit(100, 1), visit(13, 2), request(VISIT, 3, b"?"), visit(2, 4)].concat());
    let refusals = (1..).zip([Status::Denied, Status::HandlerFailed, Status::BadPayload]);
    let refusals = refusals.map(|(rpc, status)| Frame::error(VISIT, rpc, status));
    assert_eq!(sim.frames(client), Vec::from_iter(refusals.chain(visited(4, 1))));
    assert_eq!((sim.ok(room.call(notes())), sim.ok(private.call(notes()))), (vec![CLIENT], vec![]));
}

#[test]
fn the_next_message_is_from_no_client() {
    let mut sim = Sim::new(1);
    let (room, client) = (sim.spawn(2, 0), log_in(&mut sim));
    let release = hold(room);
    sim.settle();
    sim.send(client, &visit(2, 1));
    sim.settle();
    let requester = room.call(run(|_, ctx| ctx.requester()));
    drop(release);
    assert_eq!((sim.ok(requester), sim.frames(client)), (None, visited(1, 1).into()));
}

#[test]
fn a_slow_target_holds_up_nothing_until_the_sessions_window_is_full() {
    let mut sim = Sim::of(settings(2, |config| config.window = 8));
    let [_, slow, _] = [CLIENT, 2, 3].map(|id| sim.spawn(id, 0));
    let (client, release) = (log_in(&mut sim), hold(slow));
    // Others have filled its window.
    (0..20).for_each(|_| _ = slow.send(run(|_, _| ())));
    sim.settle();
    sim.send(client, &[visit(2, 0).repeat(6), visit(3, 1), step(0)].concat());
    assert_eq!(sim.frames(client), [&visited(1, 1)[..], &[stepped(0)]].concat());

    sim.send(client, &[visit(2, 0).repeat(30), step(1)].concat());
    assert_eq!((sim.frames(client), sim.sizes().calls >= 8), (vec![], true));
    drop(release);
    let frames = sim.frames(client);
    assert_eq!((frames.len(), frames.contains(&stepped(1))), (37, true));
    assert_eq!(sim.ok(slow.call(notes())), [CLIENT; 36]);
}

#[test]
fn a_one_way_request_that_reaches_nobody_is_counted() {
    let mut sim = Sim::new(1);
    sim.spawn(CLIENT, 0);
    let client = log_in(&mut sim);
    sim.send(client, &[visit(9, 0), visit(9, 1)].concat());
    sim.pass(secs(1));
    assert_eq!(sim.frames(client), [Frame::error(VISIT, 1, Status::NotFound)]);
    assert_eq!(sim.counters().dead_letters, 1);
}

#[test]
fn requests_keep_their_order_while_the_target_and_the_session_move() {
    let engine = engine(3);
    let (player, room) = (spawn(&engine, CLIENT, 0), spawn(&engine, 2, 1));
    let mut client = Client::login(engine.listen("127.0.0.1:0", visiting()).unwrap(), CLIENT);
    let mut round = 0;
    // A session moves only in a gap between its requests, which a busy machine may seldom leave.
    until(|| {
        player.migrate(Place::shard(round as usize % 3));
        for n in round * 40..(round + 1) * 40 {
            client.write(&step(n));
            assert_eq!(client.read(), Some(stepped(n)));
        }
        room.migrate(Place::shard(round as usize / 2 % 3));
        let counts = round * 50 + 1..=(round + 1) * 50;
        client.write(&Vec::from_iter(counts.clone().flat_map(|count| visit(2, count as u32))));
        for expected in counts.flat_map(|count| visited(count as u32, count)) {
            assert_eq!(client.read(), Some(expected));
        }
        round += 1;
        round >= 12 && engine.stats().unwrap().counters.session_moves > 0
    });
}
