//! A reply that is owed through a `Responder` is waited for, and its error tells the truth.

use crate::support::*;
use waypost::simulation::Simulation;
use waypost::{Outcome, Pending};

fn idler(sim: &mut Sim) -> (Addr<Probe>, Events) {
    sim.start(1, 0, Probe { idle: Some(secs(1)), ..Probe::default() })
}

fn keep_promise(actor: Addr<Probe>) {
    actor.send(run(|probe, _| probe.promises.pop().unwrap().send(7)));
}

#[test]
fn an_actor_that_owes_a_reply_is_not_idle_also_after_a_move() {
    let mut sim = Sim::new(2);
    let (actor, events) = idler(&mut sim);
    let owed = actor.call(Promise).timeout(secs(100));
    sim.shift(actor, 1);
    sim.pass(secs(90));
    keep_promise(actor);
    assert_eq!(sim.get(owed), Ok(7));
    sim.pass(secs(2));
    assert_eq!(events.take(), [Event::Moved(1), Event::Stopped(StopReason::Idle)]);
}

#[test]
fn a_responder_whose_caller_has_given_up_keeps_no_actor_alive() {
    let mut sim = Sim::new(1);
    let (actor, events) = idler(&mut sim);
    assert_eq!(sim.wait(actor.call(Promise)), Err(Error::Timeout));
    sim.pass(secs(2));
    assert_eq!(events.take(), [Event::Stopped(StopReason::Idle)]);
}

fn begin_to_stop_actors(sim: &mut Sim) -> Vec<Pending<()>> {
    for phase in 0..2 {
        sim.begin_shutdown_phase(phase).into_iter().for_each(|shard| sim.ok(shard));
    }
    sim.begin_shutdown_phase(2)
}

#[test]
fn a_shutdown_gives_an_actor_time_for_its_reply_and_keeps_no_other_waiting() {
    let mut sim = Sim::new(1);
    let [(debtor, _), (silent, its_events), (_, free)] =
        [1, 2, 3].map(|id| sim.start(id, 0, Probe::default()));
    let (kept, broken) = (debtor.call(Promise), silent.call(Promise));
    let later = run(|probe, _| probe.promises.pop().unwrap().send(7));
    sim.ok(debtor.call(run(|_, ctx| ctx.after(Simulation::REPLY_WAIT / 2, later).unwrap())));
    let shards = begin_to_stop_actors(&mut sim);
    sim.settle();
    assert_eq!(
        (free.take(), its_events.take()),
        (vec![Event::Stopped(StopReason::Shutdown)], vec![])
    );

    shards.into_iter().for_each(|shard| sim.wait(shard).unwrap());
    assert_eq!(sim.get(kept), Ok(7));
    assert_eq!(sim.get(broken).unwrap_err().outcome(), Outcome::Ran);
    assert_eq!(its_events.take(), [Event::Stopped(StopReason::Shutdown)]);
}

#[test]
fn an_error_that_a_handler_passes_on_never_says_that_it_did_not_run() {
    let mut sim = Sim::new(1);
    let actor = sim.spawn(1, 0);
    let (forwarded, failed) = (actor.call(Promise), actor.call(Promise));
    actor.send(run(|probe, ctx| {
        probe.promises.pop().unwrap().fail(Error::Overloaded("window"));
        let reply = probe.promises.pop().unwrap();
        ctx.addr::<Probe>(9).call(Note(0)).then(|result| reply.forward(result));
    }));
    for (call, cause) in [(failed, "`window`"), (forwarded, "no actor has id 9")] {
        let error = sim.wait(call).unwrap_err();
        assert!(error.outcome() == Outcome::Ran && error.to_string().contains(cause), "{error}");
    }
}
