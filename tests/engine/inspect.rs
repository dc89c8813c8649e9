//! An operator can see what each shard does, and which actor is slow.

use crate::support::*;
use std::sync::mpsc;
use waypost::gate::{Bytes, Gate, Native};
use waypost::{ShardState, Snapshot};

/// One in which every running shard has answered, as a busy machine may not let them at once.
fn fresh_snapshot(engine: &Engine) -> Snapshot {
    let mut last = None;
    until(|| {
        let shards = &last.insert(engine.snapshot().wait().unwrap()).shards;
        shards.iter().all(|shard| shard.age.is_zero())
    });
    last.unwrap()
}

/// Code that blocks its thread until the other half is dropped.
fn blocker() -> (impl Fn() + Send + Sync + 'static, Blocked) {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let released = std::sync::Mutex::new(released);
    let block = move || _ = (enter.send(()), released.lock().unwrap().recv());
    (block, Blocked { entered, _release: release })
}

struct Blocked {
    entered: mpsc::Receiver<()>,
    _release: mpsc::Sender<()>,
}

impl Blocked {
    /// Whom the watchdog blames, once it has watched this block for long enough to say.
    fn culprit(&self, engine: &Engine, shard: usize) -> Option<ActorId> {
        self.entered.recv_timeout(PATIENCE).unwrap();
        let (mut culprit, mut sightings) = (None, 0);
        until(|| {
            let state = engine.snapshot().wait().unwrap().shards[shard].state;
            if let ShardState::Blocked { actor, .. } = state {
                (culprit, sightings) = (actor, sightings + 1);
                // Five of these span more than `blocked_after`, and the watchdog looks in each.
                std::thread::sleep(ms(4));
            }
            sightings > 6
        });
        culprit
    }
}

fn watchful(shards: usize) -> waypost::Builder {
    patient(shards, |config| config.blocked_after = ms(12))
}

#[test]
fn a_slow_handler_counts_as_a_turn_also_on_a_shard_that_was_spinning() {
    let engine = patient(1, |config| config.spin = PATIENCE).start().unwrap();
    let actor = spawn(&engine, 1, 0);
    for millis in [5, 10, 20] {
        actor.call(run(move |_, _| std::thread::sleep(ms(millis)))).wait().unwrap();
    }
    until(|| fresh_snapshot(&engine).total.turn.max() >= 20_000_000);
}

#[test]
fn a_snapshot_has_each_shard_s_figures_and_their_sum() {
    let engine = patient(2, |config| config.blocked_after = PATIENCE).start().unwrap();
    let (actor, held) = (spawn(&engine, 1, 0), spawn(&engine, 2, 1));
    let mut client = Client::login(listen(&engine), 1);
    client.write(&step(0));
    assert_eq!(client.read(), Some(stepped(0)));
    actor.call(run(|_, _| std::thread::sleep(ms(20)))).wait().unwrap();
    actor.migrate(Place::shard(1)).wait().unwrap();
    let _held = hold_now(held);
    (0..5).for_each(|n| drop(held.send(Note(n))));
    until(|| tables(&engine).queued == 5);

    let snapshot = fresh_snapshot(&engine);
    let each = |figure: fn(&waypost::Stats) -> u64| {
        [&snapshot.shards[0].stats, &snapshot.shards[1].stats, &snapshot.total].map(figure)
    };
    assert_eq!(each(|stats| stats.tables.actors), [0, 2, 2]);
    assert_eq!(each(|stats| stats.tables.queued), [0, 5, 5]);
    assert_eq!(each(|stats| stats.tables.sessions), [1, 0, 1]);
    assert_eq!(each(|stats| stats.forward.len()), [1, 0, 1]);
    assert_eq!(each(|stats| stats.migration.len()), [0, 1, 1]);
    assert!(snapshot.shards[0].stats.turn.max() >= 20_000_000);
    assert_eq!((snapshot.health(), snapshot.members), (Ok(()), vec![]));

    let handle = engine.handle();
    drop((_held, client, engine));
    assert_eq!(handle.snapshot().wait().err(), Some(Error::ShuttingDown));
}

