//! Durable actors: what waits for a commit, and what comes back after a crash.

#[path = "../support/memory_store.rs"]
mod memory_store;

use crate::support::*;
use memory_store::MemoryStore;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use waypost::cluster::Portable;
use waypost::durable::{Durable, DurableTimer, DurableType};
use waypost::gate::{Decode, Gate, Native, Session};
use waypost::simulation::VirtualGate;
use waypost::{
    Actor, AsyncHandler, Builder, Config, Context, Handler, HookResult, Message, OnPanic, Outcome,
    Pending, Restart, StartError,
};

const ID: u64 = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Wallet {
    entries: Vec<u64>,
    timer: Option<DurableTimer>,
    friend: Option<Addr<Probe>>,
    session: Option<Session>,
}

impl Portable for Wallet {
    const NAME: &'static str = "wallet";
    const VERSION: u32 = 2;
}

struct Saver {
    wallet: Durable<Wallet>,
    restarts: bool,
    saves_on_stop: bool,
}

impl Saver {
    fn add(&mut self, entry: u64) -> Vec<u64> {
        self.wallet.update(|wallet| wallet.entries.push(entry));
        self.wallet.entries.clone()
    }
}

impl Actor for Saver {
    async fn stopped(&mut self, _: StopReason, _: &mut Context<Self>) -> HookResult {
        if self.saves_on_stop {
            self.add(0);
        }
        Ok(())
    }

    fn on_panic(&self) -> OnPanic<Self> {
        let restart = Restart::new(|_| unreachable!("its own factory makes it"));
        if self.restarts { OnPanic::Restart(restart) } else { OnPanic::Resume }
    }

    fn idle_timeout(&self) -> Option<Duration> {
        Some(secs(60))
    }
}

type Code<R> = Box<dyn FnOnce(&mut Saver, &mut Context<Saver>) -> R + Send>;
struct Do<R>(Code<R>);

impl<R: Send + 'static> Message for Do<R> {
    type Reply = R;
}

impl<R: Send + 'static> Handler<Do<R>> for Saver {
    fn handle(&mut self, Do(code): Do<R>, ctx: &mut Context<Self>) -> R {
        code(self, ctx)
    }
}

