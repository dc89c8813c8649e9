//! The stand-in queue also fails a model if the consumer reaches a place that is not yet filled.

use super::{Bed, bounded};
use crate::hub::inbox::{Cursor, Inbox};
use std::sync::Arc;

fn every_push_is_popped_in_order(producers: &[&'static [u8]]) {
    let (bed, parker) = Bed::new();
    let shared = Arc::new((Inbox::default(), parker));
    for &items in producers {
        let shared = shared.clone();
        loom::thread::spawn(move || {
            for &item in items {
                shared.0.push(item).unwrap();
                shared.1.ring();
            }
        });
    }
    let ((inbox, parker), mut cursor, mut popped) = (&*shared, Cursor::default(), Vec::new());
    while popped.len() < producers.concat().len() {
        match inbox.pop(&mut cursor) {
            Some(item) => popped.push(item),
            None => bed.park(parker, || inbox.is_ready(&mut cursor)),
        }
    }
    for &items in producers {
        assert!(popped.iter().filter(|item| items.contains(item)).eq(items));
    }
}

#[test]
fn a_stream_of_pushes_crosses_the_epochs() {
    bounded(2, || every_push_is_popped_in_order(&[&[1, 2, 3]]));
}

#[test]
fn a_push_that_holds_the_consumer_up_wakes_it() {
    bounded(2, || every_push_is_popped_in_order(&[&[1], &[2]]));
}

#[test]
fn a_push_that_races_the_close_is_either_refused_or_returned() {
    bounded(3, || {
        let inbox = Arc::new(Inbox::default());
        inbox.push(1).unwrap();
        let producer = loom::thread::spawn({
            let inbox = inbox.clone();
            move || inbox.push(2).err()
        });
        let mut items = Vec::from_iter(inbox.pop(&mut Cursor::default()));
        items.extend(inbox.close());
        items.extend(producer.join().unwrap());
        assert_eq!(items, [1, 2]);
    });
}
