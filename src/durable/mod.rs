//! Actors whose state outlives their process.
//!
//! Nothing that leaves a durable actor reflects a change that a crash can undo. Keep its state in a
//! [`Durable`], describe it with a [`DurableType`], and give the [`Builder`](crate::Builder) a [`Store`].

pub(crate) mod committer;
mod kind;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
mod scan;
#[cfg(feature = "sqlite")]
mod sqlite;
mod state;
mod store;
mod timers;
mod unloaded;

pub use kind::DurableType;
pub(crate) use kind::Registration;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
pub use state::Durable;
pub use store::{Contents, Reservation, Row, RowWrite, Store, StoreError};
pub use timers::DurableTimer;
