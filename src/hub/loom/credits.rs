//! Under loom all ids share one bucket of two cells.

use crate::hub::credits::{Credit, Credits};
use loom::thread::JoinHandle;
use std::sync::Arc;

fn credits() -> Arc<Credits> {
    let credits = Credits::default();
    // Loom cannot see the `OnceLock` publish the cells, so they are made before the threads.
    credits.give_back(take(&credits, 0, 1).unwrap());
    Arc::new(credits)
}

fn take(credits: &Credits, id: u64, window: u32) -> Option<Credit> {
    credits.take(id, 1, window).ok().flatten()
}

fn race(credits: &Arc<Credits>, id: u64, window: u32) -> JoinHandle<Option<Credit>> {
    let credits = credits.clone();
    loom::thread::spawn(move || take(&credits, id, window))
}

fn room(credits: &Credits, id: u64, window: u32) -> usize {
    std::iter::from_fn(|| take(credits, id, window)).count()
}

#[test]
fn racing_threads_share_one_window() {
    loom::model(|| {
        let credits = credits();
        let racers = [race(&credits, 7, 1), race(&credits, 7, 1)];
        assert_eq!(racers.into_iter().filter_map(|racer| racer.join().unwrap()).count(), 1);
    });
}

#[test]
fn a_cell_that_changes_hands_charges_nobody_for_another() {
    loom::model(|| {
        let credits = credits();
        let held = take(&credits, 7, 2).unwrap();
        let racers = [race(&credits, 7, 2), race(&credits, 8, 2)];
        credits.give_back(held);
        let taken = racers.map(|racer| racer.join().unwrap().is_some());
        assert_eq!((taken, room(&credits, 7, 2), room(&credits, 8, 2)), ([true; 2], 1, 1));
    });
}
