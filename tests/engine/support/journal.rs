//! A record that outlives the actors who write it.

use std::sync::{Arc, Mutex};
use waypost::{Builder, Error};

pub struct Journal<T>(Arc<Mutex<Vec<T>>>);

impl<T> Journal<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    /// The entries since the last `take`.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Default for Journal<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Journal<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Each dead letter's target and cause, and its value if it is a `Note`.
pub type DeadLetters = Journal<(u64, Error, Option<u64>)>;

pub fn with_dead_letters(builder: Builder) -> (Builder, DeadLetters) {
    let journal = DeadLetters::default();
    let writer = journal.clone();
    let builder = builder.on_dead_letter(move |letter| {
        let (target, cause) = (letter.target().get(), letter.cause().clone());
        writer.push((target, cause, letter.into_message::<super::Note>().ok().map(|note| note.0)));
    });
    (builder, journal)
}
