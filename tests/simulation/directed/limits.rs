//! Each limit admits exactly what it says, and refuses the next by name.

use super::stage::*;
use futures_util::FutureExt;
use waypost::simulation::pending;
use waypost::{Error, Handler, Message, Place};

struct Heavy(usize);

impl Message for Heavy {
    type Reply = ();

    fn weight(&self) -> usize {
        self.0
    }
}

impl Handler<Heavy> for Extra {
    fn handle(&mut self, _: Heavy, _: &mut waypost::Context<Self>) {}
}

#[test]
fn a_window_counts_messages_and_bytes() {
    for (bytes, fit) in [(100, 4), (101, 2), (100_000, 1)] {
        let mut sim = simulate(|config| (config.window, config.window_bytes) = (4, 400));
        let [source, target] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
        within(&mut sim, source, move |_| {
            log((0..9).filter(|_| target.try_send(Heavy(bytes)).is_ok()).count());
        });
        assert_eq!(logged(), [fit.to_string()], "messages of {bytes} bytes");
    }
}

#[test]
fn a_send_is_ready_only_once_the_window_covers_it() {
    let mut sim = simulate(|config| config.window = 2);
    let [source, target] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    within(&mut sim, source, move |_| {
        for number in 0..5 {
            target.send(Nap(MS)).then(move |result| log(format!("{number}: {result:?}")));
        }
    });
    // Each nap lets the marker behind it through.
    assert_eq!(logged(), ["0: Ok(())", "1: Ok(())"]);
    for number in 2..5 {
        sim.pass(MS);
        assert_eq!(logged(), [format!("{number}: Ok(())")]);
    }
}

