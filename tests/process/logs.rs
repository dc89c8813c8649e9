//! Nothing is lost in silence, and nothing floods the log.

use crate::support::*;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::cluster::{Cluster, Portable, Schema};
use waypost::{Actor, Builder, Config, Context, Engine, Handler, HookResult, Message, StopReason};

#[derive(Default, Serialize, Deserialize)]
struct Zone {
    fails_to_load: bool,
    fails_to_save: bool,
}

impl Actor for Zone {
    async fn started(&mut self, _: &mut Context<Self>) -> HookResult {
        if self.fails_to_load { Err("the table\nis missing".into()) } else { Ok(()) }
    }

    async fn stopped(&mut self, _: StopReason, _: &mut Context<Self>) -> HookResult {
        if self.fails_to_save { Err("the disk is full".into()) } else { Ok(()) }
    }
}

impl Portable for Zone {
    const NAME: &'static str = "zone";
}

struct Run(fn(&mut Context<Zone>));

impl Message for Run {
    type Reply = ();
}

impl Handler<Run> for Zone {
    fn handle(&mut self, Run(code): Run, ctx: &mut Context<Self>) {
        code(ctx);
    }
}

const NOTHING: Run = Run(|_| ());

fn start(builder: Builder) -> Engine {
    tracing::subscriber::set_global_default(Recorder("waypost")).unwrap();
    let mut config = Config::default();
    (config.shards, config.retries) = (2, 0);
    builder.config(config).start().unwrap()
}

fn lines(with: &str) -> Vec<String> {
    LOG.lock().unwrap().iter().filter(|line| line.contains(with)).cloned().collect()
}

/// The sum of the counts that follow `message`.
fn total(message: &str) -> u64 {
    let count = |line: &String| line[message.len()..].split(' ').nth(1)?.parse::<u64>().ok();
    lines(message).iter().filter_map(count).sum()
}

#[test]
fn dead_letters_are_logged_at_once_and_then_as_sums() {
    const LOST: &str = "one-way messages were not delivered";
    alone(64, || {
        let engine = start(Engine::builder());
        (0..5000).for_each(|id| drop(engine.addr::<Zone>(id).send(NOTHING)));
        until(|| engine.stats().unwrap().counters.dead_letters == 5000 && total(LOST) > 0);
        drop(engine);
        let logged = lines(LOST);
        assert!(logged.len() < 10 && total(LOST) == 5000, "{logged:?}");
        assert!(logged[0].contains("logs::Run") && logged[0].contains("no actor has id"));
    });
}

#[test]
fn a_dead_letter_that_the_hook_takes_is_not_logged() {
    alone(64, || {
        let (hook, heard) = std::sync::mpsc::channel();
        let engine = start(Engine::builder().on_dead_letter(move |_| hook.send(()).unwrap()));
        engine.addr::<Zone>(7).send(NOTHING);
        heard.recv_timeout(PATIENCE).unwrap();
        drop(engine);
        assert_eq!(lines(""), [""; 0]);
    });
}

#[test]
fn a_failed_start_is_logged_with_its_cause_on_one_line() {
    alone(64, || {
        let failing = |_| Zone { fails_to_load: true, ..Zone::default() };
        let engine = start(Engine::builder().activate(.., failing));
        engine.addr::<Zone>(7).call(NOTHING).wait().unwrap_err();
        let logged = lines("failed to start");
        assert!(logged[0].contains("actor 7: the table is missing"), "{logged:?}");
    });
}

#[test]
fn the_failure_of_a_request_whose_result_was_dropped_is_logged() {
    const UNHEARD: &str = "requests failed, and nobody waited for their results";
    alone(64, || {
        let engine = start(Engine::builder());
        let zone = engine.spawn(1, Zone::default).wait().unwrap();
        let missing = engine.addr::<Zone>(7);
        // Dropped on a shard, outside before the failure may have come, and outside after it.
        zone.call(Run(|ctx| drop(ctx.addr::<Zone>(7).call(NOTHING)))).wait().unwrap();
        drop(missing.call(NOTHING));
        let failed = missing.call(NOTHING);
        missing.call(NOTHING).wait().unwrap_err();
        drop(failed);
        until(|| engine.stats().unwrap().tables.waits == 0);
        drop(engine);
        assert_eq!(total(UNHEARD), 3, "{:?}", lines(""));
    });
}

#[test]
fn an_engine_that_is_only_dropped_logs_what_it_left_undone() {
    alone(64, || {
        let engine = start(Engine::builder());
        let failing = || Zone { fails_to_save: true, ..Zone::default() };
        engine.spawn(7, failing).wait().unwrap();
        drop(engine);
        let logged = lines("did not stop cleanly");
        assert!(logged[0].contains("1 `stopped` hooks failed (ids 7): the disk is full"));
    });
}

#[test]
fn a_timer_that_would_keep_its_actor_from_being_drained_is_named_when_it_is_set() {
    alone(64, || {
        let mut cluster = Cluster::new(1, ([127, 0, 0, 1], 0).into(), [0; 16]);
        cluster.schema = Schema::new().actor::<Zone>();
        let engine = start(Engine::builder().cluster(cluster));
        let zone = engine.spawn(7, Zone::default).wait().unwrap();
        let set = || zone.call(Run(|ctx| drop(ctx.after(Duration::from_secs(3600), NOTHING))));
        (0..3).for_each(|_| set().wait().unwrap());
        drop(engine);
        let logged = lines("not in the Schema");
        assert!(logged.len() == 1 && logged[0].contains("logs::Run"), "{logged:?}");
    });
}

#[test]
fn a_handler_that_panics_at_every_request_is_printed_once_and_counted() {
    let printed = alone(64, || {
        let engine = start(Engine::builder());
        let zone = engine.spawn(7, Zone::default).wait().unwrap();
        for _ in 0..500 {
            zone.call(Run(|_| panic!("in a handler"))).wait().unwrap_err();
        }
        for _ in 0..3 {
            std::panic::catch_unwind(|| panic!("on another thread")).unwrap_err();
        }
        drop(engine);
        assert!(lines("panicked").len() < 10 && total("handlers panicked") == 500);
    });
    if let Some(printed) = printed {
        assert!((1..10).contains(&printed.matches("in a handler").count()), "{printed}");
        assert_eq!(printed.matches("on another thread").count(), 3);
    }
}
