use super::{Bed, bounded};
use crate::sync::AtomicBool;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

fn producers_wake_the_sleeper<const PRODUCERS: usize>() {
    let (bed, parker) = Bed::new();
    let shared = Arc::new((parker, [(); PRODUCERS].map(|()| AtomicBool::new(false))));
    for index in 0..PRODUCERS {
        let shared = shared.clone();
        loom::thread::spawn(move || {
            let (parker, work) = &*shared;
            work[index].store(true, Relaxed);
            parker.ring();
        });
    }
    let (parker, work) = &*shared;
    for item in work {
        while !item.load(Relaxed) {
            bed.park(parker, || item.load(Relaxed));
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
