//! Hooks and idleness follow one rule, whatever the handler's kind and whatever is under way.

use crate::support::*;
use std::sync::{Arc, Mutex, OnceLock};
use waypost::simulation::Simulation;
use waypost::{
    Actor, AsyncHandler, Builder, Context, Handler, HookResult, Message, OnPanic, Restart,
};

#[derive(Clone)]
struct Wallet {
    gold: u64,
    /// The stored gold, and whether it can be loaded.
    store: Arc<Mutex<(u64, bool)>>,
    /// For a state that has not been loaded.
    policy: fn() -> OnPanic<Wallet>,
}

fn restart(backoff: Duration) -> OnPanic<Wallet> {
    let empty = |wallet: &Wallet| Wallet { gold: 0, ..wallet.clone() };
    OnPanic::Restart(Restart::new(empty).backoff(backoff))
}

impl Actor for Wallet {
    async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
        let (gold, readable) = *self.store.lock().unwrap();
        self.gold = readable.then_some(gold).ok_or("the database is away")?;
        Ok(())
    }

    async fn stopped(&mut self, _: StopReason, _: &mut Context<Self>) -> HookResult {
        self.store.lock().unwrap().0 = self.gold;
        Ok(())
    }

    fn on_panic(&self) -> OnPanic<Self> {
        if self.gold > 0 { restart(secs(60)) } else { (self.policy)() }
    }
}

struct Spend(u64);

impl Message for Spend {
    type Reply = ();
}

impl Handler<Spend> for Wallet {
    fn handle(&mut self, Spend(gold): Spend, _: &mut Context<Self>) {
        self.gold = self.gold.checked_sub(gold).expect("too little gold");
    }
}

/// A wallet of 500 that has panicked, and waits for its restart.
fn broken_wallet(sim: &mut Sim, policy: fn() -> OnPanic<Wallet>) -> (Addr<Wallet>, Wallet) {
    let wallet = Wallet { gold: 0, store: Arc::new(Mutex::new((500, true))), policy };
    let copy = wallet.clone();
    let actor = sim.ok(sim.handle().spawn(1, || wallet));
    sim.get(actor.call(Spend(501))).unwrap_err();
    (actor, copy)
}

fn shut_down_with_the_clock_standing_still(sim: &mut Sim) -> Result<(), ShutdownError> {
    for phase in 0..Simulation::SHUTDOWN_PHASES {
        sim.begin_shutdown_phase(phase).into_iter().for_each(|shard| sim.ok(shard));
    }
    sim.finish()
}

#[test]
fn a_state_whose_reload_failed_is_never_saved_or_given_a_message() {
    for policy in [|| restart(ms(1)), || OnPanic::Resume, || OnPanic::Stop] {
        let mut sim = Sim::new(1);
        let (actor, wallet) = broken_wallet(&mut sim, policy);
        wallet.store.lock().unwrap().1 = false;
        let waiting = actor.call(Spend(0)).timeout(secs(999));
        assert_eq!(sim.wait(waiting), Err(Error::NotFound(actor.id())));
        assert_eq!((sim.sizes().actors, wallet.store.lock().unwrap().0), (0, 500));
    }
}

#[test]
fn a_shutdown_waits_for_no_backoff_and_saves_only_what_was_loaded() {
    for (readable, left) in [(true, 499), (false, 500)] {
        let mut sim = Sim::new(1);
        let (actor, wallet) = broken_wallet(&mut sim, || restart(secs(60)));
        wallet.store.lock().unwrap().1 = readable;
        actor.send(Spend(1));
        assert_eq!(shut_down_with_the_clock_standing_still(&mut sim), Ok(()));
        assert_eq!(wallet.store.lock().unwrap().0, left);
    }
}

/// Its handler takes this long.
#[derive(Clone)]
struct SlowTick(Duration);

impl Message for SlowTick {
    type Reply = ();
}

impl AsyncHandler<SlowTick> for Probe {
    async fn handle(&mut self, SlowTick(length): SlowTick, ctx: &mut Context<Self>) {
        ctx.sleep(length).await;
    }
}

