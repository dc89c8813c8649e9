//! Rows committed a second, when many loaded actors have one change each.

use crate::bare::{Database, Verb, rows_with};
use crate::counter::{self, Counter, Increment};
use crate::rounds::{Scale, in_turns, print_figures, print_ratios, quantile};
use std::time::Instant;

const BATCH: usize = 1000;
/// They load the actors, and bring the files to their size.
const WARM_ROUNDS: usize = 2;

pub fn measure(database: &dyn Database, scale: Scale) {
    let (store, mut table) = (database.store(), database.table(scale.rows, 1).remove(0));
    let engine = counter::start(&store);
    let (mut actors_count, mut table_count) = (0, 0);
    let mut trial = |system: usize| {
        let start;
        if system == 0 {
            actors_count += 1;
            start = Instant::now();
            let call = |id| engine.addr::<Counter>(id).call(Increment);
            // The last one first, so that this thread is not woken for each.
            for reply in Vec::from_iter((0..scale.rows).map(call)).into_iter().rev() {
                assert_eq!(reply.wait(), Ok(actors_count));
            }
            scale.rows as f64 / start.elapsed().as_secs_f64()
        } else {
            table_count += 1;
            let (verb, rows) =
                ([Verb::Update, Verb::Upsert][system - 1], rows_with(scale.rows, table_count));
            start = Instant::now();
            rows.chunks(BATCH).for_each(|batch| table.save(verb, batch));
            scale.rows as f64 / start.elapsed().as_secs_f64()
        }
    };
    in_turns::<2>(WARM_ROUNDS, &mut trial);
    let [ours, update, upsert] = in_turns(scale.rounds, &mut trial);
    engine.shutdown().unwrap();
    assert!(counter::stored_counts(&*store, scale.rows) == vec![actors_count; scale.rows as usize]);
    assert!(table.counts() == vec![table_count; scale.rows as usize]);
    print_figures("durable, a second", &ours);
    print_figures("bare loop of updates", &update);
    print_figures("bare loop of upserts", &upsert);
    let best = if quantile(&update, 0.5) > quantile(&upsert, 0.5) { update } else { upsert };
    print_ratios("durable / the faster loop (target: 0.8 or more)", &ours, &best);
}
