//! Timers keep time, can be cancelled at any moment, and move with their actor.

use crate::support::*;
use waypost::{AsyncHandler, Context, Message, Timer};

fn after(delay: Duration, note: u64) -> Run<Timer> {
    run(move |_, ctx| ctx.after(delay, Note(note)).unwrap())
}

fn cancel(timer: Timer) -> Run<bool> {
    run(move |_, ctx| ctx.cancel(timer))
}

/// Takes 3 ms, and then cancels the timer that it finds in its journal.
#[derive(Clone)]
struct Tick(Journal<Timer>);

impl Message for Tick {
    type Reply = ();
}

impl AsyncHandler<Tick> for Probe {
    async fn handle(&mut self, Tick(doomed): Tick, ctx: &mut Context<Self>) {
        self.events.push(Event::Noted(0));
        ctx.sleep(ms(3)).await;
        for timer in doomed.take() {
            self.notes.push(ctx.cancel(timer).into());
        }
    }
}

/// The milliseconds up to `end` at which the actor noted something.
fn ticks_until(sim: &mut Sim, events: &Events, end: u64) -> Vec<u64> {
    let mut times = Vec::new();
    while sim.now() < ms(end) {
        sim.pass(ms(1));
        let noted = events.take().into_iter().filter(|event| matches!(event, Event::Noted(_)));
        times.extend(noted.map(|_| sim.now().as_millis() as u64));
    }
    times
}

#[test]
fn a_repeating_timer_does_not_drift_and_merges_the_ticks_of_a_pause() {
    let mut sim = Sim::new(2);
    let (actor, events) = sim.start(1, 0, Probe::default());
    sim.ok(actor.call(run(|_, ctx| ctx.every(ms(10), Tick(Journal::default())).unwrap())));
    assert!(ticks_until(&mut sim, &events, 1005).into_iter().eq((10..=1000).step_by(10)));

    sim.advance(secs(2));
    sim.settle();
    assert_eq!(events.take(), [Event::Noted(0)]);
    assert_eq!(ticks_until(&mut sim, &events, 3035), [3010, 3020, 3030]);

    sim.shift(actor, 1);
    assert_eq!(ticks_until(&mut sim, &events, 3055), [3040, 3050]);

    let held = hold(actor);
    sim.pass(secs(2));
    drop(held);
    sim.settle();
    assert_eq!(events.take(), [Event::Noted(0)], "a busy mailbox merges ticks too");
}

#[test]
fn a_single_timer_fires_once_and_on_time_through_two_moves() {
    let mut sim = Sim::new(3);
    let (actor, events) = sim.start(1, 0, Probe::default());
    let timer = sim.ok(actor.call(after(ms(50), 0)));
    for shard in [1, 2] {
        sim.pass(ms(20));
        sim.shift(actor, shard);
    }
    assert_eq!(ticks_until(&mut sim, &events, 200), [50]);
    assert!(!sim.ok(actor.call(cancel(timer))));
}

#[test]
fn a_tick_that_is_queued_behind_a_move_fires_once() {
    let mut sim = Sim::new(2);
    let (actor, events) = sim.start(1, 0, Probe::default());
    actor.send(after(ms(5), 7));
    let held = hold(actor);
    actor.migrate(Place::shard(1));
    sim.pass(ms(10));
    drop(held);
    sim.pass(secs(1));
    assert_eq!(events.take(), [Event::Moved(1), Event::Noted(7)]);
}

#[test]
fn a_timer_cancelled_at_once_twice_when_queued_or_after_a_move_never_fires() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let at_once_and_again = actor.call(run(|_, ctx| {
        let timer = ctx.after(Duration::ZERO, Note(1)).unwrap();
        (ctx.cancel(timer), ctx.cancel(timer))
    }));
    assert_eq!(sim.ok(at_once_and_again), (true, false));

    let when_queued = actor.call(task(async |_, ctx| {
        let timer = ctx.after(ms(1), Note(2)).unwrap();
        ctx.sleep(ms(5)).await;
        ctx.cancel(timer)
    }));
    assert_eq!(sim.wait(when_queued), Ok(true));

    let timer = sim.ok(actor.call(after(ms(5), 3)));
    sim.shift(actor, 1);
    assert!(sim.ok(actor.call(cancel(timer))));
    sim.pass(secs(1));
    assert_eq!(sim.ok(actor.call(notes())), [0u64; 0]);
}

#[test]
fn a_repeating_timer_cancelled_in_its_own_handler_stops() {
    let mut sim = Sim::new(1);
    let (actor, events) = sim.start(1, 0, Probe::default());
    actor.send(run(|_, ctx| {
        let doomed = Journal::default();
        doomed.push(ctx.every(ms(1), Tick(doomed.clone())).unwrap());
    }));
    assert_eq!(ticks_until(&mut sim, &events, 50), [1]);
    assert_eq!(sim.ok(actor.call(notes())), [1]);
}

#[test]
fn a_stale_or_foreign_handle_cancels_nothing() {
    let mut sim = Sim::new(2);
    let (actor, other) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let stale = sim.ok(actor.call(after(ms(1), 0)));
    let foreign = sim.ok(other.call(after(ms(50), 0)));
    sim.pass(ms(1));
    actor.send(after(ms(5), 1));
    sim.shift(actor, 1);
    actor.send(after(ms(6), 2));
    assert_eq!([stale, foreign].map(|timer| sim.ok(actor.call(cancel(timer)))), [false, false]);
    sim.pass(ms(50));
    assert_eq!([actor, other].map(|each| sim.ok(each.call(notes()))), [upto(3), upto(1)]);
}

#[test]
fn timers_go_on_behind_a_closed_mailbox() {
    let mut sim = Sim::new(1);
    let (actor, events) = sim.start(1, 0, Probe::default());
    actor.send(after(ms(5), 0));
    actor.close_mailbox();
    assert_eq!(ticks_until(&mut sim, &events, 10), [5]);
}

#[test]
fn a_million_pending_timers_give_a_shard_nothing_to_do() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    sim.ok(actor.call(run(|_, ctx| {
        for n in 0..1_000_000 {
            ctx.after(secs(10 + n), Note(n)).unwrap();
        }
    })));
    assert!(sim.tables(0).timers >= 1_000_000);
    assert_eq!((sim.has_work(0), sim.next_alarm(0)), (false, Some(secs(10))));
    // These turns would take hours if each one looked at every timer.
    for _ in 0..10_000 {
        sim.ok(actor.call(shard()));
    }
    sim.pass(secs(12));
    assert_eq!(sim.ok(actor.call(notes())), upto(3));
}