#[test]
fn no_repeating_timer_prevents_an_idle_stop() {
    // A plain handler in step with the idle timeout; async ones that end at once, and that never rest.
    for length in [None, Some(ms(0)), Some(ms(30)), Some(ms(250))] {
        let mut sim = Sim::new(1);
        let (actor, events) = sim.start(1, 0, Probe { idle: Some(secs(1)), ..Probe::default() });
        sim.ok(actor.call(run(move |_, ctx| match length {
            Some(length) => ctx.every(ms(100), SlowTick(length)).unwrap(),
            None => ctx.every(ms(100), Note(0)).unwrap(),
        })));
        sim.pass(ms(999));
        assert_eq!(sim.sizes().actors, 1);
        sim.pass(ms(300));
        assert_eq!(events.take().pop(), Some(Event::Stopped(StopReason::Idle)), "{length:?}");
    }
}

#[test]
fn an_order_to_stop_activates_nothing() {
    let events = Events::default();
    let writer = events.clone();
    let mut sim = Sim::of(settings(2, |_| ()).activate(..10, move |_| Probe::writing(&writer)));
    let actor = sim.handle().addr::<Probe>(1);
    assert_eq!((sim.get(actor.stop()), events.take()), (Ok(()), vec![]));

    sim.ok(actor.call(Note(0)));
    let held = hold(actor);
    let (stops, later) = ([actor.stop(), actor.stop(), actor.stop()], actor.call(Note(1)));
    sim.settle();
    drop(held);
    assert_eq!(
        (sim.get(later), stops.map(|stop| sim.get(stop))),
        (Ok(1), [Ok(()), Ok(()), Ok(())])
    );
    let (started, stopped) = (Event::Started, Event::Stopped(StopReason::Requested));
    assert_eq!(events.take(), [started, Event::Noted(0), stopped, started, Event::Noted(1)]);
}

/// Its dead-letter hook notes each target, and sends that to actor 9.
fn audited(builder: Builder) -> (Builder, Arc<OnceLock<Addr<Probe>>>, Journal<u64>) {
    let (audit, heard) = (Arc::<OnceLock<Addr<Probe>>>::default(), Journal::default());
    let (to, writer) = (audit.clone(), heard.clone());
    let builder = builder.on_dead_letter(move |letter| {
        writer.push(letter.target().get());
        to.get().unwrap().send(Note(letter.target().get()));
    });
    (builder, audit, heard)
}

#[test]
fn what_the_dead_letter_hook_sends_is_delivered_and_never_comes_back_to_it() {
    let (builder, audit, heard) = audited(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let audit = *audit.get_or_init(|| sim.spawn(9, 1));
    sim.handle().addr::<Probe>(1).send(Note(0));
    sim.pass(secs(10));
    assert_eq!(sim.ok(audit.call(notes())), [1]);

    sim.ok(audit.stop());
    sim.handle().addr::<Probe>(2).send(Note(0));
    sim.pass(secs(10));
    assert_eq!((heard.take(), sim.counters().dead_letters), (vec![1, 2], 3));
}

#[test]
fn a_dead_letter_hook_that_sends_does_not_recurse_in_a_shutdown() {
    let (builder, audit, heard) = audited(patient(1, |_| ()));
    let engine = builder.start().unwrap();
    audit.get_or_init(|| spawn(&engine, 9, 0));
    let actor = spawn(&engine, 1, 0);
    let (held, handle) = (hold_now(actor), engine.handle());
    let shutdown = std::thread::spawn(|| engine.shutdown());
    until(|| handle.group(1).broadcast(0u64).wait().is_err());
    assert_eq!(actor.send(Note(0)).wait(), Err(Error::ShuttingDown));
    drop(held);
    assert_eq!((shutdown.join().unwrap(), heard.take()), (Ok(()), vec![1]));
}

#[test]
fn a_move_failed_hook_that_tries_again_starves_no_mailbox() {
    struct Stubborn;
    impl Actor for Stubborn {
        async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
            ctx.migrate(Place::shard(9));
            Ok(())
        }
        fn move_failed(&mut self, _: Error, ctx: &mut Context<Self>) {
            ctx.migrate(Place::shard(9));
        }
    }
    let engine = engine(1);
    engine.spawn(1, || Stubborn).wait().unwrap();
    assert_eq!(engine.shutdown(), Ok(()));
}
