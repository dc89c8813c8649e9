//! Actors that start on their first message and stop when idle.

use crate::support::*;
use tokio::sync::oneshot;
use waypost::Builder;

/// Activates the ids up to 99 with the probes in `first`, and then with plain ones.
fn on_demand(builder: Builder, events: &Events, first: Option<Probe>) -> Builder {
    let (events, first) = (events.clone(), std::sync::Mutex::new(first));
    builder.activate(0..=99, move |_| {
        let probe = first.lock().unwrap().take().unwrap_or_default();
        Probe { events: events.clone(), idle: Some(secs(1)), ..probe }
    })
}

fn world(first: Probe) -> (Sim, Addr<Probe>, Events) {
    let events = Events::default();
    let sim = Sim::of(on_demand(settings(2, |_| ()), &events, Some(first)));
    let actor = sim.handle().addr(1);
    (sim, actor, events)
}

const IDLE: Event = Event::Stopped(StopReason::Idle);

#[test]
fn racing_sources_start_each_actor_once() {
    let made = Journal::default();
    let writer = made.clone();
    let engine = patient(3, |_| ()).activate(0..=99, move |id| {
        writer.push(id.get());
        Probe::default()
    });
    let engine = engine.start().unwrap();
    let sources = [0, 1, 2].map(|shard| spawn(&engine, 100 + shard as u64, shard));
    let races = sources.map(|source| {
        source.call(task(async |_, ctx| {
            let calls = (0..100).map(|id| ctx.addr::<Probe>(id).call(Note(0)));
            futures_util::future::try_join_all(calls).await.unwrap().iter().sum::<u64>()
        }))
    });
    assert_eq!(races.map(|race| race.wait().unwrap()).iter().sum::<u64>(), 100 * (1 + 2 + 3));
    let mut made = made.take();
    made.sort_unstable();
    assert_eq!(made, upto(100));
}

#[test]
fn the_idle_period_counts_from_the_last_message_and_through_a_move() {
    let (mut sim, actor, events) = world(Probe::default());
    for n in 0..2 {
        actor.send(Note(n));
        sim.pass(ms(600));
    }
    sim.shift(actor, 1);
    sim.shift(actor, 0);
    sim.pass(ms(399));
    assert!(!events.take().contains(&IDLE));
    sim.pass(ms(1));
    assert_eq!((events.take(), sim.sizes().actors), (vec![IDLE], 0));
    assert_eq!(sim.get(actor.call(Note(0))), Ok(1));
}

#[test]
fn messages_that_race_an_idle_stop_reach_the_next_actor_after_the_save() {
    let (saved, saving) = oneshot::channel();
    let (mut sim, actor, events) = world(Probe { saving: Some(saving), ..Probe::default() });
    actor.send(Note(0));
    sim.pass(secs(1));
    actor.send(Note(1));
    let racing = actor.call(Note(2));
    sim.pass(secs(5));
    assert_eq!(events.take(), [Event::Started, Event::Noted(0)]);
    drop(saved);
    assert_eq!(sim.get(racing), Ok(2));
    assert_eq!(events.take(), [IDLE, Event::Started, Event::Noted(1), Event::Noted(2)]);
}

#[test]
fn no_message_is_lost_or_reordered_by_many_stops_and_moves() {
    let events = Events::default();
    let writer = events.clone();
    let engine = patient(3, |_| ())
        .activate(1..=1, move |_| Probe { idle: Some(ms(1)), ..Probe::writing(&writer) });
    let engine = engine.start().unwrap();
    let (actor, source) = (engine.addr::<Probe>(1), spawn(&engine, 2, 1));
    let sent = source.call(task(async move |_, ctx| {
        for n in 0..600 {
            actor.send(Note(n));
            match n % 6 {
                0 => ctx.sleep(Duration::from_micros(700 + n)).await,
                2 => drop(actor.migrate(Place::shard(n as usize / 6 % 3))),
                4 => drop(actor.stop()),
                _ => {}
            }
        }
        actor.call(Note(600)).await.map(drop)
    }));
    assert_eq!(sent.wait(), Ok(Ok(())));
    let noted = events.take().into_iter().filter(|event| matches!(event, Event::Noted(_)));
    assert_eq!(noted.collect::<Vec<_>>(), (0..=600).map(Event::Noted).collect::<Vec<_>>());
}

#[test]
fn a_failed_save_keeps_the_actor_and_is_tried_again() {
    let (mut sim, actor, events) = world(Probe { failing_saves: 1, ..Probe::default() });
    actor.send(Note(0));
    sim.pass(ms(1500));
    assert_eq!(sim.get(actor.call(Note(1))), Ok(2));
    sim.pass(secs(1));
    assert_eq!(events.take(), [Event::Started, Event::Noted(0), Event::Noted(1), IDLE]);
}

#[test]
fn a_failed_load_fails_its_messages_and_a_later_one_tries_again() {
    let (mut sim, actor, events) = world(Probe { fails_to_load: true, ..Probe::default() });
    for _ in 0..2 {
        assert_eq!(sim.get(actor.call(Note(0))), Err(Error::StartFailed("cannot load".into())));
    }
    assert_eq!(events.take(), [Event::Started]);
    sim.pass(ms(20));
    assert_eq!(sim.get(actor.call(Note(0))), Ok(1));
}

#[test]
fn a_session_or_a_single_timer_keeps_an_actor_and_a_repeating_timer_does_not() {
    let (mut sim, actor, _) = world(Probe::default());
    let client = sim.login(1, 0);
    sim.pass(secs(5));
    assert_eq!(sim.sizes().actors, 1);
    actor.send(run(|_, ctx| (ctx.after(secs(5), Note(0)), ctx.every(ms(100), Note(1)))));
    sim.disconnect(client);
    sim.pass(secs(5));
    assert_eq!(sim.sizes().actors, 1);
    sim.pass(secs(2));
    assert_eq!(sim.sizes().actors, 0);
}

#[test]
fn a_watch_starts_no_actor() {
    let (mut sim, actor, events) = world(Probe::default());
    let (watcher, heard) = sim.start(100, 0, Probe::default());
    sim.ok(watcher.call(run(move |_, ctx| ctx.watch(actor).unwrap())));
    assert_eq!(heard.take(), [Event::Heard(1, StopReason::NotFound)]);
    assert_eq!(events.take(), []);
}

#[test]
fn a_factory_takes_any_kind_of_range() {
    let make = |_| Probe::default();
    let builder = settings(1, |_| ()).activate(..2, make).activate(..0, make).activate(9.., make);
    let mut sim = Sim::of(builder);
    for (id, exists) in [(0, true), (1, true), (2, false), (8, false), (9, true), (u64::MAX, true)]
    {
        let call = sim.handle().addr::<Probe>(id).call(Note(0));
        assert_eq!(sim.wait(call).is_ok(), exists, "id {id}");
    }
}
