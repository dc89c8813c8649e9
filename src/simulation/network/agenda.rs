//! What is going to happen, and when.

use crate::protocol::Time;

/// Orders by time, and then by creation.
pub(super) type Appointment = (Time, u64);

/// It holds a few dozen events, and most new ones are due soon, so a sorted list beats a tree.
pub(super) struct Agenda<T> {
    latest_first: Vec<(Appointment, T)>,
    added: u64,
}

impl<T> Agenda<T> {
    pub fn new() -> Self {
        Self { latest_first: Vec::with_capacity(64), added: 0 }
    }

    pub fn add(&mut self, due: Time, event: T) -> Appointment {
        self.added += 1;
        let later = self.latest_first.iter().rposition(|((other, _), _)| *other > due);
        self.latest_first.insert(later.map_or(0, |at| at + 1), ((due, self.added), event));
        (due, self.added)
    }

    pub fn cancel(&mut self, appointment: Appointment) {
        if let Some(at) = self.latest_first.iter().rposition(|(key, _)| key.1 == appointment.1) {
            self.latest_first.remove(at);
        }
    }

    pub fn next_due(&self) -> Option<Time> {
        self.latest_first.last().map(|((due, _), _)| *due)
    }

    pub fn pop(&mut self) -> Option<T> {
        self.latest_first.pop().map(|(_, event)| event)
    }
}
