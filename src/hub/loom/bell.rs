use super::{Bed, bounded};
use crate::sync::AtomicBool;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn producers_wake_the_sleeper<const PRODUCERS: usize>() {
    let (bed, bell) = Bed::new();
    let shared = Arc::new((bell, [(); PRODUCERS].map(|()| AtomicBool::new(false))));
    for index in 0..PRODUCERS {
        let shared = shared.clone();
        loom::thread::spawn(move || {
            let (bell, work) = &*shared;
            work[index].store(true, Relaxed);
            bell.ring();
        });
    }
    let (bell, work) = &*shared;
    for item in work {
        while !item.load(Relaxed) {
            bed.park(bell, || item.load(Relaxed));
        }
    }
}

#[test]
fn no_wake_is_lost() {
    loom::model(producers_wake_the_sleeper::<1>);
}

#[test]
fn no_wake_is_lost_when_another_producer_takes_the_flag() {
    bounded(3, producers_wake_the_sleeper::<2>);
}
