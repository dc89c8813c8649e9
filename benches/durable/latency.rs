//! One durable request through the gate of an idle server, beside one bare commit.

use crate::bare::{Database, Verb, rows_with};
use crate::clients;
use crate::counter::{self, Counter};
use crate::rounds::{Scale, print_figures, print_ratios, quantile};
use std::time::{Duration, Instant};

/// Long enough for every thread to fall asleep.
const PAUSE: Duration = Duration::from_micros(500);

fn micros(work: impl FnOnce()) -> f64 {
    std::thread::sleep(PAUSE);
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e6
}

pub fn measure(database: &dyn Database, scale: Scale) {
    let (store, mut table) = (database.store(), database.table(1, 1).remove(0));
    let engine = counter::start(&store);
    let (client, mut count) = (clients::log_in(counter::listen::<Counter, _>(&engine), 0), 0);
    // They take turns request by request, so that both meet the same moods of the disk.
    let mut pair = |_| {
        count += 1;
        let row = rows_with(1, count);
        (micros(|| clients::increment(&client, count)), micros(|| table.save(Verb::Update, &row)))
    };
    let mut round = |_| (0..scale.samples).map(&mut pair).unzip();
    // The first loads the actor, and lets the logs grow.
    let rounds: Vec<(Vec<_>, Vec<_>)> = (0..=scale.rounds).map(&mut round).collect();
    engine.shutdown().unwrap();
    assert_eq!([counter::stored_counts(&*store, 1), table.counts()], [[count]; 2]);
    for (name, share, target) in [("p50", 0.5, ""), ("p99", 0.99, " (target: 1.5 or less)")] {
        let (ours, bare): (Vec<_>, Vec<_>) =
            rounds[1..].iter().map(|it| (quantile(&it.0, share), quantile(&it.1, share))).unzip();
        print_figures(&format!("durable request, {name} in µs"), &ours);
        print_figures(&format!("bare commit, {name} in µs"), &bare);
        print_ratios(&format!("durable / bare, {name}{target}"), &ours, &bare);
    }
}
