//! A call ends once: by its reply, by its deadline, or by being dropped.

use crate::support::*;

#[test]
fn a_call_ends_by_the_default_deadline_or_by_its_own() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let short = actor.call(Promise).timeout(ms(5));
    let default = actor.call(Promise);
    let long = actor.call(Promise).timeout(secs(90));
    sim.shift(actor, 1);
    assert_eq!((sim.wait(short), sim.now()), (Err(Error::Timeout), ms(5)));
    assert_eq!((sim.wait(default), sim.now()), (Err(Error::Timeout), secs(30)));
    assert_eq!((sim.wait(long), sim.now()), (Err(Error::Timeout), secs(90)));
}

#[test]
fn a_handler_can_give_its_call_a_deadline() {
    let mut sim = Sim::new(2);
    let (asker, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let reply = asker.call(task(async move |_, _| target.call(Promise).timeout(ms(250)).await));
    assert_eq!((sim.wait(reply), sim.now()), (Ok(Err(Error::Timeout)), ms(250)));
}

#[test]
fn a_late_reply_completes_no_later_call() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    assert_eq!(sim.wait(actor.call(Promise).timeout(ms(1))), Err(Error::Timeout));
    let later = actor.call(Promise);
    actor.send(run(|probe, _| probe.promises.drain(..).zip(1..).for_each(|(to, n)| to.send(n))));
    assert_eq!(sim.get(later), Ok(2));
}

#[test]
fn dropping_a_future_frees_its_slot_and_takes_nothing_back() {
    let mut sim = Sim::new(2);
    let (asker, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let held = hold(target);
    let outside = target.call(Note(0));
    let inside = sim.ok(asker.call(run(move |_, _| target.call(Note(0)))));
    assert_eq!(sim.sizes().calls, 2);
    drop((outside, inside));
    sim.settle();
    assert_eq!(sim.sizes().calls, 0);
    drop(held);
    assert_eq!(sim.get(target.call(Note(0))), Ok(3));
}

#[test]
fn a_clients_request_times_out_once() {
    let mut sim = Sim::new(2);
    let held = hold(sim.spawn(1, 1));
    let client = sim.login(1, 0);
    sim.send(client, &step(0));
    sim.pass(secs(30));
    drop(held);
    assert_eq!(sim.frames(client), [Frame::error(STEP, 1, Status::Timeout)]);
}

#[test]
fn a_parked_shard_wakes_for_a_deadline_and_takes_an_endless_one() {
    let engine = engine(1);
    let actor = spawn(&engine, 1, 0);
    let endless = actor.call(Promise).timeout(Duration::MAX);
    assert_eq!(actor.call(Promise).timeout(ms(5)).wait(), Err(Error::Timeout));
    actor.send(run(|probe, _| probe.promises.remove(0).send(7)));
    assert_eq!(endless.wait(), Ok(7));
}

#[test]
fn a_sleep_lasts_its_time_although_the_inbox_is_full() {
    use futures_util::FutureExt;
    let mut sim = Sim::of(settings(1, |config| config.inbox = 2));
    let mut sleeps: Vec<_> = (0..5).map(|_| sim.handle().sleep(secs(1))).collect();
    sim.pass(ms(999));
    assert!(sleeps.iter_mut().all(|sleep| sleep.now_or_never().is_none()));
    sim.pass(ms(1));
    assert!(sleeps.iter_mut().all(|sleep| sleep.now_or_never().is_some()));
}