#[test]
fn a_blocked_shard_is_named_with_its_actor_and_hides_no_other() {
    let engine = watchful(2).start().unwrap();
    let (slow, other) = (spawn(&engine, u64::MAX, 0), spawn(&engine, 2, 1));
    // From here, so that no request needs the blocked shard as an id's home.
    let flood = run(move |_, _| (0..3000).for_each(|n| drop(slow.send(Note(n)))));
    let (start, started) = tokio::sync::oneshot::channel::<()>();
    other.call(run(move |_, _| drop(slow.send(Note(0))))).wait().unwrap();
    until(|| slow.call(notes()).wait() == Ok(vec![0]));
    other.send(task(async |_, _| started.await.unwrap()));
    let flooded = other.call(flood);
    until(|| tables(&engine).queued == 1);
    fresh_snapshot(&engine);

    let (block, blocked) = blocker();
    slow.send(run(move |_, _| block()));
    assert_eq!(blocked.culprit(&engine, 0), Some(slow.id()));
    start.send(()).unwrap();
    // A callback of a snapshot goes through the inbox of shard 0.
    engine.snapshot().then(drop);
    until(|| engine.snapshot().wait().unwrap().shards[1].stats.queues.links >= 3000 - 1024);
    let snapshot = engine.snapshot().wait().unwrap();
    let stale = &snapshot.shards[0];
    assert!(stale.age > ms(0) && stale.stats.queues.inbox > 0, "{stale:?}");
    assert_eq!(stale.stats.tables.actors, 1, "its last figures stand");
    let causes = snapshot.health().unwrap_err();
    assert!(causes.contains(&format!("shard 0 is blocked by actor {}", u64::MAX)), "{causes}");
    assert_eq!(engine.deepest_mailboxes().wait(), Ok(vec![]));

    drop(blocked);
    flooded.wait().unwrap();
    until(|| engine.snapshot().wait().unwrap().health().is_ok());
}

#[test]
fn no_actor_is_blamed_for_a_callback_or_the_dead_letter_hook_that_follows_its_run() {
    let (block_hook, in_hook) = blocker();
    let engine = watchful(1).on_dead_letter(move |_| block_hook()).start().unwrap();
    let (actor, closed) = (spawn(&engine, 1, 0), spawn(&engine, 2, 0));
    closed.close_mailbox().wait().unwrap();
    // Quick slices grow, so that both runs share one.
    let warm_up = || (0..20).for_each(|n| _ = actor.call(Note(n)).wait().unwrap());

    let (block, in_callback) = blocker();
    warm_up();
    actor.send(run(move |_, ctx| ctx.addr::<Probe>(1).send(Note(0)).then(move |_| block())));
    assert_eq!(in_callback.culprit(&engine, 0), None);
    drop(in_callback);

    warm_up();
    closed.send(Note(0));
    assert_eq!(in_hook.culprit(&engine, 0), None);
    drop(in_hook);
}

#[test]
fn no_actor_is_blamed_for_the_gate_s_own_code() {
    let (engine, (block, blocked)) = (watchful(1).start().unwrap(), blocker());
    let gate = Gate::new(Native).answer(PING, move |payload: Bytes| (block(), payload).1);
    let mut client = Client::connect(engine.listen("127.0.0.1:0", gate).unwrap());
    spawn(&engine, 1, 0).call(Note(0)).wait().unwrap();
    client.write(&request(PING, 1, b""));
    assert_eq!(blocked.culprit(&engine, 0), None);
}

