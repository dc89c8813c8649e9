//! Two pinned threads that spin on rtrb rings.

use crate::tokens::Station;
use crate::{Pace, Reading, Trial, cores};
use rtrb::{Consumer, Producer, RingBuffer};
use std::hint::spin_loop;

pub fn call(trial: &Trial) -> Reading {
    let ((mut requests, mut inbox), (mut outbox, mut replies)) =
        (RingBuffer::new(64), RingBuffer::new(64));
    cores::pin(1);
    std::thread::spawn(move || {
        let mut station = Station::new(0);
        loop {
            push(&mut outbox, station.step(pop(&mut inbox)));
        }
    });
    cores::pin(0);
    let (mut pace, mut seen) = (Pace::new(*trial, Pace::CALLS), 0);
    for batch in &mut pace {
        for number in batch {
            push(&mut requests, number);
            seen = pop(&mut replies);
        }
    }
    pace.nanos_each(seen)
}

fn push<T: Copy>(ring: &mut Producer<T>, value: T) {
    while ring.push(value).is_err() {
        spin_loop();
    }
}

fn pop<T>(ring: &mut Consumer<T>) -> T {
    loop {
        match ring.pop() {
            Ok(value) => return value,
            Err(_) => spin_loop(),
        }
    }
}
