//! A database as hand-written code uses it: a table of ids and states, with no fence.

use crate::counter::Tally;
use std::sync::Arc;
use waypost::durable::Store;

/// An id and its encoded state.
pub type Saved = (i64, Vec<u8>);

pub trait Database {
    /// An empty one.
    fn store(&self) -> Arc<dyn Store>;

    /// Connections to a new table, which has the ids below `rows` with a count of 0.
    fn table(&self, rows: u64, connections: usize) -> Vec<Box<dyn Table>>;

    /// The numbers of blocking threads, and of connections, that are worth a try.
    fn pools(&self) -> &'static [(usize, usize)];
}

#[derive(Clone, Copy)]
pub enum Verb {
    Update,
    Upsert,
}

pub trait Table: Send {
    /// In one synced transaction.
    fn save(&mut self, verb: Verb, rows: &[Saved]);

    /// In the order of their ids.
    fn states(&mut self) -> Vec<Vec<u8>>;

    fn counts(&mut self) -> Vec<u64> {
        self.states().iter().map(|state| Tally::decode(state).count).collect()
    }
}

pub fn rows_with(rows: u64, count: u64) -> Vec<Saved> {
    let state = Tally { count, ..Tally::default() }.encode();
    (0..rows as i64).map(|id| (id, state.clone())).collect()
}
