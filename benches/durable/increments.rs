//! Saved increments a second through the gate.

use crate::bare::Database;
use crate::by_hand::{self, Pool, Saver};
use crate::clients::{self, IN_FLIGHT};
use crate::counter::{self, Counter};
use crate::rounds::{Scale, in_turns, print_figures, print_ratios};

#[derive(Clone, Copy)]
struct Form {
    threads: usize,
    connections: usize,
    groups_commits: bool,
}

impl Form {
    fn label(self) -> String {
        let how = if self.groups_commits { "one commit for many" } else { "a commit each" };
        format!("by hand, {how}, threads {}, connections {}", self.threads, self.connections)
    }
}

fn check(answered: &[u64], stored: &[u64]) {
    assert_eq!(answered.len(), stored.len());
    for (&answered, stored) in answered.iter().zip(stored) {
        assert!((answered..=answered + IN_FLIGHT as u64).contains(stored), "{answered}, {stored}");
    }
}

fn durable(database: &dyn Database, scale: Scale) -> f64 {
    let store = database.store();
    let engine = counter::start(&store);
    let gate = counter::listen::<Counter, _>(&engine);
    let (rate, answered) = clients::load(gate, scale.clients, scale.window);
    engine.shutdown().unwrap();
    check(&answered, &counter::stored_counts(&*store, scale.clients));
    rate
}

fn by_hand(database: &dyn Database, scale: Scale, form: Form) -> f64 {
    let pool = Pool::new(database.table(scale.clients, form.connections), form.groups_commits);
    let engine = by_hand::start(&pool, form.threads);
    let gate = counter::listen::<Saver, _>(&engine);
    let (rate, answered) = clients::load(gate, scale.clients, scale.window);
    pool.end();
    engine.shutdown().unwrap();
    check(&answered, &pool.counts());
    rate
}

pub fn measure(database: &dyn Database, scale: Scale) {
    let best = |pools: &[(usize, usize)], groups_commits| {
        let tried = pools.iter().map(|&(threads, connections)| {
            let form = Form { threads, connections, groups_commits };
            let rate = by_hand(database, scale, form);
            println!("  tuning: {:<54}{rate:>9.0}", form.label());
            (rate, form)
        });
        tried.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
    };
    let forms = [best(database.pools(), false), best(&[(64, 1), (256, 1), (1000, 1)], true)];
    let [ours, plain, grouped] = in_turns(scale.rounds, |system| match system {
        0 => durable(database, scale),
        _ => by_hand(database, scale, forms[system - 1]),
    });
    print_figures("durable, a second", &ours);
    print_figures(&forms[0].label(), &plain);
    print_figures(&forms[1].label(), &grouped);
    print_ratios("durable / a commit each (target: 100 or more)", &ours, &plain);
    print_ratios("durable / one commit for many", &ours, &grouped);
}