macro_rules! entries {
    ($($(#[$doc:meta])* $name:ident -> $reply:ty;)*) => {$(
        $(#[$doc])*
        #[derive(Serialize, Deserialize)]
        struct $name(u64);

        impl Message for $name {
            type Reply = $reply;
        }

        impl Portable for $name {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

entries! {
    /// It panics at 13, with half a change.
    Add -> u64;
    /// Adds it, has probe 1 note it, and adds the answer.
    Relay -> Vec<u64>;
    /// Adds it after a second.
    Later -> ();
}

impl Decode for Add {
    fn decode(payload: waypost::gate::Bytes) -> Result<Self, Refusal> {
        u64::decode(payload).map(Self)
    }
}

impl Handler<Add> for Saver {
    fn handle(&mut self, Add(entry): Add, ctx: &mut Context<Self>) -> u64 {
        let count = self.add(entry).len() as u64;
        ctx.session().into_iter().for_each(|session| session.push(PUSH, entry));
        assert!(entry != 13, "unlucky");
        count
    }
}

impl AsyncHandler<Relay> for Saver {
    async fn handle(&mut self, Relay(entry): Relay, ctx: &mut Context<Self>) -> Vec<u64> {
        self.add(entry);
        let count = ctx.addr::<Probe>(1).call(Note(entry)).await.unwrap();
        self.add(count)
    }
}

impl AsyncHandler<Later> for Saver {
    async fn handle(&mut self, Later(entry): Later, ctx: &mut Context<Self>) {
        ctx.sleep(secs(1)).await;
        self.add(entry);
    }
}

fn savers() -> DurableType<Saver, Wallet> {
    DurableType::new(|_, wallet| Saver { wallet, restarts: false, saves_on_stop: false })
}

fn durable(builder: Builder, store: &MemoryStore) -> Builder {
    builder.store(store.clone()).durable(ID.., savers().timer::<Add, _>().timer::<Later, _>())
}

fn start_with(store: &MemoryStore, change: impl FnOnce(&mut Config)) -> Sim {
    Sim::of(durable(settings(2, change), store))
}

fn start(store: &MemoryStore) -> Sim {
    start_with(store, |_| ())
}

fn saver(sim: &Sim) -> Addr<Saver> {
    sim.handle().addr(ID)
}

fn act<R: Send + 'static>(
    sim: &Sim,
    code: impl FnOnce(&mut Saver, &mut Context<Saver>) -> R + Send + 'static,
) -> Pending<R> {
    saver(sim).call(Do(Box::new(code)))
}

fn entries(sim: &mut Sim) -> Vec<u64> {
    sim.wait(act(sim, |saver, _| saver.wallet.entries.clone())).unwrap()
}

/// Loads the actor, and then takes the store away.
fn with_outage(change: impl FnOnce(&mut Config)) -> (Sim, MemoryStore) {
    let store = MemoryStore::default();
    let mut sim = start_with(&store, change);
    assert!(entries(&mut sim).is_empty());
    store.inside().is_away = true;
    (sim, store)
}

fn end_outage(sim: &mut Sim, store: &MemoryStore) {
    store.inside().is_away = false;
    sim.pass(ms(100));
}

#[test]
fn what_was_answered_is_there_after_a_crash_and_a_read_writes_nothing() {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    let calls: Vec<_> = (20..120).map(|n| saver(&sim).call(Add(n))).collect();
    assert!(calls.into_iter().map(|call| sim.ok(call)).eq(1..=100));
    drop(sim);
    let commits = store.inside().commits.len();
    assert!(commits < 10, "{commits} commits for 100 changes");
    assert!(entries(&mut start(&store)).into_iter().eq(20..120));
    assert_eq!(store.inside().commits.len(), commits);
}

/// Or a busy shard would write each row once for every message.
#[test]
fn an_actor_handles_its_waiting_messages_in_one_turn() {
    let mut sim = Sim::of(durable(settings(1, |_| ()), &MemoryStore::default()));
    let order = Arc::new(std::sync::Mutex::new(Vec::new()));
    // The first round loads them.
    for _ in 0..2 {
        order.lock().unwrap().clear();
        let call = |turn| {
            let (id, order) = (ID + turn % 2, order.clone());
            let code: Code<()> = Box::new(move |saver, _| {
                saver.add(turn);
                order.lock().unwrap().push(id);
            });
            sim.handle().addr::<Saver>(id).call(Do(code))
        };
        Vec::from_iter((0..16).map(call)).into_iter().for_each(|call| sim.ok(call));
    }
    let turns = order.lock().unwrap().chunk_by(|a, b| a == b).count();
    assert!(turns <= 4, "{order:?}");
}

#[test]
fn one_commit_and_one_load_serve_many_actors() {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    let calls: Vec<_> =
        (ID..ID + 3000).map(|id| sim.handle().addr::<Saver>(id).call(Add(1))).collect();
    calls.into_iter().for_each(|call| assert_eq!(sim.ok(call), 1));
    let stored = store.inside();
    assert!(stored.commits.len() < 300 && stored.loads.len() < 300, "{:?}", stored.commits);
    assert_eq!((stored.commits.iter().sum::<usize>(), sim.counters().commits), (3000, 3000));
}

#[test]
fn no_kind_of_output_leaves_before_its_commit_and_the_actor_goes_on() {
    let (mut sim, store) = with_outage(|_| ());
    let ((probe, events), jobs) = (sim.start(1, 0, Probe::default()), Arc::<AtomicU64>::default());
    sim.ok(probe.call(run(|_, ctx| drop(ctx.join(ctx.group::<u64>(0))))));
    events.take();
    let ran = jobs.clone();
    let mut changed = act(&sim, move |saver, ctx| {
        probe.send(Note(0));
        saver.add(7);
        probe.send(Note(1));
        probe.try_send(Note(2)).unwrap();
        drop(probe.call(Note(3)));
        ctx.group::<u64>(0).broadcast(4);
        ctx.spawn(2, Probe::default);
        ctx.blocking(move || ran.fetch_add(1, Relaxed));
    });
    let mut read = act(&sim, |saver, _| saver.wallet.entries.clone());
    sim.pass(secs(5));
    assert_eq!(
        (events.take(), sim.sizes().actors, jobs.load(Relaxed)),
        (vec![Event::Noted(0)], 2, 0)
    );
    assert_eq!((peek(&mut changed), peek(&mut read), sim.sizes().queued), (None, None, 0));
    assert_eq!(sim.ok(probe.call(notes())), [0], "other actors do not wait");

    end_outage(&mut sim, &store);
    assert_eq!((sim.get(changed), sim.get(read)), (Ok(()), Ok(vec![7])));
    assert_eq!(
        (sim.ok(probe.call(notes())), sim.sizes().actors, jobs.load(Relaxed)),
        (upto(5), 3, 1)
    );
    assert_eq!((sim.sizes().held_outputs, sim.sizes().store_requests), (0, 0));
}

#[test]
fn a_lock_is_held_until_the_changes_under_it_are_committed() {
    let (mut sim, store) = with_outage(|_| ());
    let guard = sim.ok(sim.handle().lock(1));
    drop(act(&sim, |saver, _| (saver.add(1), drop(guard))));
    let mut next = sim.handle().lock(1);
    sim.pass(secs(1));
    assert!(peek(&mut next).is_none());
    end_outage(&mut sim, &store);
    assert!(peek(&mut next).is_some_and(|guard| guard.is_ok()));
}

#[test]
fn a_client_gets_pushes_replies_and_errors_in_order_and_only_after_their_commit() {
    let (mut sim, store) = with_outage(|_| ());
    let gate = Gate::new(Native)
        .login(LOGIN, async |(), _| Ok((ID.into(), ())))
        .call::<Saver, Add, _>(STEP);
    let client = sim.connect(&VirtualGate::new(gate).unwrap(), 0);
    let add = |entry: u64| request(STEP, entry as u32, &entry.to_le_bytes());
    sim.send(client, &request(LOGIN, 1, b""));
    assert_eq!(sim.frames(client), [Frame::reply(LOGIN, 1, b"")]);
    sim.send(client, &[add(1), add(13), request(STEP, 9, b"short"), add(2)].concat());
    assert_eq!(sim.frames(client), [Frame::error(STEP, 9, Status::BadPayload)]);
    end_outage(&mut sim, &store);
    let added = |n: u64| {
        [Frame::reply(PUSH, 0, &n.to_le_bytes()), Frame::reply(STEP, n as u32, &n.to_le_bytes())]
    };
    let failed = [Frame::error(STEP, 13, Status::HandlerFailed)];
    assert_eq!(sim.frames(client), [&added(1)[..], &failed, &added(2)].concat());
}

#[test]
fn an_async_handlers_call_commits_its_change_first() {
    let (mut sim, store) = with_outage(|_| ());
    let probe = sim.spawn(1, 0);
    let relayed = saver(&sim).call(Relay(7));
    sim.pass(secs(1));
    assert!(sim.ok(probe.call(notes())).is_empty());
    let held = hold(probe);
    end_outage(&mut sim, &store);
    assert!(store.contents(ID).is_some(), "it is committed while the handler waits");
    drop(held);
    assert_eq!(sim.ok(relayed), [7, 1]);
    assert_eq!(entries(&mut start(&store)), [7, 1]);
}

#[test]
fn a_panic_takes_back_its_own_changes_timers_and_output_and_no_others() {
    for restarts in [false, true] {
        let (mut sim, store) = with_outage(|_| ());
        let (probe, before) = (sim.spawn(1, 0), saver(&sim).call(Add(1)));
        let panicked = act(&sim, move |saver, ctx| {
            saver.restarts = restarts;
            saver.add(2);
            probe.send(Note(2));
            ctx.durable_after(ms(1), Add(3)).unwrap();
            saver.wallet.update(|_| panic!("half"))
        });
        let after = saver(&sim).call(Add(4));
        sim.pass(secs(1));
        end_outage(&mut sim, &store);
        assert!(matches!(sim.get::<()>(panicked), Err(Error::HandlerFailed(_))));
        assert_eq!((sim.ok(before), sim.ok(after), sim.ok(probe.call(notes()))), (1, 2, vec![]));
        assert_eq!((sim.counters().undone_outputs, sim.counters().loads), (1, 1));
        assert_eq!(entries(&mut start(&store)), [1, 4]);
    }
}

#[test]
fn a_stop_before_a_panic_fails_no_later_caller() {
    let mut sim = start(&MemoryStore::default());
    let panicked = act(&sim, |saver, ctx| {
        drop(ctx.stop());
        saver.wallet.update(|_| panic!("half"))
    });
    let after = saver(&sim).call(Add(4));
    assert!(matches!(sim.get::<()>(panicked), Err(Error::HandlerFailed(_))));
    assert_eq!((sim.ok(after), sim.counters().loads), (1, 2));
}

#[test]
fn held_output_is_bounded_and_then_holds_back_the_senders() {
    let limits: [fn(&mut Config); 2] = [|it| it.window = 8, |it| it.max_held_outputs = 8];
    for limit in limits {
        let (mut sim, store) = with_outage(limit);
        let calls: Vec<_> = (20..120).map(|n| saver(&sim).call(Add(n))).collect();
        sim.pass(secs(1));
        assert_eq!(sim.sizes().held_outputs, 8);
        assert!(sim.sizes().queued >= 92);
        end_outage(&mut sim, &store);
        assert!(calls.into_iter().map(|call| sim.ok(call)).eq(1..=100));
    }
}

#[test]
fn a_commit_whose_answer_is_lost_is_repeated_until_it_is_settled() {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    store.inside().answers_to_lose = 3;
    let added = saver(&sim).call(Add(1));
    sim.pass(secs(1));
    assert_eq!(sim.get(added), Ok(1));
    assert_eq!((entries(&mut sim), &store.inside().commits), (vec![1], &vec![1; 4]));
}

#[test]
fn an_old_owners_write_is_refused_also_after_a_delete() {
    let store = MemoryStore::default();
    let (mut old, mut new) = (start(&store), start(&store));
    let probe = old.spawn(1, 0);
    assert_eq!(old.ok(saver(&old).call(Add(1))), 1);
    new.ok(act(&new, |saver, _| saver.wallet.delete()));
    let stale = act(&old, move |saver, _| drop((saver.add(2), probe.send(Note(2)))));
    assert_eq!(old.get(stale), Err(Error::OutcomeUnknown));
    assert_eq!((store.contents(ID), old.ok(probe.call(notes()))), (None, vec![]));
    assert_eq!((entries(&mut old), old.counters().lost_actors), (vec![], 1));
}

#[test]
fn a_move_and_a_stop_wait_for_the_commit() {
    let (mut sim, store) = with_outage(|config| config.move_timeout = secs(10));
    let there = Place::shard(1 - sim.ok(act(&sim, |_, ctx| ctx.shard())));
    drop(act(&sim, |saver, _| (saver.saves_on_stop = true, saver.add(1))));
    let (mut moved, added) = (saver(&sim).migrate(there), saver(&sim).call(Add(2)));
    sim.pass(secs(1));
    assert_eq!(peek(&mut moved), None);
    end_outage(&mut sim, &store);
    assert_eq!((sim.get(moved), sim.ok(added), sim.counters().loads), (Ok(()), 2, 1));

    store.inside().is_away = true;
    let mut stopped = saver(&sim).stop();
    sim.pass(secs(1));
    assert_eq!(peek(&mut stopped), None);
    end_outage(&mut sim, &store);
    assert_eq!((sim.get(stopped), entries(&mut sim)), (Ok(()), vec![1, 2, 0]));
    sim.pass(secs(200));
    assert_eq!(sim.sizes(), Default::default());
}

#[test]
fn a_timer_fires_once_after_a_crash_or_an_idle_stop_with_no_message() {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    sim.ok(act(&sim, |saver, ctx| {
        for (seconds, entry) in [(20, 2), (10, 1), (30, 13), (500, 4)] {
            ctx.durable_after(secs(seconds), Add(entry)).unwrap();
        }
        ctx.durable_after(secs(40), Later(3)).unwrap();
        let timer = ctx.durable_after(secs(50), Add(99)).ok();
        saver.wallet.update(|wallet| wallet.timer = timer);
    }));
    // Each engine's wall clock begins at 0. The last dies within the async handler.
    for lifetime in [ms(5_000), ms(15_000), ms(40_500)] {
        sim = start(&store);
        sim.pass(lifetime);
    }
    sim = start(&store);
    assert_eq!(entries(&mut sim), [1, 2]);
    let cancel = |saver: &mut Saver, ctx: &mut Context<Saver>| {
        ctx.cancel_durable(saver.wallet.timer.unwrap())
    };
    assert_eq!([sim.ok(act(&sim, cancel)), sim.ok(act(&sim, cancel))], [true, false]);
    sim.pass(secs(490));
    assert_eq!(sim.sizes().actors, 0);
    sim.pass(ms(10_010));
    assert_eq!(store.contents(ID).unwrap().wake_at, None);
    assert_eq!(entries(&mut sim), [1, 2, 3, 4]);
}

#[test]
fn a_crowd_of_overdue_timers_is_loaded_in_batches() {
    let (store, crowd) = (MemoryStore::default(), ID..ID + 2500);
    let mut sim = start(&store);
    let set = || Do::<()>(Box::new(|_, ctx| drop(ctx.durable_after(secs(1), Add(1)))));
    crowd.for_each(|id| drop(sim.handle().addr::<Saver>(id).send(set())));
    sim.settle();
    sim = start(&store);
    sim.pass(ms(1500));
    assert!(
        store.inside().rows.values().all(|row| row.contents.as_ref().unwrap().wake_at.is_none())
    );
    assert_eq!((sim.counters().loads, sim.counters().commits), (2500, 2500));
}

#[test]
fn a_timer_of_an_unlisted_type_and_a_change_from_outside_are_refused() {
    let mut sim = start(&MemoryStore::default());
    let set = sim.ok(act(&sim, |_, ctx| ctx.durable_after(ms(1), Relay(1))));
    assert!(matches!(set, Err(Error::NotDurable(name)) if name.ends_with("Relay")));
    let elsewhere = |saver: &mut Saver, _: &mut Context<Saver>| {
        std::thread::scope(|threads| threads.spawn(|| saver.add(1)).join().is_err())
    };
    assert_eq!((sim.ok(act(&sim, elsewhere)), entries(&mut sim)), (true, vec![]));
    let missing = Engine::builder().durable(.., savers()).start();
    assert!(matches!(missing, Err(StartError::Setting { key: "durable", .. })));
}

#[test]
fn a_stored_address_works_in_the_next_engine_and_a_stored_session_loads_as_closed() {
    let store = MemoryStore::default();
    let start = || {
        let engine = durable(patient(1, |_| ()), &store).start().unwrap();
        spawn(&engine, 1, 0);
        let client = Client::login(listen(&engine), 1);
        (engine, client)
    };
    let (first, mut old) = start();
    let friend = first.addr::<Probe>(1);
    let session = friend.call(run(|_, ctx| ctx.session())).wait().unwrap();
    let keep = move |saver: &mut Saver, _: &mut Context<Saver>| {
        saver.wallet.update(|wallet| (wallet.friend, wallet.session) = (Some(friend), session));
    };
    first.addr::<Saver>(ID).call(Do(Box::new(keep))).wait().unwrap();
    first.addr::<Saver>(ID).stop().wait().unwrap();
    let look = |saver: &mut Saver, _: &mut Context<Saver>| saver.wallet.session.unwrap();
    let loaded = first.addr::<Saver>(ID).call(Do(Box::new(look))).wait().unwrap();
    loaded.push(PUSH, "although its client is still there");
    assert_eq!(loaded.join(first.group::<u64>(0), PUSH).wait(), Err(Error::SessionClosed));
    first.shutdown().unwrap();
    assert_eq!(old.read(), Some(Frame::close(Status::ShuttingDown)));
    let (second, mut stranger) = start();
    let reach = |saver: &mut Saver, _: &mut Context<Saver>| {
        saver.wallet.session.unwrap().push(PUSH, "for the old one");
        saver.wallet.friend.unwrap().send(Note(0));
    };
    second.addr::<Saver>(ID).call(Do(Box::new(reach))).wait().unwrap();
    stranger.write(&step(1));
    assert_eq!(
        (stranger.read(), second.stats().unwrap().counters.dropped_pushes),
        (Some(stepped(1)), 1)
    );
}

macro_rules! layouts {
    ($($name:ident $version:literal { $($field:ident),* })*) => {$(
        #[derive(Clone, Default, Serialize, Deserialize)]
        struct $name { $(#[serde(default)] $field: Vec<u64>),* }

        impl Portable for $name {
            const NAME: &'static str = "wallet";
            const VERSION: u32 = $version;
        }
    )*};
}

layouts! {
    Earlier 1 { coins }
    Wider 2 { entries, gems }
    Newer 3 { entries }
}

impl From<Earlier> for Wallet {
    fn from(earlier: Earlier) -> Self {
        Self { entries: earlier.coins, ..Self::default() }
    }
}

/// A store in which another build has written the actor as `state`.
fn written_as<T: Portable + Clone + Default + Sync>(state: T) -> MemoryStore {
    let store = MemoryStore::default();
    let write = move |_, mut stored: Durable<T>| {
        stored.update(|stored| *stored = state.clone());
        Probe::default()
    };
    let mut sim =
        Sim::of(settings(1, |_| ()).store(store.clone()).durable(.., DurableType::new(write)));
    sim.ok(sim.handle().addr::<Probe>(ID).call(notes()));
    store
}

#[test]
fn an_earlier_version_converts_on_load() {
    let store = written_as(Earlier { coins: vec![5] });
    let builder = settings(1, |_| ()).store(store.clone());
    let mut sim = Sim::of(builder.durable(.., savers().state_from::<Earlier>()));
    assert_eq!((entries(&mut sim), store.contents(ID).unwrap().version), (vec![5], 1));
    assert_eq!((sim.ok(saver(&sim).call(Add(6))), store.contents(ID).unwrap().version), (2, 2));
}

#[test]
fn a_row_that_cannot_be_read_whole_fails_its_actor_by_name_and_is_never_overwritten() {
    let spoilt = |spoil: fn(&mut waypost::durable::Contents)| {
        let store = written_as(Wallet::default());
        spoil(store.inside().rows.get_mut(&ID.into()).unwrap().contents.as_mut().unwrap());
        store
    };
    let timed = MemoryStore::default();
    let mut other =
        Sim::of(settings(1, |_| ()).store(timed.clone()).durable(.., savers().timer::<Relay, _>()));
    other.ok(act(&other, |_, ctx| ctx.durable_after(secs(100), Relay(1)).map(drop))).unwrap();
    let cases = [
        (written_as(Earlier::default()), "`wallet` v1, and not `wallet` v2; convert it"),
        (written_as(Newer::default()), "a newer build"),
        (written_as(Wider::default()), "a field that this build lacks"),
        (spoilt(|row| row.state.truncate(9)), "`wallet` v2 cannot be read"),
        (spoilt(|row| row.kind = "guild".into()), "another type"),
        (spoilt(|row| row.timers = vec![3]), "timers of format 3"),
        (timed, "no timer `Relay` v1"),
    ];
    for (store, words) in cases {
        let (before, mut sim) = (store.contents(ID), start(&store));
        let error = sim.wait(saver(&sim).call(Add(1))).unwrap_err();
        assert!(matches!(&error, Error::StartFailed(cause) if cause.contains(words)), "{error}");
        assert_eq!(sim.ok(sim.handle().addr::<Saver>(ID + 1).call(Add(1))), 1);
        assert_eq!(store.contents(ID), before);
    }
}

#[test]
fn a_field_that_serde_buffers_is_not_dropped_either() {
    macro_rules! bags {
        ($($bag:ident $item:ident $rest:ident { $($in_item:ident)* } { $($in_rest:ident)* })*) => {$(
            #[derive(Clone, Serialize, Deserialize)]
            #[serde(tag = "type")]
            enum $item { Sword { weight: f64, $(#[serde(default)] $in_item: u64),* } }

            #[derive(Clone, Default, Serialize, Deserialize)]
            struct $rest { gems: u64, $(#[serde(default)] $in_rest: u64),* }

            #[derive(Clone, Default, Serialize, Deserialize)]
            struct $bag {
                items: std::collections::HashMap<String, $item>,
                #[serde(flatten)]
                rest: $rest,
            }

            impl Portable for $bag {
                const NAME: &'static str = "bag";
            }

            impl $bag {
                fn filled() -> MemoryStore {
                    let sword = |n| ("x".repeat(n), $item::Sword { weight: 0.1, $($in_item: 9),* });
                    written_as(Self { items: (0..300).map(sword).collect(), ..Self::default() })
                }
            }
        )*};
    }
    bags! {
        Bag Item Rest {} {}
        Tagged TaggedItem TaggedRest { gems } {}
        Flat FlatItem FlatRest {} { charm }
    }
    fn load<T: Portable + Clone + Default + Sync>(store: MemoryStore) -> Result<(), Error> {
        let kind = DurableType::new(|_, _: Durable<T>| Probe::default());
        let mut sim = Sim::of(settings(1, |_| ()).store(store).durable(.., kind));
        sim.get(sim.handle().addr::<Probe>(ID).call(notes())).map(drop)
    }
    let upgrades = [load::<Bag>, load::<Tagged>, load::<Flat>];
    assert_eq!(upgrades.map(|load| load(Bag::filled())), [Ok(()), Ok(()), Ok(())]);
    for store in [Tagged::filled(), Flat::filled()] {
        assert!(load::<Bag>(store).unwrap_err().to_string().contains("this build lacks"));
    }
}

#[test]
fn nothing_is_spawned_under_a_durable_id() {
    let mut sim = start(&MemoryStore::default());
    let spawned = sim.get(sim.handle().spawn(ID, Probe::default));
    assert_eq!(spawned.map(drop), Err(Error::AlreadyExists(ID.into())));
    assert_eq!(sim.ok(saver(&sim).call(Add(1))), 1);
}

#[test]
fn a_state_past_the_limit_is_taken_back_with_a_clear_error() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Blob(waypost::gate::Bytes);

    impl Portable for Blob {
        const NAME: &'static str = "blob";
    }

    let grow = |_, mut blob: Durable<Blob>| {
        blob.update(|blob| blob.0 = vec![0; 64 << 20].into());
        Probe::default()
    };
    let store = MemoryStore::default();
    let mut sim =
        Sim::of(settings(1, |_| ()).store(store.clone()).durable(.., DurableType::new(grow)));
    let error = sim.get(sim.handle().addr::<Probe>(ID).call(notes())).unwrap_err();
    assert!(
        error.to_string().contains("larger than 64 MiB") && error.outcome() == Outcome::Ran,
        "{error}"
    );
    assert_eq!(store.contents(ID), None);
}

#[test]
fn an_outage_shows_in_the_health_and_ends_by_itself_and_a_shutdown_within_one_is_an_error() {
    let store = MemoryStore::default();
    let engine =
        durable(patient(2, |config| config.shutdown_timeout = secs(1)), &store).start().unwrap();
    let (saver, health) = (engine.addr::<Saver>(ID), || engine.snapshot().wait().unwrap().health());
    store.inside().is_away = true;
    let added = saver.call(Add(1));
    until(|| health() == Err("the store is away: the disk is full".into()));
    store.inside().is_away = false;
    assert_eq!(added.wait(), Ok(1));
    until(|| health().is_ok());
    let stats = engine.stats().unwrap();
    assert!(stats.counters.store_errors > 0 && stats.commit.len() == 1);

    store.inside().is_away = true;
    let lost = saver.call(Add(2));
    until(|| tables(&engine).held_outputs == 1);
    let error = engine.shutdown().unwrap_err().to_string();
    assert!(error.ends_with("(ids 100): the store is away: the disk is full"), "{error}");
    assert_eq!(lost.wait(), Err(Error::OutcomeUnknown));
}

#[test]
fn an_id_gets_no_row_until_it_has_something_to_store() {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    assert!(entries(&mut sim).is_empty());
    sim.get(saver(&sim).call(Add(13))).unwrap_err();
    sim.ok(act(&sim, |saver, _| (saver.add(1), saver.wallet.delete())));
    sim.ok(act(&sim, |_, ctx| ctx.durable_after(ms(1), Add(1)).map(|it| ctx.cancel_durable(it))))
        .unwrap();
    assert!(store.inside().rows.is_empty());
    assert_eq!((sim.ok(saver(&sim).call(Add(2))), entries(&mut start(&store))), (1, vec![2]));
}

#[test]
fn a_copy_that_found_no_row_never_overwrites_one_that_has_been_made_since() {
    let store = MemoryStore::default();
    let (mut old, mut new) = (start(&store), start(&store));
    assert!(entries(&mut old).is_empty());
    assert_eq!(new.ok(saver(&new).call(Add(1))), 1);
    assert_eq!(old.get(saver(&old).call(Add(2))), Err(Error::OutcomeUnknown));
    assert_eq!(entries(&mut old), [1]);
}

/// A store whose actor has a timer that is due at once in the next simulation.
fn with_due_timer() -> MemoryStore {
    let store = MemoryStore::default();
    let mut sim = start(&store);
    sim.ok(act(&sim, |_, ctx| ctx.durable_after(ms(1), Add(1)))).unwrap();
    store
}

#[test]
fn a_timer_that_cannot_fire_is_tried_less_and_less_often_and_fires_once_it_can() {
    let store = with_due_timer();
    let set_version = |version| {
        store.inside().rows.get_mut(&ID.into()).unwrap().contents.as_mut().unwrap().version =
            version
    };
    set_version(3);
    let mut sim = start(&store);
    sim.pass(secs(1000));
    assert!((8..15).contains(&sim.counters().loads), "{}", sim.counters().loads);
    set_version(2);
    sim.pass(secs(301));
    assert_eq!(store.contents(ID).unwrap().wake_at, None);
    assert_eq!(entries(&mut sim), [1]);
}

#[test]
fn a_build_without_a_stored_timers_type_or_id_shows_it_as_overdue() {
    let engines = [ID.., ID + 1..].map(|ids| {
        patient(1, |_| ()).store(with_due_timer()).durable(ids, savers()).start().unwrap()
    });
    for engine in engines {
        until(|| engine.snapshot().wait().unwrap().overdue_timers == 1);
    }
}

#[test]
fn an_engine_whose_store_has_been_taken_stops_answering_until_it_has_it_again() {
    let store = MemoryStore::default();
    let start = || durable(patient(1, |_| ()), &store).start().unwrap();
    let (first, usurper) = (start(), Arc::new(0));
    assert_eq!(first.addr::<Saver>(ID).call(Add(1)).wait(), Ok(1));
    store.inside().user = Arc::downgrade(&usurper);
    until(|| {
        first.snapshot().wait().unwrap().health().is_err_and(|it| it.contains("has taken it"))
    });
    until(|| tables(&first).actors == 0);
    let mut other = self::start(&store);
    assert_eq!(other.ok(saver(&other).call(Add(2))), 2);
    let read = first.addr::<Saver>(ID).call(Do(Box::new(|it, _| it.wallet.entries.clone())));
    drop(usurper);
    assert_eq!((read.wait(), first.stats().unwrap().counters.lost_actors), (Ok(vec![1, 2]), 0));
}