#[test]
fn the_backlog_refuses_sends_and_logins() {
    let mut sim = simulate(|config| (config.window, config.backlog) = (1, 3));
    let [source, target] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    within(&mut sim, source, move |_| (0..4).for_each(|_| drop(target.send(Nap(MS)))));
    assert_eq!(logged(), [r#"dead: Overloaded("backlog")"#]);
    let client = begin_login(&mut sim, 2, 0);
    sim.settle();
    assert_eq!(read(&mut sim, client)[0].body, Err("the limit `backlog` is reached".into()));
}

#[test]
fn max_calls_refuses_calls_but_not_sleeps() {
    let mut sim = simulate(|config| config.max_calls = 2);
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    let calls = [actor.call(Nap(MS)), actor.call(Say(1)), actor.call(Say(2))];
    sim.settle();
    assert_eq!((sim.tables(0).calls, sim.tables(0).tasks, sim.tables(0).queued), (3, 1, 1));
    sim.pass(MS);
    let results = calls.map(|call| call.now_or_never().unwrap());
    assert_eq!(results, [Ok(()), Ok(()), Err(Error::Overloaded("max_calls"))]);
}

#[test]
fn max_calls_also_bounds_the_locks_held() {
    let mut sim = simulate(|config| config.max_calls = 2);
    let handle = sim.handle();
    let guards = [1, 2, 3].map(|key| outcome(&mut sim, handle.lock(key)));
    assert_eq!(sim.tables(0).locks, 2);
    assert_eq!(guards[2].as_ref().err(), Some(&Error::Overloaded("max_calls")));
}

#[test]
fn max_senders_refuses_a_further_target() {
    // With this window, an actor on the same shard needs a sender too.
    let mut sim = simulate(|config| (config.max_senders, config.window) = (2, 2));
    let actors = [1, 2, 3].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    let results = actors.map(|actor| outcome(&mut sim, actor.close_mailbox()));
    assert_eq!(results, [Ok(()), Ok(()), Err(Error::Overloaded("max_senders"))]);
}

#[test]
fn max_per_actor_bounds_watches_groups_and_orders() {
    const FULL: &str = r#"Err(Overloaded("max_per_actor"))"#;
    let mut sim = simulate(|config| config.max_per_actor = 2);
    let actor = [1, 2, 3, 4].map(|id| spawn(&mut sim, id, 0, Extra::default()))[0];
    within(&mut sim, actor, |ctx| {
        [2, 3, 2, 4].into_iter().for_each(|id| log(format!("{:?}", ctx.watch(id))));
    });
    assert_eq!(logged(), ["Ok(())", "Ok(())", "Ok(())", FULL]);

    for (group, result) in [(1, "Ok(())"), (2, "Ok(())"), (1, "Ok(())"), (3, FULL)] {
        within(&mut sim, actor, move |ctx| {
            ctx.join(ctx.group::<Say>(group)).then(|result| log(format!("{result:?}")));
        });
        assert_eq!(logged(), [result], "group {group}");
    }

    within(&mut sim, actor, |ctx| {
        (0..2).for_each(|_| drop(ctx.migrate(Place::shard(0))));
        log(format!("{:?}", pending(ctx.migrate(Place::shard(0))).now_or_never().unwrap()));
        ctx.stop();
    });
    assert_eq!(logged(), [FULL, "stopped: Requested"], "a stop is never refused");
}

#[test]
fn only_the_actors_that_feed_a_full_link_pause() {
    let mut sim = simulate(|config| (config.shards, config.link_backlog) = (3, 2));
    let [feeder, bystander, far, other] =
        [(1, 0), (2, 0), (3, 1), (4, 2)].map(|(id, at)| spawn(&mut sim, id, at, Extra::default()));
    // Each sends one message to its peer, and then tells itself to go on.
    fn feed(peer: waypost::Addr<Extra>, rounds: u32) -> Do {
        act(move |ctx| {
            peer.send(Nap(std::time::Duration::ZERO));
            log(ctx.id());
            if rounds > 1 {
                ctx.after(MS, feed(peer, rounds - 1)).unwrap();
            }
        })
    }
    feeder.send(feed(far, 10));
    bystander.send(feed(other, 10));
    sim.settle();
    logged();
    // Only the link to shard 1 is never emptied.
    for _ in 0..9 {
        sim.advance(MS);
        sim.fire_alarms(0);
        sim.run(0, 100);
        sim.flush(0, 1);
        while sim.deliver(0, 2) {}
    }
    let turns = |log: &[String], id: &str| log.iter().filter(|line| *line == id).count();
    let log = logged();
    // One packet on the link, three in the outbox, and the turn that finds it past its limit.
    assert_eq!((turns(&log, "1"), turns(&log, "2")), (5, 9));
    sim.pass(10 * MS);
    assert_eq!(turns(&logged(), "1"), 4);
}

#[test]
fn an_actor_that_keeps_sending_to_itself_leaves_turns_to_others() {
    fn again() -> Do {
        act(|ctx| drop(ctx.me().send(again())))
    }
    let mut sim = simulate(|_| ());
    let [busy, other] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    busy.send(again());
    sim.take_commands(0, 1);
    assert_eq!(sim.run(0, 100), 100);
    assert_eq!(sim.counters().handled, 100);
    other.send(Say(7));
    sim.take_commands(0, 1);
    sim.run(0, 33);
    assert_eq!(logged(), ["7"]);
}

#[test]
fn one_slow_call_does_not_make_the_shard_remember_those_that_have_ended() {
    let mut sim = simulate(|_| ());
    let [slow, quick] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    let _open = slow.call(Nap(1000 * MS));
    let mut make_calls = |count| {
        for _ in 0..count / 100 {
            within(&mut sim, quick, |ctx| (0..100).for_each(|_| drop(ctx.me().call(Heavy(0)))));
        }
    };
    make_calls(3000);
    assert!(allocation_counter::measure(|| make_calls(6000)).bytes_current < 16 << 10);
}

#[test]
fn a_dead_letter_names_its_type_and_target() {
    let report = |letter: waypost::DeadLetter| log(format!("{letter:?}"));
    let mut sim = start(builder(|config| config.retries = 0).on_dead_letter(report));
    sim.handle().addr::<Extra>(2).send(Heavy(0));
    sim.settle();
    let name = std::any::type_name::<Heavy>();
    assert_eq!(logged(), [format!("{name} for actor 2: {}", Error::NotFound(2.into()))]);
}
