//! Requests that go from the codec straight to their handler.

use crate::support::*;

fn steps(count: u64) -> Vec<u8> {
    (0..count).flat_map(step).collect()
}

#[test]
fn requests_for_an_idle_neighbour_need_no_mailbox_or_call_and_keep_to_the_budget() {
    let mut sim = Sim::new(1);
    let (_actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    let handled = sim.counters().handled;
    sim.send(client, &steps(300));
    sim.run(0, 5);
    assert_eq!(
        (sim.counters().handled - handled, sim.sizes().queued, sim.sizes().calls),
        (5, 0, 0)
    );
    // The rest wait for the next turn.
    sim.run(0, usize::MAX);
    assert_eq!(sim.counters().handled - handled, 256);
    assert_eq!(sim.frames(client), (0..300).map(stepped).collect::<Vec<_>>());
    assert_eq!(sim.stats().forward.len(), 300);
}

#[test]
fn a_client_gets_the_same_answers_wherever_its_actor_is() {
    let note = |value: u64| value.to_le_bytes();
    let requests = [
        step(0),
        request(STEP, 101, b"bad"),
        request(TELL, 102, &note(1)),
        request(TELL, 0, b"bad"),
        request(STEP, 0, &note(2)),
        step(3),
        request(PING, 103, b"ping"),
        request(MOVE, 104, &note(2)),
        step(4),
    ];
    let [near, far] = [0, 1].map(|shard| {
        let mut sim = Sim::new(3);
        let (actor, client) = (sim.spawn(1, shard), sim.login(1, 0));
        sim.send(client, &requests.concat());
        let mut frames = sim.frames(client);
        frames.sort_by_key(|frame| frame.rpc);
        (frames, sim.ok(actor.call(notes())), sim.counters().bad_frames)
    });
    assert_eq!((near.0.len(), &near.1[..], near.2), (7, &[0, 1, 2, 3, 4][..], 1));
    assert_eq!(near, far);
}

#[test]
fn a_flood_is_read_in_small_pieces_until_its_socket_is_empty() {
    let mut sim = Sim::new(1);
    let (_actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    let frames = request(ECHO, 0, &[0; 52]).repeat(512);
    let taken = [frames.len(), frames.len(), frames.len(), 64, frames.len()].map(|len| {
        sim.settle();
        sim.write(client, &frames[..len])
    });
    assert_eq!(taken, [frames.len(), 4096, 4096, 64, frames.len()]);
}

#[test]
fn a_panic_fails_only_its_own_request() {
    let mut sim = Sim::new(1);
    let (_actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &[step(0), request(PANIC, 100, b"boom"), step(1)].concat());
    let failed = Frame::error(PANIC, 100, Status::HandlerFailed);
    assert_eq!(sim.frames(client), [stepped(0), failed, stepped(1)]);
}

#[test]
fn what_was_read_reaches_the_actor_though_the_client_is_gone() {
    let mut sim = Sim::new(1);
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &steps(3));
    sim.disconnect(client);
    assert_eq!(sim.ok(actor.call(notes())), [0, 1, 2]);
}

#[test]
fn a_request_goes_behind_what_has_reached_the_mailbox_meanwhile() {
    let mut sim = Sim::new(1);
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    sim.send(client, &step(1));
    actor.send(Note(0));
    sim.take_commands(0, 1);
    assert_eq!(sim.frames(client), [stepped(1)]);
    assert_eq!(sim.ok(actor.call(notes())), [0, 1]);
}

#[test]
fn large_frames_go_in_pieces_only_beside_a_light_neighbour() {
    let mut sim = Sim::new(1);
    let [light, heavy] = [1, 2].map(|id| (sim.spawn(id, 0), sim.login(id, 0)).1);
    let large = request(ECHO, 1, &[7; 60_000]);
    let pieces = [false, true].map(|has_neighbour| {
        sim.pass(secs(1));
        if has_neighbour {
            sim.send(light, &step(0));
        }
        let read = sim.write(heavy, &large);
        sim.send(heavy, &large[read..]);
        sim.settle();
        let mut reply = Vec::new();
        sim.read(heavy, usize::MAX, &mut reply);
        let written = reply.len();
        sim.read(heavy, usize::MAX, &mut reply);
        assert_eq!(Frame::read(&mut &reply[..]), Some(Frame::reply(ECHO, 1, &[7; 60_000])));
        (read, written)
    });
    assert_eq!(pieces, [(large.len(), large.len()), (32 << 10, 32 << 10)]);
}