#[test]
fn the_deepest_mailboxes_are_found_among_many_actors_over_many_turns() {
    const ACTORS: u64 = 12_000;
    let engine = patient(2, |config| config.blocked_after = PATIENCE).start().unwrap();
    let place = |id| Place::shard(id as usize / 100 % 2);
    let spawns: Vec<_> =
        (0..ACTORS).map(|id| engine.spawn_at(id, place(id), Probe::default)).collect();
    let actors: Vec<_> = spawns.into_iter().map(|spawn| spawn.wait().unwrap()).collect();
    // Every hundredth has a message for each hundred of its id. The last has markers among them.
    let depth = |id: u64| if id == ACTORS - 100 { 3000 } else { id / 100 };
    let fill = |actor: &Addr<Probe>| {
        let held = hold_now(*actor);
        (0..depth(actor.id().get())).for_each(|n| drop(actor.send(Note(n))));
        held
    };
    let _held: Vec<_> = actors.iter().step_by(100).map(fill).collect();
    let expected = (20..120).rev().map(|n| (n * 100, n as usize % 2, depth(n * 100) as usize));
    let expected: Vec<_> = expected.collect();
    until(|| {
        let found = engine.deepest_mailboxes().wait().unwrap();
        found.iter().map(|m| (m.id.get(), m.shard, m.depth)).eq(expected.iter().copied())
    });

    let turns = || fresh_snapshot(&engine).shards[1].stats.turn.len();
    let before = turns();
    engine.deepest_mailboxes().wait().unwrap();
    assert!(turns() - before >= 5, "6,000 actors and their mail take four pieces or more");
}

#[test]
fn an_id_is_located_without_waiting_for_its_actor_or_starting_one() {
    let engine = patient(3, |_| ()).activate(100..=200, |_| Probe::default()).start().unwrap();
    let (actor, askers) = (spawn(&engine, 1, 0), [0, 1, 2].map(|n| spawn(&engine, 10 + n, n as _)));
    for shard in [1, 2, 0] {
        actor.migrate(Place::shard(shard)).wait().unwrap();
        let _held = hold_now(actor);
        let found = engine.locate(actor).wait().unwrap();
        assert_eq!((found.node, found.shard), (1, shard));
        for asker in askers {
            let inside = asker.call(task(async move |_, ctx| ctx.locate(actor).await));
            assert_eq!(inside.wait(), Ok(Ok(found)));
        }
    }
    for missing in [2, 100] {
        assert_eq!(engine.locate(missing).wait(), Err(Error::NotFound(missing.into())));
    }
    let stats = engine.stats().unwrap();
    assert_eq!((stats.tables.actors, stats.tables.waits, stats.counters.dead_letters), (4, 0, 0));
}

#[test]
fn prometheus_text_has_the_snapshot_s_values() {
    let engine = patient(2, |config| config.blocked_after = PATIENCE).start().unwrap();
    let actor = spawn(&engine, 1, 0);
    actor.migrate(Place::shard(1)).wait().unwrap();
    let mut snapshot = fresh_snapshot(&engine);
    [1_500, 1_900, 3_000_000, 99_000_000_000].iter().for_each(|&ns| {
        snapshot.shards[0].stats.retry.record(ns).unwrap();
    });
    let text = snapshot.to_prometheus();
    let value = |series: &str| -> f64 {
        let line = text.lines().find_map(|line| line.strip_prefix(&format!("waypost_{series} ")));
        line.unwrap_or_else(|| panic!("no {series} in\n{text}")).parse().unwrap()
    };
    assert_eq!(["0", "1"].map(|n| value(&format!(r#"moves_total{{shard="{n}"}}"#))), [0.0, 1.0]);
    assert_eq!(value(r#"table_actors{shard="1"}"#), 1.0);
    assert_eq!(value(r#"refusals_total{shard="0",limit="max_sessions"}"#), 0.0);
    assert_eq!(value(r#"shard_state{shard="1",state="running"}"#), 1.0);
    assert_eq!([value("has_lease"), value("cluster_members")], [1.0, 0.0]);

    let retry = r#"shard="0",path="retry""#;
    let buckets = text.lines().filter(|line| line.contains("_bucket") && line.contains(retry));
    let counts: Vec<_> = buckets.map(|line| line.rsplit_once(' ').unwrap().1).collect();
    assert_eq!(counts, [&["0"][..], &["2"; 10], &["3"; 13], &["4"]].concat());
    assert!((value(&format!("path_seconds_sum{{{retry}}}")) - 99.0).abs() < 1.0);
}
