//! Tasks that run beside an actor's handlers.

use crate::support::*;
use waypost::{BackgroundTask, OnPanic, Restart};

/// Has the actor note a number each second.
fn ticker(sim: &mut Sim, actor: Addr<Probe>) -> BackgroundTask {
    let start = run(|_, ctx| {
        let me = ctx.me();
        ctx.background(async move {
            for n in 0.. {
                me.engine().sleep(secs(1)).await;
                me.send(Note(n));
            }
        })
    });
    sim.ok(actor.call(start)).unwrap()
}

#[test]
fn a_task_runs_beside_the_mailbox_until_it_is_cancelled() {
    let mut sim = Sim::new(1);
    let [actor, other] = [1, 2].map(|id| sim.spawn(id, 0));
    let task = ticker(&mut sim, actor);
    sim.pass(ms(2500));
    let cancel = || run(move |_, ctx| ctx.cancel_background(task));
    assert_eq!([other, actor, actor].map(|it| sim.ok(it.call(cancel()))), [false, true, false]);
    sim.pass(secs(5));
    assert_eq!((sim.ok(actor.call(notes())), sim.sizes().tasks), (vec![0, 1], 0));
}

#[test]
fn a_task_ends_when_its_actor_stops_restarts_moves_or_fails_to_move() {
    let ends: [fn(Addr<Probe>); 4] = [
        |it| drop(it.migrate(Place::shard(7))),
        |it| drop(it.stop()),
        |it| drop(it.send(boom())),
        |it| drop(it.migrate(Place::shard(1))),
    ];
    for end in ends {
        let mut sim = Sim::new(2);
        let policy = || OnPanic::Restart(Restart::new(|_| Probe::default()));
        let (actor, _) = sim.start(1, 0, Probe { policy: Some(policy), ..Probe::default() });
        ticker(&mut sim, actor);
        assert_eq!(sim.sizes().tasks, 1);
        end(actor);
        sim.pass(secs(3));
        assert_eq!((sim.sizes().tasks, sim.sizes().calls, sim.counters().dead_letters), (0, 0, 0));
    }
}

#[test]
fn a_task_that_ends_or_panics_frees_its_place_and_leaves_its_actor_alone() {
    let mut sim = Sim::of(settings(1, |config| config.max_per_actor = 2));
    let actor = sim.spawn(1, 0);
    for round in 1..=2 {
        let three = run(|_, ctx| {
            [true, false, false].map(|fails| ctx.background(async move { assert!(!fails) }).err())
        });
        assert_eq!(
            sim.ok(actor.call(three)),
            [None, None, Some(Error::Overloaded("max_per_actor"))]
        );
        assert_eq!((sim.counters().panics, sim.sizes().tasks), (round, 0));
    }
}

#[test]
fn a_task_can_be_cancelled_by_the_handler_that_it_calls() {
    let mut sim = Sim::new(1);
    let actor = sim.spawn(1, 0);
    let (name, named) = tokio::sync::oneshot::channel();
    let start = run(move |_, ctx| {
        ctx.background(async move {
            let own = named.await.unwrap();
            actor.call(run(move |_, ctx| ctx.cancel_background(own))).await.unwrap();
            std::future::pending().await
        })
    });
    name.send(sim.ok(actor.call(start)).unwrap()).unwrap();
    assert_eq!((sim.ok(actor.call(Note(0))), sim.sizes().tasks), (1, 0));
}
