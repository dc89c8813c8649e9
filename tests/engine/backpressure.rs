//! What happens at each limit.

use crate::support::*;
use waypost::{Context, Handler, Message};

#[test]
fn a_thousand_fresh_handles_share_one_bound_and_an_awaited_reply_still_gets_in() {
    let mut sim = Sim::of(settings(2, |config| config.window = 16));
    let (blocked, oracle) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let awaited = blocked.call(task(async move |_, _| oracle.call(Promise).await));
    let mut accepted = 0;
    for _ in 0..1000 {
        match sim.handle().addr::<Probe>(1).try_send(Note(accepted)) {
            Ok(()) => accepted += 1,
            Err(refused) => assert_eq!(refused.cause, Error::Overloaded("window")),
        }
        sim.settle();
    }
    assert!((16..=32).contains(&accepted), "{accepted}");
    oracle.send(run(|probe, _| probe.promises.remove(0).send(7)));
    assert_eq!(sim.get(awaited), Ok(Ok(7)));
    assert_eq!(sim.get(blocked.call(notes())), Ok(upto(accepted)));
    assert!(blocked.try_send(Note(0)).is_ok());
}

#[test]
fn try_send_in_a_handler_hands_the_message_back_until_the_moved_target_catches_up() {
    let mut sim = Sim::of(settings(3, |config| config.window = 8));
    let (source, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let fill = move || run(move |_, _| (0..99).find_map(|n| target.try_send(Note(n)).err()));
    for shard in [2, 0, 1] {
        target.migrate(Place::shard(shard));
        sim.pass(secs(100));
        let refused = sim.ok(source.call(fill())).unwrap();
        assert_eq!((refused.message.0, refused.cause), (8, Error::Overloaded("window")));
    }
}

#[test]
fn an_awaited_send_waits_its_turn_through_a_move() {
    let mut sim = Sim::of(settings(3, |config| config.window = 8));
    let (source, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let held = hold(target);
    target.migrate(Place::shard(2));
    let mut sent = source.call(task(async move |_, _| {
        for n in 0..100 {
            target.send(Note(n)).await.unwrap();
        }
    }));
    sim.pass(secs(1));
    assert!(peek(&mut sent).is_none() && sim.sizes().queued <= 12, "{:?}", sim.sizes());
    drop(held);
    assert_eq!((sim.get(sent), sim.get(target.call(notes()))), (Ok(()), Ok(upto(100))));
}

#[test]
fn threads_that_wait_for_the_smallest_window_all_get_through_in_order() {
    let engine = patient(2, |config| config.window = 1).start().unwrap();
    let actor = spawn(&engine, 1, 1);
    std::thread::scope(|scope| {
        for thread in 0..3 {
            scope.spawn(move || {
                (0..300).for_each(|n| actor.send(Note(3 * n + thread)).wait().unwrap());
            });
        }
    });
    let seen = actor.call(notes()).wait().unwrap();
    for thread in 0..3 {
        assert!(seen.iter().filter(|&n| n % 3 == thread).map(|n| n / 3).eq(0..300));
    }
}

#[test]
fn a_heavy_message_always_fits_and_then_fills_the_window() {
    struct Heavy;
    impl Message for Heavy {
        type Reply = ();
        fn weight(&self) -> usize {
            usize::MAX
        }
    }
    impl Handler<Heavy> for Probe {
        fn handle(&mut self, _: Heavy, _: &mut Context<Self>) {}
    }
    let mut sim = Sim::new(2);
    let (source, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    for _ in 0..2 {
        let tries = source.call(run(move |_, _| [(); 2].map(|()| target.try_send(Heavy).is_ok())));
        assert_eq!(sim.get(tries), Ok([true, false]));
    }
}

#[test]
fn past_the_backlog_calls_fail_and_sends_are_dead_letters() {
    let builder = settings(1, |config| (config.window, config.backlog) = (2, 4));
    let (builder, dead) = with_dead_letters(builder);
    let mut sim = Sim::of(builder);
    let (source, target) = (sim.spawn(1, 0), sim.spawn(2, 0));
    let full = Error::Overloaded("backlog");
    let call = source.call(task(async move |_, _| {
        (0..5).for_each(|n| drop(target.send(Note(n))));
        target.call(Note(5)).await
    }));
    assert_eq!(sim.get(call), Ok(Err(full.clone())));
    assert_eq!(dead.take(), [(2, full, Some(4))]);
    assert_eq!(sim.get(target.call(notes())), Ok(upto(4)));
}

#[test]
fn the_gate_stops_reading_for_a_full_window_and_resumes_after_a_move() {
    let mut sim = Sim::of(settings(3, |config| config.window = 8));
    let actor = sim.spawn(1, 1);
    let (client, held) = (sim.login(1, 0), hold(actor));
    actor.migrate(Place::shard(2));
    sim.settle();
    sim.send(client, &(0..500).flat_map(step).collect::<Vec<_>>());
    sim.settle();
    assert!(!sim.is_reading(client) && sim.sizes().queued <= 12, "{:?}", sim.sizes());
    drop(held);
    assert!(sim.frames(client).into_iter().eq((0..500).map(stepped)));
    assert!(sim.is_reading(client));
}

#[test]
fn a_session_resumes_although_others_wait_for_the_same_window() {
    let mut sim = Sim::of(settings(1, |config| config.window = 8));
    let (target, other) = (sim.spawn(1, 0), sim.spawn(2, 0));
    let (client, held) = (sim.login(1, 0), hold(target));
    sim.settle();
    sim.send(client, &(0..100).flat_map(step).collect::<Vec<_>>());
    sim.ok(other.call(run(move |_, _| (0..50).for_each(|_| drop(target.send(shard()))))));
    drop(held);
    assert_eq!(sim.frames(client), (0..100).map(stepped).collect::<Vec<_>>());
}

#[test]
fn the_gate_stops_reading_a_client_that_does_not_read() {
    let mut sim = Sim::of(settings(1, |config| config.output_pause_bytes = 1000));
    let client = sim.open(0);
    sim.send(client, &request(PING, 1, &[0; 88]).repeat(100));
    assert_eq!((sim.is_reading(client), sim.unsent(client)), (false, 1000));
    assert_eq!((sim.frames(client).len(), sim.is_reading(client)), (100, true));
}

#[test]
fn pushes_from_outside_stop_piling_up_at_a_full_inbox_and_leave_no_gap() {
    let mut sim = Sim::of(settings(1, |config| config.inbox = 4));
    let (actor, client) = (sim.spawn(1, 0), sim.login(1, 0));
    let session = sim.ok(actor.call(run(|_, ctx| ctx.session().unwrap())));
    (0..200).for_each(|n| session.push(PUSH, vec![n]));
    assert_eq!(sim.take_commands(0, 1000), 5);
    let mut expected = [0, 1, 2, 3].map(|n| Frame::reply(PUSH, 0, &[n])).to_vec();
    expected.push(Frame::close(Status::Overloaded));
    assert_eq!((sim.frames(client), sim.counters().dropped_pushes), (expected, 196));
}

#[test]
fn each_full_table_names_its_limit() {
    let mut sim = Sim::of(settings(1, |config| {
        (config.max_actors, config.max_calls, config.max_per_actor) = (1, 2, 1);
        (config.max_senders, config.max_sessions) = (1, 1);
    }));
    let (engine, actor) = (sim.handle(), sim.spawn(1, 0));
    assert_eq!(sim.get(engine.spawn(2, Probe::default)), Err(Error::Overloaded("max_actors")));
    let timers = actor.call(run(|_, ctx| [1, 2].map(|n| ctx.after(secs(9), Note(n)).err())));
    assert_eq!(sim.ok(timers), [None, Some(Error::Overloaded("max_per_actor"))]);
    // An id that is not on the shard takes a sender.
    engine.addr::<Probe>(3).send(Note(0));
    let other = engine.addr::<Probe>(2).call(Note(0));
    assert_eq!(sim.get(other), Err(Error::Overloaded("max_senders")));
    let _open = (actor.call(Promise), actor.call(Promise));
    assert_eq!(sim.get(actor.call(Note(0))), Err(Error::Overloaded("max_calls")));
    let clients = [sim.open(0), sim.open(0)];
    assert_eq!(clients.map(|c| sim.frames(c)), [vec![], vec![Frame::close(Status::Overloaded)]]);
}
