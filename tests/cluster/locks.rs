//! A lock has one holder among all nodes.

use crate::support::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[test]
fn holders_on_all_nodes_take_turns_and_their_epochs_never_fall() {
    let (engines, count, epoch) = (nodes::<3>(), AtomicU64::new(0), AtomicU64::new(0));
    std::thread::scope(|scope| {
        for engine in engines.iter().chain(&engines) {
            scope.spawn(|| {
                for _ in 0..30 {
                    let guard = engine.lock(7).wait().unwrap();
                    assert!(epoch.swap(guard.epoch(), Relaxed) <= guard.epoch());
                    let before = count.load(Relaxed);
                    std::thread::yield_now();
                    count.store(before + 1, Relaxed);
                }
            });
        }
    });
    assert_eq!(count.into_inner(), 180);
    until(|| engines.iter().all(|engine| tables(engine).locks == 0));
}

#[test]
fn a_lock_ends_with_its_node_and_a_local_one_holds_up_nobody_else() {
    let [one, two] = nodes_with(|node| node.config.lease = ms(5000));
    let (held, _local) = (two.lock(7).wait().unwrap(), two.local_lock(7).wait().unwrap());
    assert_eq!(one.lock(7).timeout(ms(50)).wait().err(), Some(Error::Timeout));
    assert_eq!(one.local_lock(7).wait().unwrap().epoch(), 0);
    two.shutdown().unwrap();
    assert!(one.lock(7).wait().unwrap().epoch() > held.epoch());
}
